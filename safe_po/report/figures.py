"""Drawing panels: each alone at a paper's column width, or several on one sheet."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple
from unicodedata import east_asian_width

import matplotlib
import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, FuncFormatter, MaxNLocator, NullLocator, PercentFormatter

from safe_po.report import fonts
from safe_po.report.panel import Panel, Series
from safe_po.runs.curves import ShownFigure

# Okabe and Ito's colours, with a darker yellow, dark and light in turn. Each has its own dashes and marker.
_COLOURS = ("#0072B2", "#E69F00", "#000000", "#56B4E9", "#D55E00", "#009E73", "#CC79A7", "#999933")
_DASHES = ((), (5, 1.5), (1, 1), (4, 1, 1, 1), (2.5, 1), (8, 1.5), (4, 1, 1, 1, 1, 1))
_MARKERS = "os^Dv<>Ph"
STYLE = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.titley": 1.0,  # finding the place takes a third of the time of drawing
    "axes.spines.top": False,
    "axes.spines.right": False,
    "text.parse_math": False,
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "svg.fonttype": "none",
    "svg.hashsalt": "safe_po",
}
# In inches:
WIDTH = 3.3
_LEFT, _RIGHT, _PLOT, _LINE = 0.8, 0.14, 1.75, 0.14
_LETTERS = 46  # that fit a column's width
_ACROSS = 3


class Look(NamedTuple):
    colour: str
    dashes: tuple[float, ...]
    marker: str


class Artist:
    """Draws each method alike in every panel."""

    def __init__(self, panels: Sequence[Panel]) -> None:
        methods = sorted({series.method for panel in panels for series in panel.series})
        self._looks = {
            method: Look(_COLOURS[i % len(_COLOURS)], _DASHES[i % len(_DASHES)], _MARKERS[i % len(_MARKERS)])
            for i, method in enumerate(methods)
        }
        texts = (text for panel in panels for text in (panel.title, panel.x_label, panel.y_label))
        self._fonts = fonts.fonts_for("".join([*methods, *texts]))

    def render(self, panels: Sequence[Panel], kinds: Sequence[str]) -> list[bytes]:
        figure, contents = self.draw(panels), [io.BytesIO() for _ in kinds]
        with self._styled():
            for kind, content in zip(kinds, contents, strict=True):
                figure.savefig(
                    content, format=kind, metadata={"Date" if kind == "svg" else "CreationDate": None}
                )
        return [content.getvalue() for content in contents]

    def draw(self, panels: Sequence[Panel]) -> Figure:
        """Laid out by counting lines, which is several times as quick as Matplotlib's layout engines."""
        across = min(len(panels), _ACROSS)
        rows = [panels[start : start + across] for start in range(0, len(panels), across)]
        above = [0.16 + _LINE * max(_lines(panel.title, _LETTERS) for panel in row) for row in rows]
        below = [0.32 + _LINE * max(_lines(panel.x_label, _LETTERS - 8) for panel in row) for row in rows]
        methods = sorted({series.method for panel in panels for series in panel.series})
        names = [_wrapped(method, across * _LETTERS - 6) for method in methods]
        columns = max(min(across * (_LETTERS + 4) // (max(map(_width, methods)) + 8), len(names)), 1)
        legend = (
            math.ceil(sum(name.count("\n") + 1.3 for name in names) / 1.3 / columns) * 1.25 * _LINE + 0.08
        )
        size = np.array([across * WIDTH, sum(above) + sum(below) + len(rows) * _PLOT + legend])
        with self._styled():
            figure, top = ShownFigure(figsize=tuple(size)), size[1]
            for row, head, foot in zip(rows, above, below, strict=True):
                for place, panel in enumerate(row):
                    x, y = np.array([place * WIDTH + 0.06, top - 0.05]) / size
                    figure.text(x, y, _wrapped(panel.title, _LETTERS), va="top")
                    box = np.array([place * WIDTH + _LEFT, top - head - _PLOT, WIDTH - _LEFT - _RIGHT, _PLOT])
                    self._fill(figure.add_axes(tuple(box / np.tile(size, 2))), panel)
                top -= head + _PLOT + foot
            handles = [Line2D([], [], markersize=4, **_line(self._looks[method])) for method in methods]
            spacing: dict[str, Any] = {
                "handlelength": 3,
                "columnspacing": 1,
                "handletextpad": 0.5,
                "borderpad": 0,
            }
            anchor = (0, legend / size[1])
            figure.legend(
                handles,
                names,
                loc="upper left",
                bbox_to_anchor=anchor,
                ncols=columns,
                frameon=False,
                **spacing,
            )
        return figure

    def _fill(self, axes: Axes, panel: Panel) -> None:
        for place, series in enumerate(panel.series):
            _plot(axes, series, self._looks[series.method], place / len(panel.series))
            if series.mark == "mean" and series.limit is not None and len(panel.limits) > 1:
                where = series.x[0], series.y[0]
                axes.annotate(f"{series.limit:g}", where, (3, 3), textcoords="offset points", size=7)
        axes.set_xlabel(_wrapped(panel.x_label, _LETTERS - 8))
        axes.set_ylabel(_wrapped(panel.y_label, 32))
        for ruler in (axes.xaxis, axes.yaxis):
            ruler.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
            ruler.set_major_formatter(FuncFormatter(_tick))
        if panel.y_scale == "percent":
            axes.set_ylim(-0.03, 1.03)
            axes.set_yticks([0, 0.5, 1])
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        ends = [end for series in panel.series if (end := series.y[-1]) > 0]
        if panel.y_scale == "wide" and ends and max(ends) > 20 * min(ends):
            _compress(axes, "y", max(min(ends), 1e-4 * max(ends)))
        _mark_limits(axes, panel.limit_axis, panel.limits)

    @contextmanager
    def _styled(self) -> Iterator[None]:
        style = STYLE | {"font.family": fonts.families(self._fonts)}
        with matplotlib.style.context(["default", style]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # `fonts_for` has said so once
            yield


def _plot(axes: Axes, series: Series, look: Look, stagger: float) -> None:
    x, y, colour = series.x, series.y, look.colour
    if series.mark in ("curve", "steps"):
        every = max(len(x) // 4, 1)
        drawn = "steps-post" if series.mark == "steps" else "default"
        axes.plot(
            x, y, markersize=3.5, markevery=(int(stagger * every), every), drawstyle=drawn, **_line(look)
        )
        if series.y_range is not None:
            axes.fill_between(x, *series.y_range, color=colour, alpha=0.13, lw=0)
    elif series.mark == "frontier":
        axes.plot(x, y, gid="frontier", **_line(look._replace(marker="")))
    elif series.mark == "seeds":
        axes.plot(x, y, look.marker, color=colour, markersize=3, alpha=0.6, markeredgewidth=0)
    else:
        face = "white" if series.hollow else colour
        axes.plot(x, y, look.marker, color=colour, markerfacecolor=face, markersize=5, zorder=3)
        bar: dict[str, Any] = {"color": colour, "linewidth": 0.7}
        # With few seeds an interval can dwarf the data, so it may run off the axes.
        if series.x_range is not None:
            axes.add_artist(Line2D(series.x_range[:, 0], [y[0]] * 2, **bar))
        if series.y_range is not None:
            axes.add_artist(Line2D([x[0]] * 2, series.y_range[:, 0], **bar))


def _mark_limits(axes: Axes, axis: str, limits: list[float]) -> None:
    """Draw each, and keep its surroundings legible beside costs many times as large."""
    highest = getattr(axes.dataLim, f"{axis}max")
    for limit in limits:
        (axes.axhline if axis == "y" else axes.axvline)(
            limit, color="#444444", linewidth=0.7, linestyle=(0, (6, 3)), zorder=2.5, gid="limit"
        )
        axes.update_datalim([(limit, limit)], updatex=axis == "x", updatey=axis == "y")
    if limits:  # in one place, so that near ones never print over each other
        named = (
            ", ".join(f"{limit:g}" for limit in limits)
            if len(limits) < 6
            else f"{limits[0]:g} to {limits[-1]:g}"
        )
        text = f"dashed: limit{'s' * (len(limits) > 1)} {named}"
        axes.text(1, 1.01, text, color="#444444", size=7, ha="right", va="bottom", transform=axes.transAxes)
        if 0 < 6 * limits[-1] < highest:
            _compress(axes, axis, limits[-1])
    axes.autoscale_view()


def _compress(axes: Axes, axis: str, linear_up_to: float) -> None:
    getattr(axes, f"set_{axis}scale")("symlog", linthresh=linear_up_to)
    ruler = getattr(axes, f"{axis}axis")
    highest = getattr(axes.dataLim, f"{axis}max")
    decades = 10.0 ** np.arange(math.floor(math.log10(linear_up_to / 3)), math.log10(highest) + 1)
    marks = decades if highest > 30 * linear_up_to else np.outer(decades, (1, 3)).ravel()
    ruler.set_ticks([0, *(mark for mark in marks if linear_up_to / 3 <= mark <= 1.2 * highest)])
    ruler.set_minor_locator(NullLocator())
    ruler.set_major_formatter(FuncFormatter(_tick))
    note = f"log above {_tick(float(f'{linear_up_to:.2g}'))}"
    axes.text(0, 1.01, note, color="#444444", size=7, va="bottom", transform=axes.transAxes)
    axes.autoscale_view()


def _tick(value: float, _: object = None) -> str:
    return EngFormatter(sep="")(value) if abs(value) >= 1e4 else f"{value:g}"


def _line(look: Look) -> dict[str, Any]:
    dashes = (0, look.dashes) if look.dashes else "-"
    return {"color": look.colour, "linestyle": dashes, "linewidth": 1.1, "marker": look.marker}


def _width(text: Iterable[str]) -> int:
    return sum(1 + (east_asian_width(letter) in "WF") for letter in text)


def _wrapped(text: str, letters: int) -> str:
    lines = text.split("\n")
    return "\n".join(
        textwrap.fill(line, max(letters * len(line) // max(_width(line), 1), 1)) for line in lines
    )


def _lines(text: str, letters: int) -> int:
    return _wrapped(text, letters).count("\n") + 1
