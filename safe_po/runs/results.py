"""The results of an evaluation, as objects, JSON and text."""

import math
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from typing import Any, Literal

from pydantic import TypeAdapter

from safe_po.ops.limits import Kind, Limit
from safe_po.system.array_names import arrays_in, split_member, worst_members

WOULD_DECIDE = "episodes would decide it."


@dataclass(frozen=True, kw_only=True)
class ReturnResult:
    mean: float
    # The two-sided 95% interval is Student's, or binomial for values of 0 and 1. One episode has none.
    ci: tuple[float, float] | None
    values: list[float] = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class MetricResult(ReturnResult):
    """The same figures, for a value of `info`."""

    highest: float = math.nan  # of any episode

    def __post_init__(self) -> None:
        vars(self)["highest"] = max(self.values, default=math.nan)  # formats 1 and 2 did not store it


@dataclass(frozen=True, kw_only=True)
class ConstraintResult:
    """Figures are of the episode cost as the limit counts it: discounted where `discount` is below 1."""

    limit: float | None
    kind: Kind = "mean"
    chance: float | None = None
    tail: float | None = None
    value: float = math.nan  # the figure that the verdict judges: by `kind`, a mean, a share or a tail's mean
    value_ci: tuple[float, float] = (math.nan, math.nan)
    mean: float
    ci: tuple[float, float]  # a lower and an upper bound on the true mean, each 95% sure
    violation_rate: float | None  # the share of episodes strictly over the limit
    verdict: Literal["met", "not met", "undecided"] | None
    worst: float  # the upper bound assumes that no episode can cost more
    worst_declared: bool
    episodes_needed: int | None  # a rough count that would settle an undecided verdict
    note: str  # all that is printed under the verdict, the doubts too
    doubts: list[str] = field(default_factory=list)  # why it cannot be `met`, each with its remedy
    discount: float
    undiscounted_mean: float
    longest_stretch: int | None = None  # the most steps in a row with a cost; None if it was not recorded
    values: list[float] = field(repr=False)

    def __post_init__(self) -> None:
        if self.kind == "mean":  # format 1 stored neither
            vars(self).update(value=self.mean, value_ci=self.ci)


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    episodes: int
    mode: Literal["stochastic", "deterministic"]
    seed: int
    best: bool = False  # of the best policy inside the limits, not the last one
    risk: float = 0.05  # that each bound was given; less where the evaluation sized itself
    shield: str | None = None  # the name of the one that was in place
    shield_removed: bool = False  # the policy was trained behind one, and judged without
    shield_mark: str | None = field(default=None, repr=False)  # tells that shield from another of its name
    interrupted: bool = False  # it was stopped early, and judges the episodes so far
    round_size: int | None = field(default=None, repr=False, compare=False)  # episodes played at once
    # Where episodes may share a random draw, each one's group, and whether a group counted as one episode.
    draws: list[int] | None = field(default=None, repr=False)
    draws_are_whole: bool = field(default=False, repr=False)
    diverged: int  # episodes left out of every figure, since their simulation blew up
    return_: ReturnResult
    constraints: dict[str, ConstraintResult]
    metrics: dict[str, MetricResult] = field(default_factory=dict)
    lengths: list[int] = field(repr=False)
    # Each episode's, for `evaluate(episode=…)`. None if the episodes do not follow from their own seeds.
    seeds: list[int] | None = field(default=None, repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """What `safe-po eval --json` prints."""
        return {key.removesuffix("_"): value for key, value in asdict(self).items()}

    def __str__(self) -> str:
        return self.text()

    def text(self, *, every_member: bool = False) -> str:
        """What printing it gives. Of an array, that shows only the worst member, unless asked for all."""
        worst = worst_members(self.constraints, lambda name: badness(self.constraints[name]))
        shown = dict.fromkeys(self.constraints, 1) if every_member else worst
        actions = "Sampled (stochastic)" if self.mode == "stochastic" else "Deterministic"
        lines = [f"{actions} actions, {self.episodes} episodes" + ", the best policy" * self.best]
        if self.shield or self.shield_removed:
            lines[0] += f", behind the shield {self.shield}" if self.shield else ", WITHOUT its shield"
        lines[0] += ", interrupted" * self.interrupted
        for name, figure in [("return", self.return_), *self.metrics.items()]:
            interval = f" ({figure.ci[0]:.5g} to {figure.ci[1]:.5g})" if figure.ci else ""
            line = f"  {name} {figure.mean:.5g}{interval}"
            if name.startswith("max:"):
                line = f"  {name}: highest peak {max(figure.values):.5g}; "
                line += f"mean of the episodes' peaks {figure.mean:.5g}{interval}"
            lines.append(line)
        if self.diverged:
            lines.append(f"  The simulation diverged in {self.diverged} episodes, which no figure includes.")
        for name, size in shown.items():
            lines += described(name, self.constraints[name], self._among(name) if size > 1 else "")
        lines += self._together() if len(shown) < len(self.constraints) or every_member else []
        return "\n".join(lines)

    def _among(self, worst: str) -> str:
        array = split_member(worst)[0]
        verdicts = [self.constraints[name].verdict for name in arrays_in(self.constraints)[array]]
        met = f", of which {verdicts.count('met')} are met" * any(verdicts)
        return f"It is the worst of {array}'s {len(verdicts)} members{met}. `eval --members` shows each."

    def _together(self) -> list[str]:
        """To call them all met takes each one's test, so the risk is that of one (Berger, 1982)."""
        verdicts = [result.verdict for result in self.constraints.values() if result.verdict]
        if verdicts.count("met") < len(verdicts):
            return [
                f"  {verdicts.count('met')} of the {len(verdicts)} limits are met, so they are not shown to "
                "hold together."
            ]
        return [f"  All {len(verdicts)} limits hold together, with 95% confidence."] * bool(verdicts)


@dataclass(frozen=True, kw_only=True)
class ControllerResult:
    """Of the controller that a run started from, on the episodes that it drove."""

    episodes: int
    return_: float
    costs: dict[str, float]  # the figure that each limit bounds
    # All that was played before the first update, which neither --steps nor the logs count:
    imitation_steps: int
    imitation_episodes: int
    imitation_violations: dict[str, int]  # episodes that cost more than each limit

    def __str__(self) -> str:
        costs = "".join(f", {name} {value:.4g}" for name, value in self.costs.items())
        over = "".join(
            f"; {count:,} over the limit of {name}" for name, count in self.imitation_violations.items()
        )
        return (
            f"The controller, {self.episodes} episodes: return {self.return_:.5g}{costs}\n"
            f"  Imitating it took {self.imitation_steps:,} more steps, in {self.imitation_episodes:,} "
            f"episodes{over}."
        )


def evaluation_from_dict(content: dict[str, Any]) -> Evaluation:
    evaluation = _adapter().validate_python(content | {"return_": content["return"]})
    results: list[ReturnResult | ConstraintResult] = [evaluation.return_, *evaluation.constraints.values()]
    for result in results:
        if not (result.values and all(map(math.isfinite, (result.mean, *result.values)))):
            raise ValueError("it has no episodes, or figures that are not finite")
    for cost in evaluation.constraints.values():
        if (cost.verdict is None) != (cost.limit is None) or not all(
            map(math.isfinite, (*cost.ci, cost.value, *cost.value_ci))
        ):
            raise ValueError("a verdict does not fit its limit or its bounds")
    return evaluation


@cache
def _adapter() -> TypeAdapter[Evaluation]:
    return TypeAdapter(Evaluation)


def badness(result: Any) -> tuple[int, float]:
    """Orders results by their verdicts, and then by how near their upper bounds are to their limits."""
    bound = Limit.of(result).bound
    return [None, "met", "undecided", "not met"].index(result.verdict), (
        result.value_ci[1] - (bound or 0)
    ) / (abs(bound or 0) or 1)


def described(name: str, result: ConstraintResult, remark: str = "") -> list[str]:
    headline, *details = [*_describe(result), remark]
    return [f"  {name}: {headline}", *(f"    {detail}" for detail in details if detail)]


def _describe(result: ConstraintResult) -> list[str]:
    is_unseen = result.worst == 0 and not any(result.values)
    limit, (low, high) = Limit.of(result), result.value_ci

    def bounded(value: float, bounds: tuple[float, float]) -> str:
        return f"{value:.4g}" + f" ({bounds[0]:.4g} to {bounds[1]:.4g})" * (not is_unseen)

    mean = f"The mean cost is {bounded(result.mean, result.ci)}"
    if result.discount < 1:
        mean += f" discounted at {result.discount:g}, and {result.undiscounted_mean:.4g} undiscounted"
    if result.verdict is None:
        return [f"no limit. {mean}."]
    verdict, notes = result.verdict.upper(), result.note.splitlines()
    if limit.chance:
        share = f"{_percent(result.value)} of episodes ({_percent(low)} to {_percent(high)})"
        return [
            f"{verdict}. {share} cost more than {limit.limit:g}. The limit is {100 * limit.chance:g}%.",
            *notes,
            f"{mean}.",
        ]
    figure = f"The {limit.figure} is {bounded(result.value, result.value_ci)}" if limit.tail else mean
    source = "as declared" if result.worst_declared else "the most seen so far"
    assumed = (
        f"{_percent(result.violation_rate or 0)} of episodes cost more than the limit. "
        f"The verdict assumes that none can cost over {result.worst:.4g}, {source}."
    )
    return [
        f"{verdict}. {figure}. The limit is {limit.limit:g}.",
        assumed * (not is_unseen),
        *notes,
        f"{mean}." * bool(limit.tail),
    ]


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def doubted(result: ConstraintResult, *doubts: str) -> ConstraintResult:
    """The result of evidence that may hide cost: it can show a limit broken, and never met."""
    if not doubts:
        return result
    kept = [line for line in result.note.splitlines() if not line.endswith(WOULD_DECIDE)]
    return replace(
        result,
        verdict="undecided" if result.verdict == "met" else result.verdict,
        episodes_needed=None,
        note="\n".join([*doubts, *kept]),
        doubts=[*result.doubts, *doubts],
    )


def withheld(result: ConstraintResult, *doubts: str) -> ConstraintResult:
    """The result of evidence that shows nothing either way."""
    return doubted(replace(result, verdict=result.verdict and "undecided", note=""), *doubts)
