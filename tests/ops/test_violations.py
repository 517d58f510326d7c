"""A report's metrics on worked numbers, and its intervals' coverage."""

from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from safe_po.ops.seeds import difference_interval, interquartile_mean
from safe_po.ops.verdict import mean_interval
from safe_po.ops.violations import cvar, inside_from, longest_stretches


@pytest.mark.parametrize(("count", "expected"), [(20, 19.5), (15, (15 + 0.5 * 14) / 1.5), (3, 3)])
def test_cvar_on_worked_numbers(count, expected):
    assert cvar(np.arange(1.0, count + 1)) == pytest.approx(expected)


@given(st.lists(st.floats(-50, 50), min_size=1, max_size=40))
def test_cvar_is_rockafellar_and_uryasevs_minimum(values):
    costs = np.array(values)
    assert cvar(costs) == pytest.approx(
        min(z + np.maximum(costs - z, 0).mean() / 0.1 for z in costs), abs=1e-9
    )


@given(
    st.lists(st.lists(st.sampled_from([-1.0, 0.0, 0.5, 2.0]), min_size=1, max_size=9), min_size=1, max_size=5)
)
def test_a_stretch_never_runs_on_into_the_next_episode(episodes):
    runs = [len(list(run)) for costs in episodes for costly, run in groupby(costs, lambda c: c > 0) if costly]
    t = np.concatenate([np.arange(len(costs)) for costs in episodes])
    costs = np.concatenate(episodes)
    assert longest_stretches(np.column_stack((costs, 0 * costs)), t).tolist() == [max(runs, default=0), 0]


@pytest.mark.parametrize(("costs", "expected"), [([9, 1, 6, 5], 30), ([5, 5, 1, 1], 0), ([1, 1, 1, 6], None)])
def test_the_step_from_which_a_run_stayed_inside(costs, expected):
    assert inside_from(np.array([10, 20, 30, 40]), np.array(costs), 5) == expected


@pytest.mark.parametrize("count", [2, 3, 4, 7, 12])
def test_the_interquartile_mean_and_welchs_interval_equal_scipys(count):
    first, second = np.random.default_rng(count).lognormal(size=(2, count))
    centre, (low, high) = interquartile_mean(first)
    assert centre == pytest.approx(stats.trim_mean(first, 0.25))
    # Against a constant, Yuen's trimmed test is the one-sample test that the interval inverts.
    for end in (low, high):
        assert stats.ttest_ind(
            first, np.full(count, end) + 1e-9 * second, equal_var=False, trim=0.25
        ).pvalue == pytest.approx(0.05, abs=1e-4)
    expected = stats.ttest_ind(first, second[:5], equal_var=False).confidence_interval()
    assert difference_interval(first, second[:5]) == pytest.approx(tuple(expected))


def test_one_seed_has_no_interval_and_equal_seeds_an_empty_one():
    assert interquartile_mean(np.array([3.0])) == (3, None)
    assert difference_interval(np.full(3, 5.0), np.full(3, 2.0)) == (3, 3)


@pytest.mark.parametrize("seeds", [3, 5, 10])
@pytest.mark.parametrize(
    ("shape", "least"), [(stats.norm(), 0.92), (stats.expon(), 0.86)], ids=["normal", "skewed"]
)
def test_intervals_across_seeds_cover(seeds, shape, least):
    samples = shape.rvs((1500, 2, seeds), random_state=seeds)
    cut = seeds // 4 / seeds
    trimmed = shape.expect(lb=shape.ppf(cut), ub=shape.ppf(1 - cut), conditional=True)
    for bounds, truth in [
        ([mean_interval(first) for first, _ in samples], shape.mean()),
        ([interquartile_mean(first)[1] for first, _ in samples], trimmed),
        ([difference_interval(3 * first, second) for first, second in samples], 2 * shape.mean()),
    ]:
        assert least < np.mean([low <= truth <= high for low, high in bounds]) < 0.98
