"""From what a user calls an environment to copies of it."""

from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import cloudpickle
import gymnasium
import mujoco
import numpy as np
from gymnasium.envs.registration import EnvSpec as Registration
from gymnasium.spaces import Box

from safe_po import references
from safe_po.errors import InputError, suggest, user_code_error
from safe_po.rollout.adapter import GymnasiumCopies
from safe_po.settings.common import VELOCITY_COST_GAMMA
from safe_po.settings.constraints import OWN_COST, OWN_COST_SOURCE, Constraint
from safe_po_envs.batch import Copies
from safe_po_envs.physics import mujoco_log
from safe_po_envs.tasks import NAMESPACE, TASKS


@dataclass(frozen=True)
class EnvFacts:
    """What one trial step shows."""

    observation_space: Box
    action_space: Box
    horizon: int | None
    info_keys: list[str]
    own_constraint: Constraint | None


@dataclass(frozen=True)
class EnvSpec:
    source: Any  # a task name, a Gymnasium id, a reference to a factory, a factory or an instance
    arguments: dict[str, Any] = field(default_factory=dict)
    max_episode_steps: int | None = None

    @property
    def task_name(self) -> str | None:
        name = self.source.removeprefix(f"{NAMESPACE}/") if isinstance(self.source, str) else None
        return name if name in TASKS else None

    @property
    def provider(self) -> str:
        if self.task_name:
            return "safe_po"
        is_id = isinstance(self.source, str) and not references.is_reference(self.source)
        return "gymnasium" if is_id else "user"

    @property
    def name(self) -> str:
        """A short name for folders and messages."""
        if isinstance(self.source, str):
            return self.task_name or self.source.rpartition(":")[2]
        named = self.source.unwrapped if isinstance(self.source, gymnasium.Env) else self.source
        return getattr(named, "__name__", type(named).__name__)

    def open(self, count: int, contact_forces: bool) -> Copies:
        if self.provider != "user" and "max_episode_steps" in self.arguments:
            raise InputError("The time limit is no --env-arg. Give it as --max-episode-steps.")
        copies: Copies
        if self.task_name:
            try:
                copies = TASKS[self.task_name].copies(count, contact_forces, **self.arguments)
            except ValueError as error:
                raise InputError(f"--env-arg does not suit {self.task_name}: {error}.") from error
        else:
            with mujoco_log(console=False):
                envs = [self._make() for _ in range(count)]
            if len({id(env.unwrapped) for env in envs}) < count:
                raise InputError(
                    "The factory returns one environment again and again. Build a new one per call."
                )
            copies = GymnasiumCopies(envs, contact_forces)
            if copies.horizon and (self.max_episode_steps or 0) > copies.horizon:
                raise InputError(
                    f"{self.name} ends its episodes after {copies.horizon} steps, which --max-episode-steps "
                    "cannot lengthen. Raise the time limit where the environment is made."
                )
        copies.horizon = self.max_episode_steps or copies.horizon
        return copies

    def probe(self) -> EnvFacts:
        # Two copies, to catch a factory that shares one environment whatever the number of workers.
        with closing(self.open(2, contact_forces=False)) as copies:
            space = copies.action_space
            copies.reset(0, np.random.default_rng(0))
            still = np.clip(np.zeros_like(space.low), space.low, space.high)
            keys = list(copies.step([0], still[None]).infos()[0])
        own = None
        if self.task_name:
            limit = TASKS[self.task_name].limit
            own = Constraint(OWN_COST, cost=OWN_COST_SOURCE, limit=limit, gamma=VELOCITY_COST_GAMMA)
        elif OWN_COST in keys:
            own = Constraint(OWN_COST, cost=OWN_COST_SOURCE)
        return EnvFacts(copies.observation_space, space, copies.horizon, keys, own)

    def _make(self) -> gymnasium.Env[Any, Any]:
        source = self.source
        if isinstance(source, gymnasium.Env):
            if self.arguments:
                raise InputError("An environment instance takes no env_arg. Pass an id or a factory.")
            return _copy_of(source)
        if isinstance(source, str) and references.is_reference(source):
            source = references.load(source)
        elif isinstance(source, str) and ":" in source:
            references.import_module(source.partition(":")[0])  # Gymnasium's module:Id
        is_registered = isinstance(source, str | Registration)
        if not (is_registered or callable(source)):
            raise InputError(f"{source!r} is not an environment. Give an id, a factory or a gymnasium.Env.")
        try:
            if is_registered:
                return gymnasium.make(
                    source, self.max_episode_steps, disable_env_checker=True, **self.arguments
                )
            env = source(**self.arguments)
        except (Exception, SystemExit) as error:
            if isinstance(source, str) and _is_unknown(source, error):
                ids = [*TASKS, *(name for name in gymnasium.registry if not name.startswith(NAMESPACE))]
                raise InputError(
                    f"There is no task or Gymnasium environment {source!r}.{suggest(source, ids)} "
                    f"The built-in tasks are: {', '.join(TASKS)}. A factory is given as file.py:make_env."
                ) from error
            raise user_code_error(f"Making {self.name}", error, "Check --env and --env-arg") from error
        if not isinstance(env, gymnasium.Env):
            raise InputError(f"The factory {self.name} must return a gymnasium.Env, not {env!r}.")
        return env


def _copy_of(env: gymnasium.Env[Any, Any]) -> gymnasium.Env[Any, Any]:
    twin = cloudpickle.loads(portable(env, "The environment"))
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


def _is_unknown(env_id: str, error: BaseException) -> bool:
    return isinstance(error, gymnasium.error.Error) and env_id.rpartition(":")[2] not in gymnasium.registry


def portable(target: object, what: str) -> bytes:
    """`target` as bytes from which any process can build its own copy."""
    try:
        return cloudpickle.dumps(target)
    except Exception as error:
        raise InputError(
            f"{what} cannot be copied to the workers: {error}. Create that object inside the function "
            "that uses it, or pass the code as file.py:function."
        ) from error
