"""`stress`: judging a policy or a controller across a range of plants."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from os import PathLike
from typing import Annotated, Any

from pydantic import Field

from safe_po.api.controllers import as_run
from safe_po.environments.plants import require_plants
from safe_po.evaluation.stress_test import Memo, StressTest
from safe_po.planning.replay import ReplayPlan, has_own_objects, is_own_problem, plan_replay, sensor_spread_of
from safe_po.rollout.ray_workers import open_ray_workers
from safe_po.rollout.request import Collect
from safe_po.rollout.workers import open_workers, worker_count
from safe_po.runs import files
from safe_po.runs.known_worst import training_worst
from safe_po.runs.lock import FolderLock
from safe_po.runs.run import Run
from safe_po.runs.standing import basis_of
from safe_po.runs.stress_results import Stress, save_stress_test
from safe_po.settings.common import MAX_SEPARATE_ENVS
from safe_po.settings.constraints import Constraint
from safe_po.settings.fields import Count, Options, checked
from safe_po.settings.ranges import Range, read_ranges
from safe_po.system.display import Display, open_display
from safe_po.system.errors import InputError, SafePOError

PLANTS, MAX_PLANTS = 256, 16_384
_FEWEST_ENVS = 8  # so that a run that was trained on one still uses every core


def stress(
    run: Any,
    *,
    vary: Any = None,
    plants: int = PLANTS,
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
    network: Any = None,
    shield: Any = None,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    ray: str | None = None,
    quiet: bool = False,
) -> Stress:
    """Judge a run's deterministic policy, or a controller, across plants. This imports the run's code.

    `vary` gives each parameter a tuple (low, high) or a list of values, and is by default the range that the
    run was trained for. `plants` are those of the even survey. The result is kept in the run, unless the
    environment or the limits are others than its own. `out` is the folder for a controller's run.
    """
    plants = checked("--plants", Annotated[Count, Field(ge=8, le=MAX_PLANTS)], plants)
    given = {"env": env, "env_arg": env_arg, "seed": seed, "max_episode_steps": max_episode_steps}
    given |= {"constraints": constraints, "cost": cost, "limit": limit, "chance": chance, "tail": tail}
    given |= {"discount": discount, "worst": worst, "network": network, "shield": shield, "workers": workers}
    ranges = read_ranges(vary)
    if out is not None:  # first on a draft, so that a wrong range replaces nothing
        with as_run(run, given) as (draft, left, _):
            _planned(draft, left, ranges)
    with as_run(run, given, out, overwrite, quiet) as (opened, given, is_kept), ExitStack() as stack:
        plan, ranges = _planned(opened, given, ranges)
        if is_kept := is_kept and is_own_problem(plan) and has_own_objects(plan):
            opened.stress_tests  # noqa: B018  (so that a damaged file is refused now)
            stack.enter_context(closing(FolderLock(opened.path)))
        if ray is None:
            count = worker_count(plan.settings.workers, plan.num_envs, plan.problem.facts)
            collect = stack.enter_context(open_workers(plan.problem, plan.num_envs, count))
        else:
            collect = stack.enter_context(
                open_ray_workers(ray, plan.problem, [plan.network], plan.num_envs, plan.settings.workers)
            )
        return carry_out_stress(
            plan, ranges, plants, collect, stack.enter_context(open_display(quiet)), is_kept
        )


def _planned(run: Run, given: Options, ranges: tuple[Range, ...]) -> tuple[ReplayPlan, tuple[Range, ...]]:
    if not (ranges := ranges or read_ranges(run.config.get("vary"))):
        raise InputError("No parameter to vary was named. Give a range, as in --vary mass=0.8:1.2.")
    plan = plan_replay(run, False, given, MAX_SEPARATE_ENVS)
    if all(cost.limit is None for cost in plan.problem.costs):
        raise InputError("No cost has a limit, so nothing can break. Give one with --limit NAME=X.")
    require_plants(ranges, plan.problem.env, plan.problem.facts)
    problem = replace(plan.problem, has_plants=True)
    return replace(plan, problem=problem, num_envs=max(plan.num_envs, _FEWEST_ENVS)), ranges


def carry_out_stress(
    plan: ReplayPlan, ranges: Sequence[Range], plants: int, collect: Collect, display: Display, is_kept: bool
) -> Stress:
    """If it `is_kept`, the caller holds the folder's lock."""
    run, problem, seed = plan.run, plan.problem, plan.settings.seed
    sources = problem.sources(plan.network)
    basis, stored = (
        basis_of(run._verdicts.policies[False], run.config, sources),
        [[each.name, each.stored] for each in ranges],
    )
    unfinished = run.path / files.UNFINISHED_STRESS if is_kept else None
    test = StressTest(
        problem=problem,
        ranges=ranges,
        actor=plan.actor,
        spread=sensor_spread_of(plan),
        seed=seed,
        known_worst=training_worst(run, plan.as_trained),
        was_trained_for_it=dict(stored) == run.config.get("vary"),  # type: ignore[arg-type]
        collect=collect,
        num_envs=plan.num_envs,
        display=display,
        memo=Memo(unfinished, [basis, stored, seed, plants, plan.num_envs]),
    )
    try:
        result = test.run(plants)
    except KeyboardInterrupt as error:
        if unfinished:
            error.add_note(f"The episodes so far are kept. To go on, stress {run.path} with the same --vary.")
        raise
    except OSError as error:
        raise SafePOError(f"Cannot write to {run.path}: {error.strerror}. Free some space.") from error
    if not unfinished:
        display.say("This result is not stored, since it is not for a run's own environment and limits.")
        return result
    save_stress_test(run.path, result, basis, sources)
    unfinished.unlink(missing_ok=True)
    return replace(result, run=str(run.path))
