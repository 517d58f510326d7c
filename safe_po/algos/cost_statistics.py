"""What the batches so far show of each cost: its level, its noise, and its gap without the policy's noise."""

from dataclasses import dataclass

import numpy as np
import torch

from safe_po.algos.batch import Costs
from safe_po.ops import Array

_WANDER = 0.1  # of its limit or of itself: how far an update is taken to move a cost, besides its jitter


@dataclass
class CostStatistics:
    """Running averages for each cost, in its own units."""

    first: Array | None = None  # the mean cost of the first batch
    previous: Array | None = None  # and of the last
    variance: Array | None = None  # of an episode's cost
    latest: Array | float = 0.0  # the same, in the last batch alone
    jitter: Array | float = 0.0  # the variance that updates give the mean cost
    gap: Array | float = 0.0  # the deterministic policy's predicted cost less the sampled one's
    gap_variance: Array | float = 0.0
    checked_gap: Array | float = 0.0  # the same gap, as deterministic episodes have shown it
    level: Array | None = None  # the present policy's mean cost, as far as all batches show it
    level_variance: Array | float = 0.0
    lowest: Array | float = np.inf  # that the level has been
    return_: float = 0.0

    @torch.no_grad()
    def add(self, batch: Costs, rate: float) -> None:
        costs, episode_costs = batch.costs * batch.units, batch._episode_costs
        if batch.episodes == 1 and self.previous is not None:  # then two batches make a sample
            episode_costs = np.array([costs, self.previous])
        if len(episode_costs) > 1:
            self.latest = latest = episode_costs.var(axis=0, ddof=1)
            before = latest if self.variance is None else self.variance
            self.variance = before + rate * (latest - before)
        if self.previous is not None and self.variance is not None:
            moved = np.square(costs - self.previous) / 2 - self.latest / batch.episodes
            self.jitter = self.jitter + rate * (moved - self.jitter)
        surprise = batch._gap() - self.gap
        self.gap = self.gap + rate * surprise
        self.gap_variance = self.gap_variance + rate * (np.square(surprise) - self.gap_variance)
        self.return_ += (batch._return - self.return_) * (1.0 if self.level is None else rate)
        self.first, self.previous = costs if self.first is None else self.first, costs

    def filter(self, batch: Costs, is_on: bool) -> Array:
        """Update `level` by a Kalman filter, and return the share of it that this batch decides.

        A steady cost follows its last batch. A rare one is averaged over many.
        """
        costs, gain = batch.costs * batch.units, np.ones(len(batch.costs))
        noise = (0 if self.variance is None else self.variance) / batch.episodes
        if is_on and self.level is not None:
            wander = _WANDER * np.maximum(np.abs(self.level), batch.units)
            doubt = self.level_variance + np.square(wander) + 2 * np.maximum(self.jitter, 0)
            gain = doubt / (doubt + noise)
            costs = self.level + gain * (costs - self.level)
        self.level, self.level_variance = costs, gain * noise
        self.lowest = np.minimum(self.lowest, costs)
        return gain
