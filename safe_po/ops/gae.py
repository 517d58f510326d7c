"""Generalised advantage estimation, for the reward and every cost at once."""

import numpy as np

from safe_po.ops import Array


def gae(
    signals: Array, values: Array, lengths: Array, final_values: Array, gamma: Array, lam: Array
) -> Array:
    """Advantages [N, C] of whole episodes laid end to end.

    `signals` and `values` are [N, C]; `gamma` and `lam` are [C]. `final_values` [episodes, C] is the
    value that follows each episode's last step: zero wherever a column must not bootstrap.
    """
    steps, columns = signals.shape
    if values.shape != signals.shape or final_values.shape != (len(lengths), columns):
        raise ValueError(f"shapes disagree: {signals.shape}, {values.shape} and {final_values.shape}")
    if lengths.sum() != steps:
        raise ValueError(f"episode lengths sum to {lengths.sum()}, but there are {steps} steps")
    last = np.cumsum(lengths) - 1
    next_values = np.roll(values, -1, axis=0)
    next_values[last] = final_values
    advantages = signals + gamma * next_values - values
    carry = np.tile(gamma * lam, (steps, 1))
    carry[last] = 0.0
    # A[t] = δ[t] + carry[t]·A[t+1], unrolled by doubling: log2(length) array passes, not a loop over steps.
    span = 1
    while span < lengths.max():
        advantages[:-span] += carry[:-span] * advantages[span:]
        carry[:-span] = carry[:-span] * carry[span:]
        span *= 2
    return advantages
