"""A finite constrained problem, as tables and as environments that play it."""

from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Discrete, MultiDiscrete

from safe_po_envs.batch import Outcome, TaskEnvs, task_outcome
from safe_po_envs.robots import Array


@dataclass(frozen=True, kw_only=True, eq=False)
class Tables:
    """Episodes start in state 0."""

    names: tuple[str, ...]  # of the K costs
    transitions: Array  # [states, actions, next states]: probabilities
    signals: Array  # [states, actions, next states, 1 + K]: the reward, then each cost
    ends: Array  # [states]: reaching such a state ends the episode
    horizon: int


class TabularEnvs(TaskEnvs):
    """The observation is (state, step), since the best policy under a horizon depends on both."""

    def __init__(self, tables: Tables, count: int, contact_forces: bool) -> None:
        self._tables = tables
        states, actions, _ = tables.transitions.shape
        self.observation_space = MultiDiscrete([states, tables.horizon + 1])
        self.action_space = Discrete(actions)
        cumulative = tables.transitions.cumsum(axis=-1)
        self._cumulative = cumulative / cumulative[..., -1:]
        # One-hot, as the policy takes them.
        self._observations = np.zeros((states, tables.horizon + 1, states + tables.horizon + 1))
        self._observations[..., :states] = np.eye(states)[:, None]
        self._observations[..., states:] = np.eye(tables.horizon + 1)
        self._states, self._times = np.zeros(count, int), np.zeros(count, int)
        self._draws = np.zeros((count, tables.horizon))

    def reset(self, index: int, rng: np.random.Generator) -> Array:
        self._states[index] = self._times[index] = 0
        self._draws[index] = rng.random(self._tables.horizon)
        return self.refresh(index)

    def refresh(self, index: int) -> Array:
        return self._observations[self._states[index], self._times[index]].copy()

    def step(self, indices: Array, actions: Array) -> Outcome:
        tables, rows = self._tables, indices
        states, times = self._states[rows], self._times[rows]
        reached = (self._cumulative[states, actions] <= self._draws[rows, times, None]).sum(axis=1)
        self._states[rows], self._times[rows] = reached, times + 1
        signals = tables.signals[states, actions, reached]
        return task_outcome(
            self._observations[reached, times + 1],
            signals[:, 0],
            dict(zip(tables.names, signals[:, 1:].T, strict=True)),
            # The step is part of the state, so the horizon is a true end and nothing bootstraps past it.
            terminated=tables.ends[reached] | (times + 1 == tables.horizon),
        )
