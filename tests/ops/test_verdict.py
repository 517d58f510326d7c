import numpy as np
import pytest
from scipy import stats

from safe_po.ops.verdict import judge, mean_interval, upper_bound


@pytest.mark.parametrize("falls", [0, 1, 7, 60])
def test_zero_one_costs_give_the_exact_binomial_bounds(falls):
    result = judge((np.arange(100) < falls).astype(float), 0.05, worst=1.0)
    exact = stats.binomtest(falls, 100).proportion_ci(0.9)
    assert (result.lower, result.upper) == pytest.approx((exact.low, exact.high), abs=1e-9)


@pytest.mark.parametrize("size", [1, 5, 100])
def test_the_bound_equals_its_definition_by_random_weights(size):
    rng = np.random.default_rng(size)
    sample = rng.gamma(2, 10, size).round()
    means = rng.dirichlet(np.ones(size + 1), 100_000) @ np.append(sample, 150)
    assert (means > upper_bound(sample, 150)).mean() == pytest.approx(0.05, abs=0.003)


# Each has a mean of 25.
COSTS = {
    "gamma": lambda rng: rng.gamma(4, 25 / 4, 100),
    "exponential": lambda rng: rng.exponential(25, 100),
    "lognormal": lambda rng: rng.lognormal(np.log(25) - 0.5, 1, 100),
    "mostly zero": lambda rng: (rng.random(100) < 0.1) * rng.exponential(250, 100),
    "two-point": lambda rng: (rng.random(100) < 0.25) * 100.0,
}


@pytest.mark.parametrize("name", COSTS)
def test_error_rate_with_the_true_mean_at_the_limit(name):
    rng, trials = np.random.default_rng(0), 250
    verdicts = [judge(COSTS[name](rng), 25, worst=1.0).verdict for _ in range(trials)]
    most = stats.binom.ppf(0.99, trials, 0.05)
    assert verdicts.count("met") <= most
    assert verdicts.count("not met") <= most


def test_clear_cases_are_decided():
    rng = np.random.default_rng(0)
    assert {judge(COSTS["gamma"](rng), 32, 1.0).verdict for _ in range(20)} == {"met"}
    assert {judge(COSTS["gamma"](rng), 19, 1.0).verdict for _ in range(20)} == {"not met"}


def test_a_declared_worst_guards_against_a_cost_too_rare_to_appear():
    assert judge(np.zeros(100), 10, worst=1.0).verdict == "met"
    assert judge(np.zeros(100), 10, worst=1000.0).verdict == "undecided"


@pytest.mark.parametrize(("limit", "worst"), [(0.0, 1.0), (0.0, 0.0), (25.0, 0.0)])
def test_zeros_prove_neither_a_limit_of_zero_nor_anything_of_a_cost_never_seen(limit, worst):
    result = judge(np.zeros(100), limit, worst)
    assert (result.verdict, result.episodes_needed) == ("undecided", None)


def test_any_cost_breaks_a_limit_of_zero():
    assert judge(np.eye(100)[0], 0.0, 1.0).verdict == "not met"


def test_negative_costs():
    costs = np.random.default_rng(0).normal(-10, 1, 100)
    assert [judge(costs, limit, -5).verdict for limit in (-9, -11, None)] == ["met", "not met", None]


@pytest.mark.parametrize(("costs", "limit"), [(np.zeros(20), 2.0), (np.linspace(0, 48, 20), 26.0)])
def test_the_episodes_needed_are_about_enough(costs, limit):
    repeats = judge(costs, limit, 48).episodes_needed / len(costs)
    assert judge(np.tile(costs, int(1.5 * repeats) + 1), limit, 48).verdict == "met"
    assert judge(np.tile(costs, int(repeats / 2)), limit, 48).verdict == "undecided"


def test_the_return_interval_is_students():
    sample = np.array([1.0, 2.0, 4.0, 9.0])
    assert mean_interval(sample) == pytest.approx(tuple(stats.ttest_1samp(sample, 0).confidence_interval()))
    assert mean_interval(sample[:1]) is None


@pytest.mark.parametrize("risk", [0.05, 0.0025])
@pytest.mark.parametrize("name", COSTS)
def test_large_samples_get_the_bounds_of_the_exact_recurrence(name, risk, monkeypatch):
    rng = np.random.default_rng(0)
    costs = np.concatenate([COSTS[name](rng) for _ in range(3)])
    found = [judge(costs, 25, worst, risk) for worst in (0, 1e4)]
    monkeypatch.setattr("safe_po.ops.verdict._MOST_BY_RECURRENCE", 999)
    for ours, exact in zip(found, (judge(costs, 25, worst, risk) for worst in (0, 1e4)), strict=True):
        assert (ours.lower, ours.upper) == pytest.approx((exact.lower, exact.upper), rel=1e-6)


def test_a_smaller_risk_gives_that_quantile():
    rng = np.random.default_rng(0)
    sample = rng.gamma(2, 10, 30)
    means = rng.dirichlet(np.ones(31), 200_000) @ np.append(sample, 150)
    assert (means > upper_bound(sample, 150, 0.0025)).mean() == pytest.approx(0.0025, abs=0.0004)
