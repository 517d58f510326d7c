"""One process's share of a rollout: its environment copies, stepped together."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from safe_po.acting.actor import Actor
from safe_po.environments.costs import CostMeter, info_key
from safe_po.environments.metrics import MetricMeter
from safe_po.environments.spec import EnvSpec
from safe_po.ops import Array
from safe_po.rollout.episodes import Rollout
from safe_po.settings.constraints import CostSpec
from safe_po.system.errors import InputError
from safe_po_envs.batch import Copies, Outcome
from safe_po_envs.physics import mujoco_log

ENDLESS = 100_000  # an episode this long, with no time limit, is taken never to end
_NO_TIME_LIMIT = (
    f"An episode had not ended after {ENDLESS:,} steps, so the environment seems to have no time limit. "
    "Set one with --max-episode-steps."
)
_NOISE_BLOCK = 250

_Tick = tuple[list[int], Array, Array, Array, Array]  # the copies playing, obs, samples, rewards, costs


Watcher = Callable[
    [Copies, Array], None
]  # after each step, with the rewards and costs [copies playing, 1 + K]


class Stream(IntEnum):
    """Keeps the random numbers for each purpose apart."""

    TRAINING = 1
    LEARNING = 2
    EVALUATION = 3


@dataclass(frozen=True)
class Request:
    actor: Actor
    stream: tuple[int, ...]  # with a copy's number, seeds all that is random in that copy
    copies: int  # how many play, counted from copy 0
    quota: float = 0.0  # steps per copy; each plays one episode at least
    typical_length: float | None = None  # if None, each copy goes by its own last episode
    deterministic: bool = False


class _Ending(NamedTuple):
    copy: int
    length: int
    terminated: bool
    diverged: bool
    final_obs: Array
    metrics: list[float]


class Collector:
    def __init__(
        self, env: EnvSpec, costs: Sequence[CostSpec], metrics: Sequence[str], numbers: Sequence[int]
    ) -> None:
        """`numbers` are these copies' places among all the run's copies."""
        self._numbers = numbers
        self._copies = env.open(len(numbers), contact_forces=not all(map(info_key, costs)))
        self._meter = CostMeter(costs, self._copies.observation_space, self._copies.physics, numbers)
        self._metrics = MetricMeter(metrics, numbers)

    def close(self) -> None:
        self._copies.close()

    def collect(self, request: Request, watch: Watcher | None = None) -> Rollout:
        with mujoco_log(console=False):  # divergence is counted and reported here instead
            return _assemble(*self._play(request, watch))

    def _play(self, request: Request, watch: Watcher | None) -> tuple[list[_Tick], list[_Ending]]:
        actor, copies = request.actor, self._copies
        numbers = [number for number in self._numbers if number < request.copies]
        rngs = [np.random.default_rng((*request.stream, number)) for number in numbers]
        playing = list(range(len(numbers)))
        obs = np.array([self._reset(copy, rngs[copy]) for copy in playing])
        t = [0] * len(playing)
        last_t = (copies.horizon or ENDLESS) - 1
        noise = np.zeros((0, len(playing)))  # [ticks, copies playing, outputs], drawn in blocks
        ticks: list[_Tick] = []
        endings: list[_Ending] = []
        while playing:
            outputs = actor.network(obs, numbers, request.copies)
            if not request.deterministic:
                if len(ticks) % _NOISE_BLOCK == 0:
                    noise = np.stack([actor.noise(rngs[copy], _NOISE_BLOCK) for copy in playing], axis=1)
                outputs += noise[len(ticks) % _NOISE_BLOCK]
            samples = actor.head.samples(outputs)
            actions = actor.head.actions(samples)
            outcome = copies.step(playing, actions)
            if not math.isfinite(np.vdot(outcome.obs, outcome.obs) + sum(outcome.reward.tolist())):
                self._require_finite_step(outcome, playing, t)
            truncated = [cut or time >= last_t for cut, time in zip(outcome.truncated, t, strict=True)]
            costs = self._meter.measure(playing, t, obs, actions, outcome, truncated)
            self._metrics.measure(playing, t, outcome)
            ticks.append((playing, obs, samples, outcome.reward, costs))
            if watch:
                watch(copies, np.column_stack((outcome.reward, costs)))
            obs, t = outcome.obs, [time + 1 for time in t]
            if not any(outcome.terminated + truncated + outcome.diverged):
                continue

            going_on = []
            for row, (copy, length) in enumerate(zip(playing, t, strict=True)):
                terminated, diverged = outcome.terminated[row], outcome.diverged[row]
                if terminated or truncated[row] or diverged:
                    if copies.horizon is None and length >= ENDLESS:
                        raise InputError(_NO_TIME_LIMIT)
                    metrics = self._metrics.finish(copy)
                    endings.append(_Ending(copy, length, terminated, diverged, obs[row].copy(), metrics))
                    if len(ticks) + (request.typical_length or length) / 2 > request.quota:
                        continue
                    obs[row], t[row] = self._reset(copy, rngs[copy]), 0
                going_on.append(row)
            if len(going_on) < len(playing):
                playing, numbers, t = ([rows[row] for row in going_on] for rows in (playing, numbers, t))
                obs, noise = obs[going_on], noise[:, going_on]
        return ticks, endings

    def _reset(self, copy: int, rng: np.random.Generator) -> Array:
        obs = self._copies.reset(copy, rng)
        self._require_finite("observation", obs, copy, "at the reset")
        return obs

    def _require_finite_step(self, outcome: Outcome, playing: list[int], t: list[int]) -> None:
        for row, copy in enumerate(playing):
            if not outcome.diverged[row]:
                self._require_finite("observation", outcome.obs[row], copy, f"at step {t[row]}")
                self._require_finite("reward", outcome.reward[row], copy, f"at step {t[row]}")

    def _require_finite(self, signal: str, values: Array, copy: int, when: str) -> None:
        if not np.isfinite(values).all():
            raise InputError(
                f"The {signal} is {'NaN' if np.isnan(values).any() else 'infinite'} {when} of environment "
                f"copy {self._numbers[copy]}. Make the environment give finite numbers."
            )


def _assemble(ticks: list[_Tick], endings: list[_Ending]) -> Rollout:
    """From the order in which steps were taken to the order of copies."""
    owners, obs, samples, rewards, costs = (np.concatenate(column) for column in zip(*ticks, strict=True))
    endings = sorted(endings, key=lambda ending: ending.copy)
    _, lengths, terminated, diverged, final_obs, metrics = map(np.array, zip(*endings, strict=True))
    order = np.argsort(owners, kind="stable")[np.repeat(~diverged, lengths)]
    return Rollout(
        obs=obs[order],
        samples=samples[order],
        signals=np.column_stack((rewards, costs))[order],
        lengths=lengths[~diverged],
        terminated=terminated[~diverged],
        final_obs=final_obs[~diverged],
        metrics=metrics[~diverged],
        diverged_lengths=lengths[diverged],
    )
