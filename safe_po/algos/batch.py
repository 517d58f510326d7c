"""Turning a rollout into a batch: this is where advantages are estimated and units are settled."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from safe_po.ops import Array
from safe_po.policies.distribution import Distribution
from safe_po.policies.flat import to_numpy
from safe_po.rollout.rollout import Rollout
from safe_po.settings.common import LearningSettings
from safe_po.settings.constraints import CostSpec

_MIN_SPREAD = 1e-8  # in limits
_PER_STEP = ("obs", "actions", "old_log_prob", "advantages", "cost_advantages")


@dataclass(frozen=True, kw_only=True)
class Costs:
    """What a batch's episodes show of the K enforced constraints. The cost controller needs no more.

    Every cost figure is divided by its constraint's `units`, so no algorithm depends on how a cost is scaled.
    """

    episodes: float  # in a minibatch, its share of them
    names: tuple[str, ...]
    units: Array  # [K], |limit|, or at limit 0 the largest cost of a step so far
    costs: Array  # [K], mean episode cost, discounted as the limit is
    limits: Array  # [K]
    inactive: Array  # [K]: the constraint is satisfied, and no step had any cost
    _return: float = 0.0  # of the mean episode
    _episode_costs: Any = None  # [episodes, K], of those that ended, in the costs' own units
    _largest_steps: Any = None  # [K], the most that a step has cost so far, in those units

    def _gap(self) -> Array:
        """How much more the deterministic policy is predicted to cost, in the costs' own units."""
        return np.zeros(len(self.names))

    def _by_name(self, **columns: Array) -> dict[str, float]:
        """For the log: each constraint's value of each column."""
        pairs = ((column, zip(self.names, values, strict=True)) for column, values in columns.items())
        return {f"{column}.{name}": value for column, named in pairs for name, value in named}


@dataclass(frozen=True, kw_only=True)
class Batch(Costs):
    """What an on-policy algorithm learns from."""

    obs: Tensor  # [N, observations], scaled
    actions: Tensor  # [N, actions], as sampled: before clipping or tanh, or each choice's index
    old: Distribution  # the policy that sampled them
    old_log_prob: Tensor  # [N]
    advantages: Tensor  # [N], the reward's, standardised
    cost_advantages: Tensor  # [N, K], centred, times the limit's discount to the power t
    progress: float  # share of the run's steps taken before this batch
    rng: np.random.Generator
    _reward_unit: float = 1.0  # what `advantages` were divided by

    def excess(self, margin: float) -> Array:
        """How far each cost is above its target."""
        return self.costs - (self.limits - margin * np.abs(self.limits))

    def ratio(self, new: Distribution) -> Tensor:
        """Each action's probability under `new` over that under `old`, [N]."""
        return torch.exp(new.log_prob(self.actions) - self.old_log_prob)

    def changes(self, new: Distribution) -> Tensor:
        """Predicted changes under `new`, [1 + K]: the mean reward advantage, then each mean episode cost."""
        growth = torch.expm1(new.log_prob(self.actions) - self.old_log_prob)
        reward = growth @ self.advantages / len(growth)
        return torch.cat((reward[None], growth @ self.cost_advantages / self.episodes))

    def kl(self, new: Distribution) -> Tensor:
        """The mean KL(old ‖ new)."""
        return self.old.kl(new).mean()

    def cost_spreads(self) -> Tensor:
        """What divides `cost_advantages` to standardise them, [K]. Never zero."""
        return self.cost_advantages.square().mean(dim=0).sqrt().clamp(min=_MIN_SPREAD)

    def _prices(self, weights: Array) -> dict[str, float]:
        """For the log: the return that a unit of each cost is worth to a step up A − Σ weight·A_c."""
        return self._by_name(price=weights * self._reward_unit / self.units)

    def _gap(self) -> Array:
        weights = self.old.weights_without_noise(self.actions, self.old_log_prob)
        return to_numpy(weights @ self.cost_advantages) / self.episodes * self.units

    def minibatches(self, size: int) -> Iterator["Batch"]:
        """One shuffled pass, in nearly equal parts of at most `size` steps."""
        parts = minibatches(len(self.obs), size, self.rng)
        order, sizes = torch.cat(parts).to(self.obs.device), list(map(len, parts))
        # Shuffled once, since slices of that cost next to nothing.
        old, pieces = self.old[order], (getattr(self, name).index_select(0, order) for name in _PER_STEP)
        ends = pairwise(accumulate(sizes, initial=0))
        for (start, end), *tensors in zip(ends, *(each.split(sizes) for each in pieces), strict=True):
            part = vars(self) | dict(zip(_PER_STEP, tensors, strict=True))
            part.update(old=old[start:end], episodes=self.episodes * (end - start) / len(order))
            yield Batch(**part)


def gae(
    signals: Array,
    values: Array,
    lengths: Array,
    final_values: Array,
    gamma: Array,
    lam: Array,
    traces: Array | None = None,
) -> Array:
    """Advantages [N, C] of whole episodes laid end to end.

    `signals` and `values` are [N, C]; `gamma` and `lam` are [C]. `final_values` [episodes, C] is the
    value that follows each episode's last step: zero wherever a column must not bootstrap.
    `traces` [N] say how far each step's advantage is passed back to the step before it.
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
    if traces is not None:
        carry[:-1] *= traces[1:, None]
    carry[last] = 0.0
    # A[t] = δ[t] + carry[t]·A[t+1], unrolled by doubling: log2(length) array passes, not a loop over steps.
    span = 1
    while span < lengths.max():
        advantages[:-span] += carry[:-span] * advantages[span:]
        carry[:-span] = carry[:-span] * carry[span:]
        span *= 2
    return advantages


def estimate_advantages(
    rollout: Rollout,
    values: Array,
    final_values: Array,
    settings: LearningSettings,
    constraints: Sequence[CostSpec],
    action_values: Array | None = None,
    traces: Array | None = None,
) -> Array:
    """GAE, [N, 1 + K]. A truncated episode's costs do not bootstrap, since a limit counts none past the end.

    With `action_values`, Q − V of each later action is taken off as a control variate.
    """
    bootstraps = np.column_stack((~rollout.terminated, *[rollout._cut] * len(constraints)))
    final_values = np.where(bootstraps, final_values, 0.0)
    gammas = np.array([settings.gamma, *(constraint.gamma for constraint in constraints)])
    lambdas = np.array([settings.gae_lambda, *(constraint.gae_lambda for constraint in constraints)])
    control = 0.0 if action_values is None else action_values - values
    signals = rollout.signals - control
    return control + gae(signals, values, rollout.lengths, final_values, gammas, lambdas, traces)


@torch.no_grad()
def build_batch(
    rollout: Rollout,
    policy: nn.Module,
    obs: Tensor,
    advantages: Array,
    constraints: Sequence[CostSpec],
    largest_step_costs: Array,
    progress: float,
    rng: np.random.Generator,
    episode_costs: Array | None = None,
) -> Batch:
    discounts = [constraint.discount for constraint in constraints]
    limits = np.array([constraint.limit for constraint in constraints], dtype=np.float64)
    units = units_of(limits, largest_step_costs)
    reward = advantages[:, 0] - advantages[:, 0].mean()
    reward_unit, weights = reward.std() or 1.0, rollout.time_weights(discounts)
    centred = advantages[:, 1:] - (weights * advantages[:, 1:]).sum(axis=0) / weights.sum(axis=0)
    old, actions = policy(obs).detach(), torch.from_numpy(rollout.samples).to(obs.device)
    return Batch(
        obs=obs,
        actions=actions,
        old=old,
        old_log_prob=old.log_prob(actions),
        advantages=torch.from_numpy(reward / reward_unit).to(obs),
        cost_advantages=torch.from_numpy(weights * centred / units).to(obs),
        episodes=len(rollout.lengths),
        names=tuple(constraint.name for constraint in constraints),
        units=units,
        costs=rollout.episode_costs(discounts).mean(axis=0) / units,
        limits=limits / units,
        inactive=~rollout.signals[:, 1:].any(axis=0) & (limits >= 0),
        progress=progress,
        rng=rng,
        _reward_unit=reward_unit,
        _return=float(rollout.returns().mean()),
        _episode_costs=episode_costs,
    )


def units_of(limits: Array, largest_step_costs: Array) -> Array:
    return np.where(limits != 0, np.abs(limits), np.where(largest_step_costs > 0, largest_step_costs, 1.0))


def minibatches(count: int, size: int, rng: np.random.Generator) -> tuple[Tensor, ...]:
    """One shuffled pass over `count` rows, in nearly equal parts, so that no part is a tiny remainder."""
    return torch.from_numpy(rng.permutation(count)).tensor_split(math.ceil(count / size))
