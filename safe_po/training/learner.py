"""Rollout in, metrics out: rescale, estimate, update the policy, fit the critics. It touches no file."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from safe_po.acting.actor import Actor
from safe_po.acting.scaling import Scaler, Scaling
from safe_po.adaptive.rules import Rules
from safe_po.algos.batch import Batch, build_batch, estimate_advantages, minibatches
from safe_po.algos.protocol import Algorithm
from safe_po.nets.action_values import Mixes, mixes
from safe_po.nets.critics import Critics
from safe_po.nets.flat import flat_parameters, to_numpy
from safe_po.ops import Array
from safe_po.rollout.rollout import Rollout
from safe_po.settings.common import LearningSettings
from safe_po.settings.constraints import CostSpec
from safe_po.system.errors import SafePOError
from safe_po.training.decisions import Decisions
from safe_po.training.reduction import Reductions
from safe_po.training.window import Window


class Estimate(NamedTuple):
    batch: Callable[[], Batch]  # not yet built, so that the critics need not wait for the policy's pass
    inputs: Tensor  # the critics'
    values: Array  # what they gave
    targets: Array  # what they should have given
    taken: Tensor | None  # for Q critics, the mix that picks the actions taken


@dataclass(kw_only=True)
class Learner:
    policy: nn.Module
    algorithm: Algorithm
    critics: Critics
    scaler: Scaler
    snapshot: Callable[[Scaling], Actor]
    reductions: Reductions
    decisions: Decisions
    rules: Rules
    settings: LearningSettings  # these, and all that follows but `total_steps`, count in decisions
    total_steps: int
    enforced: dict[int, CostSpec]  # by column of a rollout's signals
    largest_step_costs: Array  # of each of those, so far
    horizon: int | None  # with no time limit, the first rollout's longest episode stands in
    window: Window | None  # where episodes run on across updates

    def actor(self) -> Actor:
        return self.snapshot(self.scaler.policy)

    def batch_size(self, progress: float) -> int:
        """The next batch's steps."""
        most = self.settings.batch_size
        return most if self.window else self.rules.batch_size(most, self.decisions.repeat, progress)

    def learn(self, rollout: Rollout, progress: float, rng: np.random.Generator) -> dict[str, float]:
        require_episodes(rollout)
        settings, advance = self.settings, rollout.steps / self.total_steps
        rollout, episode_costs = self.take_in(rollout, progress)
        build, inputs, values, targets, taken = self.estimate(rollout, progress, rng)
        rows = self.critic_rows(len(inputs), rng)
        # The critics and the policy share nothing that changes, and the workers' cores are idle meanwhile.
        with ThreadPoolExecutor(1, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            fitting = pool.submit(self.critics.fit, inputs, targets, rows, settings.critic_lr, taken)
            batch = self.rules.before_update(build(), episode_costs, advance)
            metrics = self.algorithm.update(batch) | self._diagnostics(batch, values, targets)
            fitting.result()
        if not np.isfinite(flat_parameters(self.policy)).all():
            raise SafePOError("An update made the policy's weights NaN. Lower --lr, or rescale the rewards.")
        self.rules.after_update(progress, advance)
        return metrics

    def take_in(self, played: Rollout, progress: float) -> tuple[Rollout, Array]:
        """As decisions under limits on a mean, and each episode's costs. This updates the scaling."""
        reduced, episode_costs = self.reductions.apply(played)
        if reshape := getattr(self.algorithm, "reshape", None):
            rewards = reshape(played.signals[:, 0], self.reductions.overspent(played))
            reduced = replace(reduced, signals=np.column_stack((rewards, reduced.signals[:, 1:])))
        rollout = self.decisions.rollout(reduced)
        self.scaler.update(rollout.obs, progress)
        return rollout, episode_costs

    def critic_rows(self, count: int, rng: np.random.Generator) -> list[Tensor]:
        size, epochs = self.settings.critic_minibatch, self.settings.critic_epochs
        return [part for _ in range(epochs) for part in minibatches(count, size, rng)]

    @torch.no_grad()
    def estimate(self, rollout: Rollout, progress: float, rng: np.random.Generator) -> Estimate:
        critics, window = self.critics, self.window
        rollout = replace(rollout, signals=rollout.signals[:, [0, *self.enforced]])
        self.largest_step_costs = np.maximum(self.largest_step_costs, np.abs(rollout.signals[:, 1:]).max(0))
        ratios = traces = None
        if window:
            rollout, ratios = window.draw(rollout, self._log_probs, rng)
            traces = np.minimum(ratios, 1)  # as in V-trace (Espeholt et al., 2018)
        now = progress, window.table.length if window else float(rollout.lengths.mean()), len(rollout.obs)
        settings = self.rules.gae(self.settings, *now)
        costs = [self.rules.gae(cost, *now) for cost in self.enforced.values()]

        obs = self.as_played(rollout.obs, rollout.masks)
        inputs, finals = self._critic_inputs(rollout, obs)
        taken, chances, final_chances = self._mixes(rollout, obs)
        values, final_values = critics.values(inputs, chances), critics.values(finals, final_chances)
        action_values = None if taken is None else critics.values(inputs, taken)
        advantages = estimate_advantages(
            rollout, values, final_values, settings, costs, action_values, traces
        )
        targets = values + (advantages if traces is None else traces[:, None] * advantages)

        def batch() -> Batch:
            largest = self.largest_step_costs
            built = build_batch(rollout, self.policy, obs, advantages, costs, largest, progress, rng)
            return window.corrected(built, ratios) if window and ratios is not None else built

        return Estimate(batch, inputs, values if action_values is None else action_values, targets, taken)

    def _critic_inputs(self, rollout: Rollout, as_played: Tensor) -> tuple[Tensor, Tensor]:
        """At each step, and after each episode's last."""
        self.horizon = self.horizon or int(rollout.lengths.max())
        running, t = self.scaler.running, rollout.t
        is_alike = self.scaler.played is running  # then the policy's inputs need not be scaled again
        obs = as_played[:, : rollout.obs.shape[1]] if is_alike else self._tensor(running(rollout.obs))
        final_obs, final_t = self._tensor(running(rollout.final_obs)), t[rollout.starts] + rollout.lengths
        inputs = self.critics.inputs
        return inputs(obs, t / self.horizon), inputs(final_obs, final_t / self.horizon)

    def _mixes(self, rollout: Rollout, as_played: Tensor) -> Mixes | tuple[None, None, None]:
        if self.settings.critic != "q":
            return None, None, None
        # No mask is read after an episode's last step.
        unmasked = np.ones((len(rollout.final_obs), rollout.masks.shape[1]), bool)
        return mixes(self.policy, as_played, rollout.samples, self.as_played(rollout.final_obs, unmasked))

    @torch.no_grad()
    def _diagnostics(self, batch: Batch, values: Array, targets: Array) -> dict[str, float]:
        new, variance = self.policy(batch.obs), targets.var(axis=0)
        explained = 1 - (targets - values).var(axis=0) / np.where(variance > 0, variance, np.nan)
        metrics = {
            "kl": batch.kl(new).item(),
            "entropy": new.entropy().mean().item(),
            "explained_variance": explained[0],
        }
        predicted = to_numpy(batch.changes(new))[1:] * batch.units
        for name, change, share in zip(batch.names, predicted, explained[1:], strict=True):
            metrics |= {f"explained_variance.{name}": share, f"predicted_change.{name}": change}
        return metrics | (self.window.estimates(batch, self.reductions.columns) if self.window else {})

    def _log_probs(self, rollout: Rollout) -> Array:
        now = self.policy(obs := self.as_played(rollout.obs, rollout.masks))
        return to_numpy(now.log_prob(torch.from_numpy(rollout.samples).to(obs.device)))

    def as_played(self, obs: Array, masks: Array) -> Tensor:
        """The policy's inputs, scaled, and then any masks."""
        scaled = self.scaler.played(obs[:, : len(self.scaler.played.mean)])
        return self._tensor(np.hstack((scaled, masks)) if masks.size else scaled)

    def _tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self.critics.parameters)


def require_episodes(rollout: Rollout) -> Rollout:
    if not len(rollout.lengths):
        raise SafePOError(
            "The simulation diverged in every episode of a batch, which leaves nothing to learn from. "
            "Shorten the model's timestep, or weaken its actuators."
        )
    return rollout
