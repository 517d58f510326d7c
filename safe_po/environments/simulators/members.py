"""Watching the single environments inside a vector, whether they live in this process or in others."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from copy import deepcopy
from functools import partial
from typing import Any

import gymnasium
import mujoco
import numpy as np

from safe_po.environments import doubts, faults, stack
from safe_po.environments.inspection import LastingState, parts_of
from safe_po.environments.singles import MASK_METHOD, call, has_mask_method
from safe_po.ops import Array
from safe_po.system.errors import InputError, user_code_error
from safe_po.system.sources import Sources, sources_of
from safe_po_envs.physics import divergence_watch, heard_of_dropped_contacts, mujoco_log, physics_of

_WATCH = "_safe_po_watch"  # the attribute under which a member in another process holds its watch


class Members:
    """One call asks every member's watch. A batch that has no members gets no answers."""

    def __init__(self, ask: Callable[..., Sequence[Any]] = lambda *_: (), local: Sequence[Any] = ()) -> None:
        self._ask, self.local = ask, local
        described = self.ask("describe")
        self.exist, self._needs_polls = bool(described), False
        self.time_limit = max((each["time_limit"] or 0 for each in described), default=0) or None
        self.sources: Sources = {
            name: digest for each in described for name, digest in each["sources"].items()
        }
        self.mask_method = (
            partial(self.ask, "masks") if any(each["has_masks"] for each in described) else None
        )

    @classmethod
    def of(cls, vector: Any, undo: ExitStack, found: doubts.Doubts) -> "Members":
        """Put a watch on each member of a Gymnasium or Stable-Baselines3 vector, until `undo` is closed."""
        local = getattr(vector, "envs", None)
        if isinstance(local, list) and local and all(isinstance(each, gymnasium.Env) for each in local):
            watches = [_Watch(env) for env in local]
            undo.callback(ask := lambda *question: [watch(*question) for watch in watches], "release")
            return cls(ask, local)
        is_gymnasiums = isinstance(vector, gymnasium.vector.AsyncVectorEnv)
        if not (is_gymnasiums or (hasattr(vector, "remotes") and hasattr(vector, "env_method"))):
            return cls()
        call("set_attr", vector.set_attr, _WATCH, _Watch())
        ask_workers = partial(call, "call", vector.call if is_gymnasiums else vector.env_method, _WATCH)

        def release() -> None:
            with suppress(InputError):  # the workers may be gone
                ask_workers("release")

        undo.callback(release)
        if all(ask_workers("is_attached")):
            return cls(ask_workers)
        found["members"] = doubts.MEMBERS_UNSEEN
        return cls()

    def ask(self, *question: Any) -> Sequence[Any]:
        answers = self._ask(*question)
        for answer in answers:
            if isinstance(answer, InputError):
                raise answer
        return answers

    def prepare(self, cost_keys: Sequence[str]) -> None:
        self._needs_polls = any(self.ask("prepare", cost_keys))

    def diverged(self, is_any_ending: bool) -> Array | bool:
        """Whether each one's latest episode has diverged. Other processes are asked only as episodes end."""
        if not (self._needs_polls and (self.local or is_any_ending)):
            return False
        return np.array(self.ask("poll"))


class _Watch:
    """Sits on one member, and keeps what a vector would hide: lost costs, divergence and the last step."""

    def __init__(self, env: Any = None) -> None:
        self._env: Any = env

    def __call__(self, question: str, *arguments: Any) -> Any:
        """An error is returned and not raised, since that would end the vector's worker."""
        if self._env is None and (frame := inspect.currentframe()) and frame.f_back:
            # A vector can give a worker's member an attribute and call it, but passes that no member.
            held = (each for each in frame.f_back.f_locals.values() if isinstance(each, gymnasium.Env))
            self._env = next((each for each in held if each.get_wrapper_attr(_WATCH) is self), None)
        try:
            return getattr(self, question)(*arguments)
        except InputError as error:
            return error
        except Exception as error:
            return user_code_error("A member of the vector", error, "Check that it follows Gymnasium's API")

    def is_attached(self) -> bool:
        return self._env is not None

    def describe(self) -> dict[str, Any]:
        env, self._undo, self._auditing = self._env, ExitStack(), ExitStack()
        self._state, self._step, self._reset = LastingState([env]), env.step, env.reset
        self._audit: stack.CostAudit | None = None
        self._fault: InputError | None = None
        self._has_diverged: Callable[[], bool] | None = None
        self._diverged = False
        stack.patch(self._undo, env, "step", self._watched_step)
        stack.patch(self._undo, env, "reset", self._watched_reset)
        stack.refuse_running_statistics(env)
        limit = stack.time_limit(env) or getattr(env.spec, "max_episode_steps", None)
        sources = sources_of(stack.layers_of(env))
        return {"time_limit": limit, "has_masks": has_mask_method(env), "sources": sources}

    def prepare(self, cost_keys: Sequence[str]) -> bool:
        """It returns whether there is anything to poll for."""
        self._auditing.close()
        self._audit = stack.CostAudit.of(self._env, cost_keys, self._auditing)
        has_physics = physics_of(self._env.unwrapped)[1] is not None or any(
            isinstance(part.value, mujoco.MjModel | mujoco.MjData) for part in parts_of([self._env])
        )
        return has_physics or self._audit is not None

    def poll(self) -> bool:
        if self._audit and not self._fault:
            self._audit.check()
        if self._fault:
            raise self._fault
        return self._diverged

    def masks(self) -> Any:
        return self._env.get_wrapper_attr(MASK_METHOD)()

    def state(self, method: str, *arguments: Any) -> Any:
        return getattr(self._state, method)(*arguments)

    def release(self) -> None:
        self._auditing.close()
        self._undo.close()
        vars(self._env).pop(_WATCH, None)

    def _check_costs(self) -> None:
        try:
            if self._audit:
                self._audit.check()
        except InputError as error:
            self._fault = error

    def _watched_reset(self, **arguments: Any) -> Any:
        self._check_costs()
        self._has_diverged = None
        with mujoco_log():
            result = self._reset(**arguments)
        if self._audit:
            self._audit.clear()
        return result

    def _watched_step(self, action: Any) -> Any:
        self._check_costs()  # of the step before, which the audit records only after this method returns
        if self._has_diverged is None:
            self._has_diverged, self._diverged = divergence_watch(self._env.unwrapped), False
        with mujoco_log():
            result = self._step(action)
        self._diverged |= self._has_diverged()
        if heard_of_dropped_contacts():
            self._fault = InputError(faults.DROPPED_CONTACTS)
        if isinstance(result, tuple) and isinstance(result[-1], dict) and np.any(result[-3:-1]):
            # The vector keeps both across the reset, which may write into the same objects.
            info = {
                key: each.copy() if isinstance(each, np.ndarray) else each for key, each in result[-1].items()
            }
            return deepcopy(result[0]), *result[1:-1], info
        return result
