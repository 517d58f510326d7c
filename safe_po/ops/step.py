"""The trust-region step: maximise g·x subject to c + B·x ≤ 0 and x'Hx/2 ≤ δ."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product as cartesian

import numpy as np

from safe_po.ops import Array
from safe_po.ops.conjugate_gradient import conjugate_gradient

_TOLERANCE = 1e-9  # on the unit ball, with unit gradients
_DEPENDENT = 1e-6  # Fisher products are float32, so smaller eigenvalues of the metric are rounding


@dataclass(frozen=True)
class TrustStep:
    x: Array
    recovery: bool  # nothing in the region is feasible, so x minimises the largest violation / reach
    reach: Array  # per constraint, the most that a step can change it: √(2δ·b'H⁻¹b)


def trust_step(
    g: Array, b: Array, c: Array, fisher: Callable[[Array], Array], delta: float, iterations: int
) -> TrustStep:
    """Solve the step problem for K constraints, with `b` [K, n] and `c` [K]. Time grows as 2^K.

    No step can help or harm a constraint whose gradient is zero, so it is left out.
    """
    if b.shape != (len(c), len(g)):
        raise ValueError(f"b must be [{len(c)}, {len(g)}], not {list(b.shape)}")
    basis = np.sqrt(2 * delta) * _orthonormal_span(np.vstack((g, b)), fisher, iterations)
    # With x = y·basis, the trust region is the unit ball in y.
    objective, normals = basis @ g, b @ basis.T
    reach = np.linalg.norm(normals, axis=1)
    movable = reach > 0
    normals, offsets = normals[movable] / reach[movable, None], c[movable] / reach[movable]
    y = _maximise_in_ball(objective, normals, offsets)
    if y is None:
        return TrustStep(_least_violation(normals, offsets) @ basis, True, reach)
    return TrustStep(y @ basis, False, reach)


def _orthonormal_span(gradients: Array, fisher: Callable[[Array], Array], iterations: int) -> Array:
    """Rows that span the natural gradients and are orthonormal under H."""
    solves = [conjugate_gradient(fisher, gradient, iterations) for gradient in gradients]
    directions = np.array([solve / np.linalg.norm(solve) for solve in solves if solve.any()])
    if not len(directions):
        return gradients[:0]
    # Real products, since truncated solves would give an asymmetric metric.
    metric = directions @ np.array([fisher(direction) for direction in directions]).T
    lengths = np.sqrt(np.diag(metric))
    eigenvalues, vectors = np.linalg.eigh((metric + metric.T) / 2 / np.outer(lengths, lengths))
    kept = eigenvalues > _DEPENDENT
    return (vectors[:, kept] / np.sqrt(eigenvalues[kept])).T @ (directions / lengths[:, None])


def _maximise_in_ball(objective: Array, normals: Array, offsets: Array) -> Array | None:
    """The best y with |y| ≤ 1 and offsets + normals·y ≤ 0, or None if there is none.

    Each set of active constraints gives one candidate: the face's point nearest the origin, moved along
    the face, up the objective, to the sphere. The optimum is the best candidate that is feasible.
    """
    objective = objective / (np.linalg.norm(objective) or 1.0)
    active = np.array(list(cartesian((0.0, 1.0), repeat=len(offsets))))
    faces = active[:, :, None] * normals
    inverses = np.linalg.pinv(faces, rcond=_TOLERANCE)
    nearest = -np.einsum("snk,sk->sn", inverses, active * offsets)
    along = np.tile(objective, (len(active), 1))
    for _ in range(2):  # the second pass removes rounding, which matters when little is left
        along -= np.einsum("snk,skm,sm->sn", inverses, faces, along)
    slope = np.linalg.norm(along, axis=1)
    room = 1 - np.square(nearest).sum(axis=1)
    distance = np.sqrt(np.maximum(room, 0)) / np.where(slope > _TOLERANCE, slope, np.inf)
    candidates = nearest + distance[:, None] * along
    feasible = (room >= -_TOLERANCE) & (offsets + candidates @ normals.T <= _TOLERANCE).all(axis=1)
    if not feasible.any():
        return None
    candidates = candidates[feasible]
    # Among equally good steps, take the shortest.
    return candidates[np.argmax(candidates @ objective - _TOLERANCE * np.square(candidates).sum(axis=1))]


def _least_violation(normals: Array, offsets: Array) -> Array:
    """Minimise the largest violation: lower each in turn while it is the largest, and take the best."""
    candidates = [
        _maximise_in_ball(-normal, np.delete(normals, k, 0) - normal, np.delete(offsets, k) - offsets[k])
        for k, normal in enumerate(normals)
    ]
    return min((y for y in candidates if y is not None), key=lambda y: (offsets + normals @ y).max())
