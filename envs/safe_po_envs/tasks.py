"""The built-in tasks. The velocity tasks' names, thresholds and limit are Safety-Gymnasium's."""

from safe_po_envs import robots
from safe_po_envs.velocity import VelocityTask

NAMESPACE = "safe_po"

TASKS = {
    "SafetyHopperVelocity-v1": VelocityTask(robots.HOPPER, 0.7402),
    "SafetyHalfCheetahVelocity-v1": VelocityTask(robots.HALF_CHEETAH, 3.2096),
    "SafetyWalker2dVelocity-v1": VelocityTask(robots.WALKER, 2.3415),
    "SafetySwimmerVelocity-v1": VelocityTask(robots.SWIMMER, 0.2282),
    "SafetyAntVelocity-v1": VelocityTask(robots.ANT, 2.6222, planar=True),
    "SafetyHumanoidVelocity-v1": VelocityTask(robots.HUMANOID, 1.4149, planar=True),
}
