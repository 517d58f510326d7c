"""One run's training curves."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure
from pandas import DataFrame

from safe_po.ops.limits import Limit
from safe_po.system.array_names import worst_members


class ShownFigure(Figure):
    """Shows itself in a notebook, which a plain Figure does only once pyplot has been used."""

    def _repr_png_(self) -> bytes:
        content = io.BytesIO()
        self.savefig(content, format="png")
        return content.getvalue()


def plot_curves(progress: DataFrame, constraints: Sequence[Mapping[str, Any]]) -> Figure:
    progress = progress.dropna(subset="return")  # where no episode ended
    by_name = {each["name"]: Limit.of(each) for each in constraints}
    shown = worst_members(
        by_name,
        lambda name: (
            progress[by_name[name].column(name)].iloc[-5:].mean() / (abs(by_name[name].bound or 0) or 1)
        ),
    )
    constraints = [each for each in constraints if each["name"] in shown]
    panels = 1 + len(constraints)
    figure = ShownFigure(figsize=(7, 0.6 + 2.2 * panels), layout="constrained")
    axes = figure.subplots(panels, sharex=True, squeeze=False)
    axes[0, 0].plot(progress["steps"], progress["return"])
    axes[0, 0].set_ylabel("return")
    for panel, constraint in zip(axes[1:, 0], constraints, strict=True):
        name, limit, discount = constraint["name"], Limit.of(constraint), constraint["discount"]
        panel.plot(progress["steps"], progress[limit.column(name)])
        kind = "undiscounted" if discount == 1 else f"discounted at {discount:g}"
        figure_name = name if limit.kind == "mean" else f"{name}\n{limit.figure}"
        panel.set_ylabel(f"{figure_name}\n({kind})", parse_math=False)
        if limit.bound is not None:
            panel.axhline(limit.bound, color="black", linestyle="--", label=str(limit))
            panel.legend()
    if "attempt" in progress:
        for number, first in progress["steps"].shift(fill_value=0).groupby(progress["attempt"]).min().items():
            for panel in axes[:, 0]:
                panel.axvline(first, color="grey", linewidth=0.5)
            axes[0, 0].text(
                first, 1.02, f" {number}", transform=axes[0, 0].get_xaxis_transform(), color="grey"
            )
        axes[0, 0].set_title("attempt", color="grey", fontsize="medium", pad=16)
    axes[-1, 0].set_xlabel("environment steps")
    return figure
