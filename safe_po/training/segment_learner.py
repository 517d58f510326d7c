"""Learning from fixed-length rollouts, in which episodes run on across updates.

Environments that began together under one time limit stay together. A batch then shows only one stretch of an
episode, and a step that suits it may wreck the rest. So a buffer keeps the latest segments of every stretch.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from safe_po.algos.batch import Batch
from safe_po.ops import Array
from safe_po.ops.clock import Clock
from safe_po.policies.flat import to_numpy
from safe_po.rollout.rollout import Rollout
from safe_po.rollout.segments import Segments
from safe_po.training.learner import Estimate, Learner
from safe_po.training.life_table import LifeTable

_KEPT_DRAWS = 16  # a segment may serve many updates, so each draws from more than it needs
_NEGLIGIBLE = 0.002  # of a draw
_LARGEST_RATIO = 3.0


class ReplayBuffer:
    def __init__(self, table: LifeTable, size: int) -> None:
        """A draw has about `size` steps."""
        self.table, self._size = table, size
        self._kept: list[tuple[Segments, Array]] = []  # newest first, with their log-probabilities then

    def draw(
        self, fresh: Rollout, log_probs: Callable[[Rollout], Array], rng: np.random.Generator
    ) -> tuple[Segments, Array]:
        """Spans whose t are spread as in whole episodes, and each action's probability now over then.

        The newest come first, so where `fresh` has every t, little else is drawn.
        """
        assert isinstance(fresh, Segments)
        self.table.add(fresh)
        shares = np.zeros_like(reached := self.table.reached)
        for segments in (fresh, *(segments for segments, _ in self._kept)):
            shares[segments.t] = reached[segments.t]
        wanted = self._size * shares / shares.sum()
        fresh = fresh.pick(_chosen(fresh, _KEPT_DRAWS * wanted, rng))
        candidates, self._kept = [(fresh, log_probs(fresh)), *self._kept], []
        parts, played = [], []
        for segments, then in candidates:
            left = np.maximum(wanted - np.bincount(segments.t, minlength=len(wanted)), 0)
            if not self._kept or (wanted - left).sum() > _NEGLIGIBLE * self._size:
                self._kept.append((segments, then))
                parts.append(segments.pick(chosen := _chosen(segments, wanted, rng)))
                played.append(then[chosen.repeat(segments.lengths)])
                wanted = left
        now = [played[0], log_probs(Segments.join(parts[1:]))] if parts[1:] else played
        changes = np.concatenate(now) - np.concatenate(played)
        return Segments.join(parts), np.exp(np.minimum(changes, np.log(_LARGEST_RATIO)))

    def corrected(self, batch: Batch, ratios: Array) -> Batch:
        """A draw's batch, as if the present policy had played whole episodes."""
        table, weights = self.table, torch.from_numpy(ratios).to(batch.advantages)
        episodes = len(weights) / table.length
        # What the updates since those steps have changed, as `Batch.changes` predicts it for one.
        costs = table.totals[1:] / batch.units + to_numpy((weights - 1) @ batch.cost_advantages) / episodes
        return replace(
            batch,
            advantages=batch.advantages * weights,
            cost_advantages=batch.cost_advantages * weights[:, None],
            costs=np.where(table.is_never_negative[1:], np.maximum(costs, 0), costs),
            episodes=episodes,
            _return=float(table.totals[0]),
            inactive=batch.inactive & (table.totals[1:] == 0),
        )


@dataclass(kw_only=True)
class SegmentLearner(Learner):
    """Updates on a draw from the buffer, and takes the mean episode's costs from the life table."""

    buffer: ReplayBuffer
    bounded: Sequence[str]  # the columns of progress.csv that the enforced limits bound

    def estimate(self, rollout: Rollout, clock: Clock, rng: np.random.Generator) -> Estimate:
        fresh, totals = self._enforced_part(rollout)
        drawn, ratios = self.buffer.draw(fresh, self._log_probs, rng)
        traces = np.minimum(ratios, 1)  # as in V-trace (Espeholt et al., 2018)
        estimate = self._estimate(drawn, totals, self.buffer.table.length, traces, clock, rng)
        return estimate._replace(batch=lambda: self.buffer.corrected(estimate.batch(), ratios))

    def _diagnostics(self, batch: Batch, estimate: Estimate) -> dict[str, float]:
        names = [f"estimated_{column}" for column in ("return", *self.bounded)]
        values = [self.buffer.table.totals[0], *batch.costs * batch.units]
        return super()._diagnostics(batch, estimate) | dict(zip(names, values, strict=True))

    @torch.no_grad()
    def _log_probs(self, rollout: Rollout) -> Array:
        now = self.policy(obs := self.policy_inputs(rollout.obs, rollout.masks))
        return to_numpy(now.log_prob(torch.from_numpy(rollout.samples).to(obs.device)))


def _chosen(segments: Segments, wanted: Array, rng: np.random.Generator) -> Array:
    """A random choice of them, one at least, with about the `wanted` steps at each t or all there are."""
    t = segments.t
    chances = (
        np.add.reduceat(np.minimum(wanted[t] / np.bincount(t)[t], 1), segments.starts) / segments.lengths
    )
    margins = chances - rng.random(len(chances))
    return (margins > 0) | (margins == margins.max())
