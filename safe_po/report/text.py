"""Numbers and limits as a report words them."""

from safe_po.report.summary import Interval

NOTHING = "–"
MARKS = {"met": "✓", "undecided": "?", "not met": "✗", None: "·"}


def number(value: float | None) -> str:
    if value is None:
        return NOTHING
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value + 0.0:.3g}"


def percent(share: float | None) -> str:
    if share is None:
        return NOTHING
    return f"{share:.0%}" if share in (0, 1) or 0.01 <= share <= 0.99 else f"{share:.2%}"


def interval(bounds: Interval | None) -> str:
    return f"({number(bounds[0])} to {number(bounds[1])})" if bounds else ""


def with_interval(value: float, bounds: Interval | None) -> str:
    return f"{number(value)} {interval(bounds)}".strip()


def discount_text(discount: float) -> str:
    return "undiscounted" if discount == 1 else f"discounted at {discount:g}"


def limit_text(limit: float | None, discount: float) -> str:
    return f"{'no limit' if limit is None else f'limit {limit:g}'}, {discount_text(discount)}"


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"
