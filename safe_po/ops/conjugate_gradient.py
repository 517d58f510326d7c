"""Conjugate gradient, for a matrix that is known only by its products."""

from collections.abc import Callable

import numpy as np

from safe_po.ops import Array


def conjugate_gradient(
    product: Callable[[Array], Array], target: Array, iterations: int, tolerance: float = 1e-6
) -> Array:
    """Approximately solve H·x = target for positive definite H, to a residual relative to the target.

    The target is normalised, so no denominator needs an epsilon and the answer is free of its scale.
    """
    norm = np.linalg.norm(target)
    solution = np.zeros_like(target)
    if norm == 0:
        return solution
    residual = direction = target / norm
    squared = residual @ residual
    for _ in range(iterations):
        image = product(direction)
        curvature = direction @ image
        if not curvature > 0:
            break
        solution = solution + squared / curvature * direction
        residual = residual - squared / curvature * image
        previous, squared = squared, residual @ residual
        if squared <= tolerance**2:
            break
        direction = residual + squared / previous * direction
    return norm * solution
