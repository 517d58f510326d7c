"""What a collector is asked to play."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

from safe_po.acting.actor import Actor
from safe_po.rollout.coach import Coach
from safe_po.rollout.rollout import Rollout


class Stream(IntEnum):
    """Keeps the random numbers for each purpose apart."""

    TRAINING = 1
    LEARNING = 2
    EVALUATION = 3
    IMITATION = 4
    DRIFT = 5


@dataclass(frozen=True)
class Request:
    actor: Actor
    stream: tuple[int, ...]  # with an environment's number, seeds all that is random in it
    num_envs: int  # how many play: the first ones, or the next of a simulator's in a random order
    quota: float = 0.0  # steps per environment; each plays one episode at least, unless they run on
    typical_length: float | None = None  # if None, each goes by its own last episode
    deterministic: bool = False
    runs_on: bool = False  # episodes pause at the quota, and go on in the next such request
    keeps_steps: bool = True  # if not, the rollout's observations and samples have no columns
    coach: Coach | None = None  # with one, the rollout's samples are the controller's choices
    first_env: int = 0  # where in that order a simulator's begin, so that rounds take each equally often


Collect = Callable[[Request], Rollout]
