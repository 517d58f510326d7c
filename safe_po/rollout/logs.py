"""Logged episodes: which paths name a log, and how its episodes become a rollout."""

from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from safe_po.environments.costs import CostMeter, info_key
from safe_po.environments.problem import Problem
from safe_po.ops import Array
from safe_po.policies.heads import Continuous, Discrete, Head
from safe_po.policies.masks import are_allowed, masks_in, observes_mask
from safe_po.policies.memory import Memory
from safe_po.rollout.rollout import Rollout
from safe_po.settings.constraints import SHIELD_SOURCE, CostSpec
from safe_po.system import paths
from safe_po.system.errors import InputError
from safe_po_envs.batch import Outcome

MAX_NUMBERS = 100_000_000  # in one log
_ROUNDING = 1e-4  # of the range: a spreadsheet may round an action on its bound past it


class LoggedEpisode(NamedTuple):
    """It has T steps. NaN stands for an empty cell."""

    obs: Array  # [T or T + 1, features], flat
    actions: Array  # [T, actions], in the environment's units
    rewards: Array
    costs: dict[str, Array]  # those that the log has, by their constraints' names
    terminated: bool
    masks: Array | None
    where: Callable[[int], str]  # a step's place in the log, in words


def log_path(given: Any) -> Path | None:
    """The table or the Minari dataset that `given` names. None for anything else, such as a run."""
    if not isinstance(given, str | PathLike):
        return None
    path = paths.here(Path(given).expanduser())
    is_table = path.suffix.lower() in (".csv", ".tsv") and not path.is_dir()
    is_dataset = any((folder / "metadata.json").is_file() for folder in (path, path / "data"))
    return path.resolve() if is_table or is_dataset else None


def as_rollout(episodes: Sequence[LoggedEpisode], problem: Problem, head: Head, memory: Memory) -> Rollout:
    """The episodes as a policy with that head and memory would have seen them."""
    if memory.action_repeat > 1 or problem.critic_info:
        raise InputError(
            "A log holds neither repeated actions nor info. Leave out --action-repeat and --critic-info."
        )
    return Rollout.join([_rollout(episode, problem, head, memory) for episode in episodes])


def _rollout(episode: LoggedEpisode, problem: Problem, head: Head, memory: Memory) -> Rollout:
    count, where = len(episode.rewards), episode.where
    if count > ((horizon := problem.facts.horizon) or count) and not problem.facts.is_horizon_a_guess:
        raise InputError(
            f"{where(horizon or 0)} lies past the time limit of {horizon:,} steps. Split its episode, or "
            "raise --max-episode-steps."
        )
    # Without the last observation, the one before stands in.
    obs = episode.obs[np.minimum(np.arange(count + 1), len(episode.obs) - 1)]
    for name, values in {"observation": obs, "action": episode.actions, "reward": episode.rewards}.items():
        for step in np.argwhere(~np.isfinite(values))[:1, 0]:
            raise InputError(f"{where(step)} has no finite {name}. Fill it in, or remove that episode.")
    actions, masks = _actions(episode, head), _masks(episode, problem)
    samples = head.samples_of(actions)
    if isinstance(head, Continuous) and head.squashed:  # on a bound, a sample would be infinite
        samples = samples.clip(-5, 5)
    if isinstance(head, Discrete) and masks.size:
        for step in np.flatnonzero(~are_allowed(samples, masks, head))[:1]:
            raise InputError(f"{where(step)} has an action that its mask forbids. Correct one of them.")
    costs = np.column_stack(
        [_cost(spec, episode, obs, actions, problem) for spec in problem.costs] or [np.zeros((count, 0))]
    )
    names = [spec.name for spec in problem.costs]
    inputs = _inputs(obs, samples, costs[:, list(map(names.index, memory.cost_names))], head, memory)
    return Rollout(
        obs=inputs[:-1],
        samples=samples,
        signals=np.column_stack((episode.rewards, costs)),
        masks=masks,
        applied=actions.reshape(count, -1)[:, : None if problem.env.shield else 0],
        lengths=np.array([count]),
        terminated=np.array([episode.terminated]),
        final_obs=inputs[-1:],
        metrics=np.full((1, len(problem.metrics)), np.nan),
        diverged_lengths=np.zeros(0, int),
    )


def _actions(episode: LoggedEpisode, head: Head) -> Array:
    given = episode.actions
    if isinstance(head, Continuous):
        low, high, slack = head.low.ravel(), head.high.ravel(), _ROUNDING * head.half_range.ravel()
        is_wrong = (given < low - slack) | (given > high + slack)
    else:
        low = np.array(head.layout.starts)
        high = low + head.layout.counts - 1
        is_wrong = (given < low) | (given > high) | (given != given.round())
    for step, place in np.argwhere(is_wrong)[:1]:
        raise InputError(
            f"{episode.where(step)} has action.{place} = {given[step, place]:g}, which is out of bounds. "
            f"Give {'a' if isinstance(head, Continuous) else 'a whole'} number from {low[place]:g} to "
            f"{high[place]:g}, in the environment's units."
        )
    return np.asarray(given.clip(low, high).astype(head.layout.dtype).reshape(-1, *head.layout.shape))


def _masks(episode: LoggedEpisode, problem: Problem) -> Array:
    facts, count = problem.facts, len(episode.rewards)
    if not facts.has_masks:
        return np.zeros((count, 0), bool)
    if episode.masks is not None:
        return episode.masks[:count] != 0
    if observes_mask(facts.observations, facts.head):
        return np.array(masks_in(episode.obs[:count], facts.observations), bool).reshape(count, -1)
    return np.ones((count, facts.head.layout.size), bool)


def _cost(spec: CostSpec, episode: LoggedEpisode, obs: Array, actions: Array, problem: Problem) -> Array:
    """As logged. The cost's function fills in what the log lacks."""
    t = np.arange(len(actions))
    logged = episode.costs.get(spec.name, np.full(len(t), np.nan))
    if np.isfinite(logged).all():
        return logged
    if spec.cost == SHIELD_SOURCE or spec.limit is None:  # nothing is learnt from it
        return np.nan_to_num(logged, posinf=0, neginf=0)
    if info_key(spec) or np.isinf(logged).any():
        raise InputError(
            f"{episode.where(int(np.isfinite(logged).argmin()))} has no finite cost.{spec.name}. Give that "
            "cost at every step, with 0 where there is none."
        )
    is_last, never = t == t[-1], np.zeros(len(t), bool)
    ends = is_last & episode.terminated, is_last & (not episode.terminated)
    outcome = Outcome(obs[1:], episode.rewards, *ends, never, {}, lambda: [{} for _ in t])
    meter = CostMeter([spec], problem.facts.observations, lambda index: (None, None, None), [0], probed=False)
    try:
        computed = meter.measure_episode(obs[:-1], actions, outcome)
    except InputError as error:
        raise InputError(
            f"{episode.where(0)} lacks cost.{spec.name}, and its function failed on the log, which has no "
            f"info and no physics. Add that column. {error}"
        ) from error
    return np.where(np.isnan(logged), computed[:, 0], logged)


def _inputs(obs: Array, samples: Array, costs: Array, head: Head, memory: Memory) -> Array:
    if not memory.adds_inputs:
        return obs
    state, rows = np.zeros((1, memory.state_size(obs.shape[1], head))), []
    for t in range(len(obs)):
        rows.append(memory.inputs(obs[[t]], state, costs[[t - 1]], head))  # the first step reads no cost
        if t < len(samples):
            state = memory.advance(rows[-1], state, samples[[t]], head)[1]
    return np.concatenate(rows)
