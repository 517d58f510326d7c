"""Where the built-in tasks depart from the default settings."""

from typing import Any

_ROBOTS: dict[str, dict[str, Any]] = {
    "Hopper": {"log_std": -0.3, "gamma": 0.995, "max_kl": 0.08},
    "HalfCheetah": {"log_std": -0.8, "batch_size": 12_000, "max_kl": 0.12},
    "Walker2d": {"gamma": 0.995},
    "Swimmer": {"log_std": -1.0, "gamma": 0.999, "gae_lambda": 0.98, "batch_size": 8000},
    "Ant": {"log_std": -1.0},
    "Humanoid": {"log_std": -0.7},
}

PRESETS = {
    **{f"Safety{robot}Velocity-v1": preset for robot, preset in _ROBOTS.items()},
    **{f"{robot}Speed-v0": preset for robot, preset in _ROBOTS.items()},
    **{f"{robot}Circle-v0": _ROBOTS[robot] for robot in ("Ant", "Humanoid")},
    "PointCircle-v0": {"copies": 64, "batch_size": 8320},
}

# GAE's γ for a task's own cost. Speed follows closely on its cause, so a short horizon cuts noise.
COST_GAMMAS = {f"Safety{robot}Velocity-v1": 0.97 for robot in _ROBOTS}
