"""Judging a policy on fresh episodes."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from typing import Annotated, Any

from pydantic import Field

from safe_po.evaluation.sampled import fill
from safe_po.evaluation.scorecard import Scorecard
from safe_po.planning.replay import plan_replay
from safe_po.rollout.workers import open_workers, worker_count
from safe_po.runs.results import Evaluation
from safe_po.runs.run import Run
from safe_po.settings.common import MAX_EVAL_EPISODES
from safe_po.settings.constraints import Constraint
from safe_po.settings.fields import Count, checked
from safe_po.system.display import open_display


def evaluate(
    run: Run | str | PathLike[str],
    *,
    episodes: int = 100,
    deterministic: bool = False,
    best: bool = False,
    seed: int | None = None,
    env: Any = None,
    env_arg: Any = None,
    max_episode_steps: int | None = None,
    constraints: Sequence[Constraint] | None = None,
    cost: Any = None,
    limit: Any = None,
    discount: Any = None,
    worst: Any = None,
    metric: Any = None,
    network: Any = None,
    workers: int | None = None,
    quiet: bool = False,
) -> Evaluation:
    """Judge a run's last policy, or its `best`, on fresh episodes. This imports the code that the run names.

    Nothing is stored. The environment, the constraints and the seed are the run's, unless given here.
    """
    episodes = checked("--episodes", Annotated[Count, Field(le=MAX_EVAL_EPISODES)], episodes)
    given = {"env": env, "env_arg": env_arg, "seed": seed, "max_episode_steps": max_episode_steps}
    given |= {"constraints": constraints, "cost": cost, "limit": limit, "discount": discount, "worst": worst}
    plan = plan_replay(
        run, best, given | {"metric": metric, "network": network, "workers": workers}, episodes
    )
    num_envs = plan.num_envs
    scorecard = Scorecard(plan.problem, plan.settings.seed, deterministic)
    with (
        open_workers(plan.problem, num_envs, worker_count(plan.settings.workers, num_envs)) as collect,
        open_display(quiet) as display,
    ):
        fill(scorecard, plan.actor, collect, episodes, num_envs, display)
    return replace(scorecard.result(plan.largest_step_costs), best=bool(best))
