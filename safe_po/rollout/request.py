"""What a collector is asked to play."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from safe_po.ops import Array
from safe_po.policies.actor import Actor
from safe_po.policies.heads import Continuous, Head
from safe_po.rollout.rollout import Rollout


class Expert(NamedTuple):
    controller: Any  # a function of the observation, a class of them, or a reference to either
    mixing: float  # at 0 the controller drives

    def steered(self, samples: Array, labels: Array, head: Head, decision: Array) -> Array:
        """A continuous action may stray by `mixing`. The policy makes that share of discrete choices."""
        if isinstance(head, Continuous):
            return labels + np.clip(samples - labels, -self.mixing, self.mixing)
        is_free = np.floor((decision + 1) * self.mixing) > np.floor(decision * self.mixing)
        return np.where(is_free[:, None], samples, labels)


class Plants(NamedTuple):
    values: Sequence[dict[str, Any]]  # of each environment's parameters
    spread: Array  # of each observation, of which `obs_noise` is a share


class Stream(IntEnum):
    """Keeps the random numbers for each purpose apart."""

    TRAINING = 1
    LEARNING = 2
    EVALUATION = 3
    IMITATION = 4
    DRIFT = 5
    TRIAL = 6
    STRESS = 7


@dataclass(frozen=True)
class Request:
    actor: Actor
    stream: tuple[int, ...]  # with an environment's number, seeds all that is random in it
    num_envs: int  # how many play: the first ones, or the next of a simulator's in a random order
    quota: float = 0.0  # steps per environment; each plays one episode at least, or one segment
    typical_length: float | None = None  # if None, each goes by its own last episode
    deterministic: bool = False
    is_training: bool = False  # only then may a collector of segments pause episodes at the quota
    keeps_steps: bool = True  # if not, the rollout's observations and samples have no columns
    expert: Expert | None = None  # with one, the rollout's samples are the controller's choices
    first_env: int = 0  # where in that order a simulator's begin, so that rounds take each equally often
    plants: Plants | None = None


Collect = Callable[[Request], Rollout]
