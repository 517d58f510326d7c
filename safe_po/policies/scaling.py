"""Observation scaling, and the one object that keeps it up to date for the policy and the critics."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from safe_po.ops import Array
from safe_po.ops.clock import Clock

# A user's network cannot absorb new statistics, so each merge moves it outside the constrained step.
USER_NETWORK_FROZEN_FROM = 0.3

Layer = tuple[Any, Any]  # a first layer's torch tensors: the weight [..., out, in], and the bias


@dataclass(frozen=True)
class Moments:
    count: int
    mean: Array
    variance: Array

    @classmethod
    def of(cls, rows: Array) -> "Moments":
        return cls(len(rows), rows.mean(axis=0), rows.var(axis=0))

    def first(self, size: int) -> "Moments":
        return Moments(self.count, self.mean[:size], self.variance[:size])

    def merged(self, other: "Moments") -> "Moments":
        """The moments of both samples together."""
        count = self.count + other.count
        share, gap = other.count / count, other.mean - self.mean
        variance = (1 - share) * self.variance + share * other.variance + share * (1 - share) * np.square(gap)
        return Moments(count, self.mean + share * gap, variance)


@dataclass(frozen=True)
class Scaling:
    """Affine and unclipped, so that a network's first layer can absorb any change to it exactly."""

    mean: Array
    std: Array

    @classmethod
    def identity(cls, size: int) -> "Scaling":
        return cls(np.zeros(size), np.ones(size))

    @classmethod
    def of(cls, moments: Moments) -> "Scaling":
        return cls(moments.mean, np.where(_varies(moments), np.sqrt(moments.variance), 1.0))

    def __call__(self, obs: Array) -> Array:
        return (obs - self.mean) / self.std

    def folded_into(self, layers: Sequence[tuple[Array, Array]]) -> list[tuple[Array, Array]]:
        """Layers that take raw observations. Each is a weight [in, out] and a bias."""
        weight = layers[0][0] / self.std[:, None]
        return [(weight, layers[0][1] - (self.mean[:, None] * weight).sum(axis=0)), *layers[1:]]


@dataclass(kw_only=True)
class Scaler:
    running: Scaling  # of all observations so far; the critics always take this one
    policy: Scaling  # under which the policy acts next
    played: Scaling  # with this one, the present weights reproduce the policy that played the last rollout
    follows: bool  # whether the policy takes the running one too
    is_blank: bool  # whether its first layer has yet to see any scaling
    policy_layer: Layer | None  # None for a user's network
    critic_layers: Sequence[Layer]
    moments: Moments | None = None

    def update(self, obs: Array, clock: Clock) -> None:
        """Merge `obs` into the statistics. First layers absorb the change, so that no output moves."""
        before = self.moments
        self.moments = before.merged(Moments.of(obs)) if before else Moments.of(obs)
        self.running, self.played = Scaling.of(self.moments), self.policy
        for layer in self.critic_layers:
            _refit(layer, Scaling.of(before) if before else None, self.moments)
        own = self.moments.first(size := len(self.policy.mean))  # the critics may see more
        running = self.running if size == len(self.running.mean) else Scaling.of(own)
        if self.follows and self.policy_layer:
            _refit(self.policy_layer, None if self.is_blank else self.policy, own)
            self.played, self.is_blank = running, False
        self.follows &= self.policy_layer is not None or clock.progress < USER_NETWORK_FROZEN_FROM  # for good
        self.policy = running if self.follows else self.policy

    def state_dict(self) -> dict[str, Any]:
        return {
            "policy": vars(self.policy),
            "moments": self.moments and vars(self.moments),
            "flags": [self.follows, self.is_blank],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.policy, (self.follows, self.is_blank) = Scaling(**state["policy"]), state["flags"]
        if state["moments"]:
            self.moments = Moments(**state["moments"])
            self.running = Scaling.of(self.moments)


def absorb(layer: Layer, before: Scaling, after: Scaling) -> None:
    """Make `layer` give under `after` what it gave under `before`."""
    weight, bias = (part.detach().cpu().numpy().astype(np.float64) for part in layer)
    fitted = weight * (after.std / before.std), bias + weight @ ((after.mean - before.mean) / before.std)
    for part, values in zip(layer, fitted, strict=True):
        part.data.copy_(part.new_tensor(values))


def _refit(layer: Layer, before: Scaling | None, moments: Moments) -> None:
    if before:
        absorb(layer, before, Scaling.of(moments))
    elif (varies := _varies(moments)).any():  # with every weight at zero, no gradient would ever reach one
        # A feature that has yet to vary has no known scale, so it starts with no influence.
        layer[0].data.mul_(layer[0].new_tensor(varies))


def _varies(moments: Moments) -> Array:
    """Whether each feature's spread is more than rounding."""
    return np.sqrt(moments.variance) > 1e-7 * np.maximum(np.abs(moments.mean), 1.0)
