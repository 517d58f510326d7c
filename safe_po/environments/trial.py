"""Playing an environment before any policy does, to see whether its episodes are independent draws."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal

import numpy as np

from safe_po.environments import doubts, faults
from safe_po.environments.action_filter import ActionFilter
from safe_po.environments.costs import CostMeter
from safe_po.environments.inspection import LastingState, are_equal, parts_of
from safe_po.environments.simulators.envs import SimulatorEnvs
from safe_po.environments.singles import GymnasiumEnvs
from safe_po.ops import Array
from safe_po.settings.constraints import OWN_COST
from safe_po.system.errors import InputError
from safe_po_envs.step import as_number

MAX_STEPS_AT_ONCE = 100_000_000
_LONGEST_TRIAL = 10_000
_FEWEST_STEPS, _MOST_STEPS, _SECONDS = 10, 1000, 0.5  # of one episode in a trial
_SEEDS, _REPLAYS = 20, 6
_LEAPS = (10_000_019, 1009)  # episodes ahead. They are primes, so that no cycle hides in them

# "doubted": it may keep something from one episode to the next. "fixed": each environment of a batch has
# one episode of its own, whatever the seed. "repeated": all of them play the same episodes.
Seeding = Literal["followed", "doubted", "ignored", "fixed", "repeated"]


class Trial:
    def __init__(self, envs: Any, guard: ActionFilter, meter: CostMeter, roots: list[Any]) -> None:
        """`roots` are the user's objects that may keep something from one episode to the next."""
        self._envs, self._guard, self._meter = envs, guard, meter
        self._is_batch = isinstance(envs, SimulatorEnvs)
        self._rows = np.arange(envs.count if self._is_batch else 1)
        self._state = LastingState(roots)
        self._steps: int | None = None  # how far the first episode got, which the others then go
        self._step_times: list[float] = []
        self.saw_an_end = False
        self.counters: list[str] = []

    @property
    def seconds_per_step(self) -> float:
        return float(np.median(self._step_times or [0.0]))

    def play(self, seed: int) -> Array:
        """One episode in each environment: [steps, environments, figures], with zeros after its end.

        The figures are a summary of the observation, the reward, whether it ended, and each cost. A batch's
        actions are random. A single environment may be a rig, so it gets neutral ones.
        """
        envs, rng, rows = self._envs, np.random.default_rng(seed), self._rows
        envs.abandon()
        started, obs = envs.start(rows, dict.fromkeys(rows.tolist(), rng), alone=True)
        faults.require_finite_start(obs, started)
        weights = np.random.default_rng(0).uniform(1, 2, obs.shape[1])
        playing, record, began, guard = started, list[Array](), time.monotonic(), self._guard
        while len(playing) and len(record) < (self._steps or min(envs.horizon or _MOST_STEPS, _MOST_STEPS)):
            step_began = time.monotonic()
            t, noise = np.full(len(playing), len(record)), np.random.default_rng(len(record))
            masks = guard.masks(playing, obs, where := guard.where(playing, t))
            proposed = guard.neutral(len(playing), masks, noise if self._is_batch else None)
            actions, outcome = guard.step(playing, obs, proposed, masks, where)
            faults.require_finite_steps(outcome, playing, t)
            costs = self._meter.measure(playing, t, obs, actions, outcome, outcome.truncated)
            ended = outcome.terminated | outcome.truncated | outcome.diverged
            figures = np.column_stack(((obs + np.pi * outcome.obs) @ weights, outcome.reward, ended, costs))
            record.append(np.zeros((len(started), figures.shape[1])))
            record[-1][np.searchsorted(started, playing)] = np.nan_to_num(figures)
            playing, obs, self.saw_an_end = (
                playing[~ended],
                outcome.obs[~ended],
                self.saw_an_end or bool(ended.any()),
            )
            self._step_times.append(time.monotonic() - step_began)
            if not self._steps and len(record) >= _FEWEST_STEPS and time.monotonic() - began > _SECONDS:
                self._steps = len(record)
        return np.array(record)

    def seeding(self) -> Seeding:
        return self._of_a_batch() if self._is_batch else self._of_singles(self._envs)

    def play_past_the_resets(self) -> None:
        """Go on after a batch's first episodes, so that its clock and its costs see how it resets."""
        envs, steps = self._envs, len(self.play(0))
        for _ in range(0 if self._steps else 2 * steps + 16):
            if envs.clock.finished.min() > 16:
                break
            envs.step(self._rows[:0], envs.idle_actions(self._rows[:0]))

    def carried_over(self) -> doubts.Doubt | None:
        """Whether the same random numbers give another episode once others have gone before.

        Where they give the same, it tries again with each counter set far ahead, as after long training.
        """
        self._each("save", "before")
        first = self.play(0)
        self._each("save", "once")
        self._each("restore", "once", "before")
        second = self.play(0)
        self._each("save", "twice")
        try:
            if _differ(first, second):
                self.counters = self._each("extrapolate", "once", "twice", "ahead", 1)
                names = self.counters or self._each("changed", "before", "once")
                return doubts.carried_over(names) if names and self._tells_apart("before", "once") else None
            for leap in _LEAPS:
                self.counters = self._each("extrapolate", "once", "twice", "ahead", leap)
                if self.counters and self._tells_apart("once", "ahead"):
                    return doubts.carried_over(self.counters)
            return None
        finally:
            self._each("restore", "twice", "twice")

    def keeps_one_start(self) -> bool:
        """Whether a single environment's reset seeds a generator with a constant, which decides its play."""
        obs = self._start(0, 0)
        self._state.save("reset")
        made = {part.path: part.value for part in parts_of([self._envs.members[0]])}
        self._envs.step(self._rows, self._guard.idle(self._rows, obs[None]))
        self._state.save("played")
        self._start(0, 1)
        self._state.save("again")
        remade = {part.path: part.value for part in parts_of([self._envs.members[0]])}
        reset, played, again = (
            self._state.snapshots[label].generators for label in ("reset", "played", "again")
        )
        is_rewound = any(
            are_equal(state, again.get(path))
            and (made.get(path) is not remade.get(path) or not are_equal(state, played.get(path)))
            for path, state in reset.items()
        )
        records = [self.play(seed) for seed in range(4 * is_rewound)]
        return is_rewound and not any(_differ(records[0], each) for each in records)

    def _tells_apart(self, *labels: str) -> bool:
        """Whether each of two snapshots gives an episode of its own, time after time."""
        seen: list[Array] = []
        with suppress(
            InputError
        ):  # a counter that is set ahead may break the environment, which shows nothing
            for turn in range(2 * _REPLAYS):
                self._each("restore", labels[turn % 2], "before")
                seen.append(self.play(0))
                if (turn == 1 and not _differ(*seen)) or (turn > 1 and _differ(seen[-1], seen[-3])):
                    return False
            return True
        return False

    def _each(self, method: str, *arguments: Any) -> list[str]:
        """Call a method of the lasting state here, and in each member of a vector. Names are gathered."""
        answers = [getattr(self._state, method)(*arguments)]
        answers += self._envs.simulator.members.ask("state", method, *arguments) if self._is_batch else ()
        return list(dict.fromkeys(name for names in answers for name in names or ()))

    def _of_a_batch(self) -> Seeding:
        if not self._envs.simulator.can_reset:
            return "ignored"
        records = [self.play(0)]
        while len(records) < (_SEEDS if _are_alike(records[-1]) and not self._steps else 4):
            records.append(self.play(len(records)))
            if not _are_alike(records[-1]) and _differ(records[0], records[-1]):
                break
        varies = any(_differ(records[0], each) for each in records)
        if all(map(_are_alike, records)):
            return "repeated" if varies else "followed"  # by chance, and always all alike; or not at all
        if not varies and records[0].shape[1] > 1:
            return "fixed"
        return "ignored" if _differ(records[0][:2], self.play(0)[:2]) else "followed"

    def _start(self, index: int, seed: int) -> Array:
        return self._envs.reset(index, np.random.default_rng(seed))

    def _of_singles(self, envs: GymnasiumEnvs) -> Seeding:
        """Two fresh environments play a few steps, from the same seed and then from different ones."""

        def play(index: int, obs: Array) -> bytes:
            seen, only = [obs], np.array([index])
            for _ in range(2):
                outcome = envs.step(only, self._guard.idle(only, obs[None]))
                obs, cost = outcome.obs[0], as_number(outcome.infos()[0].get(OWN_COST))
                seen += obs, outcome.reward, np.array([cost])
                if outcome.terminated[0] or outcome.truncated[0]:
                    break
            return np.concatenate(seen).tobytes()

        count = len(envs.members)
        firsts = [play(index, self._start(index, index)) for index in range(count)]
        starts = [self._start(index, 2 * index) for index in range(count)]  # first, to show sharing
        seconds = [play(index, obs) for index, obs in enumerate(starts)]
        if firsts[0] != seconds[0]:
            return (
                "repeated" if count == 2 and (firsts[0], seconds[0]) == (firsts[1], seconds[1]) else "ignored"
            )
        # A counter or a generator that outlasts a reset may show only late in an episode, or seldom.
        states = [LastingState([env]) for env in envs.members]
        for label in ("before", "after"):
            play(0, self._start(0, 0))
            self._start(0, 0)
            for state in states:
                state.save(label)
        before, after = (
            {
                path: each
                for path, each in states[0].snapshots[label].generators.items()
                if path.startswith("#")
            }
            for label in ("before", "after")
        )
        other = states[-1].snapshots["after"].generators if count == 2 else {}
        is_shared = any(are_equal(after[path], other.get(path)) for path in after)
        has_iterator = any(isinstance(part.value, Iterator) for part in parts_of(envs.members[:1]))
        is_lasting = states[0].changed("before", "after") or not are_equal(before, after) or has_iterator
        return "doubted" if is_shared or is_lasting else "followed"


def episode_length(envs: SimulatorEnvs) -> int:
    """Its time limit, or else the longest first episode under neutral actions."""
    length = envs.horizon or envs.simulator.time_limit()
    if length is None:
        envs.abandon()
        playing, length = (
            envs.start(np.arange(envs.count), [np.random.default_rng(0)] * envs.count, True)[0],
            0,
        )
        count = len(playing)
        while len(playing) and length < _LONGEST_TRIAL:
            outcome, length = envs.step(playing, envs.idle_actions(playing)), length + 1
            playing = playing[~(outcome.terminated | outcome.truncated)]
        if len(playing) == count:
            raise faults.endless_episode(_LONGEST_TRIAL)
    if length * envs.count > MAX_STEPS_AT_ONCE:
        raise InputError(
            f"An episode in each of {envs.count:,} environments may take {length * envs.count:,} steps, and "
            f"{MAX_STEPS_AT_ONCE:,} is the most. Give it fewer environments, or --max-episode-steps."
        )
    return length


def _are_alike(record: Array) -> bool:
    return record.shape[1] > 1 and np.allclose(record, record[:, :1], 1e-9, 0)


def _differ(first: Array, second: Array) -> bool:
    """Beyond rounding. The first observation and reward may recall the last action, and are left out."""
    if first.shape != second.shape:
        return True
    is_close = np.isclose(first, second, 1e-5, 1e-6)
    is_close[: int(len(first) > 2), :, :2] = True
    return not is_close.all()
