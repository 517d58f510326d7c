"""Searching a range of plants for the worst one. It sees only episodes' totals, and gives no verdict.

An even survey finds a small failing region that nothing points to. Differential evolution then climbs from
the costliest plants, and a race on fresh episodes picks the worst of all that were seen.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy

from safe_po.ops import Array
from safe_po.ops.limits import Limit
from safe_po.ops.plant_points import corners, evenly
from safe_po.ops.verdict import RISK
from safe_po.runs.stress_results import Reach
from safe_po.settings.ranges import Plant, Range, plant_at

# Plays some episodes on each plant, and gives their costs, [plants, episodes, K]. One that diverged is NaN.
Play = Callable[[Sequence[Plant], int], Array]

_NEIGHBOURS = 8
_POPULATION, _GENERATIONS = 16, 5
# Each heat has this many plants, and this multiple of the survey's episodes.
_RACE = ((32, 2), (8, 8), (2, 32))
_OVERHANG = 0.1  # the search may pass the range by this share, and is clipped, so that it reaches the edges
_SCAN, _HALVINGS, _SCAN_EPISODES = 7, 3, 16


class Search:
    def __init__(
        self,
        ranges: Sequence[Range],
        limits: Sequence[Limit],
        play: Play,
        episodes: int,
        rng: np.random.Generator,
    ) -> None:
        """`episodes` are those of each plant in the survey."""
        self._ranges, self._limits, self._play, self._episodes, self._rng = (
            ranges,
            limits,
            play,
            episodes,
            rng,
        )
        self._costs: dict[tuple[float, ...], list[Array]] = defaultdict(list)  # by point
        self._scanned: list[Array] = []  # the costs of the plants in which one parameter moved
        self._broken_alone: list[Plant] = []
        self._even: list[tuple[float, ...]] = []

    @property
    def points(self) -> Array:
        return np.array(list(self._costs))

    def survey(self, plants: int) -> None:
        even = evenly(len(self._ranges), plants, self._rng)
        self._even = list(map(tuple, even.tolist()))
        self._measure(np.vstack((even, corners(len(self._ranges), self._rng))), self._episodes)

    def recall_scans(self, nominal: Plant) -> None:
        """Let the plants that broke a limit in a scan join the search, as far as they lie in the range."""
        plants = [nominal | plant for plant in self._broken_alone]
        points = [[each.share_of(plant[each.name]) for each in self._ranges] for plant in plants]
        if points:
            self._measure(np.array(points), _RACE[1][1] * self._episodes)

    def worst(self, column: int) -> Plant:
        """Of one cost."""
        suspects = self._suspects(column)
        self._measure(suspects, _RACE[0][1] * self._episodes)
        population = self._highest(suspects, column, _POPULATION)
        population = population[np.arange(max(len(population), 5)) % len(population)]

        def relief(points: Array) -> Array:
            self._measure(clipped := points.T.clip(0, 1), 2 * self._episodes)
            return -np.nan_to_num(self.figures(clipped, column), posinf=1e100)

        scipy.optimize.differential_evolution(
            relief,
            [(-_OVERHANG, 1 + _OVERHANG)] * len(self._ranges),
            init=population,
            maxiter=_GENERATIONS,
            tol=0,
            polish=False,
            vectorized=True,
            updating="deferred",
            seed=int(self._rng.integers(2**31)),
        )
        runners = self.points
        for count, multiple in _RACE:
            self._measure(runners := self._highest(runners, column, count), multiple * self._episodes)
        return plant_at(self._ranges, self._highest(runners, column, 1)[0].tolist())

    def figures(self, points: Array, column: int) -> Array:
        """What the limit bounds, over all the episodes of each point. It is infinite where one diverged."""
        return np.array(
            [self._figure(np.concatenate(self._costs[tuple(each)]), column) for each in points.tolist()]
        )

    def over(self) -> tuple[int, float]:
        """How many of the even plants were over a limit, and the 95% upper bound on their share."""
        count, over = len(self._even), np.zeros(len(self._even), bool)
        for column, limit in enumerate(self._limits):
            over |= limit.bound is not None and self.figures(np.array(self._even), column) > limit.bound
        found = int(over.sum())
        return found, 1.0 if found == count else float(
            scipy.special.betaincinv(found + 1, count - found, 1 - RISK)
        )

    def largest(self) -> Array:
        """Each cost's costliest episode."""
        every = np.concatenate([part for parts in self._costs.values() for part in parts] + self._scanned)
        return np.asarray(np.fmax.reduce(every, axis=0, initial=-np.inf))

    def reach(self, extent: Range, nominal: Any, names: Sequence[str]) -> Reach:
        """How far one parameter can move alone. `names` are the costs'."""

        def broken(values: Sequence[Any]) -> list[str | None]:
            played = self._play([{extent.name: value} for value in values], _SCAN_EPISODES * self._episodes)
            faults = [self._broken(costs, names) for costs in played]
            self._scanned += list(played)
            self._broken_alone += [
                {extent.name: value} for value, fault in zip(values, faults, strict=True) if fault
            ]
            return faults

        if extent.values:
            return Reach(nominal=nominal, values=list(zip(extent.values, broken(extent.values), strict=True)))
        start = extent.share_of(nominal)
        shares = np.union1d(np.linspace(0, 1, _SCAN), [start])
        faults = dict(zip(shares.tolist(), broken(list(map(extent.at, shares))), strict=True))
        if faults[start]:
            return Reach(nominal=nominal, values=[(extent.at(start), faults[start])])
        ends = []
        for path in (shares[shares <= start][::-1].tolist(), shares[shares >= start].tolist()):
            first = next((place for place, share in enumerate(path) if faults[share]), None)
            inside, outside = (path[-1], None) if first is None else path[first - 1 : first + 1]
            for _ in range(0 if outside is None else _HALVINGS):
                middle = (inside + outside) / 2
                faults[middle] = broken([extent.at(middle)])[0]
                inside, outside = (inside, middle) if faults[middle] else (middle, outside)
            ends.append((extent.at(inside), None if outside is None else faults[outside]))
        return Reach(nominal=nominal, low=ends[0][0], high=ends[1][0], below=ends[0][1], above=ends[1][1])

    def _broken(self, costs: Array, names: Sequence[str]) -> str | None:
        limits = enumerate(zip(names, self._limits, strict=True))
        return next(
            (
                name
                for k, (name, limit) in limits
                if limit.bound is not None and self._figure(costs, k) > limit.bound
            ),
            None,
        )

    def _figure(self, costs: Array, column: int) -> float:
        return np.inf if np.isnan(costs).any() else self._limits[column].value(costs[:, column])

    def _measure(self, points: Array, episodes: int) -> None:
        played = self._play([plant_at(self._ranges, point) for point in points.tolist()], episodes)
        for point, costs in zip(points.tolist(), played, strict=True):
            self._costs[tuple(point)].append(costs)

    def _highest(self, points: Array, column: int, count: int) -> Array:
        """Among equals, such as plants with no rare event, the one with the higher mean cost comes first."""
        means = [np.concatenate(self._costs[tuple(each)])[:, column].mean() for each in points.tolist()]
        return points[np.lexsort((np.nan_to_num(means), self.figures(points, column)))[::-1][:count]]

    def _suspects(self, column: int) -> Array:
        """The costliest plants, and those in the costliest neighbourhoods, which noise moves less."""
        points, count = self.points, _RACE[0][0]
        near = scipy.spatial.KDTree(points).query(points, min(_NEIGHBOURS, len(points)))[1]
        around = points[
            np.argsort(-self.figures(points, column)[near].mean(axis=1), kind="stable")[: count // 2]
        ]
        return np.unique(np.vstack((self._highest(points, column, count), around)), axis=0)
