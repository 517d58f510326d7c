"""Verdicts on chance and tail limits."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from safe_po.evaluation.judging import judge_constraint
from safe_po.ops.verdict import judge_tail
from safe_po.settings.constraints import CostSpec

MEAN = CostSpec(name="cost", cost="info:cost", limit=25, discount=1, worst=None, gamma=1, gae_lambda=1)


def judged(costs, diverged=0, **changes):
    costs = np.array(costs, float)
    return judge_constraint(replace(MEAN, **changes), costs, costs, 0, None, diverged)


@pytest.mark.parametrize(
    ("over", "count", "verdict"),
    [(0, 148, "undecided"), (0, 149, "met"), (3, 500, "met"), (9, 200, "not met")],
)
def test_a_chance_has_the_exact_binomial_bounds(over, count, verdict):
    result = judged([26] * over + [25] * (count - over), chance=0.02)
    assert (result.kind, result.value, result.verdict) == ("chance", over / count, verdict)
    assert result.value_ci == pytest.approx(stats.binomtest(over, count).proportion_ci(0.9))
    assert (result.mean, result.violation_rate) == pytest.approx((25 + over / count, over / count))


def test_a_cost_that_never_occurs_can_meet_a_chance_at_limit_zero_unless_episodes_diverged():
    assert judged([0] * 300, limit=0, chance=0.01).verdict == "met"
    assert judged([0] * 300, limit=0, chance=0.01, diverged=1).verdict == "undecided"


@pytest.mark.parametrize("share", [0.05, 0.3])
def test_a_tails_bounds_hold_the_percentiles_of_its_dirichlet_weighted_value(share):
    rng = np.random.default_rng(0)
    costs = np.sort(rng.gamma(3, 2, 300))[::-1]

    def tails(values):
        held = np.minimum(rng.dirichlet(np.ones(len(values)), 20_000).cumsum(axis=1), share)
        return np.diff(held, prepend=0) @ values / share

    judgement = judge_tail(costs, 25, share, worst=40)
    low, high = np.quantile(tails(np.r_[costs, 0]), 0.05), np.quantile(tails(np.r_[40, costs]), 0.95)
    assert 0.995 * high < judgement.upper < 1.03 * high
    assert 0.97 * low < judgement.lower < 1.005 * low


@pytest.mark.slow
def test_a_tail_at_its_limit_is_seldom_met_and_seldom_not_met():
    rng, truth = np.random.default_rng(0), 1 + np.log(10)  # of an exponential cost's costliest tenth
    verdicts = [judged(rng.exponential(1, 250), limit=truth, tail=0.1).verdict for _ in range(100)]
    assert max(verdicts.count("met"), verdicts.count("not met")) <= 7


def test_a_tail_needs_enough_episodes_in_it_or_a_declared_worst():
    costs = np.linspace(0, 10, 100)
    few = judged(costs, tail=0.01)
    assert (few.verdict, few.episodes_needed) == ("undecided", 1500)
    assert judged(costs, tail=0.01, worst=20).verdict == "met"
    assert judged(costs, tail=0.01, worst=100).verdict == "undecided"


def test_a_mean_inside_the_limit_does_not_meet_the_other_kinds():
    costs = [0] * 800 + [100] * 200
    assert [judged(costs, **kind).verdict for kind in ({}, {"chance": 0.1}, {"tail": 0.5})] == [
        "met",
        *["not met"] * 2,
    ]
