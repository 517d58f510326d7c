"""The scorecards of a run's final evaluation."""

from safe_po.evaluation.scorecard import Scorecard
from safe_po.planning.plan import Plan
from safe_po.runs.known_worst import training_worst, worst_rounds
from safe_po.runs.run import Run
from safe_po.runs.writer import RunWriter


def final_scorecards(plan: Plan, writer: RunWriter) -> list[Scorecard]:
    """For sampled actions and then for deterministic ones, or none. Training must be over."""
    run, worst = plan.run, {}
    if run.eval_episodes:  # first, since an interrupted evaluation is about to go, and what it saw counts
        worst = training_worst(Run(writer.path), plan.problem.costs)
    writer.settle()
    if not run.eval_episodes:
        return []
    scorecards = [
        Scorecard.of(plan.problem, worst, run.seed, deterministic, run.eval_episodes, plan.learning.num_envs)
        for deterministic in (False, True)
    ]
    rounds = worst_rounds(Run(writer.path), plan.problem.costs, plan.problem.facts.num_envs)
    for scorecard in scorecards:
        scorecard.recall_rounds(rounds)
    return scorecards
