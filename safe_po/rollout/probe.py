"""A short trial of an environment, before anything is trained or judged on it."""

import warnings
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from safe_po.errors import InputError, SafePOWarning
from safe_po.nets.actions import Head
from safe_po.nets.actor import Actor
from safe_po.nets.layout import Layout
from safe_po.ops import Array
from safe_po.rollout.environment import EnvSpec
from safe_po.rollout.spaces import action_head, observation_layout, observation_ranges
from safe_po.settings.constraints import OWN_COST, OWN_COST_SOURCE, Constraint
from safe_po.settings.presets import COST_GAMMAS
from safe_po_envs.batch import Copies
from safe_po_envs.bridge import catalogue
from safe_po_envs.tasks import TASKS

_SEEDING = "Call super().reset(seed=seed) in its reset, and draw every random number from self.np_random."


@dataclass(frozen=True)
class EnvFacts:
    name: str
    observations: Layout
    ranges: Array  # [2, features]: the bounds that the observation space declares
    head: Head
    horizon: int | None
    info_keys: list[str]
    own_constraint: Constraint | None

    def require_fit(self, actor: Actor) -> None:
        if actor.observations != self.observations or not actor.head.has_space_of(self.head):
            raise InputError(
                f"The policy does not fit {self.name}. It observes {actor.observations} and acts with "
                f"{actor.head}; the environment has {self.observations} and {self.head}. "
                "Use an environment with the policy's spaces."
            )


def probe(env: EnvSpec) -> EnvFacts:
    is_users = env.provider in ("user", "gymnasium")
    # Two copies, to catch what they share whatever the number of workers.
    with closing(env.open(2 if is_users else 1, contact_forces=False)) as copies:
        observations, head = observation_layout(copies.observation_space), action_head(copies.action_space)
        first = copies.reset(0, np.random.default_rng(0))
        if is_users:
            _check_seeding(copies, first, env.name)
        neutral = head.actions(head.samples(np.zeros((1, head.layout.size), np.float32)))
        keys = list(copies.step([0], neutral).infos()[0])
    ranges = observation_ranges(copies.observation_space)
    return EnvFacts(env.name, observations, ranges, head, copies.horizon, keys, _own_constraint(env, keys))


def _check_seeding(copies: Copies, first: Array, name: str) -> None:
    other, again = copies.reset(1, np.random.default_rng(1)), copies.reset(0, np.random.default_rng(0))
    if np.array_equal(first, again, equal_nan=True):
        return
    if np.array_equal(first, other) and np.array_equal(again, copies.reset(1, np.random.default_rng(2))):
        raise InputError(
            f"{name} ignores the seed, and its copies play the same starts, which would make a verdict "
            f"look surer than it is. {_SEEDING}"
        )
    message = f"{name} starts differently from one seed, so this run cannot be repeated exactly. {_SEEDING}"
    warnings.warn(message, SafePOWarning, stacklevel=1)


def _own_constraint(env: EnvSpec, info_keys: list[str]) -> Constraint | None:
    if env.task_name:
        task, gamma = TASKS[env.task_name], COST_GAMMAS.get(env.task_name)
        return Constraint(
            OWN_COST, cost=OWN_COST_SOURCE, limit=task.limit, discount=task.discount, gamma=gamma
        )
    if env.provider == catalogue.PROVIDER:
        return Constraint(OWN_COST, cost=OWN_COST_SOURCE, limit=catalogue.LIMIT)
    return Constraint(OWN_COST, cost=OWN_COST_SOURCE) if OWN_COST in info_keys else None
