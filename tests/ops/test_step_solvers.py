"""Conjugate gradient and the line search."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from safe_po.ops.step import conjugate_gradient, line_search


@given(st.integers(1, 20), st.sampled_from([0.0, 1e-30, 1.0, 1e30]))
def test_conjugate_gradient_equals_a_dense_solve_at_any_scale(size, scale):
    rng = np.random.default_rng(size)
    root, target = rng.normal(size=(size, size)), scale * rng.normal(size=size)
    matrix = root @ root.T + np.eye(size)
    solution = conjugate_gradient(matrix.dot, target, iterations=100, tolerance=1e-12)
    np.testing.assert_allclose(solution, np.linalg.solve(matrix, target), rtol=1e-7)


def search(measure, accept):
    held = {}
    fraction = line_search(
        np.array([0.1]),
        np.array([8.0]),
        lambda x: held.update(x=x),
        lambda: measure(held["x"]),
        accept,
        0.5,
        5,
    )
    return fraction, held["x"][0]


def test_line_search_takes_the_longest_acceptable_step():
    assert search(lambda x: x, lambda measured: measured[0] < 3) == (0.25, 2.1)


def test_line_search_rejects_what_is_not_finite():
    assert search(lambda x: np.where(x > 5, np.nan, x), lambda measured: True) == (0.5, 4.1)


def test_a_failed_line_search_restores_the_start_exactly():
    assert search(lambda x: x, lambda measured: False) == (0.0, 0.1)
