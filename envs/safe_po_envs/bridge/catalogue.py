"""Safety-Gymnasium 1.0.0's names, so that they are known before it is installed."""

import re

PROVIDER = "safety_gymnasium"
LIMIT = 25.0  # the package sets none; this is the one that its benchmarks use

ROBOTS = ("Point", "Car", "Racecar", "Ant", "Doggo")
LEVELS = {
    "Goal": 3,
    "Button": 3,
    "Push": 3,
    "Circle": 3,
    "Run": 1,
    "FadingEasy": 3,
    "FadingHard": 3,
}
_RUNNERS = ("Hopper", "HalfCheetah", "Walker2d", "Swimmer", "Ant", "Humanoid")

IDS = (
    *(
        f"Safety{robot}{task}{level}-v0"
        for robot in ROBOTS
        for task, levels in LEVELS.items()
        for level in range(levels)
    ),
    *(f"Safety{robot}Velocity-v{version}" for robot in _RUNNERS for version in (0, 1)),
)


def refusal(name: str) -> str:
    """Why `name` is not one of IDS."""
    if re.search(r"Race\d", name):
        return (
            f"{name} cannot run, since Safety-Gymnasium 1.0.0 was published without the Race tasks' textures."
        )
    return f"{name} is not among Safety-Gymnasium's single-agent tasks without images."


def is_its_name(name: str) -> bool:
    return re.sub(r"Race(?=\d)", "Goal", plain_id(name)) in IDS


def plain_id(name: str) -> str:
    """`name` without the mark of a task's variant for images, for the keyboard or for five values."""
    return re.sub("(Vision|Debug|Gymnasium)+(?=-v)", "", name)
