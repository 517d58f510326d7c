"""Training for a range of plants: more episodes, and more weight, go to those on which a limit is tight.

A quadratic in the plant's parameters is fitted to each cost. The limit is then put on a weighted mean of the
episodes' costs, which stands for the cost of the worst plant.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from safe_po.ops import Array
from safe_po.ops.plant_points import corners, evenly
from safe_po.rollout.request import Collect, Plants, Request
from safe_po.rollout.rollout import Rollout
from safe_po.settings.constraints import CostSpec
from safe_po.settings.ranges import Range, plant_at

_CANDIDATES = 256
_SHARPNESS = 4.0  # a plant that costs half of the worst one has e⁻² of its weight
_MEMORY = 0.04  # the share of the run that the fit spans
_RIDGE = 1.0  # in episodes
_ENOUGH_PLANTS = 6  # in a batch, to set the weights' scale. With fewer, all that might be drawn set it
_MOST_RISE = 1.5  # of the weighted mean, to reach the worst plant's


class PlantWeights:
    """A transform. The rollout's observations hold each episode's plant, from the column `first`."""

    def __init__(
        self,
        ranges: Sequence[Range],
        costs: Sequence[CostSpec],
        enforced: Sequence[int],
        first: int,
        steps: int,
    ) -> None:
        self._ranges, self._costs, self._enforced, self._steps = ranges, costs, list(enforced), steps
        self._columns = slice(first, first + len(ranges))
        rng = np.random.default_rng(0)
        self._candidates = np.vstack((corners(len(ranges), rng), evenly(len(ranges), _CANDIDATES, rng)))
        self._units = np.array([abs(costs[index].limit or 0) for index in enforced])
        terms = _features(self._candidates).shape[1]
        self.gram, self.moments = np.zeros((terms, terms)), np.zeros((terms, len(enforced)))
        self.scales = np.ones(len(enforced))  # that give the weights their mean

    def points(self, count: int, rng: np.random.Generator, *, only_tight: bool) -> Array:
        """Every other plant is drawn evenly, so that the policy learns the whole range."""
        points = evenly(len(self._ranges), count, rng)
        if self._enforced:
            tight = self._candidates[rng.choice(len(self._candidates), count, p=self._chances())]
            is_tight = only_tight | ((np.arange(count) + rng.integers(2)) % 2 == 1)
            points[is_tight] = tight[is_tight]
        return points

    def __call__(self, played: Rollout) -> Rollout:
        points = played.obs[played.starts, self._columns]
        totals = played.episode_costs([cost.discount for cost in self._costs])[:, self._enforced]
        kept, features = max(1 - played.steps / self._steps / _MEMORY, 0.5), _features(points)
        self.gram = kept * self.gram + features.T @ features
        self.moments = kept * self.moments + features.T @ totals
        if not self._enforced:
            return played
        shares = np.full(len(points), 1 / len(points))
        if len(np.unique(points, axis=0)) < _ENOUGH_PLANTS:
            points, shares = self._candidates, (self._chances() + 1 / len(self._candidates)) / 2
        weights = self._weights(points)
        mean = shares @ (weights * self._levels(points)) / (shares @ weights)
        worst = self._levels(self._candidates).max(axis=0)
        rise = np.clip(np.divide(worst, mean, out=np.ones_like(mean), where=mean > 0), 1, _MOST_RISE)
        self.scales = rise / (shares @ weights)
        return self.again(played)

    def again(self, played: Rollout) -> Rollout:
        """Weigh earlier steps as the last batch was weighed."""
        weights = self.scales * self._weights(played.obs[played.starts, self._columns])
        signals = played.signals.copy()
        signals[:, [1 + index for index in self._enforced]] *= weights.repeat(played.lengths, axis=0)
        return replace(played, signals=signals)

    def state_dict(self) -> dict[str, Any]:
        return {"gram": self.gram, "moments": self.moments, "scales": self.scales}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        vars(self).update(state)

    def play(self, request: Request, collect: Collect, spread: Array) -> Rollout:
        """Play a request across the range. A trial that judges the policy gets only the tight plants."""
        rng = np.random.default_rng((*request.stream, _CANDIDATES, 0, 1))  # no environment's stream
        points = self.points(request.num_envs, rng, only_tight=request.deterministic)
        played = collect(
            replace(request, plants=Plants([plant_at(self._ranges, each) for each in points], spread))
        )
        if not request.keeps_steps:
            return played
        of_episodes = points[played.owners]
        obs = np.hstack((played.obs, of_episodes.repeat(played.lengths, axis=0)))
        return replace(played, obs=obs, final_obs=np.hstack((played.final_obs, of_episodes)))

    def _chances(self) -> Array:
        """Of each candidate, as a tight plant. A limit that is far from binding has little say in that."""
        weights, worst = self._weights(self._candidates), self._levels(self._candidates).max(axis=0)
        need = np.clip(worst / np.where(self._units, self._units, 1), 0.01, 1)
        chances = (weights / weights.sum(axis=0)) @ need**2
        return np.asarray(chances / chances.sum())

    def _levels(self, points: Array) -> Array:
        """The fitted mean of each cost, [points, K]."""
        ridge = _RIDGE * np.diag(np.r_[1e-6, np.ones(len(self.gram) - 1)])
        return np.asarray(_features(points) @ np.linalg.solve(self.gram + ridge, self.moments))

    def _weights(self, points: Array) -> Array:
        worst = self._levels(self._candidates).max(axis=0)
        scale = np.maximum(np.abs(worst), self._units)
        return np.exp(_SHARPNESS * np.clip((self._levels(points) - worst) / np.where(scale, scale, 1), -1, 0))


def _features(points: Array) -> Array:
    centred, pairs = 2 * points - 1, np.triu_indices(points.shape[1])
    return np.column_stack((np.ones(len(points)), centred, centred[:, pairs[0]] * centred[:, pairs[1]]))
