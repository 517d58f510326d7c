"""Episodes that are not independent or not whole, and ordinary ones that must still be `met`."""

import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import scipy.stats
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorWrapper

import safe_po
from benchmarks.verdicts import CASES, share_met
from helpers import StopError, judged, quick, stop_at
from safe_po import Agent, Constraint, SafePOWarning
from safe_po.evaluation.independence import _differ
from safe_po.ops.verdict import Draws, judge, upper_bound
from simulations import Field, Tensors
from toys import Reach, Scripted

pytestmark = pytest.mark.filterwarnings("ignore::safe_po.SafePOWarning", "ignore:.*use of fork")
RARELY = {"constraints": [Constraint("cost", limit=0, chance=0.01)]}


def test_rounds_that_are_whole_draws_are_bounded_by_their_means():
    rng = np.random.default_rng(0)
    costs = rng.exponential(1, (12, 1)) + rng.random((12, 30))
    rounds = np.arange(12).repeat(30)
    whole, alike = (judge(costs.ravel(), 9, 20, 0.05, Draws(rounds, each)).upper for each in (True, False))
    assert whole == pytest.approx(upper_bound(costs.mean(axis=1), 20))
    assert alike == pytest.approx(
        scipy.stats.ttest_1samp(costs.mean(axis=1), 0).confidence_interval(0.9).high
    )


@pytest.mark.parametrize("seed", range(5))
def test_groups_differ_when_scipys_analysis_of_their_ranks_says_so(seed):
    rng = np.random.default_rng(seed)
    values = (rng.normal(0, 0.3, (9, 1)) + rng.normal(0, 1, (9, 20))).round(1)
    chance = scipy.stats.f_oneway(*scipy.stats.rankdata(values).reshape(9, 20)).pvalue
    found = [_differ(values.reshape(-1, 1), np.arange(9).repeat(20), chance * each) for each in (0.99, 1.01)]
    assert found == [False, True]


def windy():
    """The mean episode cost is 10.5."""
    return Field(lambda field: 0.2 * field.luck + 4 * field.wind, count=256)


@pytest.mark.slow
@pytest.mark.parametrize("episodes", ["auto", 256, 1024])
def test_a_wind_that_the_batch_shares_counts_once_in_each_round(episodes):
    run = quick("run", env=windy, limit=8, num_envs=None, eval_episodes=0)
    for seed in range(3):
        result = safe_po.evaluate(run, episodes=episodes, seed=seed, quiet=True).constraints["cost"]
        assert result.verdict == "not met"
        assert result.mean == pytest.approx(10.5, abs=2)
    assert safe_po.evaluate(run, episodes=episodes, limit=14, quiet=True).constraints["cost"].verdict == "met"


@pytest.mark.parametrize("case", [name for name, case in CASES.items() if case.batch])
def test_the_simulation_of_batches_says_no_met_over_the_limit(case):
    assert share_met(CASES[case], 1.3, "auto", trials=2) == 0


class OwnGenerator(Scripted):
    """It first draws at its fifth step, and then costs 1 with a chance of 0.3."""

    def __init__(self, shows_luck):
        def script(env):
            return {"cost": float(env.t == 4 and env.rng.random() < 0.3), "reward": shows_luck * env.luck}

        super().__init__(script, horizon=6)
        self.rng = np.random.default_rng(7)


@pytest.mark.slow
@pytest.mark.parametrize("shows_luck", [0, 1])
def test_members_with_one_generator_each_and_one_seed_for_all_earn_no_met(shows_luck):
    env = SyncVectorEnv([lambda: OwnGenerator(shows_luck)] * 64)
    assert judged(env, constraints=[Constraint("cost", limit=0, chance=0.1)]).verdict != "met"


class OneKey(Field):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=0)


def test_a_batch_whose_reset_always_has_one_key_counts_each_environment_once():
    env = OneKey(lambda field: 0.0, count=32)
    result = judged(env, eval_episodes=416, **RARELY)
    assert (result.verdict, result.episodes_needed) == ("undecided", None)
    assert result.value_ci[1] == pytest.approx(1 - 0.05 ** (1 / 32))
    assert "the same 32 episodes" in result.note
    assert judged(OneKey(count=32), out="mean", limit=4).verdict == "met"


def test_a_single_environment_that_is_seeded_by_a_constant_earns_no_met():
    class Constant(Scripted):
        def reset(self, *, seed=None, options=None):
            return super().reset(seed=0)

    assert "with a constant" in judged(Constant, **RARELY).doubts[0]


@pytest.mark.parametrize("declares", [False, True])
def test_first_episodes_that_a_hidden_clock_shortens_are_left_out(declares):
    class Staggered(Field):
        max_episode_steps = 20 if declares else None

        def reset(self, **given):
            obs, info = super().reset(**given)
            self.t += self.np_random.integers(20, size=self.num_envs)
            return obs, info

    result = judged(Staggered(lambda field: 2.0, horizon=20), limit=30)
    assert (set(result.values), result.verdict) == ({40}, "not met")


class Mean:
    def __init__(self):
        self.value, self.count = 0.0, 0

    def __call__(self, obs):
        self.count += 1
        self.value = self.value + (np.mean(obs) - self.value) / self.count
        return obs - self.value


class Normalised(gymnasium.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.observation = Mean()


class NormalisedBatch(VectorWrapper):
    average = 0.0

    def step(self, actions):
        obs, *rest = super().step(actions)
        self.average = 0.99 * self.average + 0.01 * obs.mean(axis=0)
        return obs - self.average, *rest


def noisy():
    return Scripted(lambda env: {"obs": np.random.random(), "cost": 0.1})  # noqa: NPY002


def steady():
    return Scripted(lambda env: {"obs": env.luck, "cost": 0.1})


@pytest.mark.parametrize(
    "make",
    [
        lambda: Normalised(steady()),
        lambda: Normalised(noisy()),
        lambda: gymnasium.wrappers.TransformObservation(steady(), Mean(), None),
        lambda: AsyncVectorEnv([lambda: Normalised(steady())] * 2),
        lambda: NormalisedBatch(Field()),
    ],
)
def test_a_running_normaliser_of_the_users_own_earns_no_met(make):
    result = judged(make, limit=9)
    assert result.verdict == "undecided"
    assert "outlasts its reset" in result.doubts[0]


def by_steps(env):
    return np.where(env.total_steps > 2500, 2.0, 0.2)


class Latched(Scripted):
    """Its cost rises at one step exactly, which no counter that is set ahead can show."""

    def __init__(self, at=150):
        super().__init__(lambda env: {"cost": env.level}, horizon=5)
        self.level, self.at = 0.2, at

    def step(self, action):
        self.level = 2.0 if self.total_steps == self.at else self.level
        return super().step(action)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Scripted(lambda env: {"cost": by_steps(env).item()}, horizon=5),
        lambda: Field(by_steps),
        lambda: Tensors(Field(by_steps)),
        lambda: AsyncVectorEnv([lambda: Scripted(lambda env: {"cost": by_steps(env).item()}, horizon=5)] * 2),
    ],
)
def test_a_curriculum_is_found_before_it_begins(make):
    result = safe_po.check(make)
    assert not result.independent
    assert "total_steps" in result.doubts[0]
    assert judged(make, limit=5).verdict == "undecided"


def test_a_change_that_training_saw_is_remembered_by_resume_and_by_eval(checkpoint_at):
    checkpoint_at(5)
    options = {"env": lambda: Latched(900), "limit": 5, "steps": 1200, "num_envs": 1, "eval_episodes": 40}
    with pytest.raises(StopError):
        quick("run", callback=stop_at(5), **options)
    resumed = quick("run", resume=True, **options)
    for result in (resumed.evaluation["stochastic"], safe_po.evaluate(resumed, episodes=40, quiet=True)):
        assert result.constraints["cost"].verdict == "undecided"
        assert "changed during training" in result.constraints["cost"].doubts[0]


def test_a_batch_that_was_over_its_limit_before_a_late_stop_earns_no_met_after_it(checkpoint_at):
    def make():
        def cost(field):
            field.level = 2.0 if field.total_steps == 150 else getattr(field, "level", 0.2)
            return field.level

        return Field(cost, count=300)

    options = {
        "env": make,
        "limit": 5,
        "steps": 48_000,
        "batch_size": 2400,
        "num_envs": None,
        "eval_episodes": 30,
    }
    checkpoint_at(19)
    with pytest.raises(StopError):
        quick("run", callback=stop_at(19), **options)
    assert (
        "resuming the run reset them"
        in quick("run", resume=True, **options).evaluation["stochastic"].constraints["cost"].note
    )


def test_a_cost_function_that_changes_during_training_earns_no_met():
    calls = iter(range(10**9))
    fading = Constraint("fading", cost=lambda step: 1.0 * (next(calls) < 300), limit=5)
    assert (
        "changed during training"
        in judged(Reach, algo="trpo", constraints=[fading], name="fading", steps=600).doubts[0]
    )


def test_a_rig_whose_episodes_drift_counts_them_by_the_stretch():
    env, costs = Reach(), iter(np.linspace(0, 1, 10**3))
    options = {"limit": 0.06, "steps": 9, "eval_episodes": 64, "quiet": True}
    with Agent("trpo", env.observation_space, env.action_space, **options) as agent:
        while not agent.done:
            agent.act([1.0])
            agent.observe([1.0], 0.0, True, cost=next(costs))
    result = agent.run.evaluation["stochastic"].constraints["cost"]
    assert (result.mean < 0.05, result.verdict) == (True, "undecided")
    assert "each stretch of 8 counts once" in result.note


def pendulums():
    return gymnasium.make_vec("Pendulum-v1", 4, max_episode_steps=20)


@pytest.mark.slow
@pytest.mark.filterwarnings("error::safe_po.SafePOWarning")
@pytest.mark.parametrize(
    ("make", "options"),
    [
        (lambda: Field(count=256), {"limit": 3}),
        (lambda: Field(count=256, horizon=500), {"limit": 300, "steps": 256_000, "batch_size": 64_000}),
        (
            lambda: Field(lambda field: 0.0, count=1024, horizon=100),
            RARELY | {"steps": 205_000, "batch_size": 50_000},
        ),
        (lambda: Field(lambda field: 1.0, lambda field: field.luck < 0.3), {"limit": 4.5}),
        (lambda: Tensors(Field()), {"constraints": [Constraint("cost", limit=5, tail=0.2)]}),
        (lambda: AsyncVectorEnv([steady] * 2), {"limit": 3}),
        (pendulums, {"constraints": [Constraint("cost", cost=lambda step: abs(step.action[0]), limit=30)]}),
    ],
)
def test_an_ordinary_simulator_is_met(make, options):
    result = judged(make, **options)
    assert (result.verdict, result.doubts) == ("met", [])


@pytest.mark.slow
def test_a_doubt_is_told_in_the_terminal_the_json_the_report_and_the_exported_file():
    import onnx

    with pytest.warns(SafePOWarning, match="no verdict can be `met`"):
        run = quick("run", env=lambda: Field(by_steps), limit=5, num_envs=None, eval_episodes=30)
    (doubt,) = json.loads(Path("run/evaluation.json").read_text())["deterministic"]["constraints"]["cost"][
        "doubts"
    ]
    assert doubt in str(run)
    assert "outlasts its reset" in safe_po.compare("run").save("report").read_text()
    assert "outlasts its reset" in Path("report/summary.json").read_text()
    stamp = json.loads(onnx.load(safe_po.export(run, quiet=True).path).metadata_props[-1].value)
    assert (stamp["verdicts"]["cost"]["verdict"], stamp["verdicts"]["cost"]["doubts"]) == (
        "undecided",
        [doubt],
    )


def test_single_environments_that_share_a_wind_are_played_in_turn():
    class Windy(Scripted):
        def __init__(self):
            super().__init__(lambda env: {"cost": Windy.wind * (env.t == 4)}, horizon=5)

        def reset(self, **given):
            result, Windy.wind = super().reset(**given), self.np_random.random()
            return result

    result = judged(Windy, limit=0.9, eval_episodes=64)
    assert len(set(result.values)) == 64


def test_a_storm_that_training_saw_keeps_calm_rounds_from_counting_episode_by_episode(monkeypatch):
    monkeypatch.setattr("safe_po.evaluation.sizing._SIMULATOR_STEPS", 40)  # so that 8 rounds could be enough
    env = Field(lambda field: field.luck + 20 * (field.wind < 0.08))
    run = quick("run", "trpo", env, limit=9, steps=6400, batch_size=80, num_envs=None, eval_episodes=0)
    results = (
        safe_po.evaluate(run, episodes=128, seed=seed, quiet=True).constraints["cost"] for seed in range(20)
    )
    calm = next(result for result in results if max(result.values) < 5)
    assert (calm.verdict, "far costlier round" in calm.note) == ("undecided", True)
