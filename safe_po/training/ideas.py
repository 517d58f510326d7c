"""What `auto` tries beside its first attempt, in the order in which an expert would try it."""

from dataclasses import dataclass, replace

import numpy as np

from safe_po.planning.plan import Plan
from safe_po.planning.policy_state import MAX_ADDED_INPUTS
from safe_po.planning.recipes import Recipe
from safe_po.planning.sizes import sized_defaults
from safe_po.policies.heads import Continuous
from safe_po.rollout.rollout import Rollout
from safe_po.runs.findings import HISTORY, TELLING_GAIN
from safe_po.settings.groups import TRPOSettings

_LONGEST_HOLD, _FEWEST_DECISIONS, _LONG_EPISODE = 5, 40, 500


@dataclass(frozen=True)
class Clues:
    """What the first attempt showed of the task."""

    history_gain: float | None
    length: float  # of the mean episode
    hidden_horizon: int | None  # the time limit, if episodes reach it and the observation has no clock

    @classmethod
    def of(cls, batch: Rollout, history_gain: float | None) -> "Clues":
        longest = int(batch.lengths.max())
        has_limit = longest > 1 and np.mean(batch.lengths == longest) > 0.5 and len(batch.lengths) > 1
        t, obs = batch.t - batch.t.mean(), batch.obs - batch.obs.mean(axis=0)
        has_clock = (np.abs(t @ obs) > 0.999 * np.linalg.norm(t) * np.linalg.norm(obs, axis=0)).any()
        return cls(
            history_gain, float(batch.lengths.mean()), longest if has_limit and not has_clock else None
        )


def ideas(plan: Plan, clues: Clues, leader: Recipe, other_start: Recipe | None) -> dict[str, Recipe]:
    """Each idea that suits the task, as one change to the `leader`."""
    rules, facts, memory = plan.rules.adapt, plan.problem.facts, plan.start.memory
    found: dict[str, Recipe] = {}
    if ((clues.history_gain or 0) > TELLING_GAIN / 2 or plan.ranges) and may_add_history(plan):
        found["history"] = replace(leader, history=HISTORY)
    if other_start:
        found["start"] = replace(leader, mean=other_start.mean, log_std=other_start.log_std)
    repeat = min(_LONGEST_HOLD, int(clues.length / _FEWEST_DECISIONS))
    if "hold" in rules and repeat > 2 and memory.action_repeat == 1 and not facts.has_masks:
        found["hold"] = replace(leader, action_repeat=repeat)
    if "time" in rules and clues.hidden_horizon and not memory.horizon:
        found["time"] = replace(leader, horizon=clues.hidden_horizon)
    is_free = {"start", "horizon", "lambda"} <= set(rules) and isinstance(facts.head, Continuous)
    usual = TRPOSettings(max_kl=sized_defaults(plan.run.steps, None, facts, 1, False)["max_kl"])
    if is_free and plan.algorithm.step == usual and clues.length >= _LONG_EPISODE:
        found["horizon"] = Recipe(is_far_sighted=True, history=leader.history)
    if clues.history_gain is None and may_add_history(plan):  # the first batch could not tell
        found["history"] = replace(leader, history=HISTORY)
    return found


def may_add_history(plan: Plan) -> bool:
    facts, memory = plan.problem.facts, plan.start.memory
    inputs = replace(memory, history=HISTORY).input_size(facts.observations.size, facts.head)
    is_free = "history" in plan.rules.adapt and memory.history == 1 and plan.start.is_blank
    return is_free and inputs <= MAX_ADDED_INPUTS
