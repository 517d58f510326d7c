"""One process's share of a rollout: its environment copies, stepped together."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from safe_po.errors import InputError
from safe_po.nets.policy import Actor
from safe_po.ops import Array
from safe_po.rollout.costs import CostMeter, info_key
from safe_po.rollout.environment import EnvSpec
from safe_po.rollout.episodes import Rollout
from safe_po.settings.constraints import CostSpec
from safe_po_envs.physics import mujoco_log

ENDLESS = 100_000  # an episode this long, with no time limit, is taken never to end
_NOISE_BLOCK = 250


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


class Collector:
    def __init__(self, env: EnvSpec, costs: Sequence[CostSpec], numbers: Sequence[int]) -> None:
        """`numbers` are these copies' places among all the run's copies."""
        self._numbers = numbers
        self._copies = env.open(len(numbers), contact_forces=not all(map(info_key, costs)))
        self._meter = CostMeter(costs, self._copies, numbers)

    def close(self) -> None:
        self._copies.close()

    def collect(self, request: Request) -> Rollout:
        with mujoco_log(console=False):  # divergence is counted and reported here instead
            return _assemble(*self._play(request))

    def _play(self, request: Request) -> tuple[list[tuple[Array, ...]], list[_Ending]]:
        actor, copies = request.actor, self._copies
        numbers = [number for number in self._numbers if number < request.copies]
        rngs = [np.random.default_rng((*request.stream, number)) for number in numbers]
        active = np.arange(len(numbers))
        playing: list[int] = active.tolist()
        obs = np.array([self._reset(copy, rngs[copy]) for copy in playing])
        t = np.zeros(len(playing), dtype=np.int64)
        last_t = (copies.horizon or ENDLESS) - 1
        ticks: list[tuple[Array, ...]] = []
        endings: list[_Ending] = []
        while playing:
            samples = actor.means(obs)
            if not request.deterministic:
                if len(ticks) % _NOISE_BLOCK == 0:
                    shape = (_NOISE_BLOCK, len(actor.std))
                    noise = actor.std * np.stack([rng.standard_normal(shape, np.float32) for rng in rngs], 1)
                samples += noise[len(ticks) % _NOISE_BLOCK].take(active, axis=0)
            actions = actor.actions(samples)
            outcome = copies.step(playing, actions)
            if not np.isfinite(outcome.obs.sum() + outcome.reward.sum()):
                for row in np.flatnonzero(~outcome.diverged):
                    self._require_finite("observation", outcome.obs[row], playing[row], f"at step {t[row]}")
                    self._require_finite("reward", outcome.reward[row], playing[row], f"at step {t[row]}")
            truncated = outcome.truncated | (t >= last_t)
            costs = self._meter.measure(playing, t, obs, actions, outcome, truncated)
            ticks.append((active, obs, samples, outcome.reward, costs))
            obs, t = outcome.obs, t + 1

            ended = outcome.terminated | truncated | outcome.diverged
            if not ended.any():
                continue
            going_on = np.ones(len(playing), dtype=bool)
            for row in np.flatnonzero(ended):
                copy, length = playing[row], int(t[row])
                if copies.horizon is None and length >= ENDLESS:
                    raise InputError(
                        f"An episode had not ended after {ENDLESS:,} steps, so the environment seems to have "
                        "no time limit. Set one with --max-episode-steps."
                    )
                endings.append(
                    _Ending(copy, length, outcome.terminated[row], outcome.diverged[row], obs[row].copy())
                )
                going_on[row] = len(ticks) + (request.typical_length or length) / 2 <= request.quota
                if going_on[row]:
                    obs[row], t[row] = self._reset(copy, rngs[copy]), 0
            active, obs, t = active[going_on], obs[going_on], t[going_on]
            playing = active.tolist()
        return ticks, endings

    def _reset(self, copy: int, rng: np.random.Generator) -> Array:
        obs = self._copies.reset(copy, rng)
        self._require_finite("observation", obs, copy, "at the reset")
        return obs

    def _require_finite(self, signal: str, values: Array, copy: int, when: str) -> None:
        if not np.isfinite(values).all():
            raise InputError(
                f"The {signal} is {'NaN' if np.isnan(values).any() else 'infinite'} {when} of environment "
                f"copy {self._numbers[copy]}. Make the environment give finite numbers."
            )


def _assemble(ticks: list[tuple[Array, ...]], endings: list[_Ending]) -> Rollout:
    """From the order in which steps were taken to the order of copies."""
    owners, obs, samples, rewards, costs = (np.concatenate(column) for column in zip(*ticks, strict=True))
    endings = sorted(endings, key=lambda ending: ending.copy)
    _, lengths, terminated, diverged, final_obs = (np.array(column) for column in zip(*endings, strict=True))
    order = np.argsort(owners, kind="stable")[np.repeat(~diverged, lengths)]
    return Rollout(
        obs=obs[order],
        samples=samples[order],
        signals=np.column_stack((rewards, costs))[order],
        lengths=lengths[~diverged],
        terminated=terminated[~diverged],
        final_obs=final_obs[~diverged],
        diverged_lengths=lengths[diverged],
    )
