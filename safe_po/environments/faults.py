"""The errors for an environment that gives no finite number, or never ends."""

from collections.abc import Sequence

import numpy as np

from safe_po.ops import Array
from safe_po.system.errors import InputError
from safe_po_envs.batch import Outcome

ENDLESS = 100_000  # an episode this long, with no time limit, is taken never to end


def endless_episode() -> InputError:
    return InputError(
        f"An episode had not ended after {ENDLESS:,} steps, so the environment seems to have no time limit. "
        "Set one with --max-episode-steps."
    )


def not_finite(signal: str, values: Array, number: int, when: str) -> InputError:
    return InputError(
        f"The {signal} is {'NaN' if np.isnan(values).any() else 'infinite'} {when} of environment {number}. "
        "Make the environment give finite numbers."
    )


def require_finite_step(outcome: Outcome, numbers: Sequence[int], t: Sequence[int]) -> None:
    for row, (number, time) in enumerate(zip(numbers, t, strict=True)):
        for signal, values in (("observation", outcome.obs[row]), ("reward", outcome.reward[row])):
            if not (outcome.diverged[row] or np.isfinite(values).all()):
                raise not_finite(signal, values, number, f"at step {time}")
