"""Bounds on the mean of episodes' costs or of their tail, and the verdict that follows from them."""

import itertools
import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
import scipy  # loads each subpackage at its first use, which keeps a second off the start of training

from safe_po.ops import Array
from safe_po.ops.limits import Limit
from safe_po.ops.violations import cvar

RISK = 0.05  # the chance that either bound is wrong
_MOST_BY_RECURRENCE = 200


@dataclass(frozen=True)
class Judgement:
    lower: float
    upper: float
    worst: float  # the episode cost that the upper bound assumes is never exceeded
    verdict: Literal["met", "not met", "undecided"] | None
    episodes_needed: int | None = None


@dataclass(frozen=True)
class Draws:
    """Episodes in groups, such as a simulator's rounds. Those of one group may share a random draw."""

    groups: Array  # each episode's
    # If so, each group is one draw. Otherwise the groups looked alike, and only their spread widens a bound.
    are_whole: bool

    def means(self, values: Array) -> Array:
        sizes = np.bincount(self.groups)
        return np.bincount(self.groups, values)[sizes > 0] / sizes[sizes > 0]


def judge_limit(
    costs: Array, limit: Limit, worst: float, risk: float = RISK, draws: Draws | None = None
) -> Judgement:
    """Judge the figure that a limit of any kind bounds."""
    if limit.limit is not None and limit.chance:
        return judge(1.0 * (costs > limit.limit), limit.chance, 1.0, risk, draws)
    if limit.limit is not None and limit.tail:
        return judge_tail(costs, limit.limit, limit.tail, worst, risk, draws)
    return judge(costs, limit.limit, worst, risk, draws)


def judge(
    costs: Array, limit: float | None, worst: float, risk: float = RISK, draws: Draws | None = None
) -> Judgement:
    """Compare the mean of `costs` with `limit`. `worst` is the largest cost known from elsewhere."""
    worst = max(worst, float(costs.max()))
    lower = -_bound(-costs, -min(0.0, float(costs.min())), risk, draws) + 0.0  # adding zero turns −0 into 0
    return _settled(costs, float(costs.mean()), lower, _bound(costs, worst, risk, draws), limit, worst)


def judge_tail(
    costs: Array, limit: float, share: float, worst: float, risk: float = RISK, draws: Draws | None = None
) -> Judgement:
    """The same for the mean of the costliest `share`, which is the least over t of t + E(C − t)₊ / share."""
    worst = max(worst, float(costs.max()))

    def upper(t: float) -> float:
        return t + _bound(np.maximum(costs - t, 0), worst - t, risk, draws) / share

    def lower(t: float) -> float:
        return t - _bound(-np.maximum(costs - t, 0), 0.0, risk, draws) / share

    # The least lies where the weights put the tail's edge: within a few standard errors of the sample's.
    edge, reach = share * len(costs), len(costs) + 2 if draws else 5 * math.sqrt(share * len(costs)) + 5
    falling = np.sort(np.r_[min(0.0, costs.min()), costs, worst])[::-1]
    levels = np.unique(falling[max(math.floor(edge - reach), 0) : math.ceil(edge + reach)]).tolist()
    return _settled(costs, cvar(costs, share), _least(lower, levels), _least(upper, levels), limit, worst)


def _bound(values: Array, worst: float, risk: float, draws: Draws | None) -> float:
    """The upper bound on the mean, or a wider one that allows for what the episodes of a group share."""
    of_episodes = upper_bound(values, worst, risk)
    if draws is None:
        return of_episodes
    means = draws.means(values)
    if draws.are_whole:
        return max(of_episodes, upper_bound(means, worst, risk))
    error = scipy.special.stdtrit(len(means) - 1, 1 - risk) * means.std(ddof=1) / math.sqrt(len(means))
    return max(of_episodes, min(float(means.mean() + error), worst))


def _least(convex: Callable[[float], float], levels: list[float]) -> float:
    at = cache(lambda place: convex(levels[place]))
    return at(bisect_left(range(len(levels) - 1), True, key=lambda place: at(place + 1) >= at(place)))


def _settled(
    costs: Array, value: float, lower: float, upper: float, limit: float | None, worst: float
) -> Judgement:
    if limit is None:
        return Judgement(lower, upper, worst, None)
    if lower > limit:
        return Judgement(lower, upper, worst, "not met")
    never_seen = worst == 0 and not costs.any()
    if upper <= limit and not never_seen:
        return Judgement(lower, upper, worst, "met")
    bound = upper if value < limit else lower
    if never_seen or value in (limit, bound):
        return Judgement(lower, upper, worst, "undecided")
    # A bound closes on the value as 1/√n, or as 1/n where only the imagined episode holds it off.
    growth = ((bound - value) / (limit - value)) ** (2 if np.ptp(costs) else 1)
    return Judgement(lower, upper, worst, "undecided", max(math.ceil(len(costs) * growth), len(costs) + 1))


def upper_bound(sample: Array, worst: float, risk: float = RISK) -> float:
    """Gaffke's bound: the 1 − risk quantile of the Dirichlet-weighted mean of the sample and `worst`."""
    values = np.sort(np.append(sample, worst))
    low, span = values[0], values[-1] - values[0]
    if span == 0:
        return float(low)
    knots = (values - low) / span
    if (tops := np.count_nonzero(knots)) == np.count_nonzero(knots == 1):  # two values: the binomial bound
        return float(low + span * scipy.special.betaincinv(tops, len(knots) - tops, 1 - risk))
    # By Cantelli's inequality the percentile lies within these distances of the weighted mean's own mean.
    bracket = knots.mean() + knots.std() / math.sqrt(len(knots) + 1) * np.array([-0.25, risk**-0.5])

    chance_above = _by_recurrence if len(knots) <= _MOST_BY_RECURRENCE else _by_inversion

    def miss(level: float) -> float:
        """As a normal quantile, which is nearly linear in the level and so takes half the trials."""
        quantiles = scipy.special.ndtri([max(chance_above(knots, level), 1e-9), risk])
        return quantiles[0] - quantiles[1]

    found = scipy.optimize.brentq(miss, *bracket, xtol=1e-10)
    return float(low + span * found)


def _by_recurrence(knots: Array, level: float) -> float:
    """P(Dirichlet(1, …, 1)-weighted mean of the sorted knots > level), exactly.

    That mean's density is the B-spline on the knots, so de Boor's recurrence gives its tail from the
    tails of ever longer runs of neighbouring knots, by convex combinations alone.
    """
    tails = (knots > level).astype(np.float64)
    for width in range(1, len(knots)):
        # Where a run lies wholly on one side of the level its two tails are equal, so any weight serves.
        weight = (knots[width:] - level) / np.maximum(knots[width:] - knots[:-width], 1e-300)
        tails = tails[:-1] + weight * (tails[1:] - tails[:-1])
    return float(tails[0])


def _by_inversion(knots: Array, level: float) -> float:
    """The same to about 1e-11, in time that grows as n and not as n².

    It is P(Σ aᵢ·Eᵢ > 0), for a = knots − level and exponential E. That sum's moment generating function,
    Π 1/(1 − s·aᵢ), is inverted along Re s = c by the trapezoid rule, whose error is exp(−2πc / spacing).
    """
    a, counts = np.unique(knots - level, return_counts=True)
    if a[-1] <= 0:
        return 0.0
    c = min(1 / math.sqrt(counts @ np.square(a)), 0.4 / a[-1])
    spacing, tilted, total = c * math.pi / 14, a / (1 - c * a), -0.5 / c
    for start in itertools.count(0, 16):
        t = spacing * np.arange(start, start + 16)
        x = t[:, None] * tilted
        terms = np.exp(-0.5 * np.log1p(np.square(x)) @ counts + 1j * (np.arctan(x) @ counts))
        total += (terms / (c + 1j * t)).real.sum()
        if abs(terms[-1]) < 1e-13:
            break
    return float(total * spacing / math.pi * math.exp(-counts @ np.log1p(-c * a)))


def unseen_share(episodes: int) -> float:
    """An upper bound on the share of episodes with any cost, when none of `episodes` had one."""
    return 1 - RISK ** (1 / episodes)


def mean_interval(sample: Array) -> tuple[float, float] | None:
    """Student's two-sided 95% interval, which needs two values."""
    if len(sample) < 2:
        return None
    half = scipy.special.stdtrit(len(sample) - 1, 1 - RISK / 2) * sample.std(ddof=1) / math.sqrt(len(sample))
    return float(sample.mean() - half), float(sample.mean() + half)


def share_interval(sample: Array) -> tuple[float, float]:
    """Clopper and Pearson's two-sided 95% interval, for values of 0 and 1."""
    return 1 - upper_bound(1 - sample, 1.0, RISK / 2), upper_bound(sample, 1.0, RISK / 2)
