"""What a run says of its limits on the way."""

import warnings

import numpy as np
import pytest

from helpers import quick
from safe_po import Constraint, SafePOWarning, load_run
from safe_po.runs.trouble import troubles
from toys import Scripted

SETTLES = {"steps": 6000, "max_kl": 0.3, "log_std": -1}


@pytest.mark.parametrize("algo", ["cpo", "ppo-lag"])
def test_a_limit_out_of_reach_is_named_during_the_run_and_in_its_summary(algo):
    floor = Constraint("floor", cost=lambda step: 1 + step.info["second"], limit=5)  # it is 10 at least
    faster = {"lr": 0.03} if algo == "ppo-lag" else {}
    with pytest.warns(SafePOWarning, match="Training has not met the limit of 'floor'"):
        quick("run", algo, limit={"cost": 50}, constraints=[floor], **SETTLES, **faster)
    summary = str(load_run("run"))
    assert "limit of 'floor'" in summary
    assert "limit of 'cost'" not in summary


@pytest.mark.slow
def test_two_limits_that_exclude_each_other():
    rest = Constraint("rest", cost=lambda step: 1 - step.info["cost"], limit=3)  # the two sum to 10
    with pytest.warns(SafePOWarning, match="beside the other limits"):
        quick("run", limit={"cost": 3}, constraints=[rest], **SETTLES)


@pytest.mark.parametrize(("algo", "limit"), [("cpo", 2), ("trpo", 2)])
def test_nothing_is_said_of_a_limit_that_is_reached_or_only_watched(algo, limit):
    with warnings.catch_warnings():
        warnings.simplefilter("error", SafePOWarning)
        assert "has not met" not in str(quick("run", algo, limit=limit, **SETTLES))


def test_a_cost_that_is_still_falling_fast_enough_is_given_time():
    def said(costs):
        ones = np.ones(len(costs))
        columns = {"steps": ones.cumsum(), "cost.c": costs, "limit.c": ones, "predicted_change.c": ones}
        return list(troubles(columns, {"steps": len(costs), "constraints": [{"name": "c"}]}))

    assert said(np.linspace(10, 4, 20)) == []
    assert said(np.linspace(10, 9, 20)) == ["reach c"]
    assert said(np.full(20, 1.03)) == []
    assert said(np.array([0.5, *[9] * 19])) == []


@pytest.mark.parametrize("algo", ["trpo-lag", "focops"])
def test_a_multiplier_held_at_its_cap(algo):
    with pytest.warns(
        SafePOWarning, match="multiplier of 'cost' is at its cap, 0.01, while the cost is over"
    ):
        run = quick("run", algo, limit=1, max_multiplier=0.01)
    assert "is at its cap" in str(run)


def test_a_jump_of_the_cost_is_logged_unsmoothed():
    env = Scripted(lambda env: {"cost": 5.0 * (env.total_steps >= 40)})
    progress = quick("run", "ppo-lag", env, limit=200, batch_size=80, steps=320).progress
    assert progress["cost.cost"].tolist() == [0, 0, 100, 100]


@pytest.mark.parametrize(("limit", "pushed"), [(70, False), (60, True)])
def test_the_solver_and_the_summary_use_the_same_discounted_cost(limit, pushed):
    env = Scripted(lambda env: {"cost": 1.0}, horizon=100)
    run = quick("run", "ppo-lag", env, limit=limit, discount=0.99, textbook=True)
    assert run.progress["multiplier.cost"].any() == pushed
    assert "cost is 63.4 " in str(run)
    assert "discounted at 0.99, and 100 undiscounted" in str(run)
