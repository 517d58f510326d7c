"""An episode that a user plays, handed over a step at a time. A call that is refused changes nothing."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from safe_po.environments.costs import CostMeter, info_key
from safe_po.environments.faults import ENDLESS
from safe_po.environments.metrics import MetricMeter
from safe_po.environments.spaces import observation_layout
from safe_po.ops import Array
from safe_po.rollout.rollout import Rollout
from safe_po.settings.constraints import CostSpec
from safe_po.system.errors import InputError, suggest
from safe_po_envs.batch import Outcome
from safe_po_envs.step import as_number, describe

_ONLY = np.zeros(1, int)  # its one environment


class Logbook:
    def __init__(
        self, observation_space: Any, costs: Sequence[CostSpec], metrics: Sequence[str], horizon: int | None
    ) -> None:
        self._layout, self._horizon = observation_layout(observation_space), horizon or ENDLESS
        self._keys = [key for key in map(info_key, costs) if key]
        self._meter = CostMeter(costs, observation_space, lambda index: (None, None, None), [0], False)
        self._metrics = MetricMeter(metrics, [0])
        self._open: tuple[Array, Array, Array] | None = None
        self._steps: list[tuple[Array, Array, Array]] = []
        self._last = np.zeros(0), False

    def encode(self, obs: Any) -> Array:
        try:
            flat = self._layout.encode(obs)
        except InputError as error:
            raise InputError(f"{error} The agent takes {self._layout}.") from None
        if not np.isfinite(flat).all():
            raise InputError("The observation holds NaN or infinity. Give finite numbers.")
        return flat

    def require_no_open_step(self) -> None:
        if self._open:
            raise InputError("The last action has no outcome yet. Call observe first, or end_episode.")

    def open_step(self, obs: Array, samples: Array, actions: Array) -> None:
        self._open = obs[None], samples, actions

    def close_step(
        self, next_obs: Any, reward: Any, terminated: Any, truncated: Any, info: Any, cost: Any
    ) -> None:
        if not self._open:
            raise InputError("There is no action to observe. Call act first.")
        (obs, samples, actions), t = self._open, len(self._steps)
        reached, number, info = self.encode(next_obs), as_number(reward), self._with_costs(info, cost)
        if not math.isfinite(number):
            raise InputError(f"The reward is {describe(reward)}. Give one finite number.")
        if not all(as_number(flag) in (0, 1) for flag in (terminated, truncated)):
            raise InputError(
                f"terminated and truncated must be True or False, not {(terminated, truncated)!r:.80}. "
                "A cost is given as cost=…"
            )
        if t + 1 >= self._horizon and not (terminated or truncated):
            raise InputError(
                f"An episode may last {self._horizon:,} steps. Pass truncated=True now, or give the agent "
                "a larger max_episode_steps."
            )
        fell, cut, diverged = np.array([[bool(terminated)], [bool(truncated)], [False]])
        outcome = Outcome(reached[None], np.array([number]), fell, cut, diverged, {}, lambda: [info])
        costs = self._meter.measure(_ONLY, np.array([t]), obs, actions, outcome, cut)
        self._metrics.measure(_ONLY, np.array([t]), outcome)
        self._steps.append((obs, samples, np.column_stack((outcome.reward, costs))))
        self._open, self._last = None, (reached, bool(terminated))

    def take_episode(self) -> Rollout | None:
        """The steps observed since the last call, if there are any."""
        steps, self._steps, self._open = self._steps, [], None
        if not steps:
            return None
        obs, samples, signals = map(np.concatenate, zip(*steps, strict=True))
        return Rollout(
            obs=obs,
            samples=samples,
            signals=signals,
            lengths=np.array([len(steps)]),
            terminated=np.array([self._last[1]]),
            final_obs=self._last[0][None],
            metrics=self._metrics.finish(_ONLY),
            diverged_lengths=np.zeros(0, int),
        )

    def _with_costs(self, info: Any, cost: Any) -> dict[str, Any]:
        if not isinstance(info, Mapping | None):
            raise InputError(f"info must be a dict, not {info!r:.80}. A cost is given as cost=…")
        if not isinstance(cost, Mapping | None):
            if len(self._keys) != 1:
                names = ", ".join(self._keys) or "none"
                raise InputError(f"One number suits one cost, and those expected are: {names}. Give a dict.")
            cost = {self._keys[0]: cost}
        for key in (cost or {}).keys() - self._keys:
            hint = suggest(str(key), self._keys) or " Give the agent a Constraint of that name."
            raise InputError(f"There is no constraint {key!r}.{hint}")
        merged = {**(info or {}), **(cost or {})}
        for key in self._keys - merged.keys():
            raise InputError(f"The cost {key!r} is missing. Give it at every step, in cost=… or in info.")
        return merged
