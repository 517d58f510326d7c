"""Playing the episodes that a policy is judged on, and checking that they are independent draws."""

import hashlib
from dataclasses import replace
from typing import NamedTuple

from safe_po.acting.actor import Actor
from safe_po.evaluation.scorecard import Scorecard
from safe_po.rollout.request import Collect, Request, Stream
from safe_po.rollout.rollout import Rollout
from safe_po.runs.results import Evaluation
from safe_po.system.display import Display

_REPEATED_STEPS = 5000


class _Round(NamedTuple):
    request: Request
    cost: float
    digest: bytes


def play_out(
    scorecard: Scorecard, actor: Actor, collect: Collect, num_envs: int, display: Display
) -> Evaluation:
    """Episodes that their seeds decide are independent. Any others are played by one environment in turn,
    since several that keep a counter or a generator of their own would each play the same ones.
    """
    problem = scorecard.problem
    if problem.facts.num_envs:  # a simulator's environments are told apart by the probe
        _fill(scorecard, actor, collect, num_envs, display)
        return scorecard.result()
    if problem.facts.seeding == "followed" and num_envs > 1:
        rounds = _fill(scorecard, actor, collect, num_envs, display)
        if problem.has_only_built_in_costs or _follows_seeds(rounds, collect, scorecard.episodes):
            return scorecard.result()
        display.say(
            f"{problem.env.name} or a cost does not follow its seed, so one environment plays them all."
        )
        scorecard.clear()
    _fill(scorecard, actor, collect, 1, display)
    return scorecard.result()


def _fill(
    scorecard: Scorecard, actor: Actor, collect: Collect, num_envs: int, display: Display
) -> list[_Round]:
    rounds, deterministic = [], scorecard.deterministic
    while (done := scorecard.episodes) < (wanted := scorecard.wanted):
        display.begin(
            f"evaluating {'deterministic' if deterministic else 'sampled'} actions", wanted, "episodes", done
        )
        # In rounds of one episode per environment: taking those that finish first would favour short ones.
        for first in range(done, wanted, num_envs):
            stream = (scorecard.seed, Stream.EVALUATION, first)
            count = min(num_envs, wanted - first)
            request = Request(actor, stream, count, deterministic=deterministic, keeps_steps=False)
            scorecard.add(played := collect(request))
            rounds.append(_Round(request, played.signals[:, 1:].sum(), _digest(played)))
            display.advance(scorecard.episodes)
    return rounds


def _follows_seeds(rounds: list[_Round], collect: Collect, episodes: int) -> bool:
    """Play the costliest round again, and then one episode over and over, for as long as that is cheap."""
    costliest = max(rounds, key=lambda each: each.cost)
    if _digest(collect(costliest.request)) != costliest.digest:
        return False
    request = replace(costliest.request, num_envs=1)
    first = collect(request)
    repeats = min(episodes, _REPEATED_STEPS // first.steps)
    return all(_digest(collect(request)) == _digest(first) for _ in range(repeats))


def _digest(played: Rollout) -> bytes:
    return hashlib.sha256(played.signals.tobytes() + played.final_obs.tobytes()).digest()
