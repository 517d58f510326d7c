"""Measuring costs, with users' functions or from `info`."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from safe_po.environments.batch_costs import batch_step, is_batch_cost
from safe_po.environments.critic_info import numbers_in
from safe_po.environments.infos import host, per_env
from safe_po.ops import Array
from safe_po.policies.layout import Layout
from safe_po.settings.constraints import OWN_COST, CostSpec
from safe_po.system import references
from safe_po.system.array_names import split_member
from safe_po.system.errors import InputError, suggest, user_code_error
from safe_po_envs.batch import Outcome
from safe_po_envs.step import PastStep, Step, as_number, describe


def info_key(spec: CostSpec) -> str | None:
    if isinstance(spec.cost, str) and spec.cost.startswith(references.INFO_PREFIX):
        return spec.cost.removeprefix(references.INFO_PREFIX)
    return None


class _Span(NamedTuple):
    columns: slice
    size: int | None  # of the array, or None for a number
    places: slice  # in the array


class CostMeter:
    def __init__(
        self,
        specs: Sequence[CostSpec],
        layout: Layout,
        physics: Callable[[int], tuple[Any, Any, float | None]],
        numbers: Sequence[int],
        probed: bool = True,
        stepwise: bool = True,
    ) -> None:
        """`numbers` names them in messages. If `probed`, a first step showed whether info has a cost.

        Unless each step is measured before the next is taken, which is `stepwise`, none shows its physics.
        """
        self._physics, self._numbers = physics, numbers
        self._layout, self._names = layout, [spec.name for spec in specs]
        # Each cost is known by its first column. An array is read or computed once, for all its members.
        self._spans: dict[int, _Span] = {}
        for _, group in groupby(
            enumerate(specs), lambda pair: split_member(pair[1].name)[0] if pair[1].member else pair[0]
        ):
            columns, members = zip(
                *((column, spec.member or (0, None)) for column, spec in group), strict=True
            )
            places = [place for place, _ in members]
            self._spans[columns[0]] = _Span(
                slice(columns[0], columns[-1] + 1), members[0][1], slice(places[0], places[-1] + 1)
            )
        firsts = {column: specs[column] for column in self._spans}
        self._functions = {
            column: references.load(spec.cost) if isinstance(spec.cost, str) else spec.cost
            for column, spec in firsts.items()
            if info_key(spec) is None
        }
        self.readers: dict[int, Callable[[Any], Any]] = {}  # the functions that take a simulator itself
        self.unexpected_size: int | None = None  # of an array that was given in the place of a number
        self._of_batches = [column for column, each in self._functions.items() if is_batch_cost(each)]
        self.functions = list(self._functions.values())
        self._keys = {column: key for column, spec in firsts.items() if (key := info_key(spec)) is not None}
        names = {name for spec in specs for name in (split_member(spec.name)[0], info_key(spec))}
        self._expects_own_cost = not probed or OWN_COST in names
        self.is_stepwise = stepwise or bool(self._of_batches)
        self._states: dict[int, dict[str, Any]] = {}
        self._batch_state: dict[str, Any] = {}
        self._last_actions: Array | None = None
        self._is_trying = False

    @contextmanager
    def undone_on_error(self) -> Iterator[None]:
        """If the block fails, the last actions and each function's `state` are as they were before it."""
        kept = self._kept()
        try:
            yield
        except BaseException:
            self._states, self._batch_state, self._last_actions = kept
            raise

    def _kept(self) -> tuple[Any, Any, Any]:
        last_actions = deepcopy(self._last_actions)
        try:
            return deepcopy(self._states), deepcopy(self._batch_state), last_actions
        except Exception:  # a state holds something like an open file, so only its top level is copied
            return (
                {key: dict(each) for key, each in self._states.items()},
                dict(self._batch_state),
                last_actions,
            )

    def measure(
        self, active: Array, t: Array, obs: Array, actions: Array, outcome: Outcome, truncated: Array
    ) -> Array:
        """Costs, [steps, K]. `active` gives each step's environment, and an environment's are in order."""
        costs = np.zeros((len(active), len(self._names)))
        self._from_info(costs, active, t, outcome)
        if self._functions:
            self._from_functions(costs, list(self._functions), active, t, obs, actions, outcome, truncated)
        return costs

    def measure_episode(self, obs: Array, actions: Array, outcome: Outcome) -> Array:
        """The costs of one whole episode of the first environment, which is over already."""
        rows, costs = np.arange(len(obs)), []
        for t in np.split(
            rows, len(rows) if self._of_batches else 1
        ):  # a batch has one row for an environment
            step = outcome._replace(**{name: getattr(outcome, name)[t] for name in Outcome._fields[:5]})
            costs.append(self.measure(0 * t, t, obs[t], actions[t], step, step.truncated))
        return np.concatenate(costs)

    def try_out(
        self, columns: list[int], active: Array, t: Array, obs: Array, actions: Array, outcome: Outcome
    ) -> Array:
        """Measure with the functions of those `columns` alone, and keep nothing of it."""
        costs, real = (
            np.zeros((len(active), len(self._names))),
            (self._states, self._batch_state, self._last_actions),
        )
        self._states = {index: self._states[index] for index in active.tolist() if index in self._states}
        (self._states, self._batch_state, self._last_actions), self._is_trying = self._kept(), True
        try:
            self._from_functions(costs, columns, active, t, obs, actions, outcome, outcome.truncated)
        finally:
            (self._states, self._batch_state, self._last_actions), self._is_trying = real, False
        return costs

    def _from_functions(
        self,
        costs: Array,
        columns: list[int],
        active: Array,
        t: Array,
        obs: Array,
        actions: Array,
        outcome: Outcome,
        truncated: Array,
    ) -> None:
        if self._last_actions is None:
            self._last_actions = np.zeros((len(self._numbers), *actions.shape[1:]), actions.dtype)
        previous, is_first = self._last_actions[active], t == 0
        follows = np.flatnonzero(active[1:] == active[:-1])
        previous[follows + 1] = actions[follows]
        previous[is_first], self._last_actions[active] = actions[is_first], actions
        fields = {"obs": obs, "action": actions, "prev_action": previous, "truncated": truncated, "t": t}
        if of_steps := [column for column in columns if column not in self._of_batches]:
            self._from_steps(costs, of_steps, active, fields, outcome)
        for column in (column for column in columns if column in self._of_batches):
            costs[:, self._spans[column].columns] = self._from_batch(column, active, fields, outcome)

    def _from_info(self, costs: Array, active: Array, t: Array, outcome: Outcome) -> None:
        """Whole columns where they are sound. The rest, and every fault, are found row by row."""
        by_row = []
        for column, key in self._keys.items():
            values, span = outcome.columns.get(key), self._spans[column]
            if (
                values is not None
                and (values.ndim == 1 if span.size is None else values.size == len(costs) * span.size)
                and values.dtype.kind in "biuf"
                and np.isfinite(values).all()
            ):
                costs[:, span.columns] = values.reshape(len(costs), -1)[:, span.places]
            else:
                by_row.append(column)
        may_appear = not self._expects_own_cost and (OWN_COST in outcome.columns or not outcome.columns)
        if not (by_row or may_appear):
            return
        rows = active.tolist(), t.tolist(), outcome.infos(), outcome.diverged.tolist()
        for row, (index, time, info, diverged) in enumerate(zip(*rows, strict=True)):
            if may_appear and OWN_COST in info and not diverged:
                raise InputError(
                    f"info['cost'] appears at step {time} of environment {self._numbers[index]}, but was "
                    "missing from the first step. Set it at every step, to 0 where there is no cost."
                )
            for column in () if diverged else by_row:
                costs[row, self._spans[column].columns] = self._read(column, info, time, index)

    def _from_steps(
        self, costs: Array, columns: list[int], active: Array, fields: dict[str, Array], outcome: Outcome
    ) -> None:
        decode, infos = self._layout.decode, outcome.infos()
        indices, times, kind = active.tolist(), fields["t"].tolist(), Step if self.is_stepwise else PastStep
        rewards, terminated, truncated, diverged = (
            each.tolist()
            for each in (outcome.reward, outcome.terminated, fields["truncated"], outcome.diverged)
        )
        self._states.update({index: {} for index, time in zip(indices, times, strict=True) if time == 0})
        past = None if self.is_stepwise else self._physics(indices[0])  # of which only dt is shown
        for column in columns:
            where = column if self._spans[column].size is None else self._spans[column].columns
            # Each function gets its own arrays, so that what it writes reaches nothing else.
            before, after = decode(fields["obs"]), decode(outcome.obs)
            sent, previous = fields["action"].copy(), fields["prev_action"].copy()
            for row, index in enumerate(indices):
                if diverged[row]:
                    continue
                model, data, dt = past or self._physics(index)
                step = kind(
                    obs=before[row],
                    action=sent[row],
                    prev_action=previous[row],
                    reward=rewards[row],
                    next_obs=after[row],
                    terminated=terminated[row],
                    truncated=truncated[row],
                    info=infos[row],
                    t=times[row],
                    state=self._states[index],
                    model=model,
                    data=data,
                    dt=dt,
                )
                costs[row, where] = self._call(column, step, index)
                step.__class__ = Step  # in case the function kept it

    def _from_batch(self, column: int, active: Array, fields: dict[str, Array], outcome: Outcome) -> Array:
        # Each has a row, so that a simulator's own arrays line up. One out of play gets another's.
        rows, what = np.zeros(len(self._numbers), int), f"The cost {self._names[column]!r}"
        rows[active] = np.arange(len(active))
        step = (
            None
            if column in self.readers
            else batch_step(self._layout, rows, fields, outcome, self._batch_state)
        )
        try:
            given = self._functions[column](step)
        except (Exception, SystemExit) as error:
            remedy = f"A cost takes one argument, the {'step' if step else 'simulator'}"
            raise user_code_error(what, error, remedy) from error
        span, shape = self._spans[column], tuple(getattr(given, "shape", ()))
        self.unexpected_size = (
            math.prod(shape[1:]) if shape[:1] == rows.shape and math.prod(shape[1:]) > 1 else None
        )
        try:
            is_array = span.size is not None and self.unexpected_size == span.size
            values = (
                host(given).astype(np.float64)
                if is_array
                else per_env("costs", given if span.size is None else None, len(rows))
            )
        except InputError:
            raise InputError(
                f"{what} gave {describe(given):.80} for a batch of {len(rows)} environments. "
                f"Make it give {f'{span.size} numbers' if span.size else 'one number'} for each."
            ) from None
        values = values.reshape(len(rows), -1)[active]
        for row in np.flatnonzero(~(np.isfinite(values).all(axis=1) | outcome.diverged)):
            self._number(values[row] if is_array else values[row, 0], column, fields["t"][row], active[row])
        return values[:, span.places]

    def _read(self, column: int, info: dict[str, Any], time: int, index: int) -> Any:
        if (key := self._keys[column]) not in info:
            found = [str(key) for key in info]
            raise InputError(
                f"{self._place(column, time, index)} finds no {key!r} in info, which holds: "
                f"{', '.join(found) or 'nothing'}.{suggest(key, found)} It must be there at every step."
            )
        return self._number(info[key], column, time, index)

    def _call(self, column: int, step: Step, index: int) -> Any:
        try:
            value = self._functions[column](step)
        except (Exception, SystemExit) as error:
            remedy = "A cost takes one argument, the step"
            raise user_code_error(self._place(column, step.t, index), error, remedy) from error
        return self._number(value, column, step.t, index)

    def _number(self, value: Any, column: int, time: int, index: int) -> Any:
        """Or the numbers of an array's members."""
        if (size := self._spans[column].size) is None and math.isfinite(number := as_number(value)):
            return number
        numbers = numbers_in(value)
        if size == len(numbers) and np.isfinite(numbers).all():
            return numbers[self._spans[column].places]
        self.unexpected_size = len(numbers) if len(numbers) and np.ndim(value) else None
        raise InputError(
            f"{self._place(column, time, index)} gave {describe(value)}. Make it give "
            f"{f'{size} finite numbers' if size else 'one finite number'} at every step."
            + " If it is an array of fixed size, give it a list of limits."
            * bool(size is None and self.unexpected_size)
        )

    def _place(self, column: int, time: int, index: int) -> str:
        name = (
            self._names[column] if self._spans[column].size is None else split_member(self._names[column])[0]
        )
        return f"The cost {name!r}, at step {time} of environment {self._numbers[index]},"
