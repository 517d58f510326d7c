"""The errors for an environment that gives no finite number, never ends, or loses its contacts."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from safe_po.ops import Array
from safe_po.system.errors import InputError
from safe_po_envs.batch import Outcome
from safe_po_envs.physics import heard_of_dropped_contacts, mujoco_log

ENDLESS = 100_000  # an episode that goes on after so many steps, with no time limit, is taken never to end
DROPPED_CONTACTS = (
    "MuJoCo ran out of memory and dropped contacts or constraints, so a cost on them would read 0. "
    'Raise <size memory="…"/> in the model, or leave that attribute out.'
)


@contextmanager
def watching_mujoco() -> Iterator[None]:
    """Keep MuJoCo quiet, and refuse whatever it simulated without its contacts."""
    heard_of_dropped_contacts()
    with mujoco_log():
        yield
    if heard_of_dropped_contacts():
        raise InputError(DROPPED_CONTACTS)


def endless_episode(steps: int = ENDLESS) -> InputError:
    return InputError(
        f"An episode had not ended after {steps:,} steps, so the environment seems to have no time limit. "
        "Set one with --max-episode-steps."
    )


def _not_finite(signal: str, values: Array, number: int, when: str) -> InputError:
    return InputError(
        f"The {signal} is {'NaN' if np.isnan(values).any() else 'infinite'} {when} of environment {number}. "
        "Make the environment give finite numbers."
    )


def require_finite_start(obs: Array, numbers: Array) -> None:
    for row in np.flatnonzero(~np.isfinite(obs).all(axis=1)):
        raise _not_finite("observation", obs[row], numbers[row], "at the reset")


def require_finite_steps(outcome: Outcome, numbers: Array, t: Array) -> None:
    for signal, values in (("observation", outcome.obs), ("reward", outcome.reward[:, None])):
        for row in np.flatnonzero(~(outcome.diverged | np.isfinite(values).all(axis=1))):
            raise _not_finite(signal, values[row], numbers[row], f"at step {t[row]}")
