"""Judging a policy on fresh episodes."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from os import PathLike
from typing import Any

from safe_po.evaluation.sampled import play_out
from safe_po.evaluation.scorecard import Scorecard
from safe_po.evaluation.sizing import SECOND_TRY_RISK
from safe_po.ops.limits import Limit
from safe_po.planning.replay import ReplayPlan, plan_replay
from safe_po.rollout.workers import open_workers, worker_count
from safe_po.runs import verdicts
from safe_po.runs.known_worst import training_worst, worst_rounds
from safe_po.runs.lock import FolderLock
from safe_po.runs.results import Evaluation
from safe_po.runs.run import Run
from safe_po.runs.standing import basis_of
from safe_po.settings.common import MAX_EVAL_EPISODES, Episodes
from safe_po.settings.constraints import NOT_STORED, Constraint
from safe_po.settings.environment import stored_arguments
from safe_po.settings.fields import checked
from safe_po.settings.functions import stored_code
from safe_po.system.display import open_display
from safe_po.system.errors import InputError
from safe_po.system.references import reference_to


def evaluate(
    run: Run | str | PathLike[str],
    *,
    episodes: int | str = 100,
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
    quiet: bool = False,
) -> Evaluation:
    """Judge a run's last policy, or its `best`, on fresh episodes. This imports the code that the run names.

    The environment, the constraints and the seed are the run's, unless given here. `episodes` may be "auto".
    Nothing is stored, unless `save` keeps the result in the run. After Ctrl-C, it judges the episodes so far.
    """
    if not (episodes := checked("--episodes", Episodes, episodes)):
        raise InputError("--episodes cannot be 0. Give 1 or more, or auto.")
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
    plan = plan_replay(run, best, given, episodes if isinstance(episodes, int) else MAX_EVAL_EPISODES)
    worst = training_worst(plan.run, plan.as_trained, best)
    # A verdict that is kept shares the 5% with the final evaluation, if that has left some and still stands.
    final = plan.run._verdicts
    is_second_try = save and not best and final.final_steps is not None and final.final_standing().stands
    risk = SECOND_TRY_RISK if is_second_try and plan.run.config["eval_episodes"] == "auto" else None
    seed = plan.settings.seed
    scorecard = Scorecard.of(plan.problem, worst, seed, deterministic, episodes, plan.num_envs, risk)
    if not save:
        return judge(plan, scorecard, best, quiet)
    sources = plan.problem.sources(plan.network)
    _require_own_problem(plan)
    plan.run.saved_evaluations  # noqa: B018  (so that a damaged file is refused now)
    with closing(FolderLock(plan.run.path)):
        result = judge(plan, scorecard, best, quiet)
        basis = basis_of(plan.run._verdicts.policies[bool(best)], plan.run.config, sources)
        verdicts.save(plan.run.path, result, basis, sources)
    return result


def judge(plan: ReplayPlan, scorecard: Scorecard, best: bool, quiet: bool) -> Evaluation:
    workers = worker_count(plan.settings.workers, plan.num_envs, plan.problem.facts)
    scorecard.recall_rounds(worst_rounds(plan.run, plan.as_trained, plan.problem.facts.num_envs))
    try:
        with open_workers(plan.problem, plan.num_envs, workers) as collect, open_display(quiet) as display:
            play_out([scorecard], plan.actor, collect, display)
    except KeyboardInterrupt:
        if not scorecard.episodes:
            raise
    result = scorecard.result()
    return replace(result, best=bool(best), shield_removed=plan.actor.shielded and not result.shield)


def _require_own_problem(plan: ReplayPlan) -> None:
    config, env = plan.run.config, plan.problem.env
    limits = [(cost.name, Limit.of(cost), cost.discount, cost.worst) for cost in plan.as_trained]
    if not (
        len(limits) == len(plan.problem.costs)
        and limits
        == [(each["name"], Limit.of(each), each["discount"], each["worst"]) for each in config["constraints"]]
        and (env.reference == config["env"] or (config["env"] is None and env.name == config["env_name"]))
        and (stored_arguments(env.arguments), env.max_episode_steps)
        == (config["env_arg"], config["max_episode_steps"])
        and config.get("network") in (NOT_STORED, plan.network and reference_to(plan.network))
        and config["shield"] == stored_code(env.shield)
        and (stored_code(env.shield) != NOT_STORED or env.shield is plan.run._shield)
    ):
        raise InputError(
            "--save keeps a verdict on the run's own environment, costs and limits, behind its own shield, "
            "and others were given. Leave those out, or leave out --save."
        )
