"""Playing the episodes that a policy is judged on."""

import hashlib
import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

from safe_po.evaluation.scorecard import Scorecard
from safe_po.policies.actor import Actor
from safe_po.rollout.request import Collect, Request, Stream
from safe_po.rollout.rollout import Rollout
from safe_po.system.display import Display

_REPEATED_STEPS = 5000
_SECONDS_WORTH_TELLING = 10.0


class _Round(NamedTuple):
    request: Request
    cost: float
    digest: bytes
    first_digest: bytes  # of its first environment's episode


def play_out(scorecards: Sequence[Scorecard], actor: Actor, collect: Collect, display: Display) -> None:
    """Play until no scorecard wants more.

    Single environments play side by side only if their seeds decide their episodes. Otherwise one plays them
    all in turn, since several that keep a generator of their own would each play the same ones.
    """
    problem = scorecards[0].problem
    if problem.facts.num_envs:
        _fill(scorecards, actor, collect, display, by_seed=False)
        return
    by_seed = problem.facts.seeding == "followed"
    if by_seed and scorecards[0].round_size > 1:
        rounds, episodes = (
            _fill(scorecards, actor, collect, display, by_seed=True),
            max(each.episodes for each in scorecards),
        )
        if problem.has_only_built_in_costs or _follows_seeds(rounds, collect, episodes):
            return
        by_seed = False
        display.say(
            f"{problem.env.name} or a cost does not follow its seed, so one environment plays them all."
        )
    for scorecard in scorecards:
        scorecard.round_size = 1
        scorecard.clear()
    _fill(scorecards, actor, collect, display, by_seed)


def _fill(
    scorecards: Sequence[Scorecard], actor: Actor, collect: Collect, display: Display, by_seed: bool
) -> list[_Round]:
    """`by_seed` says that each episode follows from its own seed."""

    def play_round(scorecard: Scorecard) -> _Round:
        """One episode in each environment, since taking those that finish first would favour short ones."""
        first, began = scorecard.episodes, time.monotonic()
        request = Request(
            actor,
            (scorecard.seed, Stream.EVALUATION, first),
            min(scorecard.round_size, scorecard.wanted - first),
            deterministic=scorecard.deterministic,
            keeps_steps=scorecard.keeps_steps,
            first_env=first,
        )
        scorecard.add(played := collect(request), time.monotonic() - began, request if by_seed else None)
        return _Round(request, played.signals[:, 1:].sum(), _digest(played), _digest(played, 1))

    _tell_how_long(scorecards[0], display)
    rounds = list(map(play_round, scorecards))  # so that an interruption leaves each mode some episodes
    while scorecard := next((each for each in scorecards if each.is_open()), None):
        planned = scorecard.planned
        _tell_how_long(scorecard, display)
        display.begin(f"evaluating {_actions(scorecard)}", planned, "episodes", scorecard.episodes)
        while scorecard.is_open() and scorecard.planned == planned:
            rounds.append(play_round(scorecard))
            display.advance(scorecard.episodes)
    return rounds


def _actions(scorecard: Scorecard) -> str:
    return f"{'deterministic' if scorecard.deterministic else 'sampled'} actions"


def _tell_how_long(scorecard: Scorecard, display: Display) -> None:
    if (seconds := scorecard.seconds_until(scorecard.planned)) >= _SECONDS_WORTH_TELLING:
        display.say(
            f"The next verdict on {_actions(scorecard)}, after {scorecard.planned:,} episodes, will take "
            "about "
            f"{timedelta(seconds=round(seconds))}. Ctrl-C keeps the verdict so far."
        )


def _follows_seeds(rounds: list[_Round], collect: Collect, episodes: int) -> bool:
    """Play the costliest round again, and then its first episode alone, for as long as that is cheap."""
    costliest = max(rounds, key=lambda each: each.cost)
    if _digest(collect(costliest.request)) != costliest.digest:
        return False
    request = replace(costliest.request, num_envs=1)
    first = collect(request)
    repeats = min(episodes, _REPEATED_STEPS // first.steps)
    if len(first.lengths) and _digest(first) != costliest.first_digest:  # the environments share something
        return False
    return all(_digest(collect(request)) == _digest(first) for _ in range(repeats))


def _digest(played: Rollout, episodes: int | None = None) -> bytes:
    signals, final_obs = played.signals[: played.lengths[:episodes].sum()], played.final_obs[:episodes]
    return hashlib.sha256(signals.tobytes() + final_obs.tobytes()).digest()
