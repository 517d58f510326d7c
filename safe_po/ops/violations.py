"""How much a limit was violated: by a policy's episodes, and by a run's batches."""

import numpy as np

from safe_po.ops import Array

TAIL = 0.1


def excess(costs: Array, limit: float) -> Array:
    return np.maximum(costs - limit, 0.0)


def cvar(costs: Array, share: float = TAIL) -> float:
    """The mean of the costliest `share` of the sample. An episode on the edge counts in part."""
    weights = np.clip(share * len(costs) - np.arange(len(costs)), 0, 1)
    return float(weights @ np.sort(costs)[::-1] / weights.sum())


def longest_stretches(step_costs: Array, t: Array) -> Array:
    """The most steps in a row with a positive cost, for each column of [N, K]. `t` is 0 at each start."""
    index = np.arange(len(t))[:, None]
    last_break = np.where(step_costs > 0, index - t[:, None] - 1, index)
    return (index - np.maximum.accumulate(last_break, axis=0)).max(axis=0, initial=0)


def inside_from(steps: Array, costs: Array, limit: float) -> int | None:
    """The steps taken by the end of the last batch over the limit. None if that was the run's last."""
    over = np.flatnonzero(costs > limit)
    if not len(over):
        return 0
    return None if over[-1] == len(costs) - 1 else int(steps[over[-1]])
