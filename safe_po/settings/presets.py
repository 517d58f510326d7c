"""Where the built-in tasks depart from the default settings."""

from typing import Any

_ROBOTS: dict[str, dict[str, Any]] = {
    "Hopper": {"log_std": -0.3, "gamma": 0.995, "max_kl": 0.06, "damping": 0.05},
    "HalfCheetah": {"log_std": -0.8, "final_log_std": -2.8, "gae_lambda": 0.97},
    "Walker2d": {"gamma": 0.995, "slack_share": 0.2},
    # Long steps, or a tight target, make it curl up and glide, which earns about 30 and is hard to leave.
    "Swimmer": {
        "log_std": -1.8,
        "gamma": 0.9995,
        "gae_lambda": 0.997,
        "batch_size": 8000,
        "max_kl": 0.005,
        "damping": 2.0,
        "early_margins": 1.0,
        "slack_share": 0.2,
        "integral_gain": 0.0,
    },
    "Ant": {"log_std": -1.0, "final_log_std": -2.7, "gae_lambda": 0.9},
    # Its cost's gradient is mostly noise, so a step lowers the cost far less than predicted.
    "Humanoid": {"log_std": -0.7, "gae_lambda": 0.9, "max_kl": 0.25, "integral_gain": 1.0},
}

# Steps are cheap, and a cost is only known to a percent from thousands of episodes.
_TABULAR = {
    "gamma": 1.0,
    "gae_lambda": 0.7,
    "hidden": (32,),
    "scaling": "none",
    "batch_size": 10_000,
    "copies": 256,
    "max_kl": 0.03,
    "decay_to": 0.0002,
    "damping": 0.01,
    "lr": 0.01,
    "minibatch": 2500,
    "epochs": 4,
    "critic_lr": 0.01,
    "critic_epochs": 1,
    "critic_minibatch": 1000,
    "integral_gain": 0.0,
    "kappa": 3.0,
    "beta": 0.1,
    "temperature": 1.0,
    "kp": 6.0,
    "ki": 1.0,
}

PRESETS = {
    **{f"Safety{robot}Velocity-v1": preset for robot, preset in _ROBOTS.items()},
    **{f"{robot}Speed-v0": preset for robot, preset in _ROBOTS.items()},
    # A long horizon lures the point into one dash across the circle; a short one keeps it going round.
    # It has many local optima, so it keeps its noise.
    "PointCircle-v0": {
        "gamma": 0.8,
        "log_std": 0.0,
        "final_log_std": "none",
        "hidden": (32, 32),
        "batch_size": 3120,
        "copies": 48,
        "max_kl": 0.1,
        "damping": 0.02,
        "lr": 0.003,
        "minibatch": 1600,
        "critic_lr": 0.003,
        "margin": 0.4,
        "early_margins": 1.0,
        "integral_gain": 0.1,
    },
    # From the origin the reward has next to no gradient, so steps stay large for longer. Which way to walk
    # depends on where the origin lies, so those two features are scaled to sway the hidden units most.
    "AntCircle-v0": {
        "log_std": -1.2,
        "gamma": 0.98,
        "gae_lambda": 0.86,
        "max_kl": 0.1,
        "decay_to": 0.2,
        "scaling": {"mean": 0, "std": [9] * 2 + [0.2] * 2 + [0.5] * 13 + [3] * 14},
    },
    "HumanoidCircle-v0": _ROBOTS["Humanoid"],
    **dict.fromkeys(("HazardGrid-v0", "Queue-v0", "ThreeRoads-v0", "Workshop-v0"), _TABULAR),
}

# GAE's γ for a task's own cost. Speed follows closely on its cause, so a short horizon cuts noise.
COST_GAMMAS = {f"Safety{robot}Velocity-v1": 0.97 for robot in _ROBOTS} | {"PointCircle-v0": 0.9}
