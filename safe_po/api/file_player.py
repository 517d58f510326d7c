"""What every kind of exported file shares: the situations on which it is compared with the policy."""

from typing import Any, NamedTuple

import numpy as np

from safe_po.ops import Array
from safe_po.policies.actor import Actor
from safe_po.policies.heads import Continuous
from safe_po.policies.layout import Numbers, leaves

TRIAL_ROWS = 256


class Situations(NamedTuple):
    """All that a policy acts on, a row for each step."""

    obs: Array  # flat
    state: Array
    costs: Array
    masks: Array | None
    t: Array  # each row's step in its episode

    @classmethod
    def along(cls, actor: Actor, obs: Array, costs: Array, t: Array, masks: Array | None) -> "Situations":
        """With the states that the actor reaches in episodes laid end to end. `costs` follow each step."""
        states, before = actor.blank_state(len(obs)), np.roll(costs, 1, axis=0)
        for row in np.flatnonzero(t) if actor.memory.is_needed else ():
            last = [row - 1]
            mask = None if masks is None else masks[last]
            states[row] = actor.step(obs[last], states[last], before[last], None, [0], 1, mask)[2]
        return cls(obs, states, before, masks, t)

    def actions_of(self, actor: Actor) -> Array:
        """What it does at each row, while it keeps a state of its own."""
        states = self.along(actor, self.obs, np.roll(self.costs, -1, axis=0), self.t, self.masks).state
        count = len(self.obs)
        return actor.head.actions(
            actor.step(self.obs, states, self.costs, None, range(count), count, self.masks)[1]
        )


def made_up(actor: Actor) -> Situations:
    """Observations spread as the policy's scaling expects them, which it meets in episodes of one step."""
    rng, scaling, size = np.random.default_rng(0), actor.network.scaling, actor.observations.size
    rows, parts = scaling.mean[:size] + scaling.std[:size] * rng.standard_normal((TRIAL_ROWS, size)), []
    for _, leaf in leaves(actor.observations):
        own, rows = np.split(rows, [leaf.size], axis=1)
        if isinstance(leaf, Numbers):
            values = own.astype(leaf.dtype).reshape(-1, *leaf.shape)
        else:
            values = leaf.values(rng.integers(leaf.counts, size=(TRIAL_ROWS, len(leaf.counts))))
        parts.append(leaf.encode(values, (TRIAL_ROWS,)))
    return Situations(
        np.hstack(parts),
        actor.blank_state(TRIAL_ROWS),
        actor.no_costs(TRIAL_ROWS),
        None,
        np.zeros(TRIAL_ROWS, int),
    )


def rounded_inwards(head: Continuous, dtype: np.dtype[Any]) -> tuple[Array, Array]:
    """The bounds of the actions in that type, so that no rounding takes an action past them."""
    with np.errstate(over="ignore"):
        low, high = head.low.astype(dtype), head.high.astype(dtype)
    return (
        np.where(low < head.low, np.nextafter(low, high), low),
        np.where(high > head.high, np.nextafter(high, low), high),
    )
