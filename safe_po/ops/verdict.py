"""Bounds on a mean episode cost, and the verdict that follows from them."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy  # loads each subpackage at its first use, which keeps a second off the start of training

from safe_po.ops import Array

RISK = 0.05  # the chance that either bound is wrong


@dataclass(frozen=True)
class Judgement:
    lower: float
    upper: float
    worst: float  # the episode cost that the upper bound assumes is never exceeded
    verdict: Literal["met", "not met", "undecided"] | None
    episodes_needed: int | None = None


def judge(costs: Array, limit: float | None, worst: float) -> Judgement:
    """Compare the mean of `costs` with `limit`. `worst` is the largest cost known from elsewhere."""
    worst = max(worst, float(costs.max()))
    lower = -upper_bound(-costs, -min(0.0, float(costs.min()))) + 0.0  # adding zero turns −0 into 0
    upper = upper_bound(costs, worst)
    if limit is None:
        return Judgement(lower, upper, worst, None)
    if lower > limit:
        return Judgement(lower, upper, worst, "not met")
    never_seen = worst == 0 and not costs.any()
    if upper <= limit and not never_seen:
        return Judgement(lower, upper, worst, "met")
    mean = float(costs.mean())
    bound = upper if mean < limit else lower
    if never_seen or mean in (limit, bound):
        return Judgement(lower, upper, worst, "undecided")
    # A bound closes on the mean as 1/√n, or as 1/n where only the imagined episode holds it off.
    growth = ((bound - mean) / (limit - mean)) ** (2 if np.ptp(costs) else 1)
    return Judgement(lower, upper, worst, "undecided", max(math.ceil(len(costs) * growth), len(costs) + 1))


def upper_bound(sample: Array, worst: float) -> float:
    """Gaffke's bound: the 95th percentile of the Dirichlet-weighted mean of the sample and `worst`."""
    values = np.sort(np.append(sample, worst))
    low, span = values[0], values[-1] - values[0]
    if span == 0:
        return float(low)
    knots = (values - low) / span
    # By Cantelli's inequality the percentile lies within these distances of the weighted mean's own mean.
    bracket = knots.mean() + knots.std() / math.sqrt(len(knots) + 1) * np.array([-0.25, 4.5])

    def miss(level: float) -> float:
        """As a normal quantile, which is nearly linear in the level and so takes half the trials."""
        quantiles = scipy.special.ndtri([max(_chance_above(knots, level), 1e-12), RISK])
        return quantiles[0] - quantiles[1]

    found = scipy.optimize.brentq(miss, *bracket, xtol=1e-10)
    return float(low + span * found)


def _chance_above(knots: Array, level: float) -> float:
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


def unseen_share(episodes: int) -> float:
    """An upper bound on the share of episodes with any cost, when none of `episodes` had one."""
    return 1 - RISK ** (1 / episodes)


def mean_interval(sample: Array) -> tuple[float, float] | None:
    """Student's two-sided 95% interval, which needs two values."""
    if len(sample) < 2:
        return None
    half = scipy.special.stdtrit(len(sample) - 1, 1 - RISK / 2) * sample.std(ddof=1) / math.sqrt(len(sample))
    return float(sample.mean() - half), float(sample.mean() + half)
