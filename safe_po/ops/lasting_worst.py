"""The costliest training episode that may still recur."""

import numpy as np

from safe_po.ops import Array

_ALWAYS_KEPT = 0.2  # the last share of training
_LAST_SEEN = 5
_RISK = 0.01


def lasting_worst(steps: Array, costs: Array) -> float:
    """`steps` is the running total after each episode.

    Episodes of the worst one's size, from half of it up, are forgotten only if they have stopped for
    longer than their own last few make plausible. So a first policy's costs go, and a rare cost stays.
    """
    times, kept = steps / steps[-1], np.ones(len(costs), bool)
    while True:
        worst = costs[kept].max()
        alike = kept & (costs >= worst - abs(worst) / 2)
        seen = np.append(0.0, times[alike])[-_LAST_SEEN - 1 :]
        # At a steady rate, the chance that all of them after the first would come so early.
        if seen[-1] >= 1 - _ALWAYS_KEPT or ((seen[-1] - seen[0]) / (1 - seen[0])) ** (len(seen) - 1) >= _RISK:
            return float(worst)
        kept &= ~alike


def lasting_worst_round(steps: Array, values: Array, size: int) -> float:
    """The same for the mean of each `size` episodes in a row. With too few for one round, it is 0."""
    if not (count := len(values) // size):
        return 0.0
    return lasting_worst(
        steps[::-1][: count * size : size][::-1], values[-count * size :].reshape(count, size).mean(axis=1)
    )
