"""The pictures of a stress test: a map of each cost over the range, and its worst episode."""

import io
import warnings
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from safe_po.ops import Array
from safe_po.ops.limits import Limit
from safe_po.report.figures import STYLE
from safe_po.report.records import printable
from safe_po.report.text import shortened
from safe_po.runs.stress_results import Stress
from safe_po.settings.ranges import Range, read_ranges, value_text

_OVER, _LINE = "#D55E00", "#0072B2"
_BINS = 5


def stress_figures(test: Stress, name: str) -> list[tuple[str, bytes]]:
    """A caption and an SVG for each picture of one limit."""
    drawn = []
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser has the fonts
        for draw in (_map, _episode) if test.worst[name].series else (_map,):
            caption, figure = draw(test, name)
            figure.savefig(content := io.BytesIO(), format="svg", metadata={"Date": None})
            drawn.append((caption, content.getvalue()))
    return drawn


def _map(test: Stress, name: str) -> tuple[str, Figure]:
    worst, ranges = test.worst[name], read_ranges(test.vary)
    limit, figures = Limit.of(worst.result), np.array(test.figures[name], float)
    bound, label = limit.bound or 0, f"{_label(name)}: {limit.figure}"
    figures = np.nan_to_num(figures, nan=np.nanmax(np.append(figures, bound + 1e-9)))  # those that diverged
    places = {each: np.array([_place(each, plant[each.name]) for plant in test.tried]) for each in ranges}
    shown = sorted(ranges, key=lambda each: -_effect(places[each], figures))[:2]
    figure = Figure(figsize=(4.4, 3.3), layout="constrained")
    axes, order = figure.add_subplot(), np.argsort(figures)
    x, is_over = places[shown[0]][order], figures[order] > bound
    y = places[shown[1]][order] if shown[1:] else figures[order]
    style: dict[str, Any] = {
        "s": 14,
        "linewidths": 0.8,
        "edgecolors": np.where(is_over, _OVER, "none").tolist(),
    }
    if shown[1:]:
        points = axes.scatter(x, y, c=figures[order], cmap="viridis", vmax=max(figures.max(), bound), **style)
        figure.colorbar(points, label=label).ax.axhline(bound, color=_OVER, linewidth=2)
        _name_axis(axes, "y", shown[1])
    else:
        axes.scatter(x, y, c=_LINE, **style)
        axes.axhline(bound, color="#444444", linewidth=0.7, linestyle=(0, (6, 3)))
        axes.set_ylabel(label)
    _name_axis(axes, "x", shown[0])
    star = [_place(each, worst.at[each.name]) for each in shown] + [worst.result.value]
    axes.plot(*star[:2], "*", markersize=13, color="white", markeredgecolor="black", clip_on=False)
    caption = "Each plant that was tried, from a few episodes. "
    caption += f"A ring marks one that was over the limit of {bound:g}. The star is the worst."
    return caption + " The axes are the two parameters that matter most; the others vary too." * bool(
        ranges[2:]
    ), figure


def _episode(test: Stress, name: str) -> tuple[str, Figure]:
    series = dict(test.worst[name].series)
    steps, cost = series.pop("step"), series.pop(f"cost.{name}")
    series[f"{name}, so far"] = np.cumsum(cost).tolist()
    figure = Figure(figsize=(4.4, 0.5 + 0.5 * len(series)), layout="constrained")
    rows = figure.subplots(len(series), sharex=True, squeeze=False)[:, 0]
    for axes, (label, values) in zip(rows, series.items(), strict=True):
        axes.plot(steps, values, color=_OVER if axes is rows[-1] else _LINE, linewidth=0.9)
        axes.fill_between(
            steps,
            0,
            1,
            np.greater(cost, 0) & (not all(cost)),
            step="mid",
            color=_OVER,
            alpha=0.15,
            linewidth=0,
            transform=axes.get_xaxis_transform(),
        )
        axes.set_ylabel(_label(label), rotation=0, ha="right", va="center")
        axes.locator_params(axis="y", nbins=2)
    rows[-1].set_xlabel("step")
    return (
        "The costliest episode on the worst plant. Steps with a cost are shaded, unless all have one.",
        figure,
    )


def _place(extent: Range, value: Any) -> float:
    return extent.values.index(value) if extent.values else float(value)


def _effect(places: Array, figures: Array) -> float:
    """How much the mean figure differs along one parameter."""
    bins = np.rint((_BINS - 1) * (places - places.min()) / (np.ptp(places) or 1))
    return float(np.std([figures[bins == each].mean() for each in np.unique(bins)]))


def _name_axis(axes: Axes, axis: str, extent: Range) -> None:
    getattr(axes, f"set_{axis}label")(_label(extent.name))
    if extent.values:
        getattr(axes, f"set_{axis}ticks")(
            range(len(extent.values)), [_label(value_text(each)) for each in extent.values]
        )


def _label(text: str) -> str:
    return shortened(printable(text), 22)
