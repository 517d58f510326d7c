"""A learner: a rollout goes in, the policy and the critics are updated, and metrics come out."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from safe_po.algos.batch import Batch, build_batch, estimate_advantages, minibatches
from safe_po.algos.protocol import Algorithm
from safe_po.ops import Array
from safe_po.ops.clock import Clock
from safe_po.policies.actor import Actor
from safe_po.policies.categorical import action_weights
from safe_po.policies.critics import Critics
from safe_po.policies.flat import flat_parameters, to_numpy
from safe_po.policies.scaling import Scaler, Scaling
from safe_po.rollout.rollout import Rollout
from safe_po.settings.common import LearningSettings
from safe_po.settings.constraints import CostSpec
from safe_po.system.errors import SafePOError

_WARM_ROUNDS = 8


class Estimate(NamedTuple):
    batch: Callable[[], Batch]  # not yet built, so that the critics need not wait for the policy's pass
    fit_critics: Callable[[], None]
    values: Array  # what the critics gave
    targets: Array  # what they should have given


@dataclass(kw_only=True)
class BaseLearner(ABC):
    """training/assembly.py builds it. Whatever a run has switched off is simply not among its parts."""

    policy: nn.Module
    critics: Any
    scaler: Scaler
    snapshot: Callable[[Scaling], Actor]
    transforms: Sequence[Callable[[Rollout], Rollout]]
    batch_size: Callable[[Clock], int]  # the steps of the next rollout
    stateful: Mapping[str, Any]  # the parts that a checkpoint holds, by their keys there
    settings: LearningSettings  # these and the following describe a rollout after the transforms
    costs: Sequence[CostSpec]
    enforced: list[int]  # which of those costs the algorithm sees
    largest_step_costs: Array  # of each of those, so far
    horizon: int | None  # with no time limit, the first rollout's longest episode stands in

    @abstractmethod
    def learn(self, rollout: Rollout, clock: Clock, rng: np.random.Generator) -> dict[str, float]: ...

    @abstractmethod
    def warm_up(self, played: Rollout, rng: np.random.Generator) -> None:
        """Before training, fit the critics to episodes that were played much as the first policy plays."""

    @property
    def controller(self) -> Any:
        """The cost controller, if the algorithm has one."""
        return self.stateful.get("controller")

    def check(self, values: Array) -> None:
        """Tell the controller what the deterministic policy was found to cost, for each enforced limit."""
        bundles = self.stateful.get("bundles")
        self.controller.check(bundles.of_members(values) if bundles else values)

    def actor(self) -> Actor:
        """A copy of the policy in NumPy, for the collector."""
        return self.snapshot(self.scaler.policy)

    def prepare(self, rollout: Rollout, clock: Clock) -> Rollout:
        """Apply the transforms, and merge the observations into the running statistics."""
        rollout.require_episodes()
        for transform in self.transforms:
            rollout = transform(rollout)
        self.scaler.update(rollout.obs, clock)
        return rollout

    def policy_inputs(self, obs: Array, masks: Array) -> Tensor:
        """The observations as the policy saw them, and then any masks."""
        scaled = self.scaler.played(obs[:, : len(self.scaler.played.mean)])
        return self._tensor(np.hstack((scaled, masks)) if masks.size else scaled)

    def require_finite(self) -> None:
        if not np.isfinite(flat_parameters(self.policy)).all():
            raise SafePOError("An update made the policy's weights NaN. Lower --lr, or rescale the rewards.")

    def state_dict(self) -> dict[str, Any]:
        own = {"horizon": self.horizon, "largest_step_costs": self.largest_step_costs}
        return own | {key: part.state_dict() for key, part in self.stateful.items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.horizon, self.largest_step_costs = state["horizon"], state["largest_step_costs"]
        for key in self.stateful.keys() & state.keys():  # an earlier format may lack a rule's
            self.stateful[key].load_state_dict(state[key])

    def _enforced_part(self, rollout: Rollout) -> tuple[Rollout, Array]:
        """The rollout with the enforced costs alone, and their totals in each episode that ended."""
        totals = rollout._episodes([cost.discount for cost in self.costs]).costs[:, self.enforced]
        signals = rollout.signals[:, [0, *(1 + index for index in self.enforced)]]
        self.largest_step_costs = np.maximum(self.largest_step_costs, np.abs(signals[:, 1:]).max(0))
        return replace(rollout, signals=signals), totals

    def _tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self.critics.parameters)


@dataclass(kw_only=True)
class Learner(BaseLearner):
    """The on-policy learner, which makes one update from each rollout."""

    algorithm: Algorithm
    critics: Critics
    before_update: Sequence[Callable[[Batch, Clock], Batch]]  # such as the cost controller's `observe`
    after_update: Sequence[Callable[[Clock], None]]
    rules: Collection[str]

    def learn(self, rollout: Rollout, clock: Clock, rng: np.random.Generator) -> dict[str, float]:
        estimate = self.estimate(self.prepare(rollout, clock), clock, rng)
        # The critics and the policy share nothing that changes, and the workers' cores are idle meanwhile.
        with ThreadPoolExecutor(1, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            fitting, batch = pool.submit(estimate.fit_critics), estimate.batch()
            for step in self.before_update:
                batch = step(batch, clock)
            metrics = self.algorithm.update(batch) | self._diagnostics(batch, estimate)
            fitting.result()
        self.require_finite()
        for finish in self.after_update:
            finish(clock)
        return metrics

    def warm_up(self, played: Rollout, rng: np.random.Generator) -> None:
        rollout = self.prepare(played, Clock())
        for _ in range(_WARM_ROUNDS):  # each carries values one trace further back
            Learner.estimate(self, rollout, Clock(), rng).fit_critics()  # these are whole episodes in any run

    def estimate(self, rollout: Rollout, clock: Clock, rng: np.random.Generator) -> Estimate:
        """Value each step of a prepared rollout, and estimate its advantages."""
        return self._estimate(*self._enforced_part(rollout), float(rollout.lengths.mean()), None, clock, rng)

    @torch.no_grad()
    def _estimate(
        self, rollout: Rollout, totals: Array, length: float, traces: Array | None, clock: Clock, rng: Any
    ) -> Estimate:
        """`length` is the mean episode's. `traces` are V-trace's truncated importance weights."""
        critics, settings = self.critics, self.settings
        enforced = [self.costs[index] for index in self.enforced]
        reward, *costs = (
            self._gae_settings(each, clock, length, len(rollout.obs)) for each in (settings, *enforced)
        )
        obs = self.policy_inputs(rollout.obs, rollout.masks)
        inputs, finals = self._critic_inputs(rollout, obs)
        taken = probs = final_probs = None
        if settings.critic == "q":
            taken, probs, final_probs = action_weights(self.policy, self.policy_inputs, rollout, obs)
        values, final_values = critics.values(inputs, probs), critics.values(finals, final_probs)
        action_values = None if taken is None else critics.values(inputs, taken)
        advantages = estimate_advantages(rollout, values, final_values, reward, costs, action_values, traces)
        targets = values + (advantages if traces is None else traces[:, None] * advantages)
        passes = [
            minibatches(len(obs), settings.critic_minibatch, rng) for _ in range(settings.critic_epochs)
        ]
        largest = self.largest_step_costs
        return Estimate(
            lambda: build_batch(
                rollout, self.policy, obs, advantages, costs, largest, clock.progress, rng, totals
            ),
            lambda: critics.fit(inputs, targets, chain(*passes), settings.critic_lr, taken),
            values if action_values is None else action_values,
            targets,
        )

    def _gae_settings(self, first: Any, clock: Clock, length: float, steps: int) -> Any:
        """The reward's or a cost's γ and λ for this batch. A discounted limit keeps its own γ."""
        if "horizon" in self.rules and getattr(first, "discount", 1) == 1:
            first = replace(first, gamma=clock.discount(first.gamma, length, steps))
        if "lambda" in self.rules:
            first = replace(first, gae_lambda=clock.trace_decay(first.gae_lambda, length))
        return first

    def _critic_inputs(self, rollout: Rollout, policy_inputs: Tensor) -> tuple[Tensor, Tensor]:
        """At each step, and after each episode's last."""
        horizon = self.horizon = self.horizon or int(rollout.lengths.max())
        running, t = self.scaler.running, rollout.t
        is_alike = self.scaler.played is running  # then the policy's inputs need not be scaled again
        obs = policy_inputs[:, : rollout.obs.shape[1]] if is_alike else self._tensor(running(rollout.obs))
        final_obs, final_t = self._tensor(running(rollout.final_obs)), t[rollout.starts] + rollout.lengths
        return self.critics.inputs(obs, t / horizon), self.critics.inputs(final_obs, final_t / horizon)

    @torch.no_grad()
    def _diagnostics(self, batch: Batch, estimate: Estimate) -> dict[str, float]:
        new, variance = self.policy(batch.obs), estimate.targets.var(axis=0)
        errors = (estimate.targets - estimate.values).var(axis=0)
        explained = 1 - errors / np.where(variance > 0, variance, np.nan)
        metrics = {"kl": batch.kl(new).item(), "entropy": new.entropy().mean().item()}
        predicted = to_numpy(batch.changes(new))[1:] * batch.units
        of_costs = batch._by_name(explained_variance=explained[1:], predicted_change=predicted)
        return metrics | {"explained_variance": explained[0]} | of_costs
