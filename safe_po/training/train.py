"""The one training loop: collect, learn, record; then the verdict."""

import shlex
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from safe_po.cluster.bundle import Bundle
from safe_po.cluster.pool import open_ray_pool
from safe_po.evaluation.exact import impossible, proven_conflict
from safe_po.evaluation.sampled import evaluate_actor
from safe_po.planning.plan import Plan
from safe_po.planning.replay import environment_needed
from safe_po.planning.resuming import is_done, plan_continued, plan_run
from safe_po.rollout.collector import Request, Stream
from safe_po.rollout.pool import CollectorPool, Pool
from safe_po.runs.run import Run, checkpointed_steps, finished_run, read_config
from safe_po.runs.writer import RunWriter
from safe_po.settings.constraints import Constraint
from safe_po.settings.fields import Count, checked
from safe_po.system import references
from safe_po.system.display import Display, open_display
from safe_po.system.errors import InputError, SafePOWarning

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

    `algo` is a name or your own class. `env` is a task name, a Gymnasium id, a factory or an instance.
    `options` are the flags of `safe-po train`, with underscores. `network` is a torch module, or a function
    of (inputs, outputs) that makes one. `callback` is given each row of progress.csv; if it returns False,
    training stops there and the policy is evaluated.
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
    workers: int | None = None,
    device: str | None = None,
    ray: str | None = None,
    callback: Callback | None = None,
    quiet: bool = False,
) -> Run:
    """Continue a run from its checkpoint, to `steps` in all if given. This imports the code that it names.

    `algo`, `env`, `constraints` and `network` bring again what a run could not store, and change nothing.
    """
    _require_callable(callback)
    given = {"algo": algo, "env": env, "constraints": constraints, "network": network}
    given |= {"workers": workers, "device": device, "ray": ray, "quiet": quiet}
    return _told(continue_run(run, steps, callback, **given), quiet)


def continue_run(
    run: Run | str | PathLike[str], steps: Any = None, callback: Callback | None = None, **given: Any
) -> Run:
    folder = run.path if isinstance(run, Run) else checked("RUN", Path, run).expanduser()
    stored = read_config(folder)
    total = stored["steps"] if steps is None else checked("--steps", Count, steps)
    if total < stored["steps"] and total <= (done := checkpointed_steps(folder)):
        raise InputError(f"--steps is the new total, and {folder} has {done:,} already. Give more than that.")
    if total == stored["steps"] and (finished := finished_run(folder)):
        return run._reopened() if isinstance(run, Run) else finished
    if isinstance(run, Run):
        kept = {
            key: value
            for key, value in run._options().items()
            if key in ("algo", "env", "network", "constraints")
        }
        given = kept | {key: value for key, value in given.items() if value is not None}
    if not (stored["env"] or given.get("env")):
        raise environment_needed(folder, "resume(run, env=…) from Python, or `train --resume` with --env")
    return carry_out(plan_continued(folder, stored | {"steps": total}, given), callback)


def carry_out(plan: Plan, callback: Callback | None = None) -> Run:
    if is_done(plan):
        return plan.open_run()
    if conflict := proven_conflict(plan.env, plan.enforced):
        warnings.warn(impossible(conflict), SafePOWarning, stacklevel=1)
    with closing(RunWriter(plan.out, plan.config(), plan.existing)) as writer:
        writer.claim()
        try:
            with _open_pool(plan) as pool, open_display(plan.quiet) as display:
                _train_and_judge(plan, pool, writer, display, callback)
        except BaseException as error:
            if writer.has_policy:
                error.add_note(
                    f"The last policy is kept in {plan.out}, and `safe-po eval` can judge it. "
                    f"To go on: safe-po resume {shlex.quote(str(plan.out))}"
                )
            raise
    return plan.open_run()


def _open_pool(plan: Plan) -> AbstractContextManager[Pool]:
    if plan.ray is None:
        return CollectorPool(plan.env, plan.costs, plan.learning.copies, plan.workers, plan.metrics)
    env = replace(plan.env, source=references.from_anywhere(plan.env.source))
    costs = [replace(cost, cost=references.from_anywhere(cost.cost)) for cost in plan.costs]
    bundle = Bundle.of(
        [env.source, plan.start.network, *(cost.cost for cost in costs)], env.arguments.values()
    )
    return open_ray_pool(plan.ray, bundle, env, costs, plan.learning.copies, plan.run.workers, plan.metrics)


def _require_callable(callback: Any) -> None:
    if callback is not None and not callable(callback):
        raise InputError(f"callback must be a function of one row of progress, not {callback!r}.")


def _told(run: Run, quiet: bool) -> Run:
    if not quiet:
        print(run, file=sys.stderr)
    return run


def _train_and_judge(
    plan: Plan, pool: Pool, writer: RunWriter, display: Display, callback: Callback | None
) -> None:
    # Imported only now: torch takes seconds, in which bad input has been refused and the workers start.
    from safe_po.training.trainer import Trainer

    total, seed, copies = plan.run.steps, plan.run.seed, plan.learning.copies
    quota = min(plan.learning.batch_size, total) / copies
    trainer = Trainer(plan, writer)
    tally = trainer.tally
    display.begin(f"{plan.algo.name} on {plan.env.name}", total, "steps", tally.steps)
    while not trainer.is_finished:
        stream = (seed, Stream.TRAINING, tally.iteration)
        row = trainer.learn(pool.collect(Request(trainer.actor, stream, copies, quota, tally.typical_length)))
        display.advance(tally.steps, row)
        answer = callback(row) if callback else None
        if isinstance(answer, bool | np.bool_) and not answer:
            trainer.checkpoint()
            break
    if plan.run.eval_episodes:
        results = [
            evaluate_actor(
                trainer.actor,
                pool,
                plan.costs,
                tally.largest_step_costs,
                plan.facts.info_keys,
                display,
                episodes=plan.run.eval_episodes,
                seed=seed,
                deterministic=deterministic,
            )
            for deterministic in (False, True)
        ]
        writer.record_evaluations(results, tally.steps)
