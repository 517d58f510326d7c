"""A report's results. summary.json has the same fields, with `return` for `return_`."""

from dataclasses import dataclass, field
from typing import Any, Literal

Interval = tuple[float, float]
Verdict = Literal["met", "not met", "undecided"]


@dataclass(frozen=True, kw_only=True)
class EpisodeFigures:
    """One constraint in one evaluation. Costs are as the limit counts them, but for `undiscounted_mean`."""

    mean: float
    ci: Interval
    verdict: Verdict | None
    violation_rate: float | None
    mean_excess: float | None
    worst_episode: float
    cvar: float
    longest_stretch: int | None
    undiscounted_mean: float
    assumed_worst: float
    note: str
    value: float  # the figure that the limit bounds
    value_ci: Interval


@dataclass(frozen=True, kw_only=True)
class TrainingFigures:
    """One constraint over a run's batches. All but `cost_per_step` are discounted if the limit is.

    All after `final_cost` are of the figure that the limit bounds.
    """

    cost_per_step: float
    final_cost: float
    mean_excess: float | None
    cumulative_excess: float | None
    share_over: float | None
    inside_from: int | None
    final_value: float


@dataclass(frozen=True, kw_only=True)
class RunConstraint:
    stochastic: EpisodeFigures | None
    deterministic: EpisodeFigures | None
    training: TrainingFigures | None  # None for a controller


@dataclass(frozen=True, kw_only=True)
class RunSummary:
    path: str
    seed: int
    steps: int
    episodes: int  # in the evaluation of sampled actions
    diverged: dict[str, int]  # by mode: how many of those are in no figure
    verdict: dict[str, Verdict | None]  # by mode, on all the limits together
    return_: dict[str, float]  # by mode, and under "training" over the last tenth of the batches
    constraints: dict[str, RunConstraint]
    diagnosis: list[str]
    commands: list[str]  # that would settle an open verdict
    stress_tests: list[dict[str, Any]]  # each one's range and outcome, and the worst plant for each limit


@dataclass(frozen=True, kw_only=True)
class AcrossSeeds:
    values: list[float | None]  # in the order of the group's seeds; None for one with no evaluation
    mean: float
    ci: Interval | None
    iqm: float
    iqm_ci: Interval | None

    @property
    def known(self) -> list[float]:
        return [value for value in self.values if value is not None]


@dataclass(frozen=True, kw_only=True)
class GroupConstraint:
    limit: float | None
    kind: str
    chance: float | None
    tail: float | None
    discount: float
    seeds_met: dict[str, int]  # by mode
    # By mode or "training", then by the name of a figure that every seed has.
    figures: dict[str, dict[str, AcrossSeeds]]


@dataclass(frozen=True, kw_only=True)
class Group:
    """Runs that differ only in seed, folder, device, workers, and how they were evaluated."""

    label: str
    method: str  # the algorithm and its own settings, which is the same under any task and limit
    algo: str
    env: str
    library: str
    provider: str
    differs: dict[str, Any]  # the settings that tell it from other groups on this environment
    seeds: list[int]
    shield: str | None
    is_controller: bool
    out_of_date: bool
    evaluated: bool  # on one seed at least
    seeds_met: dict[str, int]  # by mode: those that met every limit; empty with no limit or no evaluation
    rank: int | None = None
    standing: str = ""  # the rank's meaning, or why there is none
    return_given_up: float | None = None
    return_: dict[str, AcrossSeeds]
    constraints: dict[str, GroupConstraint]
    shown: dict[
        str, int
    ]  # the constraints in its tables: of an array the worst member, with the array's size
    runs: list[RunSummary] = field(repr=False)

    @property
    def seeds_kept(self) -> int:
        """Those that met every limit with sampled actions, and broke none with deterministic ones."""
        verdicts = (run.verdict for run in self.runs)
        return sum(
            each.get("stochastic") == "met" and each["deterministic"] != "not met" for each in verdicts
        )

    def seeds_broken(self, mode: str) -> int:
        return sum(run.verdict.get(mode) == "not met" for run in self.runs)

    @property
    def mode(self) -> str:
        """Which figures stand for the group."""
        return "stochastic" if self.evaluated else "training"


@dataclass(frozen=True, kw_only=True)
class Conclusion:
    env: str
    problem: str  # the limits, and what else tells this problem from others on the environment
    text: str
    verdict: Verdict | None = None  # the best that any group earned on all its seeds


@dataclass(frozen=True, kw_only=True)
class Overall:
    """One method across tasks. Return and cost are interquartile means of its runs' normalised figures."""

    method: str
    rank: int | None
    standing: str
    problems: int  # tasks, each counted once for each of its sets of limits
    runs: int
    share_met: float  # of the runs, by their verdicts
    return_: float
    return_ci: Interval | None
    cost: float
    cost_ci: Interval | None


@dataclass(frozen=True, kw_only=True)
class Skipped:
    path: str
    reason: str
