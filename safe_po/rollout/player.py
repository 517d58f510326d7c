"""The plain player: one step of each environment, by the policy's NumPy snapshot."""

from typing import NamedTuple

import numpy as np

from safe_po.acting.actor import Actor
from safe_po.ops import Array
from safe_po.rollout.noise import OwnNoise, SharedNoise
from safe_po_envs.batch import Envs, Outcome


class Moves(NamedTuple):
    """A row for each step, by environment and then by time. Only an environment's last can end an episode."""

    counts: Array  # each environment's steps
    obs: Array
    samples: Array
    actions: Array
    outcome: Outcome


class Player:
    def __init__(
        self, envs: Envs, actor: Actor, noise: OwnNoise | SharedNoise, numbers: Array, total: int
    ) -> None:
        """`numbers` are these environments' places among the `total` that play."""
        self._envs, self._actor, self._noise, self._numbers, self._total = envs, actor, noise, numbers, total

    def play(self, indices: Array, obs: Array, room: Array) -> Moves:
        """From each environment's `obs`, one step at least and `room` at most."""
        head, is_split = self._actor.head, isinstance(self._noise, OwnNoise)
        outputs = self._actor.network(obs, self._numbers[indices] if is_split else None, self._total)
        if self._noise.actor:
            outputs += self._noise.take(indices)
        actions = head.actions(samples := head.samples(outputs))
        return Moves(np.ones(len(indices), int), obs, samples, actions, self._envs.step(indices, actions))
