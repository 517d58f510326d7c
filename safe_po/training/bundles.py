"""Keeping many limits at the price of a few: each bundle of them becomes one limit, on a weighted mean.

A member's weight rises while it is further over its limit than the others, and falls otherwise. So the
weights become the ratios of the members' Lagrange multipliers, and a limit far from binding drops out.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from safe_po.ops import Array
from safe_po.rollout.rollout import Rollout
from safe_po.rollout.segments import Segments
from safe_po.settings.constraints import CostSpec
from safe_po.system.array_names import arrays_in
from safe_po.system.errors import InputError
from safe_po.training.life_table import LifeTable

_BUNDLES = 3  # the first two constraints keep their rank, and the rest share the last
_RATE, _PROPORTION = 0.12, 2.0  # the gains on a weight's logarithm
_STEADY = 0.2  # of a limit: the lead over the others that counts as large, if the cost has no noise
_LEAST_LOG = -5.0  # of a weight, beside the largest
_MEMORY = 0.3  # the share of a member's level that each batch decides
_ERRORS, _EPISODES = 2.5, 256  # a member is to be inside by so many standard errors of such an evaluation
_MOST_RISE = 1.5
_AT_ZERO = 0.01  # a limit of 0 is steered as this share of the largest cost of a step


class Bundles:
    """A transform, after which a rollout's costs are those of the bundles. Each has the limit 1."""

    def __init__(self, costs: Sequence[CostSpec], enforced: Sequence[int], horizon: int) -> None:
        self._costs, self._enforced, members = costs, list(enforced), [costs[index] for index in enforced]
        for cost in (cost for cost in members if (cost.limit or 0) < 0):
            raise InputError(
                f"With more than 8 limits, none may be negative, and that of {cost.name!r} is. Add a "
                "constant to its cost."
            )
        arrays, names = arrays_in(cost.name for cost in members), [cost.name for cost in members]
        bundle_of = {
            name: min(place, _BUNDLES - 1) for place, array in enumerate(arrays.values()) for name in array
        }
        self._is_in = np.equal.outer([bundle_of[name] for name in names], range(min(len(arrays), _BUNDLES)))
        titles = [*list(arrays)[: _BUNDLES - 1], "the others"] if len(arrays) > _BUNDLES else list(arrays)
        plain: dict[str, Any] = {"limit": 1.0, "discount": 1.0, "worst": None, "member": None}
        self.costs = [
            replace(members[flags.argmax()], name=title, **plain)
            for title, flags in zip(titles, self._is_in.T, strict=True)
        ]
        self._limits = np.array([cost.limit for cost in members], float)
        self._discounts = [cost.discount for cost in members]
        self._table = LifeTable(self._discounts, horizon)  # for episodes that run on across batches
        self.logs, self.largest, self.variances = np.zeros((3, len(members)))
        self.levels: Array | None = None  # in limits
        self.matrix = np.zeros(self._is_in.shape)  # from the members' costs to the bundles'

    def __call__(self, played: Rollout) -> Rollout:
        totals = played._episodes([cost.discount for cost in self._costs]).costs[:, self._enforced]
        if (at_zero := self._limits == 0).any():
            self.largest[at_zero] = np.maximum(
                self.largest[at_zero], played.signals[:, 1:][:, self._enforced][:, at_zero].max(axis=0)
            )
        units = self._units
        if isinstance(played, Segments):
            self._table.add(
                replace(played, signals=played.signals[:, [0, *(1 + index for index in self._enforced)]])
            )
        levels = (self._table.totals[1:] if isinstance(played, Segments) else totals.mean(axis=0)) / units
        if len(totals) > 1:
            self.variances += (1 if self.levels is None else _MEMORY) * (
                (totals / units).var(axis=0) - self.variances
            )
        self.levels = levels if self.levels is None else self.levels + _MEMORY * (levels - self.levels)
        # A noisy member needs more room under its limit for a verdict.
        room, noise = (
            _ERRORS * np.sqrt(self.variances / _EPISODES),
            np.sqrt(self.variances / max(len(totals), 1)),
        )
        weights = self._weights(self.logs)
        means = self._is_in @ ((levels + room) @ weights)
        leads = np.clip((levels + room - means) / (_STEADY * np.maximum(means, 1) + noise), -1, 1)
        self.logs = self.logs + _RATE * leads
        self.logs = np.maximum(self.logs - self._is_in @ self._highest(self.logs), _LEAST_LOG)
        weights = self._weights(self.logs + _PROPORTION * leads)
        # The bundle is scaled up to its worst member, so that none is over while their mean is inside.
        worst, means = self._highest(self.levels + room), self.levels @ weights
        rise = np.clip(np.divide(worst, means, out=np.ones_like(means), where=means > 0), 1, _MOST_RISE)
        self.matrix = weights * rise / units[:, None]
        return self.again(played)

    def again(self, played: Rollout) -> Rollout:
        """Weigh earlier steps as the last batch was weighed."""
        matrix = np.zeros((len(self._costs), len(self.costs)))
        matrix[self._enforced] = self.matrix
        costs, discounts = played.signals[:, 1:], [cost.discount for cost in self._costs]
        costs = costs if min(discounts) == 1 else costs * played.time_weights(discounts)
        bundled = replace(played, signals=np.column_stack((played.signals[:, 0], costs @ matrix)))
        if not isinstance(bundled, Segments):
            return bundled
        so_far = bundled.earlier[:, 1 : 1 + len(matrix)] @ matrix
        return replace(bundled, earlier=np.column_stack((bundled.earlier[:, 0], so_far, so_far)))

    def of_members(self, values: Array) -> Array:
        """From a figure for each enforced cost to each bundle's, which is that of its worst member."""
        return self._highest(values / self._units)

    def state_dict(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in ("logs", "largest", "variances", "levels", "matrix")}
        return own | {"table": self._table.state_dict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        vars(self).update({name: value for name, value in state.items() if name != "table"})
        self._table.load_state_dict(state["table"])

    @property
    def _units(self) -> Array:
        return np.where(
            self._limits > 0, self._limits, _AT_ZERO * np.where(self.largest > 0, self.largest, 1)
        )

    def _weights(self, logs: Array) -> Array:
        """[members, bundles]. Each column sums to 1."""
        weights = np.exp(logs)[:, None] * self._is_in
        return np.asarray(weights / weights.sum(axis=0))

    def _highest(self, values: Array) -> Array:
        return np.asarray(np.where(self._is_in, values[:, None], -np.inf).max(axis=0))
