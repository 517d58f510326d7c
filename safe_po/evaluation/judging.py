"""One constraint's episodes -> its verdict, with what a user should know of it."""

import math
from collections.abc import Iterator

from safe_po.evaluation.independence import Evidence
from safe_po.evaluation.sizing import fewest_draws
from safe_po.ops import Array
from safe_po.ops.limits import Limit
from safe_po.ops.verdict import RISK, Judgement, judge, judge_limit, unseen_share
from safe_po.runs.results import WOULD_DECIDE, ConstraintResult, doubted
from safe_po.settings.common import MAX_EVAL_EPISODES
from safe_po.settings.constraints import CostSpec
from safe_po.system.array_names import split_member

_EACH_EPISODE = Evidence()
_DIVERGED = (
    "Episodes that diverged cannot count as safe. Shorten the model's timestep, or weaken its actuators."
)


def judge_constraint(
    spec: CostSpec,
    values: Array,
    undiscounted: Array,
    longest_stretch: int,
    seen_in_training: float | None,
    diverged: int,
    risk: float = RISK,
    evidence: Evidence = _EACH_EPISODE,
) -> ConstraintResult:
    known = max((value for value in (spec.worst, seen_in_training) if value is not None), default=-math.inf)
    limit, draws = Limit.of(spec), evidence.draws
    of_mean = judge(values, spec.limit, known, risk, draws)
    judgement = of_mean if limit.kind == "mean" else judge_limit(values, limit, known, risk, draws)
    verdict, needed, notes = (
        judgement.verdict,
        judgement.episodes_needed,
        list(_notes(spec, values, judgement)),
    )
    if spec.worst is not None and of_mean.worst > spec.worst:
        notes.append(f"A cost of {of_mean.worst:.4g} was seen, over the declared worst of {spec.worst:g}.")
    count = len(draws.means(values)) if draws and draws.are_whole else len(values)
    if verdict == "met" and count < fewest_draws(spec):
        verdict, needed = "undecided", math.ceil(fewest_draws(spec) * len(values) / count)
        notes.append(
            f"So few episodes may miss the costliest ones. Play {needed} or more, or declare the most that "
            "one can cost with --worst."
        )
    notes += [evidence.note] * bool(evidence.note and verdict)
    result = ConstraintResult(
        limit=spec.limit,
        chance=spec.chance,
        tail=spec.tail,
        kind=limit.kind,
        value=limit.value(values),
        value_ci=(judgement.lower, judgement.upper),
        mean=float(values.mean()),
        ci=(of_mean.lower, of_mean.upper),
        violation_rate=None if spec.limit is None else float((values > spec.limit).mean()),
        verdict=verdict,
        worst=of_mean.worst,
        worst_declared=of_mean.worst == spec.worst,
        episodes_needed=needed,
        note="\n".join(notes),
        discount=spec.discount,
        undiscounted_mean=float(undiscounted.mean()),
        longest_stretch=longest_stretch,
        values=values.tolist(),
    )
    return doubted(result, _DIVERGED) if diverged else result


def _notes(spec: CostSpec, values: Array, judgement: Judgement) -> Iterator[str]:
    limit, count = Limit.of(spec), len(values)
    if judgement.verdict == "not met" and limit.bound is not None and not limit.chance:
        yield f"The {limit.figure} is {limit.value(values) - limit.bound:.4g} over the limit."
    if not values.any():
        yield f"No cost in {count} episodes, so under {unseen_share(count):.2%} of episodes have any."
    is_blank = judgement.verdict == "undecided" and not values.any()
    if is_blank and limit.bound == 0:
        yield (
            "No number of episodes can prove a limit of 0. To show that a cost is rare, allow it in a small "
            "share of episodes with --chance."
        )
    elif is_blank and judgement.worst == 0:
        yield (
            "Nothing shows how large this cost can be. Declare the most that one episode can cost, with "
            f"--worst {split_member(spec.name)[0] if spec.member else spec.name}=NUMBER."
        )
    elif (judgement.episodes_needed or 0) > MAX_EVAL_EPISODES:
        yield f"The {limit.figure} is too close to the limit for {MAX_EVAL_EPISODES:,} episodes to decide."
    elif judgement.episodes_needed:
        yield f"About {judgement.episodes_needed:,} {WOULD_DECIDE}"
