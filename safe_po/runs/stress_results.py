"""The result of a stress test, as objects, JSON and text."""

import json
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter

from safe_po.runs import files
from safe_po.runs.results import ConstraintResult, Evaluation, described, withheld
from safe_po.runs.standing import standing
from safe_po.settings.ranges import Plant, plant_text, read_ranges, value_text
from safe_po.settings.relocation import relocated, with_relative_places
from safe_po.settings.settings_file import FORMAT_VERSION, require_format
from safe_po.system.errors import InputError, SafePOError

Outcome = Literal["broken", "undecided", "no failure found"]


@dataclass(frozen=True, kw_only=True)
class WorstPlant:
    """The worst plant that the search found for one limit, judged on episodes that did not choose it."""

    at: Plant
    episodes: int
    return_: float
    result: ConstraintResult
    episode: int | None  # the seed of the costliest of those episodes
    series: dict[str, list[float]] = field(repr=False)  # that episode's columns, as a trace names them

    @property
    def mean(self) -> float:
        return self.result.mean

    @property
    def verdict(self) -> str | None:
        return self.result.verdict


@dataclass(frozen=True, kw_only=True)
class Reach:
    """How far a parameter can move while the others stay as in the run. It is an estimate, and no verdict."""

    nominal: Any  # None if the factory does not say
    low: float | None = None  # every limit held from here to `high`
    high: float | None = None
    below: str | None = None  # the limit that breaks past `low`, or None at the end of the range
    above: str | None = None
    values: list[tuple[Any, str | None]] = field(default_factory=list)  # or else each with its broken limit
    has_effect: bool = True  # if not, both ends of its range gave the very same episodes

    def __str__(self) -> str:
        if not self.has_effect:
            return "It changed nothing in any episode. Check that the environment uses it."
        if self.values:
            kept = ", ".join(value_text(value) for value, broken in self.values if not broken)
            breaks = [f"At {value_text(value)}, {broken} breaks." for value, broken in self.values if broken]
            return " ".join([*[f"The limits hold at {kept}."] * bool(kept), *breaks])
        ends = (("Below", self.below), ("Above", self.above))
        breaks = [f" {side} that, {broken} breaks." for side, broken in ends if broken]
        return f"The limits hold from {self.low:.4g} to {self.high:.4g}." + "".join(breaks)


@dataclass(frozen=True, kw_only=True)
class Stress:
    """A stress test of deterministic actions. Printing it gives the findings in words."""

    vary: dict[str, dict[str, Any]]  # each parameter's `low` and `high`, or its `values`
    seed: int
    average: Evaluation  # on plants drawn evenly from the range
    worst: dict[str, WorstPlant]  # by constraint
    alone: dict[str, Reach]  # by parameter
    unstable: list[Plant]  # worst plants on which every episode diverged, which breaks the range too
    plants: int  # that the search tried
    episodes_each: int  # in its survey
    even_plants: int  # those of them that were drawn evenly
    even_over: int  # and how many of those were over a limit in their few episodes
    could_fail: float  # the 95% upper bound on the share of the range that is so
    tried: list[Plant] = field(repr=False)
    figures: dict[str, list[float | None]] = field(repr=False)  # of each of those. None where one diverged
    run: str | None = field(default=None, compare=False)  # the folder that keeps it
    note: str = ""

    @property
    def outcome(self) -> Outcome:
        results = [*self.average.constraints.values(), *(each.result for each in self.worst.values())]
        verdicts = {each.verdict for each in results} | {"not met" for _ in self.unstable if not self.note}
        # A parameter that did nothing was not tested.
        verdicts |= {"undecided" for each in self.alone.values() if not each.has_effect}
        return (
            "broken"
            if "not met" in verdicts
            else "undecided"
            if "undecided" in verdicts
            else "no failure found"
        )

    @property
    def extent(self) -> str:
        return "; ".join(map(str, read_ranges(self.vary)))

    def to_dict(self) -> dict[str, Any]:
        """What `safe-po stress --json` prints."""
        worst = {
            name: asdict(each.result)
            | {"at": each.at, "episodes": each.episodes, "return": each.return_, "episode": each.episode}
            for name, each in self.worst.items()
        }
        return asdict(self) | {"outcome": self.outcome, "average": self.average.to_dict(), "worst": worst}

    def headline(self) -> str:
        if self.note:
            return self.note
        for plant in self.unstable:
            return f"The range is NOT SAFE: the simulation diverges on the plant with {plant_text(plant)}."
        if self.outcome == "broken":
            broken = [name for name, each in self.worst.items() if each.verdict == "not met"]
            broken = broken or [
                name for name, each in self.average.constraints.items() if each.verdict == "not met"
            ]
            return f"The range is NOT SAFE: some plants break the limit of {', '.join(map(repr, broken))}."
        opening = "No failure was found" if self.outcome != "undecided" else "The result is UNDECIDED"
        idle = "".join(
            f" {name} changed nothing, so it was not tested."
            for name, each in self.alone.items()
            if not each.has_effect
        )
        return f"{opening}. This is a search, and no proof.{idle}"

    def coverage(self) -> str:
        return (
            f"The search tried {self.plants:,} plants, for at least {self.episodes_each} episodes each. "
            f"Of the {self.even_plants:,} that were spread evenly, {self.even_over or 'none'} went over a "
            f"limit. With 95% confidence, at most {self.could_fail:.1%} of the range would. Such a short "
            "test can miss a plant that is only a little over a limit, or that breaks it rarely."
        )

    def command(self, name: str) -> str | None:
        """That writes the steps of one limit's worst episode."""
        if not (self.run and (worst := self.worst[name]).episode is not None):
            return None
        plant = [part for key, value in worst.at.items() for part in ("--plant", f"{key}={value}")]
        flags = ["--deterministic", "--episode", str(worst.episode), *plant, "--trace", "worst.csv"]
        return shlex.join(["safe-po", "eval", self.run, *flags])

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        yield f"Stress test of deterministic actions: {self.extent}"
        yield self.headline()
        yield f"On average over the range, in {self.average.episodes:,} episodes:"
        yield from str(self.average).splitlines()[1:]
        for name, worst in self.worst.items():
            plant = plant_text(worst.at)
            yield f"The worst plant found for {name} has {plant}. In {worst.episodes:,} fresh episodes:"
            yield from described(name, worst.result)
            if worst.verdict != "met" and (command := self.command(name)):
                yield f"    To see its worst episode: {command}"
        yield self.coverage()
        yield "Each parameter alone, as an estimate:"
        yield from (f"  {name}: {reach}" for name, reach in self.alone.items())


def stored_stress_tests(
    content: bytes | None, folder: Path, config: Mapping[str, Any], policy: str | None
) -> list[Stress]:
    """Each as it stands now."""
    tests = []
    for entry in _entries(content, folder):
        try:
            entry = relocated(entry, folder)
            test = replace(_adapter().validate_python(entry["stress"]), run=str(folder))
            status = standing(entry["basis"], policy, config, entry["sources"])
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise _damaged(folder) from error
        if not status.stands:
            note = f"{status.note.partition(' `')[0]} Run `safe-po stress` again."
            average = {name: withheld(each, note) for name, each in test.average.constraints.items()}
            worst = {
                name: replace(each, result=withheld(each.result, note)) for name, each in test.worst.items()
            }
            test = replace(test, average=replace(test.average, constraints=average), worst=worst, note=note)
        tests.append(test)
    return tests


def save_stress_test(folder: Path, test: Stress, basis: dict[str, Any], sources: dict[str, Any]) -> None:
    """It replaces a test of the same range and seed, and any that is out of date."""
    path = folder / files.STRESS
    entry = with_relative_places(
        {"basis": basis, "sources": sources, "stress": asdict(replace(test, run=None))}, folder
    )
    try:
        kept = [
            each
            for each in _entries(path.read_bytes() if path.exists() else None, folder)
            if each["stress"]["vary"] != test.vary
            or (
                each["basis"] == basis
                and (each["stress"]["seed"], each["stress"]["even_plants"]) != (test.seed, test.even_plants)
            )
        ]
        files.write_whole(
            path, json.dumps({"format_version": FORMAT_VERSION, "tests": [*kept, entry]}).encode()
        )
    except OSError as error:
        raise SafePOError(f"Cannot write {path}: {error.strerror}. Free some space.") from error


def _entries(content: bytes | None, folder: Path) -> list[Any]:
    if content is None:
        return []
    try:
        stored = json.loads(content)
        version, entries = stored["format_version"], list(stored["tests"])
    except (ValueError, KeyError, TypeError) as error:
        raise _damaged(folder) from error
    require_format(folder / files.STRESS, version)
    return entries


def _damaged(folder: Path) -> InputError:
    return InputError(f"{folder / files.STRESS} is damaged. Restore it, or remove it.")


@cache
def _adapter() -> TypeAdapter[Stress]:
    return TypeAdapter(Stress)
