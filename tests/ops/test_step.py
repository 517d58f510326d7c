"""The step against SciPy's SLSQP, which works in the full parameter space and shares no code with it."""

import numpy as np
import pytest
from scipy.optimize import minimize

from safe_po.ops.step import Subspace
from safe_po.ops.step_variants import narrowed, projected
from safe_po.settings.constraints import MAX_APART

DELTA = 0.01
KINDS = ["plain", "zero g", "zero b", "parallel", "opposed", "zero c", "repeated", "dependent", "far outside"]


def subspace(g, b, hessian, iterations=100):
    g = np.array(g, dtype=float)
    return Subspace(g, np.array(b, dtype=float).reshape(-1, len(g)), lambda v: hessian @ v, DELTA, iterations)


def solve(g, b, c, hessian, iterations=100):
    return subspace(g, b, hessian, iterations).best(np.array(c, dtype=float))


def random_problem(rng, kind):
    size, count = rng.integers(2, 12), rng.integers(1, MAX_APART + 1)
    root = rng.normal(size=(size, size))
    hessian = root @ root.T / size + 0.1 * np.eye(size)
    g, b, c = rng.normal(size=size), rng.normal(size=(count, size)), rng.normal(-0.1, 0.2, count)
    match kind:
        case "zero g":
            g[:] = 0
        case "zero b":
            b[0], c[0] = 0, -abs(c[0])
        case "parallel":
            b[0] = 2 * g
        case "opposed":
            b[0] = -g
        case "zero c":
            c[:] = 0
        case "repeated":
            b[-1], c[-1] = 3 * b[0], 3 * c[0]
        case "dependent":
            b[-1] = rng.normal(size=count - 1) @ b[:-1] if count > 1 else b[-1]
        case "far outside":
            c += 1
    return g, b, c, hessian


def slsqp(objective, rows, offsets, size, rng):
    """Minimise objective·z under offsets + rows·z ≤ 0, with z's first `size` entries in the unit ball."""
    mask = np.arange(len(objective)) < size
    constraints = [
        {"type": "ineq", "fun": lambda z: -offsets - rows @ z, "jac": lambda z: -rows},
        {"type": "ineq", "fun": lambda z: 1 - z @ (mask * z), "jac": lambda z: -2 * mask * z},
    ]
    values = []
    for start in rng.normal(0, 0.2, (3, len(objective))):
        options = {"ftol": 1e-13, "maxiter": 500}
        z = minimize(
            objective.dot, start, jac=lambda z: objective, constraints=constraints, options=options
        ).x
        if all(np.all(constraint["fun"](z) > -1e-8) for constraint in constraints):
            values.append(objective @ z)
    return min(values)


@pytest.mark.parametrize("kind", KINDS)
def test_agrees_with_scipy(kind):
    rng = np.random.default_rng(KINDS.index(kind))
    recoveries = []
    for _ in range(50):
        g, b, c, hessian = random_problem(rng, kind)
        step = solve(g, b, c, hessian)
        assert step.x @ hessian @ step.x / 2 <= DELTA * (1 + 1e-6)

        to_x = np.sqrt(2 * DELTA) * np.linalg.inv(np.linalg.cholesky(hessian)).T
        reach = np.linalg.norm(b @ to_x, axis=1)
        assert subspace(g, b, hessian).reach == pytest.approx(reach, rel=1e-5)
        reach[reach == 0] = 1
        rows, offsets, size = b @ to_x / reach[:, None], c / reach, len(g)
        violation = ((c + b @ step.x) / reach).max()
        if step.recovery:
            least = slsqp(np.eye(size + 1)[-1], np.column_stack((rows, -np.ones(len(c)))), offsets, size, rng)
            assert least > 0
            assert violation == pytest.approx(least, abs=1e-5)
        else:
            assert violation < 1e-7
            assert g @ step.x == pytest.approx(-slsqp(-g @ to_x, rows, offsets, size, rng), abs=1e-5)
        recoveries.append(step.recovery)
    assert any(recoveries) == (kind != "zero c")


def test_worked_example():
    assert solve([1, 1], [1, 0], [-0.05], np.eye(2)).x == pytest.approx([0.05, 0.1323], abs=1e-4)


def test_no_constraints_is_the_natural_gradient():
    hessian, g = np.diag([1.0, 4.0]), np.array([1.0, 2.0])
    assert solve(g, [], [], hessian).x == pytest.approx(np.sqrt(2 * DELTA / 2) * np.array([1, 0.5]))


def test_an_excess_that_no_step_can_change_does_not_stall_the_reward():
    step = solve([1, 0], [0, 0], [3.0], np.eye(2))
    assert step.x == pytest.approx([np.sqrt(2 * DELTA), 0])


@pytest.mark.parametrize("c", [-1.0, 0.0, 1.0])
def test_no_gradients_no_step(c):
    assert not solve([0, 0], [0, 0], [c], np.eye(2)).x.any()


def test_with_no_reward_gradient_it_takes_the_shortest_feasible_step():
    assert solve([0, 0], [1, 0], [0.05], np.eye(2)).x == pytest.approx([-0.05, 0])


def test_truncated_solves_still_respect_the_region_and_the_constraints():
    rng = np.random.default_rng(0)
    hessian = np.diag(np.geomspace(0.01, 100, 60))
    g, b, c = rng.normal(size=60), rng.normal(size=(3, 60)), np.full(3, 0.01)
    x = solve(g, b, c, hessian, iterations=3).x
    assert x @ hessian @ x / 2 == pytest.approx(DELTA)
    assert (c + b @ x).max() < 1e-9


@pytest.mark.parametrize("kind", ["plain", "zero b", "parallel", "opposed", "zero c", "repeated"])
def test_the_projection_agrees_with_scipy(kind):
    rng, moved = np.random.default_rng(KINDS.index(kind)), 0
    for _ in range(30):
        g, b, c, hessian = random_problem(rng, kind)
        step = projected(subspace(g, b, hessian), c, bounded=False)
        natural = np.linalg.solve(hessian, g)
        start = np.sqrt(2 * DELTA / (g @ natural)) * natural
        nearest = minimize(
            lambda x, start=start, hessian=hessian: (x - start) @ hessian @ (x - start),
            start,
            constraints={"type": "ineq", "fun": lambda x, b=b, c=c: -c - b @ x},
            options={"ftol": 1e-14, "maxiter": 500},
        )
        assert step.recovery == ((c + b @ nearest.x).max() > 1e-6)
        if not step.recovery:
            assert step.x == pytest.approx(nearest.x, abs=1e-4, rel=1e-3)
            bounded = projected(subspace(g, b, hessian), c, bounded=True).x
            assert bounded == pytest.approx(
                step.x * min(1, np.sqrt(2 * DELTA / (step.x @ hessian @ step.x + 1e-30)))
            )
            moved += not np.allclose(step.x, start)
    assert moved > 5


def test_the_narrowed_step_is_the_natural_gradient_of_the_dense_metric():
    rng = np.random.default_rng(0)
    for _ in range(30):
        g, b, c, hessian = random_problem(rng, "plain")
        weights = rng.exponential(3, len(c))
        natural = np.linalg.solve(hessian + (weights * b.T) @ b, g)
        expected = np.sqrt(2 * DELTA / (g @ natural)) * natural
        assert narrowed(subspace(g, b, hessian), weights).x == pytest.approx(expected, abs=1e-5)


def test_a_violation_is_measured_against_the_most_that_a_step_can_change_it():
    steps, radius = subspace([1, 1], [[10, 0], [0, 1]], np.eye(2)), np.sqrt(2 * DELTA)
    assert steps.violation(np.array([5.0, 2.0])) == pytest.approx(2 / radius)


def test_multipliers_on_worked_numbers():
    """The step (0.05, 0.1323) follows (1 − ν, 1), and a limit with room to spare has no price."""
    steps = subspace([1, 1, 0], [[1, 0, 0], [0, 0, 1]], np.eye(3))
    assert steps.multipliers(steps.best(np.array([-0.05, -1])).x) == pytest.approx(
        [1 - 0.05 / 0.13229, 0], abs=1e-4
    )
    assert np.isnan(steps.multipliers(steps.best(np.array([5.0, -1])).x)).all()
