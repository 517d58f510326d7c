"""Measuring a simulator's costs, and doubting those that may have been read after a reset."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from types import FunctionType
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode

from safe_po.environments import doubts
from safe_po.environments.batch_costs import simulator_reader
from safe_po.environments.costs import CostMeter
from safe_po.environments.inspection import are_equal, is_array, parts_of
from safe_po.environments.simulators.envs import SimulatorEnvs
from safe_po.environments.simulators.reset_hook import RESET_METHODS
from safe_po.environments.spaces import observation_layout
from safe_po.environments.stack import layers_of
from safe_po.ops import Array
from safe_po.settings.constraints import SHIELD_KEY, CostSpec
from safe_po.system.errors import InputError
from safe_po_envs.batch import Outcome
from safe_po_envs.step import Step


class SimulatorCosts(CostMeter):
    """A function that can reach the simulator is called before the reset, where the library has a hook."""

    def __init__(self, specs: Sequence[CostSpec], envs: SimulatorEnvs, probed: bool = True) -> None:
        layout = observation_layout(envs.observation_space)
        super().__init__(specs, layout, envs.physics, range(envs.count), probed)
        self._envs, self._simulator, self._own = envs, envs.simulator, dict(self._functions)
        self._functions = {column: partial(self._watched, column) for column in self._own}
        for column, function in self._own.items():
            # A ready cost reads each member's physics where there is some.
            has_physics = not isinstance(function, FunctionType) and envs.physics(0)[0] is not None
            if (reader := simulator_reader(function)) and not has_physics:
                self.readers[column], self._functions[column] = reader, partial(self._read_simulator, reader)
                self._of_batches.append(column)
        self._read_at_ends: dict[int, dict[str, Any]] = {column: {} for column in self._own}
        self._early: list[tuple[Array, Outcome, Array]] = []  # what was measured at the hook in this step
        self._has_terminated, self._costs_at_ends = False, np.zeros(len(specs), bool)
        envs.last_steps.before_reset = self._measure_early if self._own else None
        reached = (*self.functions, *(part.value for part in parts_of(self.functions)))
        codes = (each.__code__ for each in reached if isinstance(each, FunctionType))
        envs.last_steps.require_observations(any("next_obs" in code.co_names for code in codes))

    def measure(
        self, active: Array, t: Array, obs: Array, actions: Array, outcome: Outcome, truncated: Array
    ) -> Array:
        costs, early, self._early = (
            super().measure(active, t, obs, actions, outcome, truncated),
            self._early,
            [],
        )
        if not (ended := outcome.terminated | outcome.truncated).any():
            return costs
        if self._simulator.mode is AutoresetMode.SAME_STEP or self._envs.last_steps.may_be_resets:
            for column in self._reaching:
                is_sound = np.zeros(len(active), bool)
                for indices, then, values in early:
                    rows = np.searchsorted(active, indices)
                    costs[rows, self._spans[column].columns], is_sound[rows] = (
                        values[:, self._spans[column].columns],
                        self._agree(column, then, outcome, rows),
                    )
                self._doubt(doubts.read_after_reset, column, not is_sound[ended].all(), is_lasting=True)
            self._has_terminated |= bool(outcome.terminated.any())
            self._costs_at_ends |= costs[ended].any(axis=0)
            for column in self._added_late():
                self._doubt(
                    doubts.added_after_reset,
                    column,
                    self._has_terminated > self._costs_at_ends[self._spans[column].columns].any(),
                )
        for column, read in self._read_at_ends.items():
            is_blind = "next_obs" in read and not self._envs.last_steps.are_observed
            self._doubt(doubts.no_last_observation, column, is_blind)
        return costs

    def _doubt(
        self, doubt: Callable[[str], doubts.Doubt], column: int, holds: Any, is_lasting: bool = False
    ) -> None:
        for name in self._names[self._spans[column].columns]:
            if holds:
                self._simulator.doubts[f"{doubt.__name__} {name}"] = doubt(name)
            elif not is_lasting:
                self._simulator.doubts.pop(f"{doubt.__name__} {name}", None)

    def _read_simulator(self, reader: Callable[[Any], Any], step: None) -> Any:
        return self._simulator.read(reader)

    def _watched(self, column: int, step: Step) -> Any:
        """Call a function, and note which fields it reads at an episode's last step."""
        if np.any(step.terminated) or np.any(step.truncated) or self._is_trying:
            return self._own[column](_Watched(step, self._read_at_ends[column]))
        return self._own[column](step)

    def _measure_early(self, indices: Array, t: Array, obs: Array, actions: Array, outcome: Outcome) -> None:
        with suppress(InputError):  # it needs what the step has not made yet, and so is doubted
            if self._reaching:
                self._early.append(
                    (indices, outcome, self.try_out(self._reaching, indices, t, obs, actions, outcome))
                )

    def _agree(self, column: int, then: Outcome, now: Outcome, rows: Array) -> bool:
        """Whether all that the function reads of a step was, at the hook, what it turned out to be."""
        read, pairs = self._read_at_ends[column], []
        for field, name in (
            ("next_obs", "obs"),
            *((name, name) for name in ("reward", "terminated", "truncated")),
        ):
            pairs += [(getattr(then, name), getattr(now, name)[rows])] * (field in read)
        for key in read.get("info", ()):
            pairs.append((then.columns.get(key), now.columns[key][rows] if key in now.columns else None))
        return all(are_equal(*pair) for pair in pairs)

    @cached_property
    def _reaching(self) -> list[int]:
        """The functions that hold or name the simulator, a member, or one of its arrays of environments."""
        layers = [
            *self._simulator.layers,
            *(each for env in self._simulator.members.local for each in layers_of(env)),
        ]
        arrays = (part.value for part in parts_of(layers) if is_array(part.value))
        own = {id(each) for each in layers}
        own |= {id(_owner(each)) for each in arrays if each.shape[:1] == (self._envs.count,)}
        return [
            column
            for column, function in self._own.items()
            if column in self.readers or any(id(_owner(part.value)) in own for part in parts_of([function]))
        ]

    def _added_late(self) -> list[int]:
        """The costs in info that may come from code around the step in which the simulator resets."""
        base, audit = self._simulator.layers[-1], self._envs.audit
        if self._simulator.members.exist and len(self._simulator.layers) == 1:
            return []
        steppers = [kind for kind in type(base).__mro__ if "step" in vars(kind) and kind is not gymnasium.Env]
        is_overridden = any(name in vars(kind) for kind in steppers[1:] for name in RESET_METHODS)
        added = audit.added_by_wrappers if audit else set()
        return [
            column
            for column, key in self._keys.items()
            if key != SHIELD_KEY and (is_overridden or key in added)
        ]


class _Watched(Step):
    """A step that notes which of its fields are read, and which keys of its info."""

    __slots__ = ("_read", "_step")

    def __init__(self, step: Step, read: dict[str, Any]) -> None:
        self._step, self._read = step, read

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        keys, value = self._read.setdefault(name, set()), getattr(self._step, name)
        return _WatchedInfo(value, keys) if name == "info" else value


class _WatchedInfo(Mapping[str, Any]):
    def __init__(self, info: Mapping[str, Any], read: set[str]) -> None:
        self._info, self._read = info, read

    def __getitem__(self, key: str) -> Any:
        self._read.add(key)
        return self._info[key]

    def __iter__(self) -> Any:
        return iter(self._info)

    def __len__(self) -> int:
        return len(self._info)


def _owner(value: Any) -> Any:
    """The array of which a view shows a part, or else the value itself."""
    base = getattr(value, "base", getattr(value, "_base", None)) if is_array(value) else None
    return base if is_array(base) else value
