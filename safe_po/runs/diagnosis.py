"""What a finished run's own log says of where more return is to be had."""

import math
from collections.abc import Container, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from safe_po.ops import Array
from safe_po.runs.trouble import FEWEST_BATCHES, as_bounded, enforced_costs, troubles
from safe_po.settings.algorithms import AUTO

if TYPE_CHECKING:
    from pandas import DataFrame

# Steps shrink towards the end, so every curve ends flat. Its end is set against an earlier stretch.
_EARLY, _EARLIER, _LATE = (0.0, 0.3), (0.5, 0.7), (0.8, 1.0)
_SECOND_HALF = 0.5, 1.0  # the last, short steps alone give a noisy price
_SLIGHT = 0.05  # of all that the return has moved
_UNCLEAR = 0.3  # of the whole rise: a later rise this large could hide in the noise
_STANDARD_ERRORS = 3
_NEAR = 0.3  # a cost under this share of its limit holds nothing back


def diagnosis(progress: "DataFrame", config: Mapping[str, Any], unmet: Container[str] = ()) -> list[str]:
    """A line on the return's trend and one for each limit that holds it back, or why no batch was inside.

    `unmet` names the limits that the policy was not shown to keep. No advice loosens those.
    """
    ended = progress.assign(**as_bounded(progress, config)).dropna(subset="return")
    if len(ended) < FEWEST_BATCHES:
        return []
    longer, names = f"resuming with --steps {2 * config['steps']}", enforced_costs(ended, config)
    over = {name: ended[f"cost.{name}"] > ended[f"limit.{name}"] for name in names}
    if names and np.any(list(over.values()), axis=0).all():
        if any(topic.startswith("reach") for topic in troubles(progress, config)):
            return []  # which has its own message
        name = max(names, key=lambda name: over[name].mean())
        late = _stretch(ended[f"cost.{name}"].to_numpy(), _LATE).mean()
        return [
            f"No batch was inside every limit: {name!r} ended near {late:.4g}, against "
            f"{ended[f'limit.{name}'].iloc[-1]:g}. Try {longer}."
        ]
    prices = {name: _price(ended, name) for name in names}
    held = [
        line for name in names if (line := _held(ended, name, prices[name], config, longer, name in unmet))
    ]
    # A target rises during a run, and the return that its room buys is no sign of learning.
    bought = sum(
        price * max(_rise(ended[f"cost.{name}"].to_numpy()), 0)
        for name, price in prices.items()
        if math.isfinite(price)
    )
    is_improving, trend = _trend(ended["return"].to_numpy(), ended["steps"].to_numpy(), bought)
    explore = f" If you expect more, try another --seed{or_auto(config) * bool(names)}."
    return [trend + (f" Try {longer}." if is_improving else "" if held else explore), *held]


def or_auto(config: Mapping[str, Any]) -> str:
    """The end of a piece of advice, for a run that could be made again with `auto`. An Agent's has no env."""
    return ", or --algo auto" if config.get("env") and config["algo"] != AUTO else ""


def _trend(returns: Array, steps: Array, bought: float) -> tuple[bool, str]:
    """Whether it was still improving, and the line that says how it went."""
    earlier, late = _stretch(returns, _EARLIER), _stretch(returns, _LATE)
    # From neighbours' differences, which a trend hardly moves.
    noise = np.diff(_stretch(returns, _SECOND_HALF)).std() / math.sqrt(2)
    first, last = returns[0], late.mean()
    slight = max(
        _SLIGHT * abs(last - first), _STANDARD_ERRORS * noise * math.sqrt(1 / len(earlier) + 1 / len(late))
    )
    if _rise(returns) - bought > slight and last > first:
        return True, f"Return was still improving, from {earlier.mean():.4g} to {last:.4g}."
    course = f"it began at {first:.4g}, and ended near {last:.4g}"
    # Noise often grows with the return, so the first batch is judged by that of the batches around it.
    early_noise = np.diff(_stretch(returns, _EARLY)).std() / math.sqrt(2)
    error = math.hypot(early_noise, late.std(ddof=1) / math.sqrt(len(late)))
    if last - first <= min(error, _SLIGHT * abs(first)):
        return False, f"Return did not rise: {course}."
    if last - first <= _STANDARD_ERRORS * error:
        return False, f"Return is too noisy to tell whether it rose: {course}."
    if slight > _UNCLEAR * (last - first):
        return False, f"Return rose: {course}. It is too noisy to tell whether it would rise further."
    reached = steps[np.argmax(returns >= last - slight)]
    return False, f"Return stalled near {last:.4g}. It first came close to that by step {reached:,.0f}."


def _price(progress: "DataFrame", name: str) -> float:
    """NaN if none was logged, and infinity if most updates gave all they had to the costs."""
    if f"price.{name}" not in progress:
        return math.nan
    prices = _stretch(progress[f"price.{name}"].to_numpy(), _SECOND_HALF)
    if np.isnan(prices).mean() >= 0.5:
        return math.inf
    return float(np.nanmean(prices)) if np.nanmedian(prices) > 0 else 0.0


def _held(
    progress: "DataFrame", name: str, price: float, config: Mapping[str, Any], longer: str, is_unmet: bool
) -> str:
    cost = _stretch(progress[f"cost.{name}"].to_numpy(), _SECOND_HALF).mean()
    limit, margin = progress[f"limit.{name}"].iloc[-1], config.get("margin") or 0
    if "margin" in config["adapt"] and f"target.{name}" in progress:
        margin = 1 - progress[f"target.{name}"].iloc[-1] / limit if limit > 0 else 0
    if price <= 0 or not cost or cost < limit - (1 - _NEAR) * abs(limit):
        return ""
    if math.isinf(price):
        return f"Most later updates only lowered {name!r}, and could not raise the return. Try {longer}."
    is_chance = f"chance.{name}" in progress
    unit, price = ("one percentage point", price / 100) if is_chance else ("1", price)
    held = f"The limit of {name!r} holds the return back."
    held += f" Raising it by {unit} would add about {price:.2g} to the return." * math.isfinite(price)
    if is_unmet or _stretch(progress[f"cost.{name}"].to_numpy(), _LATE).mean() > limit:
        return held
    if margin > _SLIGHT and cost < limit:
        return f"{held} Training aimed {margin:.0%} under it. To aim closer, try --margin {margin / 2:.2g}."
    return f"{held} Try a looser --limit."


def _rise(values: Array) -> float:
    return float(_stretch(values, _LATE).mean() - _stretch(values, _EARLIER).mean())


def _stretch(values: Array, shares: tuple[float, float]) -> Array:
    return values[round(shares[0] * len(values)) : round(shares[1] * len(values))]
