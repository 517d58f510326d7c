"""Measuring costs, with users' functions or from `info`."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from safe_po.environments.spaces import observation_layout
from safe_po.ops import Array
from safe_po.settings.constraints import OWN_COST, CostSpec
from safe_po.system import references
from safe_po.system.errors import InputError, suggest, user_code_error
from safe_po_envs.batch import Outcome
from safe_po_envs.step import Step, as_number, describe


def info_key(spec: CostSpec) -> str | None:
    if isinstance(spec.cost, str) and spec.cost.startswith(references.INFO_PREFIX):
        return spec.cost.removeprefix(references.INFO_PREFIX)
    return None


class CostMeter:
    def __init__(
        self,
        specs: Sequence[CostSpec],
        observation_space: Any,
        physics: Callable[[int], tuple[Any, Any, float | None]],
        numbers: Sequence[int],
        probed: bool = True,
    ) -> None:
        """`numbers` names them in messages. If `probed`, a first step showed whether info has a cost."""
        self._physics, self._numbers = physics, numbers
        self._decode = observation_layout(observation_space).decode
        self._names = [spec.name for spec in specs]
        self._functions = {
            column: references.load(spec.cost) if isinstance(spec.cost, str) else spec.cost
            for column, spec in enumerate(specs)
            if info_key(spec) is None
        }
        self._keys = {column: key for column, key in enumerate(map(info_key, specs)) if key is not None}
        self._expects_own_cost = not probed or any(OWN_COST in (spec.name, info_key(spec)) for spec in specs)
        self._states: dict[int, dict[str, Any]] = {}
        self._previous_actions: dict[int, Array] = {}

    def measure(
        self,
        active: Sequence[int],
        t: list[int],
        obs: Array,
        actions: Array,
        outcome: Outcome,
        truncated: list[bool],
    ) -> Array:
        """Costs, [environments, K]."""
        costs, from_info = np.zeros((len(active), len(self._names))), []
        for column, key in self._keys.items():
            if key in outcome.costs:
                costs[:, column] = outcome.costs[key]
            else:
                from_info.append(column)
        # Each function gets its own arrays, so that what it writes reaches nothing else.
        arrays = {
            column: (self._decode(obs), self._decode(outcome.obs), list(actions.copy()))
            for column in self._functions
        }
        rewards = outcome.reward.tolist()
        for row, (index, time, info) in enumerate(zip(active, t, outcome.infos(), strict=True)):
            if outcome.diverged[row]:
                continue
            if OWN_COST in info and not self._expects_own_cost:
                raise InputError(
                    f"info['cost'] appears at step {time} of environment {self._numbers[index]}, but was "
                    "missing from the first step. Set it at every step, to 0 where there is no cost."
                )
            for column in from_info:
                costs[row, column] = self._read(column, info, time, index)
            if not arrays:
                continue
            if time == 0:
                self._states[index], self._previous_actions[index] = {}, actions[row]
            model, data, dt = self._physics(index)
            for column, (before, after, sent) in arrays.items():
                step = Step(
                    obs=before[row],
                    action=sent[row],
                    prev_action=self._previous_actions[index].copy(),
                    reward=rewards[row],
                    next_obs=after[row],
                    terminated=outcome.terminated[row],
                    truncated=truncated[row],
                    info=info,
                    t=time,
                    state=self._states[index],
                    model=model,
                    data=data,
                    dt=dt,
                )
                costs[row, column] = self._call(column, step, index)
            self._previous_actions[index] = actions[row]
        return costs

    def _read(self, column: int, info: dict[str, Any], time: int, index: int) -> float:
        if (key := self._keys[column]) not in info:
            found = [str(key) for key in info]
            raise InputError(
                f"{self._place(column, time, index)} finds no {key!r} in info, which holds: "
                f"{', '.join(found) or 'nothing'}.{suggest(key, found)} It must be there at every step."
            )
        return self._number(info[key], column, time, index)

    def _call(self, column: int, step: Step, index: int) -> float:
        try:
            value = self._functions[column](step)
        except (Exception, SystemExit) as error:
            remedy = "A cost takes one argument, the step"
            raise user_code_error(self._place(column, step.t, index), error, remedy) from error
        return self._number(value, column, step.t, index)

    def _number(self, value: Any, column: int, time: int, index: int) -> float:
        if not math.isfinite(number := as_number(value)):
            raise InputError(
                f"{self._place(column, time, index)} gave {describe(value)}. "
                "Make it give one finite number at every step."
            )
        return number

    def _place(self, column: int, time: int, index: int) -> str:
        return f"The cost {self._names[column]!r}, at step {time} of environment {self._numbers[index]},"
