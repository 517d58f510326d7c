"""From what a user calls an environment to a batch of them."""

import os
import warnings
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec as Registration
from gymnasium.envs.registration import find_highest_version

from safe_po.environments import stack
from safe_po.environments.adapter import GymnasiumEnvs
from safe_po.environments.copying import copy_of
from safe_po.system import references
from safe_po.system.errors import InputError, SafePOError, SafePOWarning, suggest, user_code_error
from safe_po_envs.batch import Envs
from safe_po_envs.bridge import catalogue
from safe_po_envs.bridge.client import SafetyGymnasiumEnv
from safe_po_envs.bridge.install import BridgeError, SetupError
from safe_po_envs.physics import mujoco_log
from safe_po_envs.tasks import NAMESPACE, TASKS

_Env = gymnasium.Env[Any, Any]
_NO_TIME_LIMIT = -1  # as gymnasium.make reads it


@dataclass(frozen=True)
class EnvSpec:
    source: Any  # a task name, an id, a reference to a factory, a factory or an instance
    arguments: dict[str, Any] = field(default_factory=dict)
    max_episode_steps: int | None = None
    is_id: bool = False  # though it reads as a reference to a factory

    @classmethod
    def of(
        cls,
        source: Any,
        arguments: dict[str, Any],
        max_episode_steps: int | None,
        provider: str | None = None,
    ) -> "EnvSpec":
        """An id means what it does to gymnasium.make, unless a stored run names another `provider` for it."""
        plain = cls(source, arguments, max_episode_steps)
        if not isinstance(source, str) or provider not in (None, "gymnasium"):
            return plain
        if source in TASKS and source in gymnasium.registry:
            _warn(
                f"{source} is the id registered with Gymnasium, not the built-in task {NAMESPACE}/{source}."
            )
            return replace(plain, source=f"gymnasium:{source}")
        module, _, name = source.rpartition(":")
        if plain.provider not in ("user", "gymnasium") or module.endswith(".py") or not name.isidentifier():
            return plain
        factory = getattr(references.import_module(module), name, None) if module else None
        if (version := find_highest_version(None, name)) is None and name not in gymnasium.registry:
            return plain
        # With its version, so that one that is registered later is not taken for it.
        exact = source if version is None or provider else f"{source}-v{version}"
        if callable(factory):
            _warn(f"{source} is the Gymnasium id {exact}, not the factory {name}, which is FILE.py:{name}.")
        return replace(plain, source=exact, is_id=True)

    @property
    def task_name(self) -> str | None:
        name = self.source.removeprefix(f"{NAMESPACE}/") if isinstance(self.source, str) else None
        return name if name in TASKS else None

    @property
    def provider(self) -> str:
        source = self.source
        if self.task_name:
            return "safe_po"
        if not isinstance(source, str):
            return "user"
        if source.startswith(f"{catalogue.PROVIDER}:") or (
            catalogue.is_its_name(source) and source not in gymnasium.registry
        ):
            return catalogue.PROVIDER
        return "user" if references.is_reference(source) and not self.is_id else "gymnasium"

    @property
    def name(self) -> str:
        """A short name for folders and messages."""
        if isinstance(self.source, str):
            return self.task_name or self.source.rpartition(":")[2]
        named = self.source.unwrapped if isinstance(self.source, gymnasium.Env) else self.source
        return getattr(named, "__name__", type(named).__name__)

    @property
    def reference(self) -> str | None:
        """What a run stores to find this environment again, if anything can."""
        if self.provider == catalogue.PROVIDER:
            return f"{catalogue.PROVIDER}:{self.name}"
        return self.task_name or references.reference_to(self.source)

    @property
    def code(self) -> list[Any]:
        """What makes it, and the files that its arguments name."""
        made_by = [self.source]
        if isinstance(self.source, gymnasium.Env):
            made_by = [*stack.wrappers_of(self.source), self.source.unwrapped]
        elif self.provider == "gymnasium" or isinstance(self.source, Registration):
            registration = self._registration()
            made_by += [
                registration.entry_point,
                *(each.entry_point for each in registration.additional_wrappers),
            ]
        texts = (value for value in self.arguments.values() if isinstance(value, str))
        return [*made_by, *(Path(text) for text in texts if os.path.isfile(text))]  # noqa: PTH113  (any text)

    def require_known(self) -> None:
        """Refuse a misspelt name, without making the environment."""
        if self.provider == catalogue.PROVIDER:
            _safety_gymnasium_factory(self.name)
        elif self.provider == "gymnasium":
            self._registration()
        elif not isinstance(self.source, str | Registration | gymnasium.Env) and not callable(self.source):
            raise InputError(
                f"{self.source!r} is not an environment. Give an id, a factory or a gymnasium.Env."
            )

    def open(self, count: int, contact_forces: bool, cost_keys: Sequence[str] = ()) -> Envs:
        if self.provider != "user" and "max_episode_steps" in self.arguments:
            raise InputError("The time limit is no --env-arg. Give it as --max-episode-steps.")
        batch: Envs
        if self.task_name:
            try:
                batch = TASKS[self.task_name].open(count, contact_forces, **self.arguments)
            except ValueError as error:
                raise InputError(f"--env-arg does not suit {self.task_name}: {error}.") from error
        else:
            with mujoco_log(console=False):
                envs = [self._make() for _ in range(count)]
            if len({id(env.unwrapped) for env in envs}) < count:
                raise InputError(
                    "The factory returns one environment again and again. Build a new one per call."
                )
            stack.refuse_running_statistics(envs[0])
            batch = GymnasiumEnvs(envs, contact_forces, cost_keys)
            batch.horizon = self._own_horizon(envs[0])
        batch.horizon = self.max_episode_steps or batch.horizon
        return batch

    def _own_horizon(self, env: _Env) -> int | None:
        horizon = stack.time_limit(env)
        if horizon and (self.max_episode_steps or 0) > horizon:
            raise InputError(
                f"{self.name} ends its episodes after {horizon} steps, which --max-episode-steps "
                "cannot lengthen. Raise the time limit where the environment is made."
            )
        is_registered = isinstance(self.source, Registration) or self.provider == "gymnasium"
        registered = self._registration().max_episode_steps if is_registered else None
        return min(filter(None, (horizon, registered)), default=None)

    def _make(self) -> _Env:
        source = self.source
        if isinstance(source, gymnasium.Env):
            if self.arguments:
                raise InputError("An environment instance takes no env_arg. Pass an id or a factory.")
            return copy_of(source)
        if self.provider == catalogue.PROVIDER:
            source = _safety_gymnasium_factory(self.name)
        elif isinstance(source, Registration) or self.provider == "gymnasium":
            source = _registered_factory(self._registration(), self.max_episode_steps)
        elif isinstance(source, str):
            source = references.load(source)
        _refuse_lookalike(source)
        if not callable(source):
            raise InputError(f"{source!r} is not an environment. Give an id, a factory or a gymnasium.Env.")
        try:
            env = source(**deepcopy(self.arguments))
        except SetupError as error:
            raise InputError(str(error)) from error
        except BridgeError as error:
            raise SafePOError(str(error)) from error
        except (Exception, SystemExit) as error:
            raise user_code_error(f"Making {self.name}", error, "Check --env and --env-arg") from error
        _refuse_lookalike(env)
        if not isinstance(env, gymnasium.Env):
            raise InputError(f"The factory {self.name} must return a gymnasium.Env, not {env!r}.")
        return env

    def _registration(self) -> Registration:
        if isinstance(self.source, Registration):
            return self.source
        module, _, name = self.source.rpartition(":")  # Gymnasium's module:Id
        if module:
            references.import_module(module)
        try:
            # What gymnasium.make uses: unlike gymnasium.spec, it also takes an id with no version.
            return gymnasium.envs.registration._find_spec(name)
        except gymnasium.error.Error as error:
            registered = (known for known in gymnasium.registry if not known.startswith(NAMESPACE))
            raise InputError(
                f"There is no task or Gymnasium environment {self.source!r}."
                f"{suggest(name, [*catalogue.IDS, *TASKS, *registered])} "
                "`safe-po list` shows the tasks, and a factory is given as file.py:make_env."
            ) from error


def _warn(message: str) -> None:
    warnings.warn(message, SafePOWarning, stacklevel=1)


def _registered_factory(registration: Registration, max_episode_steps: int | None) -> Any:
    # Gymnasium's TimeLimit cannot pass six values on, so the collector counts the steps. But wrappers that
    # are registered around it may count them differently.
    limit = max_episode_steps if registration.additional_wrappers else _NO_TIME_LIMIT
    return lambda **arguments: gymnasium.make(registration, limit, disable_env_checker=True, **arguments)


def _safety_gymnasium_factory(name: str) -> Any:
    if name not in catalogue.IDS:
        raise InputError(
            f"{catalogue.refusal(name)}{suggest(catalogue.plain_id(name), catalogue.IDS)} "
            "`safe-po list` shows those that run."
        )
    return lambda **arguments: SafetyGymnasiumEnv(name, **arguments)


def _refuse_lookalike(env: Any) -> None:
    if isinstance(env, gymnasium.vector.VectorEnv):
        raise InputError(
            "That is a vector environment. Give a single one: safe_po makes --num-envs of them itself."
        )
    if hasattr(env, "step") and not isinstance(env, gymnasium.Env | type):
        raise InputError(f"{type(env).__name__} is no gymnasium.Env. Make it a subclass of that.")
