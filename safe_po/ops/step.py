"""Solving for a step within the trust region x'Hx/2 ≤ δ, for a reward gradient g and constraints c + B·x ≤ 0.

Conjugate gradient spans a subspace, the step is found exactly there, and a line search shortens it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product as cartesian

import numpy as np

from safe_po.ops import Array

TOLERANCE = 1e-9  # on the unit ball, with unit gradients
_NEGLIGIBLE = 1e-6  # of the unit ball
_DEPENDENT = 1e-6  # Fisher products are float32, so smaller eigenvalues of the metric are rounding


@dataclass(frozen=True)
class TrustStep:
    x: Array
    recovery: bool  # the constraints cannot be met, so x minimises the largest violation / reach


class Subspace:
    """The span of the natural gradients, in which each step below lies. Their time grows as 2^K.

    No step can help or harm a constraint whose gradient is zero, so it is left out.
    """

    def __init__(
        self, g: Array, b: Array, fisher: Callable[[Array], Array], delta: float, iterations: int
    ) -> None:
        if b.shape[1:] != g.shape:
            raise ValueError(f"b must be [K, {len(g)}], not {list(b.shape)}")
        self.delta = delta
        # With x = y·basis, the trust region is the unit ball in y.
        self.basis = np.sqrt(2 * delta) * _orthonormal_span(np.vstack((g, b)), fisher, iterations)
        self.objective, self.slopes = self.basis @ g, b @ self.basis.T
        # Per constraint, the most that a step can change it: √(2δ·b'H⁻¹b).
        self.reach: Array = np.linalg.norm(self.slopes, axis=1)
        self._movable = self.reach > 0
        self.normals = self.slopes[self._movable] / self.reach[self._movable, None]

    def violation(self, c: Array) -> float:
        """The largest of `c`, each measured against its reach."""
        return self.in_reaches(c).max(initial=-np.inf)

    def best(self, c: Array) -> TrustStep:
        """CPO's step: the largest g·x that meets the constraints."""
        y = _maximise_in_ball(self.objective, self.normals, self.in_reaches(c))
        return self.recovery(c) if y is None else TrustStep(y @ self.basis, False)

    def recovery(self, c: Array) -> TrustStep:
        """The step that leaves the least `violation`."""
        if not self._movable.any():
            return TrustStep(np.zeros(self.basis.shape[1]), True)
        return TrustStep(_least_violation(self.normals, self.in_reaches(c)) @ self.basis, True)

    def multipliers(self, x: Array) -> Array:
        """The ν for which the step x follows H⁻¹(g − ν·B). NaN if it takes no account of g."""
        if not len(self.basis):
            return np.zeros(len(self.slopes))
        y = np.linalg.lstsq(self.basis.T, x)[0]
        gain, *pulls = np.linalg.lstsq(np.vstack((unit(self.objective), -self.normals)).T, y)[0]
        if gain <= _NEGLIGIBLE:
            return np.full(len(self.slopes), np.nan)
        multipliers = np.zeros(len(self.slopes))
        multipliers[self._movable] = (
            np.where(np.array(pulls) > _NEGLIGIBLE, pulls, 0) / self.reach[self._movable]
        )
        return multipliers * np.linalg.norm(self.objective) / gain

    def in_reaches(self, c: Array) -> Array:
        return c[self._movable] / self.reach[self._movable]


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


def line_search(
    start: Array,
    step: Array,
    assign: Callable[[Array], None],
    measure: Callable[[], Array],
    accept: Callable[[Array], bool],
    shrink: float,
    trials: int,
) -> float:
    """Assign ever shorter steps until what is measured is finite and accepted, and return that fraction.

    If none is, `start` is assigned again and the fraction is 0.
    """
    for trial in range(trials):
        assign(start + shrink**trial * step)
        measured = measure()
        if np.isfinite(measured).all() and accept(measured):
            return shrink**trial
    assign(start)
    return 0.0


def unit(vector: Array) -> Array:
    return vector / (np.linalg.norm(vector) or 1.0)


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
    objective = unit(objective)
    active, faces, inverses = faces_of(normals)
    nearest = -np.einsum("snk,sk->sn", inverses, active * offsets)
    along = np.tile(objective, (len(active), 1))
    for _ in range(2):  # the second pass removes rounding, which matters when little is left
        along -= np.einsum("snk,skm,sm->sn", inverses, faces, along)
    slope = np.linalg.norm(along, axis=1)
    room = 1 - np.square(nearest).sum(axis=1)
    distance = np.sqrt(np.maximum(room, 0)) / np.where(slope > TOLERANCE, slope, np.inf)
    candidates = nearest + distance[:, None] * along
    feasible = (room >= -TOLERANCE) & (offsets + candidates @ normals.T <= TOLERANCE).all(axis=1)
    if not feasible.any():
        return None
    candidates = candidates[feasible]
    # Among equally good steps, take the shortest.
    return candidates[np.argmax(candidates @ objective - TOLERANCE * np.square(candidates).sum(axis=1))]


def faces_of(normals: Array) -> tuple[Array, Array, Array]:
    """For every set of active constraints: its mask, its normals, and their pseudo-inverse."""
    active = np.array(list(cartesian((0.0, 1.0), repeat=len(normals))))
    faces = active[:, :, None] * normals
    return active, faces, np.linalg.pinv(faces, rcond=TOLERANCE)


def _least_violation(normals: Array, offsets: Array) -> Array:
    """Minimise the largest violation: lower each in turn while it is the largest, and take the best."""
    candidates = [
        _maximise_in_ball(-normal, np.delete(normals, k, 0) - normal, np.delete(offsets, k) - offsets[k])
        for k, normal in enumerate(normals)
    ]
    return min((y for y in candidates if y is not None), key=lambda y: (offsets + normals @ y).max())
