"""The plain player: one step of each environment, by the policy's NumPy snapshot."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from safe_po.acting.actor import Actor
from safe_po.acting.user_actions import UserActions
from safe_po.environments.guard import Guard
from safe_po.ops import Array
from safe_po.rollout.coach import Coach
from safe_po.rollout.noise import OwnNoise, SharedNoise
from safe_po.rollout.sight import Sight
from safe_po_envs.batch import Outcome


class Moves(NamedTuple):
    """A row for each step, by environment and then by time. Only an environment's last can end an episode."""

    counts: Array  # each environment's steps
    inputs: Array  # the network's, which begin with the observation
    samples: Array  # as proposed
    actions: Array  # as applied
    outcome: Outcome
    masks: Array | None = None


@dataclass
class Player:
    guard: Guard
    actor: Actor
    noise: OwnNoise | SharedNoise
    sight: Sight
    numbers: Array  # these environments' places among the `total` that play
    total: int
    t: Array  # each one's steps so far, which the collector keeps
    coach: Coach | None = None

    def play(self, indices: Array, room: Array) -> Moves:
        """In each of those environments, one step at least and `room` at most."""
        sight, noise = self.sight, self.noise.take(indices) if self.noise.actor else None
        places = self.numbers[indices] if isinstance(self.noise, OwnNoise) else None
        actor, head, memory, t = self.actor, self.actor.head, self.actor.memory, self.t[indices]
        obs, before = sight.obs[indices], sight.states[indices]
        masks = self.guard.masks(indices, obs, where := self.guard.where(indices, t))
        inputs, samples, after = actor.step(
            obs, before, sight.costs[indices], noise, places, self.total, masks
        )
        taken = samples
        if self.coach:
            labels = head.samples_of(self._controller(obs, masks, where))
            steered = self.coach.steered(samples, labels, head, t // memory.action_repeat)
            held, after = memory.advance(inputs, before, steered, head)
            samples, taken = labels, held.astype(labels.dtype)
        sight.states[indices] = after
        actions, outcome = self.guard.step(indices, obs, head.actions(taken), masks, where)
        return Moves(np.ones(len(indices), int), inputs, samples, actions, outcome, masks)

    @cached_property
    def _controller(self) -> UserActions:
        assert self.coach
        return UserActions("controller", self.coach.controller, self.actor.observations, self.actor.head)
