"""The first policy, and what the trials before it find."""

import shutil

import pandas
import pytest

import safe_po
from helpers import quick
from toys import Scripted

ONE_BATCH = {"steps": 200_000, "callback": lambda row: False, "eval_episodes": 0, "batch_size": 400}


def trap():
    """Nothing but an action near 1 earns anything."""
    return Scripted(lambda env: {"reward": max(float(env.action[0]) - 0.4, 0) ** 4})


def jumpy():
    return Scripted(lambda env: {"cost": float(abs(env.action[0]) > 0.6)})


def brittle():
    return Scripted(
        lambda env: {"reward": float("nan") if env.t and env.action[0] == env.last == -0.5 else keep(env)}
    )


def keep(env):
    env.last = env.action[0]
    return 0.0


def test_a_run_starts_at_a_constant_action_where_the_middle_is_a_trap():
    run = quick("run", env=trap, limit=1, **ONE_BATCH)
    assert run.attempts[0].tried.startswith("a first mean action of 1 ")
    assert run.policy.act([0.0], deterministic=True)[0] > 0.8
    assert "the run chose a first mean action of 1 " in str(run)


@pytest.mark.parametrize(("limit", "is_lowered"), [(1, True), (15, False)])
def test_the_first_noise_is_lower_only_where_it_alone_breaks_a_limit(limit, is_lowered):
    run = quick("run", env=jumpy, limit=limit, **ONE_BATCH)
    episodes = pandas.read_csv("run/episodes.csv")
    assert (run.attempts[0].log_std < -1) == is_lowered
    assert episodes.query("trial == 0")["cost.cost"].mean() < limit


def test_trials_count_in_the_steps_and_in_both_logs():
    run, episodes = quick("run", env=jumpy, limit=1, **ONE_BATCH), pandas.read_csv("run/episodes.csv")
    assert episodes["trial"].sum() > 20
    assert episodes["length"].cumsum().tolist() == episodes["steps"].tolist()
    row = run.progress.iloc[0]
    assert (row["steps"], row["episodes"]) == (episodes["steps"].iloc[-1], len(episodes))
    assert row["cost.cost"] == pytest.approx(episodes["cost.cost"].mean())


@pytest.mark.parametrize("option", [{"log_std": -0.3}, {"adapt": "none"}, {"algo": "trpo"}])
def test_a_start_that_is_given_holds(option):
    run = quick("run", env=trap, limit=1, **ONE_BATCH | option)
    assert run.progress["steps"].tolist() == [400]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::safe_po.SafePOWarning")
@pytest.mark.parametrize("workers", [1, 2])
def test_a_constant_action_under_which_the_environment_fails_is_passed_over(workers):
    run = quick("run", env=brittle, limit=1, workers=workers, **ONE_BATCH)
    assert pandas.read_csv("run/episodes.csv").query("trial == 0")["length"].sum() == 400
    assert run.attempts[0].tried == "the run's own settings"


@pytest.mark.slow
def test_a_policy_that_earns_less_than_a_constant_action_is_told_so():
    def slope():
        return Scripted(
            lambda env: {"reward": float(env.action[0]) - 5 * abs(float(env.action[0]) - 0.5) ** 0.5}
        )

    options = {"steps": 100_000, "batch_size": 50_000, "max_kl": 1e-6, "num_envs": 16}
    run = quick("run", env=slope, limit=1, hurry=True, **options)
    assert "earns less than" not in str(run)  # a run that hurries tries no other action
    shutil.copy(quick("other", env=slope, limit=1, **ONE_BATCH).path / "findings.json", "run")
    assert "less than the constant action 0.5, which kept the limits" in str(safe_po.load_run("run"))


def test_a_middle_action_that_never_ends_an_episode_does_not_stop_the_run(monkeypatch):
    def wanders():
        return Scripted(lambda env: {"terminated": abs(env.action[0]) > 0.3}, horizon=10**9)

    monkeypatch.setattr("safe_po.environments.faults.ENDLESS", 2000)
    assert quick("run", env=wanders, limit=1, **ONE_BATCH).attempts[0].tried == "the run's own settings"
