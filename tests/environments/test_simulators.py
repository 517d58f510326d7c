"""Batched simulators: Gymnasium's, Stable-Baselines3's and EnvPool's, and stand-ins for those of tensors."""

import warnings
from collections import Counter
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pandas
import pytest
from gymnasium.vector import SyncVectorEnv, VectorWrapper

import safe_po
from batches import COUNT, KINDS, WITH_FINAL_OBS, IsaacLab, Stairs, cost_of, stable_baselines, vector
from helpers import StopError, first_rollout, quick, stop_at
from safe_po import Constraint, InputError, SafePOWarning
from toys import Reach

pytestmark = pytest.mark.filterwarnings("ignore:.*(takes no seed at its reset|use of fork)")


def episodes_of(run):
    return pandas.read_csv(run.path / "episodes.csv")


def played(env, **options):
    return first_rollout("cpo", env, quota=20, **{"num_envs": COUNT, "limit": "cost=200"} | options)[1]


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_logs_the_episodes_that_single_environments_do(kind):
    options = {"limit": 200, "metric": "max:height", "steps": 300, "batch_size": 100}
    run, singles = quick("batch", env=KINDS[kind], **options), quick("singles", env=Stairs, **options)
    episodes = episodes_of(run)
    assert episodes.equals(episodes_of(singles))
    assert set(episodes["length"]) == {3, 4, 5, 6}
    assert episodes["cost.cost"].equals(cost_of(episodes["length"]))
    assert (episodes["return"] == episodes["length"]).all()
    assert (episodes["metric.max:height"] == episodes["length"]).all()


@pytest.mark.parametrize("kind", KINDS)
def test_a_rollout_holds_real_steps_alone_and_the_last_observation_that_is_known(kind):
    rollout = played(KINDS[kind])
    index, t, last_action = rollout.obs.T
    assert (t == rollout.t).all()
    # rsl_rl's actions have no bounds.
    sent = rollout.samples[:, 0] if "rsl_rl" in kind else rollout.samples[:, 0].clip(-1, 1)
    assert (last_action[1:] == sent[:-1])[t[1:] > 0].all()
    assert (rollout.lengths == 3 + index[rollout.starts]).all()
    assert (rollout.terminated == (index[rollout.starts] % 2 == 0)).all()
    assert (rollout.final_obs[:, 1] == rollout.lengths - (kind not in WITH_FINAL_OBS)).all()


def per_step(step):
    step.state["calls"] = step.state.get("calls", 0) + 1
    assert step.state["calls"] == step.t + 1 == step.info["height"]
    assert step.obs[1] == step.t
    return step.info["cost"] + 1000 * step.terminated + 2000 * step.truncated + step.next_obs[1] - step.t


@safe_po.batch_cost
def per_batch(step):
    assert step.obs.shape == (COUNT, 3)
    return step.info["cost"] + 1000 * step.terminated + 2000 * step.truncated + step.next_obs[:, 1] - step.t


@pytest.mark.parametrize("cost", [per_step, per_batch])
@pytest.mark.parametrize(
    "env", [Stairs, *map(KINDS.get, ("NEXT_STEP", "SAME_STEP", "DISABLED", "DummyVecEnv"))]
)
def test_a_cost_function_sees_each_step_from_before_any_reset(env, cost):
    rollout = played(env, constraints=[Constraint("own", cost=cost, limit=1)])
    lengths = rollout.lengths
    expected = cost_of(lengths) + np.where(lengths % 2, 1000, 2000) + lengths
    assert rollout.episode_costs()[:, -1].tolist() == expected.tolist()


def test_a_cost_function_is_warned_that_the_final_observation_is_missing():
    with pytest.warns(SafePOWarning, match="next_obs repeats obs"):
        played(IsaacLab, constraints=[Constraint("own", cost=per_step, limit=1)])


@pytest.mark.parametrize("kind", KINDS)
def test_a_shorter_time_limit_cuts_each_kinds_episodes(kind):
    rollout = played(KINDS[kind], max_episode_steps=4)
    assert (rollout.obs[:, 1] == rollout.t).all()
    assert set(zip(rollout.obs[rollout.starts, 0], rollout.lengths, strict=True)) == {
        (0, 3),
        (1, 4),
        (2, 4),
        (3, 4),
    }


@pytest.mark.parametrize("kind", ["NEXT_STEP", "SAME_STEP", "DummyVecEnv", "rsl_rl"])
def test_evaluation_takes_as_many_episodes_from_slow_environments_as_from_quick_ones(kind):
    run = quick("run", env=KINDS[kind], limit=200, steps=100, eval_episodes=5 * COUNT)
    for result in (*run.evaluation.values(), safe_po.evaluate(run, episodes=3 * COUNT)):
        assert result.return_.mean == 4.5
        assert result.constraints["cost"].mean == cost_of(4.5)


class Staggered(IsaacLab):
    """As Isaac Lab's tasks do to spread their resets, a full reset starts episodes partway through."""

    def restart(self):
        super().restart()
        for index, member in enumerate(self.members):
            member.t = index % 3

    @property
    def episode_length_buf(self):
        return np.array([member.t for member in self.members])


def test_shortened_first_episodes_are_not_counted():
    rollout = played(Staggered)
    assert (rollout.lengths == 3 + rollout.obs[rollout.starts, 0]).all()
    assert set(rollout.lengths) == {3, 4, 5, 6}


def test_a_policy_of_hundreds_of_environments_is_exported():
    env = partial(gymnasium.make_vec, "CartPole-v1", 300)
    run = quick("run", "trpo", env, num_envs=None, steps=3000, batch_size=3000, max_episode_steps=5)
    assert safe_po.export(run).evaluation.return_.mean == 5


def reaching(mode="NEXT_STEP", count=8):
    return SyncVectorEnv([Reach] * count, autoreset_mode=gymnasium.vector.AutoresetMode[mode])


def test_a_resumed_run_of_whole_episodes_is_the_unbroken_one():
    options = {"env": reaching, "limit": 5, "num_envs": None}
    whole = quick("whole", **options)
    with pytest.raises(StopError):
        quick("broken", callback=stop_at(2), **options)
    assert episodes_of(safe_po.resume("broken", quiet=True)).equals(episodes_of(whole))


def test_an_instance_is_left_open_and_as_it_was():
    env = reaching()
    quick("run", env=env, limit=5, num_envs=None)
    assert not env.closed
    assert "_add_info" not in vars(env)


def test_a_factory_is_called_once_and_what_it_made_is_closed():
    made = []
    quick("run", env=lambda: made.append(reaching()) or made[-1], limit=5, num_envs=None)
    assert [env.closed for env in made] == [True]


def envpool_pendulums():
    import envpool

    return envpool.make_gymnasium("Pendulum-v1", num_envs=8, seed=3)


@pytest.mark.filterwarnings("ignore")
def test_envpools_steps_are_those_of_gymnasiums_own_pendulum():
    cost = Constraint("torque", cost=lambda step: abs(step.action[0]), limit=100)
    rollout = first_rollout("cpo", envpool_pendulums, quota=400, constraints=[cost], log_std=-0.5)[1]
    assert rollout.lengths.tolist() == [200] * 16
    reached = np.roll(rollout.obs, -1, axis=0)
    reached[rollout.starts + 199] = rollout.final_obs
    oracle = gymnasium.make("Pendulum-v1").unwrapped
    for row in [*range(0, 3200, 7), *rollout.starts + 199]:
        cos, sin, speed = rollout.obs[row]
        oracle.state, torque = np.array([np.arctan2(sin, cos), speed]), 2 * rollout.samples[row].clip(-1, 1)
        obs, reward, *_ = oracle.step(torque)
        is_clipped = abs(obs[2]) == 8  # EnvPool turns by the speed from before that clip
        assert is_clipped or [*reached[row], *rollout.signals[row]] == pytest.approx(
            [*obs, reward, abs(*torque)], abs=1e-4
        )


@pytest.mark.filterwarnings("ignore")
def test_envpools_falls_end_episodes():
    import envpool

    env = envpool.make_gymnasium("CartPole-v1", num_envs=8)
    rollout = first_rollout("trpo", env, quota=200)[1]
    assert rollout.terminated.all()
    assert (np.abs(rollout.obs[rollout.starts]) <= 0.05).all()
    assert (np.abs(rollout.obs[:, 2]) < 0.2095).all()
    assert (np.abs(rollout.final_obs[:, 2]) > 0.2094).all()


class Claims(Stairs):
    """Holds a folder of its own while it is open, as it might a port."""

    def __init__(self, env_index):
        super().__init__(env_index)
        self.folder = Path(f"port {env_index}")
        self.folder.mkdir()

    def close(self):
        self.folder.rmdir()


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 2])
def test_no_two_open_environments_share_an_env_index(workers):
    run = quick("run", env=Claims, limit=200, workers=workers)
    assert set(episodes_of(run)["length"]) == {3, 4, 5, 6}
    assert not list(Path().glob("port *"))


def test_an_env_index_that_is_given_holds():
    assert Counter(played(Stairs, env_arg={"env_index": 2}).lengths).keys() == {5}
    assert Counter(played(partial(Stairs, env_index=1)).lengths).keys() == {4}


class Spoilt(VectorWrapper):
    """From its 30th step, which is after the checks before training, part of a step's result is changed."""

    def __init__(self, part, change):
        super().__init__(vector("SAME_STEP"))
        self.part, self.change, self.steps = part, change, 0

    def step(self, actions):
        result, self.steps = list(super().step(actions)), self.steps + 1
        if self.steps >= 30:
            result[self.part] = self.change(result[self.part])
        return tuple(result)


def short(values):
    return values[:-1]


def with_nan(values):
    return np.where(np.arange(COUNT) == 2, np.nan, np.transpose(values)).T


class Claiming(VectorWrapper):
    """No longer one of Gymnasium's own, so its metadata is all that tells its mode."""

    def __init__(self, mode):
        super().__init__(vector("SAME_STEP"))
        self.metadata = {} if mode is None else {"autoreset_mode": mode}

    @property
    def unwrapped(self):
        return self


def with_batch_cost(function):
    return {"constraints": [Constraint("own", cost=safe_po.batch_cost(function))]}


def normalised():
    from stable_baselines3.common.vec_env import VecNormalize

    return VecNormalize(stable_baselines())


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        (partial(Spoilt, 0, short), {}, "step does not fit its num_envs of 4"),
        (partial(Spoilt, 1, short), {}, "as its rewards, and its num_envs is 4"),
        (partial(Spoilt, 1, np.sum), {}, "as its rewards, and its num_envs is 4"),
        (partial(Spoilt, 2, short), {}, "as its terminated flags"),
        (partial(Spoilt, 3, short), {}, "as its truncated flags"),
        (partial(Spoilt, 4, lambda info: {"cost": np.zeros(3)}), {}, r"as its info\['cost'\]"),
        (partial(Spoilt, 4, lambda info: [{"cost": 0}] * 3), {}, "a list of 3 as its info"),
        (partial(Spoilt, 4, lambda info: {}), {}, "finds no 'cost' in info"),
        (partial(Spoilt, 0, with_nan), {}, "observation.*environment 2"),
        (partial(Spoilt, 1, with_nan), {}, "reward.*environment 2"),
        (partial(Spoilt, 4, lambda info: {"cost": with_nan(np.ones(4))}), {}, "environment 2, gave NaN"),
        (partial(Claiming, "sometimes"), {}, "autoreset mode is unknown.*'sometimes'"),
        (partial(Claiming, None), {}, "autoreset mode is unknown.*None"),
        (partial(Claiming, "NextStep"), {}, "said to be NEXT_STEP"),
        (KINDS["NEXT_STEP"], {"num_envs": 5}, "--num-envs is 5, but .* is a batch of 4"),
        (KINDS["NEXT_STEP"], {"ray": "local"}, "--ray"),
        (Stairs, {"num_envs": 257}, "at most 256"),
        (normalised, {}, "wrapped in VecNormalize"),
        (
            lambda: gymnasium.wrappers.vector.NormalizeObservation(reaching(count=4)),
            {},
            "NormalizeObservation",
        ),
        (Stairs, with_batch_cost(lambda step: 0.0), "for a batch of 4"),
        (Stairs, with_batch_cost(lambda step: with_nan(step.t)), "environment 2"),
    ],
)
def test_bad_input_is_named_before_any_weight_changes(env, options, message):
    with pytest.raises(InputError, match=message), warnings.catch_warnings(action="ignore"):
        quick("run", "trpo", env, **{"limit": "cost=200"} | options)
    assert not Path("run/policy.safetensors").exists()


class Clones(Reach):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=None if seed is None else seed // 10**6)


def test_environments_that_share_their_random_numbers_earn_no_verdict():
    with pytest.warns(SafePOWarning, match="the same random numbers"):
        run = quick("run", env=lambda: SyncVectorEnv([Clones] * COUNT), limit=50, eval_episodes=64)
    assert run.evaluation["stochastic"].constraints["cost"].verdict != "met"
