"""A margin as wide as the verdict needs, for the sampled policy and for the deterministic one."""

from dataclasses import dataclass

import numpy as np
import torch

from safe_po.algos.batch import Batch
from safe_po.evaluation.sizing import USUAL_EPISODES, USUAL_STEPS
from safe_po.nets.categorical import Categorical
from safe_po.nets.flat import to_numpy
from safe_po.ops import Array
from safe_po.settings.schedule import ramp

_MEMORY = 0.08  # the share of the run that each average spans
_STANDARD_ERRORS, _JITTERS = 2.5, 2.0
_SETTLING = 0.1  # the share of the run whose episodes decide where the cost ends
_LEAST, _WIDEST, _WIDEST_WITH_GAP = 0.01, 0.6, 0.8
_GAP_FROM, _GAP_BY = 0.5, 0.8


@dataclass
class Spreads:
    """Running averages for each cost, in its own units."""

    variance: Array | None = None  # of an episode's cost
    latest: Array | float = 0.0  # the same, in the last batch alone
    jitter: Array | float = 0.0  # the variance that updates give the mean cost
    gap: Array | float = 0.0  # the deterministic policy's cost less the sampled one's
    gap_variance: Array | float = 0.0
    previous: Array | None = None

    def add(self, batch: Batch, episode_costs: Array, advance: float) -> None:
        rate, costs = _rate(advance), batch.costs * batch.units
        if batch.episodes == 1 and self.previous is not None:  # then two batches make a sample
            episode_costs = np.array([costs, self.previous])
        if len(episode_costs) > 1:
            self.latest = latest = episode_costs.var(axis=0, ddof=1)
            before = latest if self.variance is None else self.variance
            self.variance = before + rate * (latest - before)
        if self.previous is not None and self.variance is not None:
            moved = np.square(costs - self.previous) / 2 - self.latest / batch.episodes
            self.jitter = self.jitter + rate * (moved - self.jitter)
        self.previous, surprise = costs, deterministic_gap(batch) * batch.units - self.gap
        self.gap = self.gap + rate * surprise
        self.gap_variance = self.gap_variance + rate * (np.square(surprise) - self.gap_variance)

    def widest(self) -> Array | float:
        """The spread of an episode's cost, now or lately."""
        return 0.0 if self.variance is None else np.sqrt(np.maximum(self.variance, self.latest))

    def margins(self, batch: Batch, advance: float, steps: int) -> Array | None:
        """In limits, or None while no spread is known. `steps` are the whole run's."""
        if self.variance is None:
            return None
        episodes = batch.episodes / advance
        known_from = min(_SETTLING * episodes, USUAL_EPISODES, USUAL_STEPS * episodes / steps)
        error, jitter = np.sqrt(self.variance / known_from), np.sqrt(np.maximum(self.jitter, 0))
        sampled = np.minimum((_STANDARD_ERRORS * error + _JITTERS * jitter) / batch.units + _LEAST, _WIDEST)
        gap = np.maximum(self.gap - np.sqrt(self.gap_variance * _rate(advance) / 2), 0) / batch.units
        return np.minimum(sampled + ramp(batch.progress, _GAP_FROM, _GAP_BY) * gap, _WIDEST_WITH_GAP)


@torch.no_grad()
def deterministic_gap(batch: Batch) -> Array:
    """How much more each mean cost is predicted to be with no noise, [K]."""
    old = batch.old
    if isinstance(old, Categorical):
        likeliest = torch.stack([part.argmax(-1) for part in old.log_probs.split(list(old.counts), -1)], -1)
        weights = torch.where((batch.actions == likeliest).all(-1), torch.exp(-batch.old_log_prob), 0) - 1
    else:  # exact where the advantage is quadratic in the action
        weights = batch.old_log_prob + old.entropy()
    return to_numpy(weights @ batch.cost_advantages) / batch.episodes


def _rate(advance: float) -> float:
    return min(max(advance / _MEMORY, 0.02), 0.5)
