"""Where the built-in tasks, and a start from a controller, depart from the default settings."""

from typing import Any

# For a reward that comes hundreds of steps after its cause, as a swimmer's does after a stroke. Long steps
# make it curl up and glide, which is hard to leave. `auto` tries these on any task with long episodes.
FAR_SIGHTED: dict[str, Any] = {"log_std": -1.8, "gamma": 0.9995, "gae_lambda": 0.997}
FAR_SIGHTED_STEP: dict[str, Any] = {"max_kl": 0.005, "damping": 2.0}
_SWIMMER = FAR_SIGHTED | FAR_SIGHTED_STEP | {"batch_size": 8000, "hurry": True}

PRESETS: dict[str, dict[str, Any]] = {
    "SafetySwimmerVelocity-v1": _SWIMMER,
    "SwimmerSpeed-v0": _SWIMMER,
    # Which way to walk depends on where the origin lies, so those two features sway the hidden units most.
    "AntCircle-v0": {"scaling": {"mean": 0, "std": [9] * 2 + [0.2] * 2 + [0.5] * 13 + [3] * 14}},
}

# A policy that imitates a controller has a behaviour already, and limits to keep from its first episode.
FROM_A_CONTROLLER: dict[str, Any] = {
    "log_std": None,
    "final_log_std": -4.5,
    "entropy_bonus": 0.0,
    "hurry": True,
}
