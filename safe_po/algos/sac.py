"""Soft actor-critic (Haarnoja et al., 2018) on the reward minus weighted costs.

The entropy only keeps the policy exploring, so the critics leave it out and estimate the true values.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from safe_po.ops.clock import Clock, along_cosine
from safe_po.policies.adam import Adam
from safe_po.policies.categorical import Categorical
from safe_po.policies.flat import flatten, trainable
from safe_po.policies.heads import Continuous, Head
from safe_po.policies.q_critics import QCritics
from safe_po.settings.groups import SACSettings

ROUND = 4  # the critics' steps for which targets are computed at once
_POLICY_STEPS = 2  # in a round
_FOLLOWING = 0.04  # how far the lagging critics move in a round
_FIRST_TEMPERATURE, _TEMPERATURE_RATE, _TEMPERATURE_KP = 0.1, 0.01, 2.0
_TEMPERATURES = (math.log(1e-5), math.log(10.0))
_FIRST_ENTROPY, _LAST_ENTROPY = 0.8, 0.03  # of discrete actions, as shares of the most there can be
_LEAST_PULL = 0.02  # back from a bound, where a mean would get no gradient once the temperature is low
_LEASH = 0.01  # about how far a fully anchored policy strays from a logged action
_CRITIC_DECAY = 0.1  # their step size falls to this share


class Draw(NamedTuple):
    """Transitions of up to n steps, a row each."""

    shown: Tensor  # the policy's inputs
    seen: Tensor  # the critics'
    actions: Tensor  # on [−1, 1], or one-hot
    signals: Tensor  # the discounted sums of the reward and of each cost
    discounts: Tensor  # on each value after those steps, and zero where the episode is over
    weights: Tensor  # of each column at this time in the episode, which is less than 1 for a discounted limit
    logged: Tensor  # 1 for a transition from a log, [N, 1]
    next_shown: Tensor
    next_seen: Tensor


class SAC:
    def __init__(
        self,
        policy: Any,
        critics: QCritics,
        head: Head,
        settings: SACSettings,
        critic_lr: float,
        final_log_std: float,
    ) -> None:
        self._policy, self._critics, self._head, self._settings = policy, critics, head, settings
        self._critic_lr, self._final_log_std = critic_lr, final_log_std
        self._parameters = trainable(policy)
        self._flat = flatten(self._parameters).detach()
        nn.utils.vector_to_parameters(self._flat, self._parameters)  # each is now a view of the one vector
        self._adam = Adam(self._flat)
        self._integral = self._flat.new_tensor(math.log(_FIRST_TEMPERATURE))  # of the temperature's logarithm
        self._first_noise: float | None = None
        self.temperature = self._integral.exp()
        if isinstance(head, Continuous):
            self._low, self._high = self._flat.new_tensor(head.sample_bounds)

    @torch.no_grad()
    def targets(self, draw: Draw, generator: torch.Generator) -> Tensor:
        """What the critics should give, [N, columns]."""
        new = self._policy(draw.next_shown)
        if isinstance(new, Categorical):
            values = self._critics.values(draw.next_seen, lagging=True)
            after = (values * new.log_probs.exp()[:, None]).sum(dim=-1) / len(new.counts)
        else:
            actions = self._actions(new.mean + self._noise(new.mean, generator))
            after = self._critics.values(torch.cat((draw.next_seen, actions), dim=1), lagging=True)[..., 0]
        return torch.addcmul(draw.signals, draw.discounts, after)

    @torch.no_grad()
    def values(self, draw: Draw) -> Tensor:
        """Of the actions that were taken."""
        inputs, taken = self._critic_inputs(draw)
        values = self._critics.values(inputs)
        return values[..., 0] if taken is None else (values * taken[:, None]).sum(dim=-1)

    @torch.no_grad()
    def fit_critics(self, draw: Draw, clock: Clock, generator: torch.Generator) -> None:
        """A round of steps, each on its own part of the draw."""
        targets, (inputs, taken) = self.targets(draw, generator), self._critic_inputs(draw)
        lr = self._critic_lr * along_cosine(1, _CRITIC_DECAY, clock.progress)
        shares = [None] * ROUND if taken is None else taken.chunk(ROUND)
        for parts in zip(inputs.chunk(ROUND), targets.chunk(ROUND), shares, strict=True):
            self._critics.fit(*parts, lr)
        self._critics.follow(_FOLLOWING)

    def improve(
        self, draw: Draw, prices: Tensor, anchor: float, clock: Clock, generator: torch.Generator
    ) -> None:
        """The policy's steps of a round, up Σ prices·values. An `anchor` holds it by a log's actions."""
        lr, climb = self._settings.lr * self._settings.decay(clock.progress), self._climb_continuous
        if not isinstance(self._head, Continuous):
            climb = self._climb_discrete
        whole = draw._replace(weights=draw.weights * prices, logged=draw.logged * anchor)
        for part in zip(*(each.chunk(ROUND)[:_POLICY_STEPS] for each in whole), strict=True):
            outputs, slopes = climb(Draw(*part), clock, generator)
            gradients = torch.autograd.grad(outputs, self._parameters, slopes, materialize_grads=True)
            self._adam.step([self._flat], [flatten(gradients)], lr=lr)

    def state_dict(self) -> dict[str, Any]:
        own = {"integral": self._integral, "temperature": self.temperature, "first_noise": self._first_noise}
        return own | self._adam.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._integral, self.temperature = state["integral"], state["temperature"]
        self._first_noise = state["first_noise"]
        self._adam.load_state_dict(state)

    def _climb_continuous(
        self, draw: Draw, clock: Clock, generator: torch.Generator
    ) -> tuple[list[Tensor], list[Tensor]]:
        """The means and the log standard deviations, and the loss's gradient by each."""
        means, log_std = self._policy.network(draw.shown), self._policy.log_std
        with torch.no_grad():
            self._steer_noise(log_std.mean(), self._final_log_std, clock)
            actions = self._actions(samples := means + (noise := self._noise(means, generator)))
            gain = self._critics.slope(torch.cat((draw.seen, actions), dim=1), draw.weights, actions.shape[1])
            gain += draw.logged * gain.abs().mean() * (draw.actions - self._actions(means)) / _LEASH
            if self._head.kind == "squashed":  # tanh takes entropy away near a bound
                gain = gain * (1 - actions.square()) - 2 * self.temperature.clamp(min=_LEAST_PULL) * actions
            else:  # a sample past a bound is only pulled back
                gain = gain * (gain * (samples - actions) <= 0)
            return [means, log_std], [-gain / len(gain), -(gain * noise).mean(dim=0) - self.temperature]

    def _climb_discrete(
        self, draw: Draw, clock: Clock, generator: torch.Generator
    ) -> tuple[list[Tensor], list[Tensor]]:
        """The cross-entropy to the softmax of the values, which even a saturated policy can follow."""
        new = self._policy(draw.shown)
        with torch.no_grad():
            uniform = new.uniform()
            gains = (self._critics.values(draw.seen) * draw.weights[..., None]).sum(dim=1) / len(new.counts)
            wanted = Categorical.of(uniform.log_probs + gains / self.temperature, new.counts)
            share = new.entropy().mean() / uniform.entropy().mean().clamp(min=1e-6)
            self._steer_noise(
                share.clamp(1e-6, _FIRST_ENTROPY if self._first_noise is None else 1).log(),
                math.log(_LAST_ENTROPY),
                clock,
            )
            return [new.log_probs], [-wanted.log_probs.exp().lerp(draw.actions, draw.logged) / len(gains)]

    def _steer_noise(self, noise: Tensor, last: float, clock: Clock) -> None:
        """Set the temperature, so that the noise's logarithm falls from its first value to the `last`."""
        first = self._first_noise = float(noise) if self._first_noise is None else self._first_noise
        wanted = first + min(last - first, 0) * clock.ramp(0, 0.9)
        error = (wanted - noise).clamp(-1, 1)
        self._integral = (self._integral + _TEMPERATURE_RATE * error).clamp(*_TEMPERATURES)
        self.temperature = (self._integral + _TEMPERATURE_KP * error).exp()

    def _noise(self, means: Tensor, generator: torch.Generator) -> Tensor:
        noise: Tensor = torch.empty_like(means).normal_(generator=generator) * self._policy.log_std.exp()
        return noise

    def _actions(self, samples: Tensor) -> Tensor:
        return samples.tanh() if self._head.kind == "squashed" else samples.clamp(self._low, self._high)

    def _critic_inputs(self, draw: Draw) -> tuple[Tensor, Tensor | None]:
        if isinstance(self._head, Continuous):
            return torch.cat((draw.seen, draw.actions), dim=1), None
        return draw.seen, draw.actions / self._head.dimensions
