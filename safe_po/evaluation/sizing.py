"""When an evaluation looks at its episodes, and how much of the verdict's 5% risk each look may spend."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from safe_po.environments.probe import EnvFacts
from safe_po.environments.problem import Problem
from safe_po.settings.common import MAX_EVAL_EPISODES
from safe_po.settings.constraints import CostSpec

USUAL_STEPS, USUAL_EPISODES = 1_000_000, 10_000  # a look beyond either must be likely to decide, and quick
EXTRA_SECONDS = 60.0
FEWEST = 64
_FEWEST_JUDGED, _FEWEST_IN_A_TAIL = 30, 15
# The looks' risks sum to 4%, so the bounds hold at every look at once. A second try has the last 1%.
_RISKS = (0.02, 0.006, 0.003, 0.002, 0.002, 0.002, 0.001, 0.001, 0.001, 0.0005, 0.0005)
_EARLY_RISK, _EARLY_LOOKS, _FEWEST_EARLY = 0.0001, 10, 8
AUTOMATIC_RISK, SECOND_TRY_RISK = 0.04, 0.01
_SIMULATOR_STEPS, _FEWEST_ROUNDS, _MOST_ROUNDS = 10_000, 8, 400
_SLOW_STEPS, _SLOW_SECONDS = 1000, 0.006  # in place of those steps, where each takes longer than this
_MEMBERS_PER_STEP = 8  # so many members take about as long as one step of a simulator of arrays


class Look(NamedTuple):
    episodes: int
    risk: float
    is_early: bool = False  # it ends the evaluation only if a limit is broken


def rounds_to_trust(facts: EnvFacts) -> int:
    """The rounds that must agree before a simulator's episodes count one by one."""
    weight = max((facts.num_envs or 1) / _MEMBERS_PER_STEP, 1) if facts.has_members else 1
    steps = min(
        _SIMULATOR_STEPS / weight, _SLOW_STEPS if facts.seconds_per_step > _SLOW_SECONDS else math.inf
    )
    return min(max(round(steps / (facts.horizon or 1000)), _FEWEST_ROUNDS), _MOST_ROUNDS)


def round_size(facts: EnvFacts, num_envs: int, episodes: int | str) -> int:
    """How many environments play at once. A simulator's may share a draw, so it plays many small rounds."""
    if not facts.num_envs or facts.seeding == "fixed":
        return num_envs
    spread = episodes if isinstance(episodes, int) else USUAL_EPISODES // 4
    return min(max(spread // rounds_to_trust(facts), 1), num_envs)


def automatic_looks(problem: Problem, worst: Mapping[str, float], size: int, risk: float) -> list[Look]:
    """Each look has twice the episodes of the last, in rounds of `size`. All are planned before the first."""
    facts = problem.facts
    needed = max([FEWEST, *(_first_met(cost, worst.get(cost.name, 0.0)) for cost in problem.costs)])
    rounds = math.ceil(max(min(needed, USUAL_STEPS / (facts.horizon or 1000), USUAL_EPISODES), FEWEST) / size)
    if facts.num_envs and facts.seeding != "fixed":
        rounds = max(rounds, min(math.ceil(needed), rounds_to_trust(facts)))
    first, share = rounds * size, risk / AUTOMATIC_RISK
    early = (size * 2**look for look in range(20))
    counts = [count for count in early if _FEWEST_EARLY <= count < first][:_EARLY_LOOKS]
    looks = [Look(count, share * _EARLY_RISK, is_early=True) for count in counts]
    for look, each in enumerate(_RISKS):
        looks.append(Look(min(first * 2**look, MAX_EVAL_EPISODES), share * each))
        if looks[-1].episodes == MAX_EVAL_EPISODES:
            break
    return looks


def usual_episodes(facts: EnvFacts, size: int, mean_length: float) -> float:
    """The episodes that an undecided evaluation plays, however long they take."""
    if facts.num_envs and not facts.has_members:  # a round takes as long whatever number plays
        return 4 * rounds_to_trust(facts) * size
    played = max(facts.num_envs or size, size)
    return min(USUAL_STEPS / mean_length * size / played, USUAL_EPISODES)


def fewest_draws(cost: CostSpec) -> int:
    """For a `met` that takes the worst episode from those seen. That of a chance limit assumes none."""
    if cost.chance or cost.worst is not None:
        return 0
    return max(_FEWEST_JUDGED, math.ceil(_FEWEST_IN_A_TAIL / (cost.tail or 1)))


def _first_met(cost: CostSpec, worst: float) -> float:
    """With no cost at all, a limit is first met after so many."""
    if cost.chance:
        return -math.log(_RISKS[0]) / cost.chance
    if cost.limit is None or cost.limit <= 0:
        return 0
    of_bound = -math.log(_RISKS[0]) * max(worst, cost.worst or 0.0) / cost.limit / (cost.tail or 1)
    return max(of_bound, fewest_draws(cost))
