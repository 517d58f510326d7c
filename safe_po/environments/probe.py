"""A short trial of an environment, before anything is trained or judged on it."""

import warnings
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from safe_po.acting.actor import Actor, Head
from safe_po.acting.layout import Layout
from safe_po.environments.spaces import action_head, observation_layout, observation_ranges
from safe_po.environments.spec import EnvSpec
from safe_po.ops import Array
from safe_po.settings.constraints import OWN_COST, OWN_COST_SOURCE, Constraint
from safe_po.settings.presets import COST_GAMMAS
from safe_po.system.errors import InputError, SafePOWarning
from safe_po.system.references import INFO_PREFIX
from safe_po_envs.batch import Envs
from safe_po_envs.bridge import catalogue
from safe_po_envs.step import as_number
from safe_po_envs.tasks import TASKS

_TRIAL_STEPS = 2
_SEEDING = "Call super().reset(seed=seed) in its reset, and draw every random number from self.np_random."


@dataclass(frozen=True)
class EnvFacts:
    name: str
    observations: Layout
    ranges: Array  # [2, features]: the bounds that the observation space declares
    head: Head
    horizon: int | None
    info_keys: list[str]
    own_constraints: list[Constraint]

    def require_fit(self, actor: Actor) -> None:
        if actor.observations != self.observations or not actor.head.has_space_of(self.head):
            raise InputError(
                f"The policy does not fit {self.name}. It observes {actor.observations} and acts with "
                f"{actor.head}; the environment has {self.observations} and {self.head}. "
                "Use an environment with the policy's spaces."
            )


def probe(env: EnvSpec) -> EnvFacts:
    is_users = env.provider in ("user", "gymnasium")
    # Two, to catch what they share whatever the number of workers.
    with closing(env.open(2 if is_users else 1, contact_forces=False)) as envs:
        observations, head = observation_layout(envs.observation_space), action_head(envs.action_space)
        neutral = head.actions(head.samples(np.zeros((1, head.layout.size), np.float32)))
        if is_users:
            _check_seeding(envs, neutral, env.name)
        envs.reset(0, np.random.default_rng(0))
        keys = list(envs.step([0], neutral).infos()[0])
    ranges = observation_ranges(envs.observation_space)
    return EnvFacts(env.name, observations, ranges, head, envs.horizon, keys, _own_constraints(env, keys))


def _check_seeding(envs: Envs, action: Array, name: str) -> None:
    def start(index: int, seed: int) -> Array:
        return envs.reset(index, np.random.default_rng(seed))

    def play(index: int, obs: Array) -> bytes:
        seen = [obs]
        for _ in range(_TRIAL_STEPS):
            outcome = envs.step([index], action)
            seen += outcome.obs[0], outcome.reward, np.array([as_number(outcome.infos()[0].get(OWN_COST))])
            if outcome.terminated[0] or outcome.truncated[0]:
                break
        return np.concatenate(seen).tobytes()

    first, other = play(0, start(0, 0)), play(1, start(1, 1))
    starts = start(0, 0), start(1, 2)  # both before any step, which shows a generator that they share
    again, other_again = play(0, starts[0]), play(1, starts[1])
    if first == again:
        return
    harm = "plays differently from one seed, so results cannot be repeated, and may depend on --workers"
    if (first, again) == (other, other_again):
        harm = "ignores its seed and its instances play the same episodes, so a verdict looks too sure"
    warnings.warn(f"{name} {harm}. {_SEEDING}", SafePOWarning, stacklevel=1)


def _own_constraints(env: EnvSpec, info_keys: list[str]) -> list[Constraint]:
    if env.task_name:
        task, gamma = TASKS[env.task_name], COST_GAMMAS.get(env.task_name)
        return [
            Constraint(name, cost=INFO_PREFIX + name, limit=limit, discount=task.discount, gamma=gamma)
            for name, limit in task.limits.items()
        ]
    if env.provider == catalogue.PROVIDER:
        return [Constraint(OWN_COST, cost=OWN_COST_SOURCE, limit=catalogue.LIMIT)]
    return [Constraint(OWN_COST, cost=OWN_COST_SOURCE)] if OWN_COST in info_keys else []
