"""Judging a policy on fresh episodes."""

import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from safe_po.api.controllers import as_run, judge_controller
from safe_po.api.judging import judge, replay_episode
from safe_po.evaluation.scorecard import Scorecard
from safe_po.evaluation.sizing import SECOND_TRY_RISK
from safe_po.planning.replay import ReplayPlan, is_own_problem, plan_replay
from safe_po.runs import files, verdicts
from safe_po.runs.known_worst import training_worst
from safe_po.runs.lock import FolderLock
from safe_po.runs.results import Evaluation
from safe_po.runs.standing import basis_of
from safe_po.settings.common import MAX_EVAL_EPISODES, Episodes
from safe_po.settings.constraints import Constraint
from safe_po.settings.fields import Whole, checked
from safe_po.settings.functions import is_controller
from safe_po.system.errors import InputError


def evaluate(
    run: Any,
    *,
    episodes: int | str | None = None,
    episode: int | str | None = None,
    plant: Any = None,
    deterministic: bool = False,
    best: bool = False,
    seed: int | None = None,
    env: Any = None,
    env_arg: Any = None,
    max_episode_steps: int | None = None,
    constraints: Sequence[Constraint] | None = None,
    cost: Any = None,
    limit: Any = None,
    chance: Any = None,
    tail: Any = None,
    discount: Any = None,
    worst: Any = None,
    metric: Any = None,
    network: Any = None,
    shield: Any = None,
    workers: int | None = None,
    save: bool = False,
    trace: str | PathLike[str] | None = None,
    out: str | PathLike[str] | None = None,
    config: Any = None,
    overwrite: bool = False,
    quiet: bool = False,
) -> Evaluation:
    """Judge a run's last policy, its `best`, or a controller, on fresh episodes. This imports the run's code.

    The environment, the constraints and the seed are the run's, unless given here. `episodes` is 100, or
    "auto" for a controller. `episode` plays only the one with that seed, or the "worst" that the run's own
    evaluation saw. `plant` sets parameters, as `stress` varies them. `trace` names a CSV file for every step.

    Nothing is stored, unless `save` keeps the result in the run, or `out` names a folder for a controller's
    run. `config` gives a controller the problem and the episodes of that run. After Ctrl-C, it judges the
    episodes so far.
    """
    episodes = ("auto" if is_controller(run) else 100) if episodes is None else episodes
    if not (episodes := checked("--episodes", Episodes, episodes)):
        raise InputError("--episodes cannot be 0. Give 1 or more, or auto.")
    if (save or out is not None) and (episode is not None or plant):
        raise InputError(
            "A result for one --episode or another --plant is not stored. Leave out --save and --out."
        )
    traced = None if trace is None else files.free_path(trace, ".csv", overwrite, "--trace")
    given = {"env": env, "env_arg": env_arg, "seed": seed, "max_episode_steps": max_episode_steps}
    given |= {"constraints": constraints, "cost": cost, "limit": limit, "discount": discount, "worst": worst}
    given |= {
        "metric": metric,
        "network": network,
        "workers": workers,
        "chance": chance,
        "tail": tail,
        "shield": shield,
    }
    given |= {"plant": plant, "config": config}
    if is_controller(run) and out is not None:
        return judge_controller(run, given, episodes, out, overwrite, quiet, traced)[1]
    with as_run(run, given, out) as (opened, given, is_kept):
        if save and not is_kept:
            raise InputError("A controller has no run to --save into. Make one with --out.")
        plan = plan_replay(opened, best, given, episodes if isinstance(episodes, int) else MAX_EVAL_EPISODES)
        deterministic = deterministic or opened._is_controller
        if episode is None:
            return _evaluate(plan, episodes, deterministic, best, save, quiet, traced)
        return replay_episode(
            plan, episode_seed(plan, episode, deterministic, best), deterministic, best, traced
        )


def _evaluate(
    plan: ReplayPlan,
    episodes: int | str,
    deterministic: bool,
    best: bool,
    save: bool,
    quiet: bool,
    traced: Path | None,
) -> Evaluation:
    worst = training_worst(plan.run, plan.as_trained, best)
    # A verdict that is kept shares the 5% with the final evaluation, if that has left some and still stands.
    final = plan.run._verdicts
    is_second_try = save and not best and final.final_steps is not None and final.final_standing().stands
    risk = SECOND_TRY_RISK if is_second_try and plan.run.config["eval_episodes"] == "auto" else None
    seed = plan.settings.seed
    scorecard = Scorecard.of(plan.problem, worst, seed, deterministic, episodes, plan.num_envs, risk)
    if not save:
        return judge(plan, scorecard, best, quiet, traced)
    sources = plan.problem.sources(plan.network)
    declared = {each["name"]: each["worst"] for each in plan.run.config["constraints"] if each["worst"]}
    is_lowered = any((cost.worst or 0) < declared.get(cost.name, -math.inf) for cost in plan.problem.costs)
    if is_lowered or not is_own_problem(plan):  # a worst case may be declared late
        raise InputError(
            "--save works only with the run's own environment, costs, limits and shield, and you gave "
            "others. Leave those out, or leave out --save."
        )
    plan.run.saved_evaluations  # noqa: B018  (so that a damaged file is refused now)
    with closing(FolderLock(plan.run.path)):
        result = judge(plan, scorecard, best, quiet, traced)
        basis = basis_of(plan.run._verdicts.policies[bool(best)], plan.run.config, sources)
        for mode in verdicts.MODES if plan.run._is_controller else [result.mode]:
            verdicts.save(plan.run.path, replace(result, mode=mode), basis, sources)  # type: ignore[arg-type]
    return result


def episode_seed(plan: ReplayPlan, episode: Any, deterministic: bool, best: bool) -> int:
    """The seed that --episode names. The worst episode is the one that is furthest over any limit."""
    if plan.problem.facts.num_envs:
        raise InputError(
            f"{plan.problem.env.name} is a batch, whose episodes cannot be played one at a time."
        )
    if str(episode).lower() != "worst":
        return int(checked("--episode", Annotated[Whole, Field(ge=0)], episode))
    counted = plan.run._verdicts.counted(plan.run._stored(best).steps, bool(best))
    result = counted.get("deterministic" if deterministic else "stochastic", [None])[0]
    if not (result and result.seeds):
        raise InputError(
            f"{plan.run.path} has no evaluation that kept its episodes' seeds. Make one with `safe-po eval "
            "--json`, and give one of its `seeds` as --episode."
        )
    shares = [
        np.divide(each.values, abs(each.limit) or 1)
        for each in result.constraints.values()
        if each.limit is not None
    ]
    return result.seeds[
        np.lexsort(
            (np.negative(result.return_.values), np.max(shares or [np.zeros(len(result.seeds))], axis=0))
        )[-1]
    ]
