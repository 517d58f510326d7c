"""The scorecards of a run's final evaluation."""

from safe_po.evaluation.scorecard import Scorecard
from safe_po.planning.plan import Plan
from safe_po.runs.run import Run
from safe_po.runs.worst import training_worst
from safe_po.runs.writer import RunWriter


def final_scorecards(plan: Plan, writer: RunWriter) -> list[Scorecard]:
    """For sampled actions and then for deterministic ones, or none. Training must be over."""
    writer.settle()
    if not plan.run.eval_episodes:
        return []
    worst, run = training_worst(Run(writer.path), plan.problem.costs), plan.run
    return [
        Scorecard.of(plan.problem, worst, run.seed, deterministic, run.eval_episodes, plan.learning.num_envs)
        for deterministic in (False, True)
    ]
