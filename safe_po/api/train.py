"""`train` and `resume`: carry out a plan, from its first rollout to its verdict."""

import shlex
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import asdict, replace
from os import PathLike
from typing import Any

import numpy as np

from safe_po.api.final_evaluation import final_scorecards
from safe_po.api.stress import PLANTS, carry_out_stress
from safe_po.evaluation.optimum import impossible, proven_conflict
from safe_po.evaluation.sampled import play_out
from safe_po.planning.plan import Plan
from safe_po.planning.replay import plan_replay
from safe_po.planning.resuming import is_done, plan_resume, plan_run
from safe_po.rollout.ray_workers import open_ray_workers
from safe_po.rollout.request import Collect
from safe_po.rollout.workers import open_workers
from safe_po.runs.run import Run
from safe_po.runs.writer import RunWriter
from safe_po.settings.constraints import Constraint
from safe_po.settings.names import CONTROLLER_RESULT
from safe_po.system.display import Display, open_display
from safe_po.system.errors import InputError, SafePOWarning
from safe_po.training.drift import DriftCheck
from safe_po.training.log import Log

Callback = Callable[[dict[str, float]], object]


def train(
    algo: str | type[Any] | None = None,
    env: Any = None,
    *,
    constraints: Sequence[Constraint] | None = None,
    network: Any = None,
    callback: Callback | None = None,
    **options: Any,
) -> Run:
    """Train a policy, store the run in a folder, and judge it against its limits.

    `algo` is a name or your own class, and by default "auto". `env` is a task name, a Gymnasium id, a factory
    or an instance. `options` are the flags of `safe-po train`, with underscores. `network` is a torch module,
    or a function of (inputs, outputs) that makes one. `callback` is given each row of progress.csv; if it
    returns False, training stops there and the policy is evaluated.
    """
    _require_callable(callback)
    plan = plan_run({"algo": algo, "env": env, "constraints": constraints, "network": network, **options})
    return _told(carry_out(plan, callback), plan.quiet)


def resume(
    run: Run | str | PathLike[str],
    *,
    steps: int | None = None,
    algo: str | type[Any] | None = None,
    env: Any = None,
    constraints: Sequence[Constraint] | None = None,
    network: Any = None,
    shield: Any = None,
    workers: int | None = None,
    device: str | None = None,
    ray: str | None = None,
    callback: Callback | None = None,
    quiet: bool = False,
) -> Run:
    """Continue a run from its checkpoint, to `steps` in all if given. This imports the code that it names.

    `algo`, `env`, `constraints`, `network` and `shield` bring again what a run could not store.
    """
    _require_callable(callback)
    given = {"algo": algo, "env": env, "constraints": constraints, "network": network}
    given |= {"shield": shield, "workers": workers, "device": device, "ray": ray, "quiet": quiet}
    return _told(continue_run(run, steps, callback, **given), quiet)


def continue_run(
    run: Run | str | PathLike[str], steps: Any = None, callback: Callback | None = None, **given: Any
) -> Run:
    plan = plan_resume(run, steps, given)
    return plan if isinstance(plan, Run) else carry_out(plan, callback)


def carry_out(plan: Plan, callback: Callback | None = None) -> Run:
    if is_done(plan):
        return plan.open_run()
    if conflict := proven_conflict(plan.problem.env, plan.enforced):
        warnings.warn(impossible(conflict), SafePOWarning, stacklevel=1)
    with closing(RunWriter(plan.out, plan.config(), plan.existing)) as writer:
        writer.claim()
        try:
            with _open_workers(plan) as collect, open_display(plan.quiet) as display:
                _train_and_judge(plan, collect, writer, display, callback)
        except BaseException as error:
            if writer.has_evaluation:
                error.add_note(f"The verdict so far is kept.\n{plan.open_run()}")
            elif writer.has_policy:
                error.add_note(
                    f"The last policy is kept in {plan.out}, and `safe-po eval` can judge it. "
                    f"To go on: safe-po resume {shlex.quote(str(plan.out))}"
                )
            raise
    return plan.open_run()


def _open_workers(plan: Plan) -> AbstractContextManager[Collect]:
    if plan.ray is None:
        return open_workers(plan.problem, plan.learning.num_envs, plan.workers)
    return open_ray_workers(
        plan.ray,
        plan.problem,
        [plan.start.network, plan.start.controller],
        plan.learning.num_envs,
        plan.run.workers,
    )


def _require_callable(callback: Any) -> None:
    if callback is not None and not callable(callback):
        raise InputError(f"callback must be a function of one row of progress, not {callback!r}.")


def _told(run: Run, quiet: bool) -> Run:
    if not quiet:
        print(run, file=sys.stderr)
    return run


def _train_and_judge(
    plan: Plan, collect: Collect, writer: RunWriter, display: Display, callback: Callback | None
) -> None:
    # Imported only now: torch takes seconds, in which bad input has been refused and the workers start.
    from safe_po.system.threads import one_torch_thread
    from safe_po.training.auto import Auto
    from safe_po.training.checkpoints import Checkpoints
    from safe_po.training.few_steps import FewSteps
    from safe_po.training.imitation import start_from_controller, start_from_logs
    from safe_po.training.supervisor import Supervisor

    with one_torch_thread():
        log = Log(plan, writer)
        chooser = FewSteps if plan.is_off_policy else Auto
        supervisor = (chooser if plan.is_auto and plan.may_play_trials else Supervisor)(plan, log)
        checkpoints = Checkpoints(supervisor, writer)
        varied = supervisor.across_plants(collect)
        if plan.start.controller and not writer.continues:
            result = start_from_controller(plan, supervisor.loop.learner, varied, display)
            writer.config = {**writer.config, CONTROLLER_RESULT: asdict(result)}
        if not writer.continues:
            start_from_logs(plan, supervisor.loop.learner)
        drift = DriftCheck(plan, collect, supervisor.actor(), writer, log.steps)
        display.begin(f"{plan.algo.name} on {plan.problem.env.name}", plan.run.steps, "steps", log.steps)
        while not supervisor.is_done:
            row = supervisor.advance(varied)
            if supervisor.is_done or checkpoints.is_due:
                checkpoints.save()
            display.advance(log.steps, row)
            drift.after_update(log.steps)
            answer = callback(row) if callback else None
            if isinstance(answer, bool | np.bool_) and not answer:
                checkpoints.save()
                break
        actor = supervisor.actor()
    scorecards = final_scorecards(plan, writer)
    drift.check()
    if not scorecards:
        return
    try:
        play_out(scorecards, actor, collect, display)
    except KeyboardInterrupt:
        if scorecards[0].episodes:
            first, *others = [each.result() for each in scorecards if each.episodes]
            writer.record_evaluations(
                [replace(first, interrupted=first.interrupted or not others), *others], log.steps
            )
        raise
    writer.record_evaluations([each.result() for each in scorecards], log.steps)
    if plan.ranges:
        _stress(plan, collect, display)


def _stress(plan: Plan, collect: Collect, display: Display) -> None:
    """The run ends with a stress test of the range that it was trained for."""
    replay = plan_replay(plan.open_run(), False, {}, plan.learning.num_envs)
    replay = replace(replay, problem=replace(replay.problem, has_plants=True))
    carry_out_stress(replay, plan.ranges, PLANTS, collect, display, is_kept=True)
