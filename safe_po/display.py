"""Progress on stderr: a live bar in a terminal, plain lines in a log."""

import math
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

_SECONDS_BETWEEN_LINES = 5.0

Row = Mapping[str, float]


class Display:
    """Keeps count of one stage of work at a time. This one shows nothing."""

    def begin(self, title: str, total: int, unit: str) -> None:
        self._title, self._total, self._unit = title, total, unit.removesuffix("s") if total == 1 else unit
        self._started = time.monotonic()
        self._show(0, {})

    def advance(self, done: int, row: Row | None = None) -> None:
        self._show(done, row or {})

    def _show(self, done: int, row: Row) -> None:
        pass

    def _count(self, done: int) -> str:
        count = f"{done:,}/{self._total:,} {self._unit}"
        if not done:
            return count
        elapsed = time.monotonic() - self._started
        if done >= self._total:
            return f"{count} in {timedelta(seconds=round(elapsed))}"
        return f"{count}, {timedelta(seconds=round(elapsed * (self._total - done) / done))} left"


class _Lines(Display):
    _last_line = -math.inf

    def _show(self, done: int, row: Row) -> None:
        is_due = time.monotonic() - self._last_line >= _SECONDS_BETWEEN_LINES
        if not done:
            print(f"{self._title}: {self._total:,} {self._unit}", file=sys.stderr, flush=True)
        elif is_due or done >= self._total:
            self._last_line = time.monotonic()
            figures = (text for text, _ in _figures(row))
            print(self._count(done), *figures, sep=" | ", file=sys.stderr, flush=True)


class _Bar(Display):
    def __init__(self, live: Live) -> None:
        self._live = live

    def _show(self, done: int, row: Row) -> None:
        bar = Table.grid(padding=(0, 1))
        bar.add_row(ProgressBar(self._total, done, width=30), Text(self._count(done)))
        figures = Text("   ").join(Text(text, style) for text, style in _figures(row))
        view = Group(Text(self._title, "bold"), bar, *([figures] if row else []))
        is_finished = done >= self._total
        self._live.update(Group() if is_finished else view, refresh=True)
        if is_finished and row:
            self._live.console.print(view)


def _figures(row: Row) -> Iterator[tuple[str, str]]:
    """The return, the metrics and each cost against its limit, with a colour for each."""
    for key, value in row.items():
        if key == "return":
            yield f"return {value:.5g}", ""
        elif key.startswith("metric."):
            yield f"{key.removeprefix('metric.')} {value:.4g}", ""
        elif key.startswith("cost."):
            name = key.removeprefix("cost.")
            limit = row[f"limit.{name}"]
            text = f"{name} {value:.4g}{' discounted' if f'cost_undiscounted.{name}' in row else ''}"
            if math.isnan(limit):
                yield f"{text} (no limit)", ""
            elif value > limit:
                yield f"{text} (over limit {limit:g})", "red"
            else:
                yield f"{text} (limit {limit:g})", "green"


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
