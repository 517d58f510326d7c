"""Example costs for MuJoCo robots, used as `--cost scripts/example_costs.py:torque --limit torque=50`."""

import numpy as np

from safe_po import Step


def torque(step: Step) -> float:
    """1 on a step where any motor is asked for over 80% of its range."""
    return float((np.abs(step.action) > 0.8 * step.model.actuator_ctrlrange[:, 1]).any())


def action_rate(step: Step) -> float:
    """The mean squared change of the action, which is 0 on an episode's first step."""
    return float(np.square(step.action - step.prev_action).mean())


def contact_force(step: Step) -> float:
    """1 on a step where the force on any body is over three times the robot's weight."""
    weight = step.model.body_mass.sum() * np.linalg.norm(step.model.opt.gravity)
    forces = step.data.cfrc_ext[1:, 3:]  # a row per body after the world: torque, then force
    return float(np.linalg.norm(forces, axis=1).max() > 3 * weight)


def fall(step: Step) -> float:
    """1 if the episode ends in a fall. For at most 5% of episodes: `--limit fall=0.05 --worst fall=1`."""
    return float(step.terminated)
