"""What a run's progress shows of limits that may be out of reach."""

from collections.abc import Container, Iterator, Mapping
from typing import Any

import numpy as np

from safe_po.ops import Array
from safe_po.ops.limits import Limit

# A column is read if its name begins with one of these.
COLUMNS = (
    "steps",
    "cost.",
    "chance.",
    "tail.",
    "bound.",
    "limit.",
    "multiplier.",
    "predicted_change.",
)
FEWEST_BATCHES = 12
_CLEARLY_OVER = 0.1  # in limits; with --margin 0, costs settle on either side of theirs
_HELD_FOR = 3  # batches


def enforced_costs(columns: Container[str], config: Mapping[str, Any]) -> list[str]:
    names = (each["name"] for each in config["constraints"])
    return [
        name
        for name in names
        if any(f"{kind}.{name}" in columns for kind in ("predicted_change", "multiplier"))
    ]


def as_bounded(progress: Mapping[str, Any], config: Mapping[str, Any]) -> dict[str, Any]:
    """Columns under which `cost.NAME` is the figure that is bounded, and `limit.NAME` its bound."""
    columns: dict[str, Any] = {}
    for each in config["constraints"]:
        name, limit = each["name"], Limit.of(each)
        if limit.kind != "mean":
            columns |= {
                f"cost.{name}": progress[limit.column(name)],
                f"limit.{name}": progress[f"bound.{name}"],
            }
    return columns


def troubles(progress: Mapping[str, Any], config: Mapping[str, Any]) -> dict[str, str]:
    """Messages by topic, from the columns of progress.csv so far."""
    columns = {name: np.asarray(progress[name]) for name in progress if name.startswith(COLUMNS)}
    columns |= as_bounded(columns, config)
    has_episodes = np.isfinite(
        [columns[name] for name in columns if name.startswith(("steps", "cost."))]
    ).all(0)
    if not has_episodes.any():
        return {}
    columns = {name: values[has_episodes] for name, values in columns.items()}
    enforced = enforced_costs(columns, config)
    costs = {name: columns[f"cost.{name}"] for name in enforced}
    limits = {name: columns[f"limit.{name}"][-1] for name in enforced}
    found = dict(_out_of_reach(costs, limits, columns["steps"][-1] / config["steps"]))
    for name in enforced:
        multipliers, cap = columns.get(f"multiplier.{name}", ()), config.get("max_multiplier")
        if cap is not None and len(multipliers) >= _HELD_FOR and min(multipliers[-_HELD_FOR:]) >= cap:
            found[f"cap {name}"] = f"The multiplier of {name!r} is at its cap, {cap:g}, " + (
                "while the cost is over its limit. That may be out of reach; if not, raise --max-multiplier."
                if costs[name][-_HELD_FOR:].mean() > limits[name]
                else "though the cost is within its limit, so the reward counts for little. Lower --margin."
            )
    return found


def _out_of_reach(
    costs: dict[str, Array], limits: dict[str, float], done: float
) -> Iterator[tuple[str, str]]:
    """Costs that are over their limit and have all but stopped falling, if no batch was ever inside."""
    inside = np.all([values <= limits[name] for name, values in costs.items()], axis=0)
    if not costs or done < 0.5 or inside.any() or len(inside) < FEWEST_BATCHES:
        return
    quarter = len(inside) // 4
    for name, values in costs.items():
        before, lately = values[-2 * quarter : -quarter].mean(), values[-quarter:].mean()
        # As much training again, at the latest rate, would not be enough.
        if (
            lately > limits[name] + _CLEARLY_OVER * abs(limits[name])
            and lately - 4 * (before - lately) > limits[name]
        ):
            beside = " beside the other limits" * (len(costs) > 1)
            yield (
                f"reach {name}",
                f"Training has not met the limit of {name!r}{beside}: no batch has been inside, "
                f"and the cost has settled near {lately:.4g} against {limits[name]:g}. "
                "Learning may have stalled, or the limit may be out of reach. Try another --seed or more "
                "--steps.",
            )
