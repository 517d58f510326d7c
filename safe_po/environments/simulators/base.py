"""What the adapter of each library provides, and what all of them share."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode

from safe_po.environments import stack
from safe_po.environments.doubts import Doubts
from safe_po.environments.infos import host, per_env
from safe_po.environments.simulators.members import Members
from safe_po.environments.singles import MASK_METHOD
from safe_po.ops import Array
from safe_po.settings.common import MAX_SIMULATOR_ENVS
from safe_po.system.errors import InputError

_CPU, _CUDA = 1, 2  # as DLPack numbers them

Result = tuple[Any, Any, Any, Any, Any]  # observations, rewards, terminated, truncated and info


class Ending(NamedTuple):
    """A step as far as it has got when the simulator is about to reset some environments."""

    rows: Array  # those environments
    obs: Any  # of all environments, or None if it cannot be had
    reward: Any
    terminated: Any
    truncated: Any
    info: Any


class Simulator:
    """A subclass for each library says how that resets, what its actions mean and what the policy sees."""

    kind: str  # in words
    mode = AutoresetMode.SAME_STEP  # with DISABLED, safe_po resets the environments that end
    can_reset = True
    needs_trial_step = False  # after each reset for which this is set, which is then done again
    declares_curriculum = False  # so training need not look for one
    needs_last_obs = False  # a cost function reads it
    reset_info: Any = None  # of its latest reset, in the form of a step's
    observation_space: Any
    action_space: Any
    before_reset: Callable[[Ending], None] | None = None  # is called inside `step`, if the library has a hook

    def __init__(self, env: Any, undo: ExitStack) -> None:
        self.env, self.layers = env, stack.layers_of(env)
        self.count = self.find("num_envs")
        if not (isinstance(self.count, Integral) and 1 <= int(self.count) <= MAX_SIMULATOR_ENVS):
            raise InputError(
                f"The simulator's num_envs is {self.count!r}. Make it 1 to {MAX_SIMULATOR_ENVS:,}."
            )
        self.count = int(self.count)
        stack.refuse_running_statistics(env)
        self.undo = undo  # closing it leaves the user's object as it was
        self.doubts: Doubts = {}
        self.members = Members.of(self.layers[-1], undo, self.doubts)
        self.is_learning = np.zeros(self.count, bool)  # whose episodes may move a curriculum
        self.device: str | None = None  # by torch's name, if it gives arrays of torch's or JAX's
        self._example: Any = None  # of those arrays
        # Gymnasium's TimeLimit counts for the whole batch, so the caller keeps that limit in its place.
        limiters = [each for each in self.layers if isinstance(each, gymnasium.wrappers.TimeLimit)]
        self.imposed_limit = min((each._max_episode_steps for each in limiters), default=None)
        for each in limiters:
            stack.patch(self.undo, each, "_max_episode_steps", np.inf)

    @classmethod
    def suits(cls, layers: list[Any]) -> bool:
        """Whether these wrappers and their environment are this library's. None of them is imported."""
        raise NotImplementedError

    def reset(self, seed: int) -> Any:
        """Reset all environments, and return their observations."""
        raise NotImplementedError

    def reset_some(self, mask: Array) -> Any:
        """Reset those environments, and return every one's observation. Only the mode DISABLED needs it."""
        raise NotImplementedError

    def step(self, actions: Array) -> Result:
        raise NotImplementedError

    def take_trial_step(self, actions: Array) -> None:
        self.step(actions)

    def policy_part(self, obs: Any) -> Any:
        return obs

    def unwrapped_obs(self) -> Any:
        """The policy's part of the last step's observations before any wrapper had them, or None."""
        return policy_group(getattr(self.layers[-1], "obs_buf", None))

    def next_info(self, info: Any, ended: Array) -> Any:
        """From a step's info, the one that goes with the observations that the step gave."""
        return info

    def clock(self) -> Array | None:
        """The steps that each environment has taken in its episode, if the simulator shows them."""
        elapsed = self.elapsed()
        return None if elapsed is None else per_env("episode_length_buf", elapsed, self.count)

    def elapsed(self) -> Any:
        return self.find("episode_length_buf")

    def read(self, reader: Callable[[Any], Any]) -> Any:
        """Give a `simulator_cost` the library's own environment."""
        return reader(getattr(self.layers[-1], "unwrapped", self.layers[-1]))

    def time_limit(self) -> int | None:
        """The limit that the simulator declares and keeps itself, if any."""
        limits = [self.members.time_limit, self.find("max_episode_length"), self.find("max_episode_steps")]
        # gymnasium.make keeps a spec's limit with a wrapper, and make_vec hands it to the vector.
        if not isinstance(self.env, gymnasium.Env):
            spec = self.find("spec")
            limits += [
                getattr(each, "max_episode_steps", None) for each in (spec, getattr(spec, "config", None))
            ]
        return next((int(host(limit).max()) for limit in limits if limit is not None), None)

    @cached_property
    def mask_method(self) -> Callable[[], Any] | None:
        """What gives each environment's action mask, if any method does."""
        return method if callable(method := self.find(MASK_METHOD)) else self.members.mask_method

    def find(self, name: str) -> Any:
        return find(self.layers, name)

    def _note_device(self, obs: Any) -> Any:
        """Actions go in the form in which observations come."""
        first = obs
        while isinstance(first, Mapping):
            first = next(iter(first.values()), None)
        if hasattr(first, "__dlpack_device__") and not isinstance(first, np.ndarray):
            self._example, (kind, number) = first, first.__dlpack_device__()
            self.device = {_CPU: "cpu", _CUDA: f"cuda:{number}"}.get(kind)
        return obs

    @property
    def gives_tensors(self) -> bool:
        return hasattr(self._example, "detach")

    def _sent(self, array: Any) -> Any:
        """From an array of NumPy's, or from a tensor that is on its device already."""
        if isinstance(array, np.ndarray):
            return tensor(array, self._example.device) if self.gives_tensors else array
        return array if self.gives_tensors else self._example.__array_namespace__().from_dlpack(array)


def policy_group(groups: Any) -> Any:
    return groups.get("policy", groups.get("actor")) if isinstance(groups, dict) else None


def tensor(array: Array, device: Any) -> Any:
    import torch  # which the simulator has imported

    return torch.from_numpy(array).to(device)


def find(layers: list[Any], name: str) -> Any:
    """The attribute of the outermost layer that has it, since Gymnasium's wrappers pass none on."""
    found = (getattr(each, name, None) for each in (*layers, getattr(layers[-1], "unwrapped", None)))
    return next((value for value in found if value is not None), None)


def layer_from(layers: list[Any], package: str) -> Any:
    """The innermost layer whose class is of that package, or derives from one that is."""
    for layer in reversed(layers):
        if any(kind.__module__.partition(".")[0] == package for kind in type(layer).__mro__):
            return layer
    return None


def values_of(result: Any, counts: tuple[int, ...], form: str, method: str = "step") -> Any:
    if not (isinstance(result, tuple) and len(result) in counts):
        raise InputError(f"The simulator's {method} must return {form}.")
    return result
