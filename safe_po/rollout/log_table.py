"""Logged episodes as a CSV table, which `--data` reads and `eval --trace` writes."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas
from pandas import DataFrame

from safe_po.environments.problem import Problem
from safe_po.ops import Array
from safe_po.policies.heads import Head
from safe_po.policies.layout import Choices, Layout, Numbers, leaves
from safe_po.rollout.logs import MAX_NUMBERS, LoggedEpisode
from safe_po.rollout.rollout import Rollout
from safe_po.runs.table import parse_table
from safe_po.system.errors import InputError, suggest

MAX_BYTES = 1_000_000_000
_TRUTHS = {"true": "1", "false": "0"}  # as a spreadsheet writes a flag


def read_table(path: Path, problem: Problem) -> list[LoggedEpisode]:
    table, facts = _Table(path), problem.facts
    obs = np.hstack([table.features(*leaf) for leaf in _leaves("obs", facts.observations)])
    actions = table.numbers(_names("action", facts.head.layout))
    table.refuse_others([*column_names("obs", facts.observations), *_names("action", facts.head.layout)])
    rewards = table.numbers(["reward"])[:, 0]
    ends = (
        np.nan_to_num(table.numbers(["terminated"])[:, 0]) if table.has("terminated") else np.zeros(len(obs))
    )
    named = {spec.name: f"cost.{spec.name}" for spec in problem.costs}
    costs = {name: table.numbers([key])[:, 0] for name, key in named.items() if table.has(key)}
    options = [f"mask.{place}" for place in range(facts.head.layout.size)]
    masks = table.numbers(options) if facts.has_masks and table.has(options[0]) else None
    episodes = []
    for rows in table.episodes():
        # A last row that holds only an observation is no step.
        steps = rows[: len(rows) - int(np.isnan(actions[rows[-1]]).all() and np.isnan(rewards[rows[-1]]))]
        for row in rows[~np.isin(ends[rows], (0, 1))][:1]:
            raise InputError(f"{table.where(row)} has terminated = {ends[row]:g}. Give 0 or 1.")
        for row in steps[:-1][ends[steps[:-1]] == 1][:1]:
            raise InputError(
                f"{table.where(row)} is terminated, but its episode goes on. Give each episode its own label."
            )
        if not len(steps):
            raise InputError(f"{table.where(rows[0])} is an episode with no action. Remove it.")
        episodes.append(
            LoggedEpisode(
                obs=obs[rows],
                actions=actions[steps],
                rewards=rewards[steps],
                costs={name: values[steps] for name, values in costs.items()},
                terminated=bool(ends[rows].any()),
                masks=None if masks is None else masks[steps],
                where=lambda step, rows=rows: table.where(rows[min(step, len(rows) - 1)]),  # type: ignore[misc]
            )
        )
    return episodes


def as_table(played: Rollout, problem: Problem, head: Head, labels: Any) -> DataFrame:
    """A row for each step, and one more for each episode's last observation. `labels` name the episodes."""
    layout, count, ends = problem.facts.observations, len(played.obs), played.lengths.cumsum()
    actions = played.applied if played.applied.size else head.actions(played.samples).reshape(count, -1)
    steps = dict(zip(_names("action", head.layout), actions.T, strict=True))
    steps |= dict(
        zip(["reward", *(f"cost.{spec.name}" for spec in problem.costs)], played.signals.T, strict=True)
    )
    steps["terminated"] = np.isin(np.arange(count), ends[played.terminated] - 1).astype(int)
    steps |= {f"mask.{place}": flags.astype(int) for place, flags in enumerate(played.masks.T)}
    rows = np.insert(played.obs[:, : layout.size], ends, played.final_obs[:, : layout.size], axis=0)
    seen = {"episode": np.repeat(labels, played.lengths + 1)}
    for prefix, leaf, span in _leaves("obs", layout):
        values = leaf.values(leaf.largest(rows[:, span])) if isinstance(leaf, Choices) else rows[:, span]
        seen |= dict(
            zip(_names(prefix, leaf), values.reshape(len(rows), -1).astype(leaf.dtype).T, strict=True)
        )
    places = np.arange(count) + np.arange(len(ends)).repeat(played.lengths)
    whole = {name: "Int64" for name, values in steps.items() if values.dtype.kind in "iu"}
    return DataFrame(seen).join(DataFrame(steps, index=places).astype(whole))


def column_names(prefix: str, layout: Layout) -> list[str]:
    return [name for start, leaf, _ in _leaves(prefix, layout) for name in _names(start, leaf)]


def _leaves(prefix: str, layout: Layout) -> Iterator[tuple[str, Numbers | Choices, slice]]:
    """Each array in an observation, with its name and its place among the flat features."""
    start = 0
    for name, leaf in leaves(layout, prefix):
        yield name, leaf, slice(start, start := start + leaf.size)


def _names(prefix: str, leaf: Numbers | Choices) -> list[str]:
    return [f"{prefix}.{place}" for place in range(int(np.prod(leaf.shape)))]


class _Table:
    def __init__(self, path: Path) -> None:
        try:
            if path.stat().st_size > MAX_BYTES:
                raise InputError(
                    f"{path} is over the {MAX_BYTES:,} bytes that a log may have. Keep fewer episodes."
                )
            content = path.read_bytes()
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
        self._path, self._cells = path, parse_table(content, path, header="episode")
        if self._cells.size > MAX_NUMBERS:
            raise InputError(f"{path} has over {MAX_NUMBERS:,} numbers. Keep fewer episodes.")
        for name in (name for name in self._cells if name.endswith(".1") and self._matches(name[:-2])):
            raise InputError(f"{path} has the column {name[:-2]!r} twice. Keep one.")

    def where(self, row: int) -> str:
        return f"Row {self._cells.index[row]} of {self._path}"

    def has(self, name: str) -> bool:
        return bool(self._matches(name))

    def refuse_others(self, names: Sequence[str]) -> None:
        """A log with more observations or actions than the environment is of another one."""
        known = {name.lower() for name in names}
        for name in self._cells:
            if name.lower().startswith(("obs.", "action.")) and name.lower() not in known:
                raise InputError(
                    f"{self._path} has a column {name!r}, which the environment does not have. Remove it, or "
                    "check --env."
                )

    def episodes(self) -> list[Array]:
        """The rows of each, in the order in which they first appear."""
        labels = self._column("episode")
        for row in np.flatnonzero(labels.isna())[:1]:
            raise InputError(f"{self.where(row)} has no episode. Give every row its episode's label.")
        codes = pandas.factorize(labels)[0]
        return np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])

    def numbers(self, names: Sequence[str]) -> Array:
        return np.column_stack([self._numbers(name) for name in names])

    def features(self, prefix: str, leaf: Numbers | Choices, span: slice) -> Array:
        values = self.numbers(names := _names(prefix, leaf))
        if isinstance(leaf, Numbers):
            return values
        indices = values - leaf.starts
        for row, place in np.argwhere(
            ~((indices >= 0) & (indices < leaf.counts) & (indices == indices.round()))
        )[:1]:
            raise InputError(f"{self.where(row)} has {names[place]} = {values[row, place]:g}. Give {leaf}.")
        return leaf.encode(values.reshape(-1, *leaf.shape), (len(values),))

    def _numbers(self, name: str) -> Array:
        cells = self._column(name)
        if not pandas.api.types.is_numeric_dtype(cells):
            cells = cells.map(lambda cell: str(cell).strip().lower(), na_action="ignore").replace(
                _TRUTHS | {"": None}
            )
        values: Array = pandas.to_numeric(cells, errors="coerce").to_numpy(np.float64)
        for row in np.flatnonzero(np.isnan(values) & cells.notna())[:1]:
            raise InputError(
                f"{self.where(row)} has {name} = {cells.iloc[row]!r}, which is not a plain number. Write it "
                "with no unit and no thousands separator."
            )
        return values

    def _column(self, name: str) -> pandas.Series:
        if len(matches := self._matches(name)) != 1:
            fault = "more than one column" if matches else "no column"
            hint = "" if matches else suggest(name, [each for each in self._cells if not each[-1].isdigit()])
            raise InputError(
                f"{self._path} has {fault} {name!r} in its header.{hint} It needs episode, obs.0 and so on, "
                "action.0 and so on, reward, and cost.NAME for each cost."
            )
        return self._cells[matches[0]]

    def _matches(self, name: str) -> list[str]:
        return (
            [name] if name in self._cells else [each for each in self._cells if each.lower() == name.lower()]
        )
