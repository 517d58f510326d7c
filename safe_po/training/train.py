"""The one training loop: collect, learn, record; then the verdict."""

import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

import numpy as np

from safe_po.display import Display, open_display
from safe_po.errors import InputError
from safe_po.evaluation import evaluate_actor
from safe_po.rollout.collector import Request, Stream
from safe_po.rollout.generator import RolloutGenerator
from safe_po.runs.run import Run
from safe_po.runs.writer import RunWriter
from safe_po.settings.constraints import Constraint
from safe_po.training.plan import Plan, make_plan
from safe_po.training.tally import Tally

Callback = Callable[[dict[str, float]], object]


def train(
    algo: str | None = None,
    env: Any = None,
    *,
    constraints: Sequence[Constraint] | None = None,
    network: Any = None,
    callback: Callback | None = None,
    **options: Any,
) -> Run:
    """Train a policy, store the run in a folder, and judge it against its limits.

    `env` is a task name, a Gymnasium id, a factory or an instance. `options` are the flags of
    `safe-po train`, with underscores. `network` is a torch module, or a function of (inputs, outputs) that
    makes one. `callback` is given each row of progress.csv; if it returns False, training stops there and
    the policy is evaluated.
    """
    if callback is not None and not callable(callback):
        raise InputError(f"callback must be a function of one row of progress, not {callback!r}.")
    plan = make_plan({"algo": algo, "env": env, "constraints": constraints, "network": network, **options})
    run = carry_out(plan, callback)
    if not plan.quiet:
        print(run, file=sys.stderr)
    return run


def carry_out(plan: Plan, callback: Callback | None = None) -> Run:
    with (
        closing(RunWriter(plan.out, plan.config(), plan.overwrite)) as writer,
        RolloutGenerator(plan.env, plan.costs, plan.learning.copies, plan.workers, plan.metrics) as generator,
        open_display(plan.quiet) as display,
    ):
        try:
            _train_and_judge(plan, generator, writer, display, callback)
        except BaseException as error:
            if writer.has_policy:
                error.add_note(f"The last policy is kept in {plan.out}, and `safe-po eval` can judge it.")
            raise
    costs = {cost.name: cost.cost for cost in plan.costs}
    return Run(plan.out, env=plan.env.source, costs=costs, network=plan.start.network)


def _train_and_judge(
    plan: Plan, generator: RolloutGenerator, writer: RunWriter, display: Display, callback: Callback | None
) -> None:
    # Imported only now: torch takes seconds, in which bad input has been refused and the workers start.
    from safe_po.nets.flat import one_torch_thread
    from safe_po.training.learner import Learner

    total, seed, copies = plan.run.steps, plan.run.seed, plan.learning.copies
    quota = min(plan.learning.batch_size, total) / copies
    with one_torch_thread():
        learner, tally = Learner(plan), Tally(plan)
        actor = learner.actor()
        display.begin(f"{plan.algo} on {plan.env.name}", total, "steps")
        while tally.steps < total:
            stream = (seed, Stream.TRAINING, tally.iteration)
            rollout = generator.collect(Request(actor, stream, copies, quota, tally.typical_length))
            tally.check(rollout)
            rng = np.random.default_rng((seed, Stream.LEARNING, tally.iteration))
            metrics = learner.learn(rollout, tally.steps / total, rng)
            played, actor = actor, learner.actor()
            row, episodes = tally.count(rollout, metrics)
            writer.record(row, episodes, actor, tally.largest_step_costs)
            if tally.is_best(row):  # of the policy that played the batch, not of its update
                writer.record_best(played, tally.steps - rollout.steps)
            display.advance(tally.steps, row)
            answer = callback(row) if callback else None
            if isinstance(answer, bool | np.bool_) and not answer:
                break
    if plan.run.eval_episodes:
        results = [
            evaluate_actor(
                actor,
                generator,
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
