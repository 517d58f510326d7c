"""From what a user calls an environment to a batch of them."""

import inspect
import os
import warnings
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec as Registration
from gymnasium.envs.registration import find_highest_version, load_env_creator

from safe_po.environments import faults, stack
from safe_po.environments.copying import copy_of
from safe_po.environments.simulators.envs import SimulatorEnvs
from safe_po.environments.simulators.libraries import adapter_for
from safe_po.environments.singles import GymnasiumEnvs
from safe_po.system import references
from safe_po.system.errors import InputError, SafePOError, SafePOWarning, suggest, user_code_error
from safe_po_envs.batch import Envs
from safe_po_envs.bridge import catalogue
from safe_po_envs.bridge.client import SafetyGymnasiumEnv
from safe_po_envs.bridge.install import BridgeError, SetupError
from safe_po_envs.tasks import NAMESPACE, TASKS

_ENV_INDEX = "env_index"
_NO_TIME_LIMIT = -1  # as gymnasium.make reads it


@dataclass(frozen=True)
class EnvSpec:
    source: Any  # a task name, an id, a reference to a factory, a factory or an instance
    arguments: dict[str, Any] = field(default_factory=dict)
    max_episode_steps: int | None = None
    is_id: bool = False  # though it reads as a reference to a factory
    shield: Any = None  # a function or a reference to one
    obeys_masks: bool = False
    # A simulator may take minutes to make, so the one that was tried is the one that is played.
    kept: list[SimulatorEnvs] = field(default_factory=list, compare=False, repr=False)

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
        named = getattr(self.source, "unwrapped", self.source) if self._is_instance else self.source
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
        if self._is_instance:
            made_by = stack.layers_of(self.source)
        elif self.provider == "gymnasium" or isinstance(self.source, Registration):
            registration = self._registration()
            made_by += [
                registration.entry_point,
                *(each.entry_point for each in registration.additional_wrappers),
            ]
        texts = (value for value in self.arguments.values() if isinstance(value, str))
        return [*made_by, *(Path(text) for text in texts if os.path.isfile(text))]  # noqa: PTH113  (any text)

    @property
    def _is_instance(self) -> bool:
        return isinstance(self.source, gymnasium.Env) or bool(adapter_for(self.source))

    def parameters(self) -> tuple[dict[str, Any], bool]:
        """The arguments that its factory names, with their defaults, and whether it takes any others."""
        if self.task_name or self._is_instance:
            return dict(TASKS[self.task_name].arguments if self.task_name else {}), False
        if self.provider == catalogue.PROVIDER:
            return {}, True
        is_registered = isinstance(self.source, Registration) or self.provider == "gymnasium"
        source = (
            references.load(self.source)
            if isinstance(self.source, str) and not is_registered
            else self.source
        )
        return _parameters(self._registration() if is_registered else source)

    def require_known(self) -> None:
        """Refuse a misspelt name, without making the environment."""
        if self.provider == catalogue.PROVIDER:
            _safety_gymnasium_factory(self.name)
        elif self.provider == "gymnasium":
            self._registration()
        elif not (isinstance(self.source, str | Registration) or self._is_instance or callable(self.source)):
            raise InputError(
                f"{self.source!r} is not an environment. Give an id, a factory or a gymnasium.Env."
            )

    def open(self, numbers: Sequence[int], has_functions: bool, cost_keys: Sequence[str] = ()) -> Envs:
        """The environments of those `numbers`, or all of a simulator's, for costs of those kinds."""
        if self.provider != "user" and "max_episode_steps" in self.arguments:
            raise InputError("The time limit cannot be an --env-arg. Give it as --max-episode-steps.")
        batch: Envs
        cost_keys = list(dict.fromkeys(cost_keys))  # an array's members share theirs
        if self.task_name:
            try:
                batch = TASKS[self.task_name].open(len(numbers), has_functions, **self.arguments)
            except ValueError as error:
                raise InputError(f"--env-arg does not suit {self.task_name}: {error}.") from error
        else:
            with faults.watching_mujoco():
                batch = self._open_users(numbers, has_functions, cost_keys)
        batch.horizon = self.max_episode_steps or batch.horizon
        return batch

    def _open_users(self, numbers: Sequence[int], has_functions: bool, cost_keys: Sequence[str]) -> Envs:
        if self.kept:
            self.kept[0].prepare(has_functions, cost_keys)
            return self.kept.pop()
        first = self._make(numbers[0])
        if adapter := adapter_for(first):
            first = SimulatorEnvs(adapter, first, is_ours=first is not self.source)
            self._require_within(first.horizon or first.simulator.time_limit())
            if (registered := self._registered_limit()) and registered != first.simulator.time_limit():
                first.horizon = min(registered, first.horizon or registered)
            first.prepare(has_functions, cost_keys)
            return first
        envs = [first, *map(self._make, numbers[1:])]
        if len({id(env.unwrapped) for env in envs}) < len(envs):
            raise InputError("The factory returns one environment again and again. Build a new one per call.")
        stack.refuse_running_statistics(first)
        batch = GymnasiumEnvs(envs)
        batch.prepare(has_functions, cost_keys)
        self._require_within(own := stack.time_limit(first))
        batch.horizon = min(filter(None, (own, self._registered_limit())), default=None)
        return batch

    def _require_within(self, horizon: int | None) -> None:
        if horizon and (self.max_episode_steps or 0) > horizon:
            raise InputError(
                f"{self.name} ends its episodes after {horizon} steps, which --max-episode-steps "
                "cannot lengthen. Raise the time limit where the environment is made."
            )

    def _registered_limit(self) -> int | None:
        is_registered = isinstance(self.source, Registration) or self.provider == "gymnasium"
        return self._registration().max_episode_steps if is_registered else None

    def _make(self, number: int) -> Any:
        source, maker = self.source, None
        if self._is_instance:
            if self.arguments:
                raise InputError("An environment instance takes no env_arg. Pass an id or a factory.")
            return source if adapter_for(source) else copy_of(source)
        if self.provider == catalogue.PROVIDER:
            source = _safety_gymnasium_factory(self.name)
        elif isinstance(source, Registration) or self.provider == "gymnasium":
            maker = self._registration()
            source = _registered_factory(maker, self.max_episode_steps)
        elif isinstance(source, str):
            source = references.load(source)
        if adapter_for(source):
            return replace(self, source=source)._make(number)
        _refuse_lookalike(source)
        if not callable(source):
            raise InputError(f"{source!r} is not an environment. Give an id, a factory or a gymnasium.Env.")
        try:
            index = {_ENV_INDEX: number} if _takes_index(maker or source) else {}
            env = source(**index | deepcopy(self.arguments))
        except SetupError as error:
            raise InputError(str(error)) from error
        except BridgeError as error:
            raise SafePOError(str(error)) from error
        except (Exception, SystemExit) as error:
            raise user_code_error(f"Making {self.name}", error, "Check --env and --env-arg") from error
        if adapter_for(env):
            return env
        _refuse_lookalike(env)
        if not isinstance(env, gymnasium.Env):
            raise InputError(
                f"The factory {self.name} must return a gymnasium.Env or a batch of them, not {env!r}."
            )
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


def _takes_index(maker: Any) -> bool:
    """Whether it names that parameter, and has been given no value for it."""
    bound = maker.kwargs if isinstance(maker, Registration) else getattr(maker, "keywords", {})  # a partial's
    return _ENV_INDEX in _parameters(maker)[0] and _ENV_INDEX not in bound


def _parameters(maker: Any) -> tuple[dict[str, Any], bool]:
    bound = {}
    if isinstance(maker, Registration):
        bound, maker = maker.kwargs, maker.entry_point
        maker = load_env_creator(maker) if isinstance(maker, str) else maker
    try:
        found = inspect.signature(maker).parameters.values()
    except (TypeError, ValueError):
        return {}, True
    named = {
        each.name: each.default
        for each in found
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
    }
    return named | bound, any(each.kind is each.VAR_KEYWORD for each in found)


def _refuse_lookalike(env: Any) -> None:
    if hasattr(env, "step") and not isinstance(env, gymnasium.Env | type):
        raise InputError(f"{type(env).__name__} is not a gymnasium.Env. Make it a subclass of that.")
