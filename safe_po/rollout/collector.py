"""Request -> Rollout: whole episodes from one process's environments, stepped together."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from enum import IntEnum
from typing import Any

import numpy as np

from safe_po.acting.actor import Actor
from safe_po.environments import faults
from safe_po.environments.costs import CostMeter, info_key
from safe_po.environments.metrics import MetricMeter
from safe_po.environments.problem import Problem
from safe_po.ops import Array
from safe_po_envs.batch import Envs
from safe_po_envs.physics import mujoco_log

_NOISE_BLOCK = 250


class Stream(IntEnum):
    """Keeps the random numbers for each purpose apart."""

    TRAINING = 1
    LEARNING = 2
    EVALUATION = 3


@dataclass(frozen=True)
class Request:
    actor: Actor
    stream: tuple[int, ...]  # with an environment's number, seeds all that is random in it
    num_envs: int  # how many play, counted from number 0
    quota: float = 0.0  # steps per environment; each plays one episode at least
    typical_length: float | None = None  # if None, each goes by its own last episode
    deterministic: bool = False


@dataclass(frozen=True)
class Rollout:
    """Whole episodes end to end, by environment and then by time. Any that diverged is left out."""

    obs: Array  # [N, observations], raw
    samples: Array  # [N, actions], before clipping and mapping onto the bounds
    signals: Array  # [N, 1 + K]: the reward, then each cost
    lengths: Array  # [episodes]
    terminated: Array  # [episodes]; the others were truncated
    final_obs: Array  # [episodes, observations]
    metrics: Array  # [episodes, metrics]; NaN where an episode never reported one
    diverged_lengths: Array  # of the episodes left out

    @classmethod
    def join(cls, parts: Sequence["Rollout"]) -> "Rollout":
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    @property
    def steps(self) -> int:
        """All that were taken, learnt from or not."""
        return int(self.lengths.sum() + self.diverged_lengths.sum())

    @property
    def starts(self) -> Array:
        return np.cumsum(self.lengths) - self.lengths

    @property
    def t(self) -> Array:
        """Each step's place in its episode."""
        return np.arange(len(self.obs)) - np.repeat(self.starts, self.lengths)

    def returns(self) -> Array:
        return np.add.reduceat(self.signals[:, 0], self.starts)

    def time_weights(self, discounts: Sequence[float]) -> Array:
        return np.array(discounts) ** self.t[:, None]

    def episode_costs(self, discounts: Sequence[float] | None = None) -> Array:
        """[episodes, K]."""
        weights = 1.0 if discounts is None else self.time_weights(discounts)
        return np.add.reduceat(weights * self.signals[:, 1:], self.starts)


Collect = Callable[[Request], Rollout]


class Collector:
    def __init__(self, problem: Problem, numbers: Sequence[int]) -> None:
        """`numbers` are these environments' places among all the run's."""
        self._numbers, self._keys = numbers, [info_key(cost) or "" for cost in problem.costs]
        self.envs: Envs = problem.env.open(
            len(numbers), not all(self._keys), [key for key in self._keys if key]
        )
        self._metrics = MetricMeter(problem.metrics, numbers) if problem.metrics else None
        self._costs = None
        if not problem.has_only_built_in_costs:
            self._costs = CostMeter(problem.costs, self.envs.observation_space, self.envs.physics, numbers)

    def close(self) -> None:
        self.envs.close()

    @mujoco_log(console=False)  # divergence is counted and reported here instead
    def collect(self, request: Request, watch: Callable[[Array], None] | None = None) -> Rollout:
        """`watch` is given the rewards and costs of each step, [environments playing, 1 + K]."""
        actor, envs = request.actor, self.envs
        numbers = [number for number in self._numbers if number < request.num_envs]
        rngs = [np.random.default_rng((*request.stream, number)) for number in numbers]
        playing, t = list(range(len(numbers))), [0] * len(numbers)
        obs = np.array([self._reset(index, rngs[index]) for index in playing])
        last_t = (envs.horizon or faults.ENDLESS) - 1
        noise = np.zeros((0, len(playing)))  # [steps, environments playing, outputs], drawn in blocks
        steps: list[tuple[Any, ...]] = []
        endings: list[tuple[Any, ...]] = []
        while playing:
            outputs = actor.network(obs, numbers, request.num_envs)
            if not request.deterministic:
                if len(steps) % _NOISE_BLOCK == 0:
                    noise = np.stack([actor.noise(rngs[index], _NOISE_BLOCK) for index in playing], axis=1)
                outputs += noise[len(steps) % _NOISE_BLOCK]
            samples = actor.head.samples(outputs)
            actions = actor.head.actions(samples)
            outcome = envs.step(playing, actions)
            if not math.isfinite(np.vdot(outcome.obs, outcome.obs) + sum(outcome.reward.tolist())):
                faults.require_finite_step(outcome, numbers, t)
            truncated = [cut or time >= last_t for cut, time in zip(outcome.truncated, t, strict=True)]
            if self._costs:
                signals = outcome.reward, *self._costs.measure(playing, t, obs, actions, outcome, truncated).T
            else:
                signals = outcome.reward, *[outcome.costs[key] for key in self._keys]
            if self._metrics:
                self._metrics.measure(playing, t, outcome)
            if watch:
                watch(np.column_stack(signals))
            steps.append((playing, obs, samples, *signals))
            obs, t = outcome.obs, [time + 1 for time in t]
            if not any(outcome.terminated + truncated + outcome.diverged):
                continue

            going_on = []
            for row, (index, length) in enumerate(zip(playing, t, strict=True)):
                terminated, diverged = outcome.terminated[row], outcome.diverged[row]
                if terminated or truncated[row] or diverged:
                    if envs.horizon is None and length >= faults.ENDLESS:
                        raise faults.endless_episode()
                    metrics = self._metrics.finish(index) if self._metrics else []
                    endings.append((index, length, terminated, diverged, obs[row].copy(), metrics))
                    if len(steps) + (request.typical_length or length) / 2 > request.quota:
                        continue
                    obs[row], t[row] = self._reset(index, rngs[index]), 0
                going_on.append(row)
            if len(going_on) < len(playing):
                playing, numbers, t = ([rows[row] for row in going_on] for rows in (playing, numbers, t))
                obs, noise = obs[going_on], noise[:, going_on]
        return _in_order(steps, endings)

    def _reset(self, index: int, rng: np.random.Generator) -> Array:
        if not np.isfinite(obs := self.envs.reset(index, rng)).all():
            raise faults.not_finite("observation", obs, self._numbers[index], "at the reset")
        return obs


def _in_order(steps: list[tuple[Any, ...]], endings: list[tuple[Any, ...]]) -> Rollout:
    """From the order in which steps were taken to the order of environments."""
    owners, obs, samples, *signals = map(np.concatenate, zip(*steps, strict=True))
    endings.sort(key=lambda ending: ending[0])
    _, lengths, terminated, diverged, final_obs, metrics = map(np.array, zip(*endings, strict=True))
    order = np.argsort(owners, kind="stable")[np.repeat(~diverged, lengths)]
    per_step = (column[order] for column in (obs, samples, np.column_stack(signals)))
    per_episode = (column[~diverged] for column in (lengths, terminated, final_obs, metrics))
    return Rollout(*(*per_step, *per_episode, lengths[diverged]))
