"""The linear programme against enumeration and duality, which share nothing with it."""

from itertools import product

import numpy as np
import pytest
from scipy.optimize import linprog, minimize

from safe_po.evaluation.optimum import TABLES
from safe_po.ops.limits import Limit
from safe_po.ops.linear_programme import Exact
from safe_po.ops.spending import Spending
from safe_po_envs.tabular import Tables
from safe_po_envs.tasks import TASKS


def random_tables(rng, costs):
    return Tables(
        names=tuple("abc"[:costs]),
        transitions=rng.dirichlet(np.ones(3), (3, 2)),
        signals=rng.random((3, 2, 3, 1 + costs)),
        ends=np.array([False, False, True]),
        horizon=3,
    )


def by_paths(tables, policy, discounts, state=0, t=0):
    """Sums over every path, one at a time."""
    total, weights = np.zeros(1 + len(discounts)), np.array([1, *discounts]) ** t
    for action, reached in product(range(2), range(3)):
        later = 0 if tables.ends[reached] or t == 2 else by_paths(tables, policy, discounts, reached, t + 1)
        chance = policy[t, state, action] * tables.transitions[state, action, reached]
        total += chance * (weights * tables.signals[state, action, reached] + later)
    return total


@pytest.mark.parametrize("discounts", [(1,), (0.7,), (1, 0.5), (0.9, 1, 0.6)])
def test_the_optimum_is_the_best_mixture_of_deterministic_policies(discounts):
    rng, feasible = np.random.default_rng(len(discounts)), []
    for _ in range(8):
        tables = random_tables(rng, len(discounts))
        exact = Exact.of(tables, tables.names, discounts, 3)
        policies = [np.eye(2)[np.reshape([*c, 0, 0, 0], (3, 3)).T] for c in product(range(2), repeat=6)]
        corners = np.array([by_paths(tables, policy, discounts) for policy in policies]).T
        np.testing.assert_allclose(exact.totals(policies[5]), corners[:, 5])
        limits = corners[1:].min(axis=1) + rng.uniform(-0.2, 0.8) * np.ptp(corners[1:], axis=1)
        mixture, best = (
            linprog(-corners[0], corners[1:], limits, np.ones((1, 64)), [1]),
            exact.best_policy(limits),
        )
        conflict = Spending(tables, tables.names, discounts, [], 3).conflict(list(map(Limit, limits)))
        assert (best is not None) == mixture.success == (not conflict)
        if mixture.success:
            total, *costs = by_paths(tables, best, discounts)
            assert total == pytest.approx(-mixture.fun)
            assert (costs <= limits + 1e-7).all()
        feasible.append(mixture.success)
    assert any(feasible)


@pytest.mark.parametrize("name", TABLES)
def test_each_tasks_optimum_equals_its_dual_by_dynamic_programming(name):
    task, tables = TASKS[name], TABLES[name]
    limits = np.array([task.limits[cost] for cost in tables.names])

    def dual(multipliers):
        values = np.zeros(len(tables.ends))
        for t in reversed(range(tables.horizon)):
            pay = tables.signals @ [1, *(-np.abs(multipliers) * task.discount**t)]
            values = (tables.transitions * (pay + values * ~tables.ends)).sum(axis=-1).max(axis=1)
        return values[0] + np.abs(multipliers) @ limits

    multipliers = np.ones(len(limits))
    for _ in range(4):
        multipliers = minimize(dual, multipliers, method="Nelder-Mead", tol=1e-9).x
    exact = Exact.of(tables, tables.names, [task.discount] * len(limits), tables.horizon)
    total, *costs = exact.totals(exact.best_policy(limits))
    assert total == pytest.approx(dual(multipliers), abs=1e-4)
    assert costs == pytest.approx(limits)  # every limit binds
