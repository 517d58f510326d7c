"""From what a user calls an environment to a batch of them."""

from dataclasses import dataclass, field
from typing import Any

import cloudpickle
import gymnasium
import mujoco
from gymnasium.envs.registration import EnvSpec as Registration

from safe_po.environments.adapter import GymnasiumEnvs
from safe_po.system import references
from safe_po.system.errors import InputError, SafePOError, suggest, user_code_error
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
        return "user" if references.is_reference(source) else "gymnasium"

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

    def open(self, count: int, contact_forces: bool) -> Envs:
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
            batch = GymnasiumEnvs(envs, contact_forces)
            batch.horizon = self._own_horizon(envs[0])
        batch.horizon = self.max_episode_steps or batch.horizon
        return batch

    def _own_horizon(self, env: _Env) -> int | None:
        attribute = "_max_episode_steps"  # TimeLimit's, which `spec` shows only for a registered environment
        horizon = env.get_wrapper_attr(attribute) if env.has_wrapper_attr(attribute) else None
        if horizon and (self.max_episode_steps or 0) > horizon:
            raise InputError(
                f"{self.name} ends its episodes after {horizon} steps, which --max-episode-steps "
                "cannot lengthen. Raise the time limit where the environment is made."
            )
        if horizon is None and (isinstance(self.source, Registration) or self.provider == "gymnasium"):
            return self._registration().max_episode_steps
        return horizon

    def _make(self) -> _Env:
        source = self.source
        if isinstance(source, gymnasium.Env):
            if self.arguments:
                raise InputError("An environment instance takes no env_arg. Pass an id or a factory.")
            return _copy_of(source)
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
            env = source(**self.arguments)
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


def _copy_of(env: _Env) -> _Env:
    packed = portable(env, "The environment")
    try:
        twin = cloudpickle.loads(packed)
    except Exception as error:
        raise InputError(
            f"The environment cannot be copied: {error}. Pass its class, or a factory."
        ) from error
    # Gymnasium's MuJoCo environments are copied by calling their constructor again.
    model = getattr(env.unwrapped, "model", None)
    if isinstance(model, mujoco.MjModel) and cloudpickle.dumps(model) != cloudpickle.dumps(
        twin.unwrapped.model
    ):
        raise InputError(
            "The environment's MuJoCo model was changed after it was made, and copies would lose that. "
            "Pass a function that makes the environment and changes it."
        )
    return twin


def portable(target: object, what: str) -> bytes:
    """`target` as bytes from which any process can build its own copy."""
    try:
        return cloudpickle.dumps(target)
    except Exception as error:
        raise InputError(
            f"{what} cannot be copied to the workers: {error}. Create that object inside the function "
            "that uses it, or pass the code as file.py:function."
        ) from error
