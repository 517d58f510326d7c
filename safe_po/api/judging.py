"""Playing a stored policy's evaluation, and writing its steps."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

from safe_po.evaluation.sampled import play_out
from safe_po.evaluation.scorecard import Scorecard
from safe_po.planning.replay import ReplayPlan, on_plant
from safe_po.rollout.episode_seeds import episode_request
from safe_po.rollout.rollout import Rollout
from safe_po.rollout.workers import open_collector, open_workers, worker_count
from safe_po.runs import files
from safe_po.runs.known_worst import worst_rounds
from safe_po.runs.results import Evaluation, withheld
from safe_po.system.display import open_display
from safe_po.system.errors import SafePOError

_CHOSEN = "One chosen episode gives no verdict."


def judge(
    plan: ReplayPlan, scorecard: Scorecard, best: bool, quiet: bool, trace: Path | None = None
) -> Evaluation:
    scorecard.keeps_steps = trace is not None
    workers = worker_count(plan.settings.workers, plan.num_envs, plan.problem.facts)
    scorecard.recall_rounds(worst_rounds(plan.run, plan.as_trained, plan.problem.facts.num_envs))
    try:
        with open_workers(plan.problem, plan.num_envs, workers) as collect, open_display(quiet) as display:
            play_out([scorecard], plan.actor, on_plant(plan, collect), display)
    except KeyboardInterrupt:
        if not scorecard.episodes:
            raise
    return _result(plan, scorecard, best, trace)


def replay_episode(
    plan: ReplayPlan, seed: int, deterministic: bool, best: bool, trace: Path | None
) -> Evaluation:
    """Play again the one episode that has this seed."""
    request = episode_request(plan.actor, seed, deterministic)
    scorecard = Scorecard.of(plan.problem, {}, request.stream[0], deterministic, 1, 1)
    scorecard.keeps_steps = trace is not None
    with closing(open_collector(plan.problem, [request.num_envs - 1])) as collector:
        scorecard.add(on_plant(plan, collector.collect)(request), request=request)
    result = _result(plan, scorecard, best, trace)
    return replace(
        result, constraints={name: withheld(each, _CHOSEN) for name, each in result.constraints.items()}
    )


def _result(plan: ReplayPlan, scorecard: Scorecard, best: bool, trace: Path | None) -> Evaluation:
    result = scorecard.result()
    if trace:
        from safe_po.rollout.log_table import as_table  # pandas is slow to import

        played = Rollout.join(scorecard.played)
        table = as_table(played, plan.problem, plan.actor.head, result.seeds or range(len(played.lengths)))
        try:
            trace.parent.mkdir(parents=True, exist_ok=True)
            files.write_whole(trace, table.to_csv(index=False, lineterminator="\n").encode())
        except OSError as error:
            raise SafePOError(f"Cannot write {trace}: {error.strerror}. Choose another --trace.") from error
    return replace(result, best=bool(best), shield_removed=plan.actor.shielded and not result.shield)
