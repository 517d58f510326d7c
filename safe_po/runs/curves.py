"""One run's training curves."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib import pyplot
from matplotlib.figure import Figure
from pandas import DataFrame


def plot_curves(progress: DataFrame, constraints: Sequence[Mapping[str, Any]]) -> Figure:
    panels = 1 + len(constraints)
    figure, axes = pyplot.subplots(
        panels, sharex=True, squeeze=False, figsize=(7, 0.6 + 2.2 * panels), layout="constrained"
    )
    axes[0, 0].plot(progress["steps"], progress["return"])
    axes[0, 0].set_ylabel("return")
    for panel, constraint in zip(axes[1:, 0], constraints, strict=True):
        name, limit, discount = constraint["name"], constraint["limit"], constraint["discount"]
        panel.plot(progress["steps"], progress[f"cost.{name}"])
        kind = "undiscounted" if discount == 1 else f"discounted at {discount:g}"
        panel.set_ylabel(f"{name}\n({kind})", parse_math=False)
        if limit is not None:
            panel.axhline(limit, color="black", linestyle="--", label=f"limit {limit:g}")
            panel.legend()
    axes[-1, 0].set_xlabel("environment steps")
    pyplot.close(figure)  # or a notebook would show it twice
    return figure
