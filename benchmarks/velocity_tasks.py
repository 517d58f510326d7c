"""The built-in velocity tasks against Safety-Gymnasium's own, one step at a time from the same state."""

import argparse
from contextlib import closing

import numpy as np

from safe_po_envs import SafetyGymnasiumEnv
from safe_po_envs.bridge.catalogue import IDS
from safe_po_envs.bridge.client import Remote
from safe_po_envs.robots import Array
from safe_po_envs.single import TaskEnv
from safe_po_envs.tasks import TASKS

STEPS_BETWEEN_PUSHES = 20


def differences(task: str, steps: int, margin_scale: float) -> Array:
    """A row per step: the gap in reward and in the observation, and whether cost and termination differ."""
    ours, rng, rows = TaskEnv(task), np.random.default_rng(0), []
    ours.model.geom_margin[:] *= margin_scale
    with closing(SafetyGymnasiumEnv(task)) as theirs:
        set_their_state = Remote(theirs, ()).set_state
        ours.reset(seed=0)
        for step in range(steps):
            qpos, qvel = ours.data.qpos.copy(), ours.data.qvel.copy()
            if step % STEPS_BETWEEN_PUSHES == 0:  # or random actions would seldom reach the threshold
                qvel[0] = rng.uniform(0, 2) * TASKS[task].arguments["threshold"]
            # Both are reset, so that neither solver starts from the last step's forces.
            for env, set_state in ((ours, ours.set_state), (theirs, set_their_state)):
                env.reset(seed=0)
                set_state(qpos, qvel)
            space = ours.action_space
            action = rng.uniform(space.low, space.high).astype(np.float32)  # type: ignore[attr-defined]
            (obs, reward, fell, _, info), other = ours.step(action), theirs.step(action)
            gaps = abs(reward - other[1]), np.abs(obs - other[0]).max()
            rows.append((*gaps, info["cost"] != other[4]["cost"], fell != other[2], info["cost"], fell))
            if fell:
                ours.reset(seed=int(rng.integers(2**31)))
    return np.array(rows, dtype=np.float64)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=3000, help="random actions per robot")
    parser.add_argument(
        "--margin-scale", type=float, default=1.0, help="multiplies our geoms' contact margins"
    )
    options = parser.parse_args()
    print("task | reward: median, worst | observation: median, worst | costs that differ | ends that differ")
    for task in (name for name in TASKS if name in IDS):
        reward, obs, *flags = differences(task, options.steps, options.margin_scale).T
        cost_differs, end_differs, costly, ends = (int(column.sum()) for column in flags)
        gaps = (f"{np.median(gap):.0e}, {gap.max():.0e}" for gap in (reward, obs))
        print(task, *gaps, f"{cost_differs} ({costly} costly)", f"{end_differs} ({ends} falls)", sep=" | ")
