"""Episodes -> verdicts."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from safe_po.environments.metrics import reported, warn_of_unreported
from safe_po.environments.problem import Problem
from safe_po.ops import Array
from safe_po.ops.verdict import judge, mean_interval, unseen_share
from safe_po.ops.violations import longest_stretches
from safe_po.rollout.collector import Rollout
from safe_po.runs.results import ConstraintResult, Evaluation, MetricResult, ReturnResult
from safe_po.settings.common import MAX_EVAL_EPISODES
from safe_po.settings.constraints import CostSpec
from safe_po.system.errors import SafePOError

_FEW_EPISODES = 30


class Scorecard:
    """Keeps each episode's totals, and none of its steps."""

    def __init__(self, problem: Problem, seed: int, deterministic: bool) -> None:
        self._costs, self._metrics, self._info_keys = problem.costs, problem.metrics, problem.facts.info_keys
        self.seed, self.deterministic = seed, deterministic
        self._totals: list[tuple[Array, ...]] = []
        self._stretches = np.zeros(len(self._costs), dtype=int)
        self.episodes = 0

    def add(self, played: Rollout) -> None:
        discounted = played.episode_costs([cost.discount for cost in self._costs])
        self._totals.append(
            (played.returns(), discounted, played.episode_costs(), played.lengths, played.metrics)
        )
        self._stretches = np.maximum(self._stretches, longest_stretches(played.signals[:, 1:], played.t))
        self.episodes += len(played.lengths) + len(played.diverged_lengths)

    def result(self, largest_step_costs: Mapping[str, float]) -> Evaluation:
        returns, costs, undiscounted, lengths, metrics = map(np.concatenate, zip(*self._totals, strict=True))
        diverged = self.episodes - len(returns)
        if not len(returns):
            raise SafePOError(
                "The simulation diverged in every evaluation episode, so nothing shows the policy safe."
            )
        warn_of_unreported(self._metrics, metrics, self._info_keys, "the evaluation")
        return Evaluation(
            episodes=self.episodes,
            mode="deterministic" if self.deterministic else "stochastic",
            seed=self.seed,
            diverged=diverged,
            return_=ReturnResult(**_summary(returns)),
            metrics={
                name: MetricResult(**_summary(values))
                for name, values in reported(self._metrics, metrics).items()
            },
            lengths=lengths.tolist(),
            constraints={
                spec.name: judge_constraint(
                    spec, values, plain, int(stretch), largest_step_costs.get(spec.name), diverged
                )
                for spec, values, plain, stretch in zip(
                    self._costs, costs.T, undiscounted.T, self._stretches, strict=True
                )
            },
        )


def judge_constraint(
    spec: CostSpec,
    values: Array,
    undiscounted: Array,
    longest_stretch: int,
    largest_step_cost: float | None,
    diverged: int,
) -> ConstraintResult:
    known = max((value for value in (spec.worst, largest_step_cost) if value is not None), default=-np.inf)
    judgement = judge(values, spec.limit, known)
    verdict, mean, count = judgement.verdict, float(values.mean()), len(values)
    notes = []
    if verdict == "not met" and spec.limit is not None:
        notes.append(f"The mean is {mean - spec.limit:.4g} over the limit.")
    if not values.any():
        notes.append(f"No cost in {count} episodes, so under {unseen_share(count):.2%} of episodes have any.")
    if verdict == "undecided" and not values.any() and spec.limit == 0:
        notes.append("No sample can prove a limit of 0.")
    elif verdict == "undecided" and not values.any() and judgement.worst == 0:
        notes.append(
            f"Its size is unknown: declare the most that an episode can cost with --worst {spec.name}=B."
        )
    elif (judgement.episodes_needed or 0) > MAX_EVAL_EPISODES:
        notes.append(f"The mean is too close to the limit for {MAX_EVAL_EPISODES:,} episodes to decide.")
    elif judgement.episodes_needed:
        notes.append(f"About {judgement.episodes_needed:,} episodes would decide it.")
    if spec.worst is not None and judgement.worst > spec.worst:
        notes.append(f"A cost of {judgement.worst:.4g} was seen, over the declared worst of {spec.worst:g}.")
    if verdict == "met" and spec.worst is None and count < _FEW_EPISODES:
        notes.append(f"Under {_FEW_EPISODES} episodes may miss the worst, so this is less than 95% sure.")
    if diverged and verdict == "met":
        verdict = "undecided"
        notes.append("Episodes that diverged cannot count as safe.")
    return ConstraintResult(
        limit=spec.limit,
        mean=mean,
        ci=(judgement.lower, judgement.upper),
        violation_rate=None if spec.limit is None else float((values > spec.limit).mean()),
        verdict=verdict,
        worst=judgement.worst,
        worst_declared=judgement.worst == spec.worst,
        episodes_needed=judgement.episodes_needed,
        note="\n".join(notes),
        discount=spec.discount,
        undiscounted_mean=float(undiscounted.mean()),
        longest_stretch=longest_stretch,
        values=values.tolist(),
    )


def _summary(values: Array) -> dict[str, Any]:
    return {"mean": float(values.mean()), "ci": mean_interval(values), "values": values.tolist()}
