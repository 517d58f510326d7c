"""A figure's panel as data, from which both its picture and its CSV are made."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from safe_po.ops import Array


@dataclass(frozen=True, kw_only=True)
class Series:
    method: str
    mark: Literal["curve", "steps", "seeds", "mean", "frontier"]
    x: Array
    y: Array
    x_range: Array | None = None  # [2, points]: the low ends, and the high
    y_range: Array | None = None
    hollow: bool = False
    limit: float | None = None  # that its group was under, where a panel may mix limits


@dataclass(frozen=True, kw_only=True)
class Panel:
    name: str  # of its files
    title: str
    x_label: str
    y_label: str
    caption: str
    series: list[Series]
    limits: list[float] = field(default_factory=list)
    limit_axis: Literal["x", "y"] = "y"
    y_scale: Literal["plain", "percent", "wide"] = "plain"

    def rows(self) -> Iterator[dict[str, Any]]:
        named = {"x_label": self.x_label, "y_label": self.y_label}
        for each in self.series:
            for point, (x, y) in enumerate(zip(each.x.tolist(), each.y.tolist(), strict=True)):
                row = {"method": each.method, "mark": each.mark, "x": x, "y": y}
                for axis, ends in (("x", each.x_range), ("y", each.y_range)):
                    row[f"{axis}_low"], row[f"{axis}_high"] = (
                        (None, None) if ends is None else ends[:, point].tolist()
                    )
                yield row | named | {"group_limit": each.limit}
        yield from ({"mark": "limit", self.limit_axis: limit} | named for limit in self.limits)
