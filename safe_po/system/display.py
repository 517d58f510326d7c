"""Progress on stderr: a live bar in a terminal, plain lines in a log."""

import math
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from safe_po.system.array_names import worst_members

_SECONDS_BETWEEN_LINES = 5.0

Row = Mapping[str, float]


class Display:
    """Keeps count of one stage of work at a time. This one shows nothing."""

    def begin(self, title: str, total: int, unit: str, done: int = 0) -> None:
        """`done` is the work that an earlier attempt left finished."""
        self._title, self._total, self._unit = title, total, unit.removesuffix("s") if total == 1 else unit
        self._started, self._done_before = time.monotonic(), done
        self._open()

    def advance(self, done: int, row: Row | None = None) -> None:
        self._show(done, list(_figures(row or {})), ())

    def advance_many(self, done: int, summary: str, rows: Mapping[str, Row]) -> None:
        """For several runs at once, each with its latest row."""
        lines = [Text("   ").join([Text(f"  {name}"), *_figures(row)]) for name, row in rows.items()]
        self._show(done, [Text(summary)], lines)

    def say(self, line: str) -> None:
        pass

    def _open(self) -> None:
        self._show(self._done_before, [], ())

    def _show(self, done: int, parts: Sequence[Text], details: Sequence[Text]) -> None:
        pass

    def _count(self, done: int) -> str:
        count = f"{done:,}/{self._total:,} {self._unit}"
        if done <= self._done_before:
            return count
        elapsed = time.monotonic() - self._started
        if done >= self._total:
            return f"{count} in {timedelta(seconds=round(elapsed))}"
        left = elapsed * (self._total - done) / (done - self._done_before)
        return f"{count}, {timedelta(seconds=round(left))} left"


class _Lines(Display):
    _last_line = -math.inf

    def say(self, line: str) -> None:
        print(line, file=sys.stderr, flush=True)

    def _open(self) -> None:
        onwards = f", of which {self._done_before:,} are done" if self._done_before else ""
        self.say(f"{self._title}: {self._total:,} {self._unit}{onwards}")

    def _show(self, done: int, parts: Sequence[Text], details: Sequence[Text]) -> None:
        is_due = time.monotonic() - self._last_line >= _SECONDS_BETWEEN_LINES
        if done > self._done_before and (is_due or done >= self._total):
            self._last_line = time.monotonic()
            self.say(" | ".join([self._count(done), *map(str, parts)]))


class _Bar(Display):
    def __init__(self, live: Live) -> None:
        self._live = live

    def say(self, line: str) -> None:
        self._live.console.print(Text(line), soft_wrap=True)

    def _show(self, done: int, parts: Sequence[Text], details: Sequence[Text]) -> None:
        bar = Table.grid(padding=(0, 1))
        bar.add_row(ProgressBar(self._total, done, width=30), Text(self._count(done)))
        view = Group(Text(self._title, "bold"), bar, *([Text("   ").join(parts)] if parts else []), *details)
        is_finished = done >= self._total
        self._live.update(Group() if is_finished else view, refresh=True)
        if is_finished and parts:
            self._live.console.print(view)


def _lesser_members(row: Row) -> set[str]:
    """The members of each array but the one that is nearest to its limit, or else the costliest."""

    def share(name: str) -> float:
        value = next(row[key] for kind in ("chance", "tail", "cost") if (key := f"{kind}.{name}") in row)
        bound = row.get(f"bound.{name}", row[f"limit.{name}"])
        return value if math.isnan(bound) else (value - bound) / (abs(bound) or 1)

    names = [
        key.removeprefix("limit.") for key in row if key.startswith("limit.") and f"cost.{key[6:]}" in row
    ]
    return set(names) - set(worst_members(names, share))


def _figures(row: Row) -> Iterator[Text]:
    """The return, the metrics and each cost against its limit."""
    if "estimated_return" in row:  # episodes run on, and few or none may have ended in this iteration
        estimates = {key.removeprefix("estimated_"): row[key] for key in row if key.startswith("estimated_")}
        row = {**row, **estimates}
        yield Text("estimated")
    hidden = _lesser_members(row)
    for key, value in row.items():
        if key.partition(".")[2] in hidden:
            continue
        if key.startswith("cost.") and f"bound.{key.removeprefix('cost.')}" in row:
            continue
        if math.isnan(value):
            continue
        if key == "return":
            yield Text(f"return {value:.5g}")
        elif key.startswith("metric."):
            name = key.removeprefix("metric.")
            yield Text(f"{'mean of ' * name.startswith('max:')}{name} {value:.4g}")
        elif key.startswith(("cost.", "chance.", "tail.")):
            kind, _, name = key.partition(".")
            if f"limit.{name}" not in row:  # a user's algorithm's diagnostic
                continue
            limit = row.get(f"bound.{name}", row[f"limit.{name}"])
            shown = name if kind == "cost" else f"{name}: {kind}"
            text = f"{shown} {value:.4g}{' discounted' if f'cost_undiscounted.{name}' in row else ''}"
            if math.isnan(limit):
                yield Text(f"{text} (no limit)")
            elif value > limit:
                yield Text(f"{text} (over limit {limit:g})", "red")
            else:
                yield Text(f"{text} (limit {limit:g})", "green")


@contextmanager
def open_display(quiet: bool) -> Iterator[Display]:
    console = Console(stderr=True)
    if quiet:
        yield Display()
    elif not console.is_interactive or console.is_jupyter:
        yield _Lines()
    else:
        with Live(console=console, auto_refresh=False) as live:
            yield _Bar(live)
