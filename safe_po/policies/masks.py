"""Action masks: a flag for each option of each choice, side by side, as sb3-contrib has them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from safe_po.ops import Array
from safe_po.policies.heads import Discrete, Head
from safe_po.policies.layout import Group, Layout, as_array
from safe_po.system.errors import InputError

MASK_KEY = "action_mask"  # in info, or in a Dict observation

Where = Callable[[int], str]  # a row's step and environment, in words


def read_mask(given: Any, head: Head, source: str) -> Array:
    """One step's. A MultiDiscrete's may also come as an array for each choice, as Gymnasium samples by."""
    if not isinstance(head, Discrete):
        raise InputError(f"A mask needs discrete actions, not {head}. Leave it out.")
    is_by_choice = isinstance(given, tuple | list) and len(given) == head.dimensions and np.ndim(given[0]) > 0
    try:
        parts = [as_array(part, "action mask").ravel() for part in (given if is_by_choice else [given])]
    except InputError:
        parts = [np.zeros(0)]
    mask = np.concatenate(parts)
    if len(mask) != head.layout.size or not ((mask == 0) | (mask == 1)).all():
        raise InputError(
            f"{source} gave {given!r:.80}. Give True or False for each of the {head.layout.size} options"
            + ("." if source.startswith("The mask") else ", or ignore it with --no-action-masks.")
        )
    return mask.astype(bool)


def observes_mask(layout: Layout, head: Head) -> bool:
    return isinstance(head, Discrete) and isinstance(layout, Group) and MASK_KEY in (layout.keys or ())


def masks_in(obs: Array, layout: Layout) -> list[Any]:
    """The mask in each row of flat Dict observations."""
    return [each[MASK_KEY] for each in layout.decode(obs)]


def require_some_allowed(masks: Array, head: Head, source: Where) -> None:
    assert isinstance(head, Discrete)
    starts = [span.start for span in head.layout.spans]
    for row, choice in np.argwhere(~np.logical_or.reduceat(masks, starts, axis=1)):
        what = "action" if head.dimensions == 1 else f"option of choice {choice}"
        raise InputError(
            f"{source(row)} forbids every {what}. Allow one at least, or end the episode before."
        )


def are_allowed(samples: Array, masks: Array, head: Discrete) -> Array:
    starts = [span.start for span in head.layout.spans]
    return np.asarray(np.take_along_axis(masks, samples + starts, axis=1).all(axis=1))
