"""The steps of PCPO and C-TRPO, in the subspace in which CPO finds its own."""

import numpy as np

from safe_po.ops import Array
from safe_po.ops.step import TOLERANCE, Subspace, TrustStep, faces_of, unit


def projected(steps: Subspace, c: Array, bounded: bool) -> TrustStep:
    """PCPO's step: the point nearest TRPO's, under H, that meets the constraints. It may lie outside."""
    y = _project(unit(steps.objective), steps.normals, steps.in_reaches(c))
    if y is None:
        return steps.recovery(c)
    return TrustStep(y / (max(np.linalg.norm(y), 1.0) if bounded else 1.0) @ steps.basis, False)


def narrowed(steps: Subspace, weights: Array) -> TrustStep:
    """C-TRPO's step: the largest g·x once H has gained weight·bb' for each constraint."""
    metric = np.eye(len(steps.basis)) + (weights / (2 * steps.delta) * steps.slopes.T) @ steps.slopes
    y = np.linalg.solve(metric, unit(steps.objective))
    return TrustStep(y / (np.sqrt(y @ metric @ y) or 1.0) @ steps.basis, False)


def _project(point: Array, normals: Array, offsets: Array) -> Array | None:
    """The y nearest `point` with offsets + normals·y ≤ 0, or None if there is none."""
    active, _, inverses = faces_of(normals)
    moves = -np.einsum("snk,sk->sn", inverses, active * (offsets + normals @ point))
    lengths = np.linalg.norm(moves, axis=1)
    feasible = (offsets + (point + moves) @ normals.T <= TOLERANCE * (1 + lengths[:, None])).all(axis=1)
    return point + moves[feasible][lengths[feasible].argmin()] if feasible.any() else None
