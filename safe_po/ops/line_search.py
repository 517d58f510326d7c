"""Backtracking line search."""

from collections.abc import Callable

import numpy as np

from safe_po.ops import Array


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
