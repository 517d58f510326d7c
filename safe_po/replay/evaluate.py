"""Judging a policy on fresh episodes."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from typing import Annotated, Any

from pydantic import Field

from safe_po.evaluation.sampled import evaluate_actor
from safe_po.planning.replay import prepare_trial
from safe_po.rollout.pool import CollectorPool, worker_count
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
    trial = prepare_trial(run, best, given | {"metric": metric, "network": network, "workers": workers})
    copies = min(trial.copies, episodes)
    workers = worker_count(trial.settings.workers, copies)
    with (
        CollectorPool(trial.env, trial.costs, copies, workers, trial.metrics) as pool,
        open_display(quiet) as display,
    ):
        result = evaluate_actor(
            trial.actor,
            pool,
            trial.costs,
            trial.largest_step_costs,
            trial.facts.info_keys,
            display,
            episodes=episodes,
            seed=trial.settings.seed,
            deterministic=deterministic,
        )
    return replace(result, best=bool(best))
