"""Gymnasium's LunarLander, where an early crash saves fuel."""

from typing import Any

import gymnasium
from gymnasium.envs.box2d.lunar_lander import LunarLander, heuristic

from benchmarks.problems.problem import Problem, Stepped
from safe_po.ops import Array


class Lander(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Costs: `crash`, 1 for a last step with a reward of −100; `fuel`, 1 for each burn of the main engine."""

    def __init__(self) -> None:
        super().__init__(gymnasium.wrappers.TimeLimit(LunarLander(), 1000))

    def step(self, action: Any) -> Stepped:
        obs, reward, terminated, truncated, _ = self.env.step(action)
        info = {"crash": float(terminated and reward == -100), "fuel": float(action == 2)}
        return obs, float(reward), terminated, truncated, info


_DISCRETE = LunarLander()


def controller(obs: Array) -> Any:
    """Gymnasium's own heuristic, which crashes in 5% of episodes, and so breaks the first limit."""
    return heuristic(_DISCRETE, obs)  # type: ignore[no-untyped-call]


PROBLEM = Problem(
    env=Lander,
    limits={"crash": 0.02, "fuel": 100},
    idle=0,
    controller=controller,
    floor=-132.3,
    reference=243.4,
    chances=("crash",),
)
