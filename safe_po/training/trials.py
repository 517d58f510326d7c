"""Trials: episodes that a run plays to measure a policy, and does not learn from.

They count in the run's steps and logs. Their seeds are never those of an evaluation.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np
import scipy

from safe_po.ops import Array
from safe_po.ops.limits import Limit
from safe_po.planning.plan import Plan
from safe_po.policies.actor import Actor
from safe_po.rollout.request import Collect, Request, Stream
from safe_po.rollout.rollout import Rollout
from safe_po.system.errors import SafePOError
from safe_po.training.log import Log

_PRICE_OF_EXCESS = 0.25  # of the returns' range, for a cost of e times its limit


class Purpose(IntEnum):
    """Trials of one purpose share their seeds, so that luck moves a comparison between them less."""

    SEARCH = 0
    START = 1
    VALIDATION = 2
    CHECK = 3  # and upwards


@dataclass(frozen=True)
class Measured:
    """Some episodes' figures. Each array has an entry for each enforced limit."""

    return_: float
    return_error: float  # each error is a standard error
    values: Array  # the mean, share or tail that the limit bounds
    errors: Array
    bounds: Array

    @classmethod
    def of(cls, rollouts: Sequence[Rollout], plan: Plan, log: Log) -> "Measured":
        specs = plan.problem.costs
        returns = np.concatenate([each.returns() for each in rollouts])
        costs = np.concatenate([each.episode_costs([spec.discount for spec in specs]) for each in rollouts])
        figures = [
            _of_limit(Limit.of(spec), costs[:, specs.index(spec)], log.largest_step_costs[spec.name])
            for spec in plan.enforced
        ]
        return cls(float(returns.mean()), _error(returns), *np.array(figures).reshape(-1, 3).T)

    @property
    def is_kept(self) -> Array:
        return self.values <= self.bounds

    @property
    def is_broken(self) -> Array:
        """Whether each limit is broken beyond doubt."""
        return self.values - 2 * self.errors > self.bounds

    @property
    def excess(self) -> float:
        """The sum of the logarithms of each cost over its limit, for those that are over."""
        over = np.maximum(self.values - self.errors - self.bounds, 0)
        return float(np.log1p(over / np.where(self.bounds, np.abs(self.bounds), 1)).sum())

    @property
    def confidence(self) -> float:
        """The chance that the true costs keep every limit, by a normal approximation."""
        return float(scipy.special.ndtr((self.bounds - self.values) / np.maximum(self.errors, 1e-300)).prod())


def merits(measured: Sequence[Measured], floor: float = math.inf) -> Array:
    """How promising each policy is to train on from: its return, less a price for its excess."""
    returns = np.array([each.return_ for each in measured])
    spread = (returns.max() - min(returns.min(), floor)) or 1.0
    return returns - _PRICE_OF_EXCESS * spread * np.array([each.excess for each in measured])


@dataclass
class Trials:
    collect: Collect
    plan: Plan
    log: Log

    @cached_property
    def length(self) -> float | None:
        """Of an episode, as far as it is known. Each trial updates it."""
        return self.log.typical_length or self.plan.problem.facts.horizon

    def affords(self, steps: float, episodes: int = 4) -> bool:
        """Whether so many steps hold those episodes. A simulator steps all its environments to play any."""
        episodes = max(episodes, self.plan.problem.facts.num_envs or 0)
        return self.plan.may_play_trials and steps >= episodes * (self.length or 1)

    def play(self, actor: Actor, steps: float, purpose: int, deterministic: bool = True) -> Measured:
        """Play at least so many steps. A policy that makes the environment fail raises a `SafePOError`."""
        run, facts, played = self.plan.run, self.plan.problem.facts, list[Rollout]()
        while steps > 0 or not played:
            episodes = max(math.ceil(steps / self.length), 1) if self.length else 2
            count = facts.num_envs or min(episodes, self.plan.learning.num_envs)
            stream, quota = (run.seed, Stream.TRIAL, purpose, len(played)), steps / count * bool(self.length)
            rollout = self.collect(
                Request(actor, stream, count, quota, None, deterministic, keeps_steps=False)
            )
            self.log.add_trial(rollout)
            if len(rollout.diverged_lengths):  # the episodes that are left would flatter the policy
                raise SafePOError("The simulation diverged in a trial episode.")
            played.append(rollout)
            steps, self.length = steps - rollout.steps, float(rollout.lengths.mean())
        return Measured.of(played, self.plan, self.log)


def _of_limit(limit: Limit, costs: Array, largest_step: float) -> tuple[float, float, float | None]:
    """The bounded figure, its error and its bound. One more bad episode stands for those not yet seen."""
    value, bad = limit.value(costs), max(costs.max(), largest_step)
    terms = np.append(limit.per_episode(costs), 1.0 if limit.chance else bad)
    if limit.tail:
        terms = np.maximum(terms - np.quantile(costs, 1 - limit.tail), 0) / limit.tail
    return value, _error(terms), limit.bound


def _error(values: Array) -> float:
    return float(values.std() / math.sqrt(max(len(values) - 1, 1)))
