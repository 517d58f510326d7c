"""Choosing the first policy: a few dozen constant actions are tried, with and without noise."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from math import hypot
from typing import NamedTuple

import numpy as np

from safe_po.planning.recipes import Recipe
from safe_po.policies.actor import Actor, Layers
from safe_po.policies.heads import Continuous, Discrete
from safe_po.policies.memory import Memory
from safe_po.policies.scaling import Scaling
from safe_po.runs.findings import ConstantAction
from safe_po.settings.common import DEFAULT_LOG_STD
from safe_po.system.errors import SafePOError
from safe_po.training.trials import Measured, Purpose, Trials, merits

FEWEST_STEPS = 2000
_TRIALS = 40  # the steps are shared out among so many short trials
_LONG_TRIAL = 4  # a trial whose result must be sure takes the steps of so many
_MOST_DIMENSIONS = 4  # in more, so few trials find nothing
_QUIETER = 1.0  # each fall of the log standard deviation
_CLEARLY = 3.0

Point = tuple[float, ...]  # a constant output of the network


class Scouted(NamedTuple):
    first: Recipe
    other: Recipe | None = None  # a second start that is worth a try
    constant: ConstantAction | None = None


def scout(trials: Trials, steps: float) -> Scouted:
    """It takes up to about `steps`, and fewer where there is nothing to search."""
    if steps < FEWEST_STEPS or not trials.affords(steps / _TRIALS, episodes=1):
        return Scouted(Recipe())
    try:
        return _Scout(trials, steps / _TRIALS).choose()
    except SafePOError:  # such as an episode that the middle action never ends; training meets any real fault
        return Scouted(Recipe())


class _Scout:
    def __init__(self, trials: Trials, size: float) -> None:
        """`size` is the steps of a short trial."""
        self._trials, self._size, self._plan = trials, size, trials.plan
        self._head, self._last_step = trials.plan.start.head, trials.log.steps + _TRIALS * size
        log_std = trials.plan.learning.log_std
        self._log_std = DEFAULT_LOG_STD if log_std is None else log_std
        self._centre: Point = (0.0,) * self._head.layout.size
        self._tried: dict[Point, Measured] = {}

    def choose(self) -> Scouted:
        noisy = self._measure(self._centre, self._log_std)
        if not self._trials.affords(self._size, episodes=1):  # the episodes' length was not known before
            return Scouted(Recipe())
        still = self._measure(self._centre)
        if not self._plan.rules.hurry:  # other actions may break a limit that the first policy keeps
            self._search()
        constant = self._best_constant(still)
        if isinstance(self._head, Discrete):
            return Scouted(Recipe(), constant=constant)
        first = Recipe(log_std=self._quiet_enough(noisy, still))
        other = None if first == Recipe() else Recipe()
        best, log_std = self._best(), min(self._log_std - _QUIETER, first.log_std or np.inf)
        if best == self._centre or not (moved := self._attempt(best, _LONG_TRIAL, Purpose.START, log_std)):
            return Scouted(first, other, constant)
        start, (before, after) = Recipe(mean=self._samples(best), log_std=log_std), merits([noisy, moved])
        is_better = after - before > 2 * hypot(noisy.return_error, moved.return_error)
        is_way_in = noisy.excess > 0 == moved.excess
        # Where noise alone moves the return about as much, the centre has a gradient, and is no trap.
        is_way_out = after - before > _CLEARLY * abs(noisy.return_ - still.return_)
        if is_way_in or (is_better and is_way_out and moved.excess <= noisy.excess):
            return Scouted(start, first, constant)
        return Scouted(first, start if is_better or moved.excess < noisy.excess else other, constant)

    def _quiet_enough(self, noisy: Measured, still: Measured) -> float | None:
        """Less noise, if the noise alone breaks a limit, and earns nothing by it."""
        is_by_noise = noisy.is_broken & still.is_kept
        earned = noisy.return_ - still.return_ - 2 * hypot(noisy.return_error, still.return_error)
        if not is_by_noise.any() or earned > 0:
            return None
        log_std = self._log_std - _QUIETER
        # Little noise learns slowly, so it falls further only if this does not halve the excess.
        quieter = self._measure(self._centre, log_std)
        is_enough = (2 * quieter.values <= noisy.values + noisy.bounds)[is_by_noise].all()
        return log_std if is_enough else log_std - _QUIETER

    def _search(self) -> None:
        """Go from the best point along each axis, for as long as that gains."""
        head = self._head
        if head.dimensions > _MOST_DIMENSIONS or self._plan.problem.facts.has_masks:
            return
        self._try(self._centre)
        for point in self._choices(head) if isinstance(head, Discrete) else ():
            self._try(point)
        if isinstance(head, Continuous):
            for step, axis, sign in product((0.5, 0.25), range(head.dimensions), (-1, 1)):
                while self._try(point := _moved(self._best(), axis, sign * step)) and self._best() == point:
                    pass

    def _choices(self, head: Discrete) -> Iterator[Point]:
        for chosen in product(*(range(span.start, span.stop) for span in head.layout.spans)):
            yield tuple(np.isin(range(head.layout.size), chosen).astype(float).tolist())
            if not self._has_steps():
                return

    def _try(self, point: Point) -> bool:
        """Whether the point was new, and has now been measured."""
        if point in self._tried or not self._has_steps():
            return False
        if measured := self._attempt(point, 1, Purpose.SEARCH):
            self._tried[point] = measured
        return measured is not None

    def _has_steps(self) -> bool:
        return self._trials.log.steps + 3 * _LONG_TRIAL * self._size < self._last_step

    def _best(self) -> Point:
        """Of the points that are least over the limits, the one with the highest return."""
        ranks = {point: (-each.excess, each.return_) for point, each in self._tried.items()}
        return max(ranks, key=ranks.__getitem__, default=self._centre)

    def _best_constant(self, still: Measured) -> ConstantAction | None:
        kept = {point: each.return_ for point, each in self._tried.items() if each.is_kept.all()}
        point = max(kept, key=kept.__getitem__, default=self._centre)
        measured = still if point == self._centre else self._attempt(point, _LONG_TRIAL, Purpose.START)
        if measured is None or not measured.is_kept.all() or self._plan.problem.facts.has_masks:
            return None
        action = self._head.actions(self._head.samples(np.array([self._samples(point)])))
        return ConstantAction(
            action=action.ravel().tolist(), return_=measured.return_, error=measured.return_error
        )

    def _measure(self, point: Point, log_std: float | None = None) -> Measured:
        actor, steps = self._actor(point, log_std), _LONG_TRIAL * self._size
        return self._trials.play(actor, steps, Purpose.START, log_std is None)

    def _attempt(
        self, point: Point, size: int, purpose: int, log_std: float | None = None
    ) -> Measured | None:
        """None if the environment fails under that action, which training may never take."""
        try:
            return self._trials.play(self._actor(point, log_std), size * self._size, purpose, log_std is None)
        except SafePOError:
            return None

    def _samples(self, point: Point) -> list[float]:
        is_squashed = isinstance(self._head, Continuous) and self._head.squashed
        return np.arctanh(np.clip(point, -0.95, 0.95)).tolist() if is_squashed else list(point)

    def _actor(self, point: Point, log_std: float | None) -> Actor:
        plan, dtype = self._plan, np.float64 if self._plan.learning.float64 else np.float32
        observations, outputs = plan.problem.facts.observations, len(point)
        layers = [
            (np.zeros((observations.size, 1), dtype), np.zeros(1, dtype)),
            (np.zeros((1, outputs), dtype), np.array(self._samples(point), dtype)),
        ]
        noise = None if isinstance(self._head, Discrete) else np.full(outputs, log_std or 0.0, dtype)
        network, memory = Layers(layers, Scaling.identity(observations.size)), plan.start.memory
        actor = Actor(observations, network, self._head, noise, Memory(memory.action_repeat))
        return replace(
            actor, masked=plan.problem.facts.has_masks, shielded=plan.problem.env.shield is not None
        )


def _moved(point: Point, axis: int, step: float) -> Point:
    return tuple(min(max(value + step * (place == axis), -1.0), 1.0) for place, value in enumerate(point))
