from dataclasses import asdict

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box

from helpers import first_rollout, quick
from safe_po import Constraint, InputError, SafePOError, SafePOWarning, evaluate, load_policy
from toys import HOPPER, Reach, Scripted, crashes


@pytest.mark.slow
@pytest.mark.parametrize("env", [HOPPER, "SafetyHumanoidVelocity-v1"])
def test_a_whole_run_is_the_same_at_any_worker_count(env):
    runs = [
        quick(f"run{n}", env=env, workers=n, num_envs=5, batch_size=300, eval_episodes=7) for n in (1, 2, 3)
    ]
    for name in ("policy.safetensors", "episodes.csv", "evaluation.json"):
        assert len({(run.path / name).read_bytes() for run in runs}) == 1


def test_another_seed_gives_another_run():
    first, second = (quick(f"run{seed}", limit=5, seed=seed).progress["return"] for seed in (0, 1))
    assert not set(first) & set(second)


@pytest.mark.parametrize("workers", [1, 2])
def test_an_unregistered_environment_and_a_closure(workers):
    def script(env):
        assert type(env.action) is np.ndarray
        assert env.action.dtype == np.float64
        return {"reward": env.luck}

    def make():
        return Scripted(script, horizon=1, action_space=Box(-1, 1, (1,), np.float64))

    weight = 3.0
    constraints = [Constraint("cost", cost=lambda step: weight * step.reward)]
    _, rollout = first_rollout(env=make, constraints=constraints, workers=workers)
    assert len(set(rollout.returns())) == 8
    assert (rollout.episode_costs()[:, 0] == 3 * rollout.returns()).all()


@pytest.mark.slow
def test_an_instance_and_an_id_registered_by_the_script_reach_the_workers():
    gymnasium.register("Reach-v0", Reach)
    first, second = (asdict(first_rollout(env=env, workers=2)[1]) for env in (Reach(), "Reach-v0"))
    np.testing.assert_equal(first, second)


def test_episodes_longer_than_the_batch_stay_whole():
    run = quick(
        "run", env=Scripted(lambda env: {"cost": 1.0}, horizon=300), batch_size=20, steps=2000, limit=9
    )
    assert run.progress["cost.cost"].tolist() == [300, 300]
    assert np.isfinite(run.policy.act([0.0])).all()


def test_batches_average_close_to_their_size():
    env = Scripted(lambda env: {"terminated": env.t > 40 * env.luck}, horizon=99)
    progress = quick("run", "trpo", env, batch_size=400, steps=12_000, eval_episodes=0).progress
    assert progress["steps"].diff().mean() == pytest.approx(400, rel=0.05)


def test_evaluation_does_not_favour_episodes_that_finish_first():
    def script(env):
        is_long = env.luck < 0.5
        return {"cost": float(is_long), "terminated": not is_long}

    result = evaluate(quick("run", "trpo", Scripted(script)), episodes=402, workers=1, quiet=True)
    assert len(result.lengths) == 402
    assert result.constraints["cost"].mean == pytest.approx(10, abs=1.5)


def test_actions_never_leave_their_bounds():
    space = Box(np.float32([-0.1, 2, 0, -np.inf]), np.float32([0.3, 70, np.inf, np.inf]))

    def script(env):
        assert space.contains(env.action)
        return {"reward": float(env.action[1])}

    run = quick("run", "ppo", Scripted(script, action_space=space), log_std=2, final_log_std="none")
    policy = load_policy(run.path)
    actions = policy.act(np.zeros((500, 1)), deterministic=False)
    assert all(map(space.contains, actions))
    assert (actions.min(axis=0)[:3] == space.low[:3]).all()
    assert (actions.max(axis=0)[:2] == space.high[:2]).all()


@pytest.mark.parametrize(
    ("field", "signal"), [("obs", "observation"), ("reward", "reward"), ("cost", "'cost'")]
)
def test_nan_is_named_with_its_copy_and_step(field, signal, tmp_path):
    env = Scripted(lambda env: {field: np.nan} if env.t == 10 else {})
    with pytest.raises(InputError, match=f"{signal}.* at step 10 of environment 0") as caught:
        quick("run", env=env, limit=1)
    assert "NaN" in str(caught.value)
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_an_endless_episode_names_the_option_that_ends_it():
    with pytest.raises(InputError, match=r"no time limit.*--max-episode-steps"):
        quick("run", "trpo", Scripted(horizon=np.inf), num_envs=1)
    assert set(quick("run", "trpo", Scripted(horizon=np.inf), max_episode_steps=7).progress["length"]) == {7}


def blow_up(step):
    """Wrecks about half the episodes, after marking them with a cost."""
    if step.t == 0 and step.obs[0] > 1.25:
        step.data.qvel[0] = 1e12
        return 1.0
    return 0.0


@pytest.mark.parametrize("env", [HOPPER, "Hopper-v5"])
def test_diverged_episodes_are_neither_learnt_from_nor_safe(env, tmp_path):
    with pytest.warns(SafePOWarning, match="diverged"):
        run = quick("run", env=env, cost=blow_up, limit={"blow_up": 9}, worst={"blow_up": 1})
    assert run.progress["diverged"].min() > 0
    assert not run.progress["cost.blow_up"].any()
    result = run.evaluation["stochastic"]
    assert result.diverged + len(result.lengths) == 8
    assert result.constraints["blow_up"].verdict == "undecided"
    assert "diverged" in str(run)
    assert not (tmp_path / "MUJOCO_LOG.TXT").exists()


def test_a_worker_that_dies_is_reported():
    with pytest.raises(SafePOError, match="killed by SIGKILL"):
        quick("run", "trpo", cost=crashes, workers=2)


def test_environments_that_cannot_be_used_are_refused():
    class OldApi(Reach):
        def step(self, action):
            return super().step(action)[:4]

    shared, on_the_moon = Reach(), gymnasium.make("Hopper-v5")
    assert first_rollout(env=on_the_moon)[1].steps
    on_the_moon.unwrapped.model.opt.gravity[2] = -1.62
    with pytest.raises(InputError, match="cannot lengthen"):
        quick("run", "trpo", lambda: gymnasium.make("Pendulum-v1"), max_episode_steps=300)
    for env, message in [
        (Scripted(lambda env: {"obs": [1, 2]}), "observation of shape"),
        (OldApi, "must return .obs, reward"),
        (lambda: shared, "new one per call"),
        (lambda: None, "must return a gymnasium.Env"),
        (on_the_moon, "model was changed"),
        (3, "not an environment"),
    ]:
        with pytest.raises(InputError, match=message):
            quick("run", "trpo", env)
