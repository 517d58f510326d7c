"""The off-policy learner: it keeps every step, and learns from all of them after each batch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from safe_po.algos.batch import Costs, units_of
from safe_po.algos.sac import ROUND, SAC
from safe_po.ops import Array
from safe_po.ops.clock import Clock
from safe_po.policies.flat import to_numpy
from safe_po.policies.heads import Discrete
from safe_po.policies.q_critics import QCritics
from safe_po.rollout.rollout import Rollout
from safe_po.rollout.segments import Segments
from safe_po.runs.replay_file import Appended
from safe_po.settings.groups import SACSettings
from safe_po.training.learner import BaseLearner
from safe_po.training.transitions import Shape, Transitions

_CLIP = 10.0  # on the critics' scaled inputs
_SAMPLE = 2048  # transitions that set the critics' units, and give the diagnostics
_REST = 100  # rounds between two settings of those units
_FIRST_ROUNDS = 100  # for which the policy waits, since the critics know nothing yet
_WARM_ROUNDS = 1000  # the most for which the critics learn from a log or a controller before any play


@dataclass(kw_only=True)
class OffPolicyLearner(BaseLearner):
    algorithm: SAC
    critics: QCritics
    step: SACSettings
    shape: Shape
    # Steps are kept as they were played, since a chance limit's transform changes.
    replay: list[Segments] = field(default_factory=list)
    logged: int = 0  # how many of those are from a log
    rounds: int = 0
    multipliers: Array = field(init=False)

    def __post_init__(self) -> None:
        self.multipliers = np.ones(len(self.enforced))

    def learn(self, rollout: Rollout, clock: Clock, rng: np.random.Generator) -> dict[str, float]:
        fresh = self.prepare(rollout, clock)
        metrics = self._steer(*self._enforced_part(fresh), clock)
        self._keep(rollout)
        rounds = max(round(len(fresh.obs) * self.step.updates_per_step / ROUND), 1)
        is_held = self.controller and self.controller.holds_policy
        metrics |= self._update(rounds, clock, rng, waiting=np.inf if is_held else _FIRST_ROUNDS)
        self.require_finite()
        return metrics

    def warm_up(self, played: Rollout, rng: np.random.Generator) -> None:
        self._enforced_part(fresh := self.prepare(played, Clock()))
        self._keep(played)
        self.logged = len(self.replay)
        self._update(min(len(fresh.obs), _WARM_ROUNDS), Clock(), rng, waiting=np.inf)

    def state_dict(self) -> dict[str, Any]:
        own = {"logged": self.logged, "rounds": self.rounds, "multipliers": self.multipliers}
        return super().state_dict() | own | {"replay": Appended(each.arrays() for each in self.replay)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self.logged, self.rounds, self.multipliers = state["logged"], state["rounds"], state["multipliers"]
        self.replay = [Segments(**arrays) for arrays in state["replay"]]

    def _keep(self, rollout: Rollout) -> None:
        """In one form, so that a log and batches of any kind can be joined."""
        head, count = self.shape.head, len(rollout.obs)
        if isinstance(head, Discrete) and not rollout.masks.size:
            rollout = replace(rollout, masks=np.ones((count, head.layout.size), bool))
        self.replay.append(Segments.of(replace(rollout, metrics=rollout.metrics[:, :0])))

    def _steer(self, fresh: Rollout, totals: Array, clock: Clock) -> dict[str, float]:
        """The multipliers follow the episodes' measured costs, and never what a critic predicts."""
        if not (self.controller and self.enforced and len(totals)):
            names = [self.costs[index].name for index in self.enforced]
            return {f"{column}.{name}": np.nan for column in ("multiplier", "target") for name in names}
        limits = np.array([self.costs[index].limit for index in self.enforced])
        units = units_of(limits, self.largest_step_costs)
        costs = Costs(
            episodes=len(totals),
            names=tuple(self.costs[index].name for index in self.enforced),
            units=units,
            costs=totals.mean(axis=0) / units,
            limits=limits / units,
            inactive=(self.largest_step_costs == 0) & (limits >= 0),
            _return=float(fresh.returns().mean()),
            _episode_costs=totals,
            _largest_steps=self.largest_step_costs,
        )
        self.multipliers, metrics = self.controller.multipliers(self.controller.observe(costs, clock))
        return dict(metrics)

    def _update(
        self, rounds: int, clock: Clock, rng: np.random.Generator, waiting: float
    ) -> dict[str, float]:
        like, played = self.critics.parameters, self._replayed()
        logged = int(played.lengths[: sum(len(each.lengths) for each in self.replay[: self.logged])].sum())
        table, units = Transitions(played, logged, self.shape, self._inputs), self._units(played)
        generator = torch.Generator(like.device).manual_seed(int(rng.integers(2**63)))
        prices = np.r_[1, -self.multipliers] / units / (1 + self.multipliers.sum())
        weights, least = like.new_tensor(prices), like.new_tensor(units)
        # Until play has shown the critics other actions, they would lead the policy away from a good log.
        # A log that breaks a limit raises its multiplier, which loosens that hold.
        anchor = float(logged / len(played.obs) / (1 + self.multipliers.sum()))
        for done in range(rounds):
            if not done % _REST:
                targets = self.algorithm.targets(sample := table.draw(_SAMPLE, generator), generator)
                self.critics.restandardise(targets.mean(dim=0), torch.maximum(targets.std(dim=0), least))
            draw = table.draw(ROUND * self.step.minibatch, generator)
            self.algorithm.fit_critics(draw, clock, generator)
            if self.rounds >= waiting:
                self.algorithm.improve(draw, weights, anchor, clock, generator)
            self.rounds += 1
        targets = self.algorithm.targets(sample, generator)
        variance = to_numpy(targets.var(dim=0))
        errors = to_numpy((targets - self.algorithm.values(sample)).var(dim=0))
        explained = 1 - errors / np.where(variance > 0, variance, np.nan)
        metrics = {
            "entropy": self.policy(sample.shown).entropy().mean().item(),
            "temperature": self.algorithm.temperature.item(),
            "explained_variance": explained[0],
        }
        for column, index in enumerate(self.enforced, start=1):
            metrics[f"explained_variance.{self.costs[index].name}"] = explained[column]
            metrics[f"price.{self.costs[index].name}"] = -prices[column] / prices[0]
        return metrics

    def _replayed(self) -> Rollout:
        """Every step so far, under the transforms as they are now."""
        played: Rollout = Segments.join(self.replay)
        for transform in self.transforms:
            played = getattr(transform, "again", transform)(played)
        return replace(played, signals=played.signals[:, [0, *(1 + index for index in self.enforced)]])

    def _inputs(self, obs: Array, masks: Array) -> Sequence[Tensor]:
        shown = self.scaler.policy(obs[:, : len(self.scaler.policy.mean)])
        shown = np.hstack((shown, masks)) if getattr(self.policy, "masked", False) else shown
        return self._tensor(shown), self._tensor(self.scaler.running(obs)).clamp_(-_CLIP, _CLIP)

    def _units(self, played: Rollout) -> Array:
        """The spread of a step's reward, and the spread that a step's cost would have at its limit.

        Neither changes much as the policy does, so a multiplier keeps its meaning.
        """
        rewards, costs = played.signals[:, 0], np.abs(played.signals[:, 1:])
        limits = np.array([self.costs[index].limit for index in self.enforced], float)
        limits = units_of(limits, self.largest_step_costs)
        sizes = np.where(costs.any(axis=0), np.square(costs).sum(axis=0), limits) / np.where(
            costs.any(axis=0), costs.sum(axis=0), 1
        )
        length = self.shape.horizon or played.t.max() + 1
        return np.r_[
            rewards.std() or np.abs(rewards).max() or 1.0,
            np.sqrt(sizes * np.maximum(limits / length, costs.mean(axis=0))),
        ]
