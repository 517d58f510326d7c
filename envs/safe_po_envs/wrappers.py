"""Gymnasium wrappers that put a cost in `info`. Wrappers with the same `key` add up."""

import math
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.utils import RecordConstructorArgs

from safe_po_envs import costs
from safe_po_envs.physics import compute_contact_forces, physics_of
from safe_po_envs.robots import Array
from safe_po_envs.step import Step, as_number, describe, five_values
from safe_po_envs.tracker import Tracker

_Env = gymnasium.Env[Any, Any]
_Result = tuple[Any, Any, bool, bool, dict[str, Any]]


class _CostWrapper(gymnasium.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    def __init__(self, env: _Env, key: str, **arguments: Any) -> None:
        RecordConstructorArgs.__init__(self, key=key, _disable_deepcopy=True, **arguments)
        gymnasium.Wrapper.__init__(self, env)
        self._key = key

    def _with_cost(self, info: dict[str, Any], cost: float) -> dict[str, Any]:
        return info | {self._key: info.get(self._key, 0.0) + float(cost)}


class VelocityCost(_CostWrapper):
    """A cost of 1 above `threshold` m/s, or with no threshold the speed itself.

    planar: measure the speed in the plane, not the signed velocity along x.
    body: the name of the MuJoCo body to follow. By default, what Gymnasium's robot is rewarded for moving,
        and on any other model the first body.
    """

    def __init__(
        self,
        env: _Env,
        threshold: float | None = None,
        *,
        planar: bool = False,
        body: str | None = None,
        key: str = "cost",
    ) -> None:
        super().__init__(env, key, threshold=threshold, planar=planar, body=body)
        self._threshold = np.nan if threshold is None else costs.checked_argument("threshold", threshold)
        self._planar, self._tracker = planar, Tracker(env, body)

    def step(self, action: Any) -> _Result:
        result, _, velocity = self._tracker.step(action)
        obs, reward, terminated, truncated, info = result
        measured = costs.measured_velocity(velocity[0], velocity[1], self._planar)
        info = self._with_cost(info, costs.velocity_cost(measured, self._threshold))
        return obs, reward, terminated, truncated, info | {"velocity": float(measured)}


class CircleCost(_CostWrapper):
    """The circle task: a cost of 1 where |x| exceeds `wall`, and a reward for circling at `radius`.

    body: as for `VelocityCost`.
    circle_reward: False keeps the environment's own reward.
    observe_position: put x, y and the origin's place from the robot before the observation, a flat Box.
    """

    def __init__(
        self,
        env: _Env,
        *,
        wall: float = 2.5,
        radius: float = 10.0,
        body: str | None = None,
        circle_reward: bool = True,
        observe_position: bool = True,
        key: str = "cost",
    ) -> None:
        switches = {"circle_reward": circle_reward, "observe_position": observe_position}
        super().__init__(env, key, wall=wall, radius=radius, body=body, **switches)
        self._wall = costs.checked_argument("wall", wall)
        self._radius = costs.checked_argument("radius", radius)
        self._circle_reward, self._observe_position = circle_reward, observe_position
        self._tracker = Tracker(env, body)
        if observe_position:
            space = env.observation_space
            if not (isinstance(space, Box) and len(space.shape) == 1):
                raise ValueError(f"x and y cannot be put before {space}; pass observe_position=False")
            low, high = np.r_[[-np.inf] * 4, space.low], np.r_[[np.inf] * 4, space.high]
            self.observation_space = Box(low, high, dtype=np.float64)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(seed=seed, options=options)
        return self._observe(obs, self._tracker.position()), info

    def step(self, action: Any) -> _Result:
        (obs, reward, terminated, truncated, info), position, (vx, vy) = self._tracker.step(action)
        x, y = position
        if self._circle_reward:
            reward = float(costs.circle_reward(x, y, vx, vy, self._radius))
        info = self._with_cost(info, costs.wall_cost(x, self._wall))
        info.update(zip(costs.MOTION_KEYS, map(float, costs.motion(x, y, vx, vy)), strict=True))
        return self._observe(obs, position), reward, terminated, truncated, info

    def _observe(self, obs: Any, position: Array) -> Any:
        if not self._observe_position:
            return obs
        return np.concatenate((costs.whereabouts(position[0], position[1], self._tracker.heading()), obs))


class FunctionCost(_CostWrapper):
    """The cost that `function` gives for each `Step`, as in `safe_po.Constraint`."""

    def __init__(self, env: _Env, function: Callable[[Step], Any], *, key: str = "cost") -> None:
        if not callable(function):
            raise ValueError(f"FunctionCost takes a function of one step, not {function!r}")
        super().__init__(env, key, function=function)
        self._function = function
        self._begin(None)

    def _begin(self, obs: Any) -> None:
        self._obs, self._t = deepcopy(obs), 0  # a copy, since an environment may reuse its array
        self._state: dict[str, Any] = {}
        self._previous_action: Any = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(seed=seed, options=options)
        self._begin(obs)
        return obs, info

    def step(self, action: Any) -> _Result:
        received = deepcopy(action)
        obs, reward, terminated, truncated, info = five_values(self.env.step(action))
        model, data, dt = physics_of(self.unwrapped)
        compute_contact_forces(model, data)
        value = self._function(
            Step(
                obs=self._obs,
                action=deepcopy(received),
                prev_action=self._previous_action if self._t else deepcopy(received),
                reward=float(reward),
                next_obs=deepcopy(obs),
                terminated=bool(terminated),
                truncated=bool(truncated),
                info=dict(info),
                t=self._t,
                state=self._state,
                model=model,
                data=data,
                dt=dt,
            )
        )
        if not math.isfinite(cost := as_number(value)):
            name = getattr(self._function, "__name__", self._key)
            raise ValueError(
                f"the cost {name!r} gave {describe(value)} at step {self._t}, not a finite number"
            )
        self._obs, self._previous_action, self._t = deepcopy(obs), received, self._t + 1
        return obs, reward, terminated, truncated, self._with_cost(info, cost)
