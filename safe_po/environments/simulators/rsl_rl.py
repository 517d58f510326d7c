"""The adapter for rsl_rl's VecEnv, whose conventions most simulators of tensors follow."""

from collections.abc import Mapping
from contextlib import ExitStack
from copy import deepcopy
from numbers import Integral
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict
from gymnasium.vector import AutoresetMode

from safe_po.environments import stack
from safe_po.environments.infos import as_array, host, per_env
from safe_po.environments.inspection import are_equal
from safe_po.environments.simulators.base import Result, Simulator, find, values_of
from safe_po.environments.simulators.reset_hook import hook_resets
from safe_po.environments.singles import call
from safe_po.ops import Array
from safe_po.system.errors import InputError

_MARKS = ("single_action_space", "num_actions", "get_observations", "episode_length_buf", "device")
_POLICY_GROUPS = ("policy", "actor")
_GROUPS_BESIDE = {"state": "privileged_state", "obs": "states"}  # the policy's group, beside the critics'


class RslRl(Simulator):
    """It resets within an episode's last step, and may give the last observation as `extras["final_obs"]`.

    Its actions have no bounds unless it declares some. The policy sees only its own group of observations.
    """

    kind = "a simulator in rsl_rl's style"

    def __init__(self, env: Any, undo: ExitStack) -> None:
        super().__init__(env, undo)
        self.can_reset = callable(getattr(env, "reset", None))
        self._connect()
        first = self._note_device(self.reset(0))
        self._groups = self._policy_groups(list(first.keys())) if isinstance(first, Mapping) else None
        self.observation_space = self._observation_space(first)
        self.action_space = self._action_space()

    @classmethod
    def suits(cls, layers: list[Any]) -> bool:
        env, single = layers[0], find(layers, "single_observation_space")
        if isinstance(env, gymnasium.Env) and find(layers, "num_envs") == 1:
            # A single environment may well say that its num_envs is 1, or wrap a batch of one.
            is_batched = single is None or getattr(env, "observation_space", None) != single
            return is_batched and find(layers, "single_action_space") is not None
        return any(find(layers, name) is not None for name in _MARKS)

    def reset(self, seed: int) -> Any:
        env = self.env
        if isinstance(env, gymnasium.Env | gymnasium.vector.VectorEnv):
            result = call("reset", env.reset, seed=seed)
        else:
            if callable(seeder := self.find("seed")):
                call("seed", seeder, seed)
            result = call("reset", env.reset) if callable(getattr(env, "reset", None)) else None
            if result is None:
                result = call("get_observations", self.find("get_observations"))
        if not isinstance(result, tuple):
            return result
        self.reset_info = result[-1] if isinstance(result[-1], Mapping) else None
        return result[0]

    def step(self, actions: Array) -> Result:
        form = "(obs, rewards, dones, extras) or (obs, rewards, terminated, truncated, extras)"
        result = values_of(call("step", self.env.step, self._sent(actions)), (4, 5), form)
        if len(result) == 5:
            # rsl_rl 1 has the critic's observations second, and the rewards third.
            second, third = map(as_array, result[1:3])
            is_third_a_flag = "float" not in str(third.dtype) or second.shape == third.shape
            if isinstance(self.env, gymnasium.Env) or is_third_a_flag:
                return result
        rewards, done, extras = result[-3:]
        cut = extras["time_outs"] if "time_outs" in extras else as_array(done) * 0
        are_alike = type(done) is type(cut) and hasattr(done, "__dlpack__")
        if not (
            are_alike and done.shape == cut.shape == (self.count,)
        ):  # otherwise they stay on their device
            done, cut = per_env("dones", done, self.count), per_env("extras['time_outs']", cut, self.count)
        return result[0], rewards, (done > 0) & (cut == 0), (done > 0) & (cut != 0), extras

    def policy_part(self, obs: Any) -> Any:
        if self._groups and isinstance(obs, Mapping) and all(name in obs.keys() for name in self._groups):  # noqa: SIM118
            obs = (
                obs[self._groups[0]] if len(self._groups) == 1 else {name: obs[name] for name in self._groups}
            )
        return dict(obs.items()) if isinstance(obs, Mapping) else obs

    def _connect(self) -> None:
        """Take hold of the library's hooks and switches, before the first reset."""
        hook_resets(self)

    def _policy_groups(self, names: list[str]) -> list[str] | None:
        """None if the policy sees them all."""
        if (chosen := self.find("policy_groups")) is not None:
            if isinstance(chosen, str) or not chosen or not set(chosen) <= set(names):
                raise InputError(f"The simulator's policy_groups is {chosen!r}. Make it a list from {names}.")
            return list(chosen)
        known = [name for name in _POLICY_GROUPS if name in names]
        known += [name for name, other in _GROUPS_BESIDE.items() if {name, other} == set(names)]
        if known or len(names) == 1:
            return known[:1] or None
        raise InputError(
            f"The simulator's observations come in the groups {', '.join(map(str, names))}, and some may be "
            "for the critics alone. Name those that the policy sees where you make it, as in "
            f"env.policy_groups = [{names[0]!r}]."
        )

    def _observation_space(self, first: Any) -> Any:
        seen, declared = _space_like(self.policy_part(first)), self.find("single_observation_space")
        if isinstance(declared, Dict):
            part = self.policy_part(declared.spaces)
            declared = Dict(part) if isinstance(part, dict) else part
        # A wrapper may have changed the observations of the environment that declares them.
        is_of_its_form = isinstance(declared, gymnasium.Space) and isinstance(declared, Dict) == isinstance(
            seen, Dict
        )
        return declared if is_of_its_form else seen

    def _action_space(self) -> Any:
        space, size = self.find("single_action_space"), self.find("num_actions")
        if space is None:
            space = self.find("action_space")
            if isinstance(space, Box) and space.shape[:1] == (self.count,) and len(space.shape) > 1:
                space = Box(space.low[0], space.high[0], dtype=space.low.dtype.type)
        if space is None and not isinstance(size, Integral):
            raise InputError("The simulator does not describe its actions. Give it `num_actions`.")
        return Box(-np.inf, np.inf, (int(size),), np.float32) if space is None else without_clip(self, space)


class SwitchableRslRl(RslRl):
    """A library that can leave its resets to safe_po, which then takes their observations from its core."""

    _core: Any  # the library's own environment, inside any wrappers
    needs_trial_step = True

    def take_trial_step(self, actions: Array) -> None:
        """Switch its resets off if a user's wrappers take one step for one, and leave observations alone."""
        self.needs_trial_step, step, inner = False, self._core.step, []

        def recorded(actions: Any) -> Any:
            result = step(actions)
            inner.append(deepcopy(self.policy_part(result[0])))
            return result

        with ExitStack() as undo:
            stack.patch(undo, self._core, "step", recorded)
            outer = self.policy_part(self.step(actions)[0])
        if are_equal(inner, [outer]):
            self.mode = AutoresetMode.DISABLED
            self._switch_resets_off()

    def _switch_resets_off(self) -> None:
        raise NotImplementedError


def without_clip(simulator: Simulator, space: Any) -> Any:
    """A wrapper's `clip_actions` guards against wild actions, and becomes their bounds. It is no scale."""
    clip = simulator.find("clip_actions")
    is_clip = (
        isinstance(space, Box) and isinstance(clip, int | float) and clip > 1 and (space.high == clip).all()
    )
    return Box(-np.inf, np.inf, space.shape, np.float32) if is_clip else space


def _space_like(obs: Any) -> gymnasium.Space[Any]:
    if isinstance(obs, Mapping):
        return Dict({key: _space_like(part) for key, part in obs.items()})
    return Box(-np.inf, np.inf, host(obs).shape[1:], np.float32)
