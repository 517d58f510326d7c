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
        self._functions = [_function(spec) for spec in specs]
        self._keys = [info_key(spec) or "" for spec in specs]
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
        costs = np.zeros((len(active), len(self._functions)))
        # Each function gets its own arrays, so that what it writes reaches nothing else.
        arrays = {}
        for column, key in enumerate(self._keys):
            if key in outcome.costs:
                costs[:, column] = outcome.costs[key]
            else:
                arrays[column] = self._decode(obs), self._decode(outcome.obs), list(actions.copy())
        rewards = outcome.reward.tolist()
        for row, (index, time, info) in enumerate(zip(active, t, outcome.infos(), strict=True)):
            if outcome.diverged[row]:
                continue
            if OWN_COST in info and not self._expects_own_cost:
                raise InputError(
                    f"info['cost'] appears at step {time} of environment {self._numbers[index]}, but was "
                    "missing from the first step. Set it at every step, to 0 where there is no cost."
                )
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

    def _call(self, column: int, step: Step, index: int) -> float:
        try:
            value = self._functions[column](step)
        except _MissingKey as error:
            key, found = error.args[0], [str(key) for key in step.info]
            raise InputError(
                f"{self._place(column, step, index)} finds no {key!r} in info, which holds: "
                f"{', '.join(found) or 'nothing'}.{suggest(key, found)} It must be there at every step."
            ) from None
        except (Exception, SystemExit) as error:
            remedy = "A cost takes one argument, the step"
            raise user_code_error(self._place(column, step, index), error, remedy) from error
        number = as_number(value)
        if not math.isfinite(number):
            raise InputError(
                f"{self._place(column, step, index)} gave {describe(value)}. "
                "Make it give one finite number at every step."
            )
        return number

    def _place(self, column: int, step: Step, index: int) -> str:
        return f"The cost {self._names[column]!r}, at step {step.t} of environment {self._numbers[index]},"


class _MissingKey(Exception):
    pass


def _function(spec: CostSpec) -> Callable[[Step], Any]:
    key = info_key(spec)
    if key is None:
        return references.load(spec.cost) if isinstance(spec.cost, str) else spec.cost

    def from_info(step: Step) -> Any:
        if key not in step.info:
            raise _MissingKey(key)
        return step.info[key]

    return from_info
