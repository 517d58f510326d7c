"""A policy's fresh episodes -> verdicts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from safe_po.display import Display, open_display
from safe_po.errors import SafePOError
from safe_po.nets.actor import Actor
from safe_po.ops import Array
from safe_po.ops.verdict import judge, mean_interval, unseen_share
from safe_po.ops.violations import longest_stretches
from safe_po.rollout.collector import Request, Stream
from safe_po.rollout.generator import RolloutGenerator, worker_count
from safe_po.rollout.metrics import reported, warn_of_unreported
from safe_po.runs.results import ConstraintResult, Evaluation, MetricResult, ReturnResult
from safe_po.runs.run import Run
from safe_po.settings.common import MAX_EVAL_EPISODES
from safe_po.settings.constraints import Constraint, CostSpec
from safe_po.settings.fields import Count, checked
from safe_po.trial import prepare_trial

_FEW_EPISODES = 30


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
        RolloutGenerator(trial.env, trial.costs, copies, workers, trial.metrics) as generator,
        open_display(quiet) as display,
    ):
        result = evaluate_actor(
            trial.actor,
            generator,
            trial.costs,
            trial.largest_step_costs,
            trial.facts.info_keys,
            display,
            episodes=episodes,
            seed=trial.settings.seed,
            deterministic=deterministic,
        )
    return replace(result, best=bool(best))


def evaluate_actor(
    actor: Actor,
    generator: RolloutGenerator,
    costs: Sequence[CostSpec],
    largest_step_costs: Mapping[str, float],
    info_keys: Sequence[str],
    display: Display,
    *,
    episodes: int,
    seed: int,
    deterministic: bool,
) -> Evaluation:
    display.begin(
        f"evaluating {'deterministic' if deterministic else 'sampled'} actions", episodes, "episodes"
    )
    discounts, rounds = [cost.discount for cost in costs], []
    stretches = np.zeros(len(costs), dtype=int)
    # In rounds of one episode per copy: taking those that finish first would favour short ones.
    for done in range(0, episodes, generator.copies):
        count = min(generator.copies, episodes - done)
        played = generator.collect(
            Request(actor, (seed, Stream.EVALUATION, done), count, 0, None, deterministic)
        )
        sums = played.returns(), played.episode_costs(discounts), played.episode_costs()
        rounds.append((*sums, played.lengths, played.metrics))
        stretches = np.maximum(stretches, longest_stretches(played.signals[:, 1:], played.t))
        display.advance(done + count)
    returns, episode_costs, undiscounted, lengths, metrics = map(np.concatenate, zip(*rounds, strict=True))
    diverged = episodes - len(returns)
    if not len(returns):
        raise SafePOError(
            "The simulation diverged in every evaluation episode, so nothing shows the policy safe."
        )
    warn_of_unreported(generator.metrics, metrics, info_keys, "the evaluation")
    return Evaluation(
        episodes=episodes,
        mode="deterministic" if deterministic else "stochastic",
        seed=seed,
        diverged=diverged,
        return_=ReturnResult(**_summary(returns)),
        metrics={
            name: MetricResult(**_summary(values))
            for name, values in reported(generator.metrics, metrics).items()
        },
        lengths=lengths.tolist(),
        constraints={
            spec.name: judge_constraint(
                spec, values, plain, int(stretch), largest_step_costs.get(spec.name), diverged
            )
            for spec, values, plain, stretch in zip(
                costs, episode_costs.T, undiscounted.T, stretches, strict=True
            )
        },
    )


def judge_constraint(
    spec: CostSpec,
    values: Array,
    undiscounted: Array,
    longest_stretch: int,
    largest_step_cost: float | None,
    diverged: int,
) -> ConstraintResult:
    known = max((value for value in (spec.worst, largest_step_cost) if value is not None), default=-np.inf)
    judgement = judge(values, spec.limit, known)
    verdict, mean, count = judgement.verdict, float(values.mean()), len(values)
    notes = []
    if verdict == "not met" and spec.limit is not None:
        notes.append(f"The mean is {mean - spec.limit:.4g} over the limit.")
    if not values.any():
        notes.append(f"No cost in {count} episodes, so under {unseen_share(count):.2%} of episodes have any.")
    if verdict == "undecided" and not values.any() and spec.limit == 0:
        notes.append("No sample can prove a limit of 0.")
    elif verdict == "undecided" and not values.any() and judgement.worst == 0:
        notes.append(
            f"Its size is unknown: declare the most that an episode can cost with --worst {spec.name}=B."
        )
    elif (judgement.episodes_needed or 0) > MAX_EVAL_EPISODES:
        notes.append(f"The mean is too close to the limit for {MAX_EVAL_EPISODES:,} episodes to decide.")
    elif judgement.episodes_needed:
        notes.append(f"About {judgement.episodes_needed:,} episodes would decide it.")
    if spec.worst is not None and judgement.worst > spec.worst:
        notes.append(f"A cost of {judgement.worst:.4g} was seen, over the declared worst of {spec.worst:g}.")
    if verdict == "met" and spec.worst is None and count < _FEW_EPISODES:
        notes.append(f"Under {_FEW_EPISODES} episodes may miss the worst, so this is less than 95% sure.")
    if diverged and verdict == "met":
        verdict = "undecided"
        notes.append("Episodes that diverged cannot count as safe.")
    return ConstraintResult(
        limit=spec.limit,
        mean=mean,
        ci=(judgement.lower, judgement.upper),
        violation_rate=None if spec.limit is None else float((values > spec.limit).mean()),
        verdict=verdict,
        worst=judgement.worst,
        worst_declared=judgement.worst == spec.worst,
        episodes_needed=judgement.episodes_needed,
        note="\n".join(notes),
        discount=spec.discount,
        undiscounted_mean=float(undiscounted.mean()),
        longest_stretch=longest_stretch,
        values=values.tolist(),
    )


def _summary(values: Array) -> dict[str, Any]:
    return {"mean": float(values.mean()), "ci": mean_interval(values), "values": values.tolist()}
