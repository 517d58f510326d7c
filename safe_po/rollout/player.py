"""Players: each takes one step of some environments, by the policy's NumPy snapshot."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from safe_po.environments.action_filter import ActionFilter
from safe_po.ops import Array
from safe_po.policies.actor import Actor
from safe_po.policies.controllers import Controllers
from safe_po.rollout.noise import OwnNoise, SharedNoise
from safe_po.rollout.observation_state import ObservationState
from safe_po.rollout.request import Expert
from safe_po_envs.batch import Generators, Outcome


class Moves(NamedTuple):
    """A row for each environment."""

    inputs: Array  # the network's, which begin with the observation
    samples: Array  # as proposed
    actions: Array  # as applied
    outcome: Outcome
    masks: Array | None = None
    applied: Array | None = None  # the actions again, flat, if a shield may have changed them


@dataclass
class Player:
    guard: ActionFilter
    actor: Actor
    noise: OwnNoise | SharedNoise
    observed: ObservationState
    numbers: Array  # these environments' places among the `total` that play
    total: int
    expert: Expert | None = None
    sense: Callable[[Array, Array], Array] = lambda indices, obs: obs  # what the sensors make of observations

    @property
    def rngs(self) -> Generators:
        return self.noise.rngs

    def play(self, indices: Array, t: Array) -> Moves:
        """One step in each of those environments, which are at step `t` of their episodes."""
        observed, noise = self.observed, self.noise.take(indices) if self.noise.actor else None
        places = self.numbers[indices] if isinstance(self.noise, OwnNoise) else None
        actor, head, memory = self.actor, self.actor.head, self.actor.memory
        obs, before = self.sense(indices, observed.obs[indices]), observed.states[indices]
        masks = self.guard.masks(indices, obs, where := self.guard.where(indices, t))
        inputs, samples, after = actor.step(
            obs, before, observed.costs[indices], noise, places, self.total, masks
        )
        taken = samples
        if self.expert:
            labels = head.samples_of(self._controller(obs, masks, where, indices.tolist(), t == 0))
            steered = self.expert.steered(samples, labels, head, t // memory.action_repeat)
            held, after = memory.advance(inputs, before, steered, head)
            samples, taken = labels, held.astype(labels.dtype)
        observed.states[indices] = after
        actions, outcome = self.guard.step(indices, obs, head.actions(taken), masks, where)
        applied = actions.reshape(len(actions), -1) if self.guard.shield else None
        return Moves(inputs, samples, actions, outcome, masks, applied)

    @cached_property
    def _controller(self) -> Controllers:
        assert self.expert
        return Controllers(self.expert.controller, self.actor.observations, self.actor.head)


class CompiledPlayer:
    """Steps by a `CompiledPolicy`, so that a run has the same bits whether or not each step is looked at."""

    def __init__(self, policy: Any, envs: Any, observed: ObservationState) -> None:
        self._policy, self._envs, self._observed, self.rngs = policy, envs, observed, policy.rngs

    def play(self, indices: Array, t: Array) -> Moves:
        seen, samples, actions, *results = self._policy.play(indices, self._observed.obs[indices], t, 1)
        return Moves(seen, samples, actions, self._envs.outcome(*results))
