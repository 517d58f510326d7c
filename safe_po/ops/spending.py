"""A tabular problem with costs so far in its state, where a chance or a tail limit is a limit on a mean."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import product

import numpy as np

from safe_po.ops import Array
from safe_po.ops.limits import Limit
from safe_po.ops.linear_programme import Exact
from safe_po.system.errors import InputError
from safe_po_envs.tabular import Tables

MAX_STATES = 1000
_Function = Callable[[Array], Array] | None  # of an episode's cost; None for the cost itself


class Spending:
    """`states` has a row for each: the task's own state, and then each tracked cost so far."""

    def __init__(
        self,
        tables: Tables,
        names: Sequence[str],
        discounts: Sequence[float],
        tracked: Sequence[int],
        horizon: int,
    ) -> None:
        """`tracked` are places among `names`."""
        if any(discounts[k] < 1 for k in tracked):
            raise InputError(
                "A discounted cost so far takes too many values to solve for. Give --discount 1."
            )
        self._signals = tables.signals[..., [0, *(1 + tables.names.index(name) for name in names)]]
        self._tracked = list(tracked)
        self._weights = np.array([1.0, *discounts]) ** np.arange(horizon)[:, None]
        self._walk(tables, horizon)

    def _walk(self, tables: Tables, horizon: int) -> None:
        nothing, columns = (0.0,) * len(self._tracked), [1 + k for k in self._tracked]
        found = [(state, *nothing) for state in range(1 if columns else len(tables.ends))]
        numbers, edges, done = {state: number for number, state in enumerate(found)}, [], 0
        for _ in range(horizon):
            frontier, done = found[done:], len(found)
            for state in frontier:
                own = int(state[0])
                for action, reached in np.argwhere(tables.transitions[own]).tolist():
                    after = (reached, *(state[1:] + self._signals[own, action, reached, columns]).tolist())
                    if numbers.setdefault(after, len(found)) == len(found):
                        found.append(after)
                    edges.append((numbers[state], action, numbers[after], own, reached))
            if len(found) > MAX_STATES:
                raise InputError(
                    f"With its costs so far, this problem has over {MAX_STATES:,} states. Limit fewer costs."
                )
        self.states = np.array(found)
        self._from, self._action, self._to, own, reached = np.array(edges).T
        self._chances = tables.transitions[own, self._action, reached]
        self._steps = self._signals[own, self._action, reached]
        self._flow = np.zeros((len(found), tables.transitions.shape[1], len(found)))
        self._flow[self._from, self._action, self._to] = self._chances * ~tables.ends[reached]

    def exact(self, functions: Sequence[_Function] = ()) -> Exact:
        """With each function's mean in place of its cost's."""
        steps, first = self._steps.copy(), np.zeros(self._steps.shape[1])
        for k, function in enumerate(functions):
            if function:
                values = function(self.states[:, 1 + self._tracked.index(k)])
                steps[:, 1 + k], first[1 + k] = values[self._to] - values[self._from], values[0]
        means = np.zeros((*self._flow.shape[:2], len(first)))
        np.add.at(means, (self._from, self._action), self._chances[:, None] * steps)
        payoffs = means * self._weights[:, None, None]
        payoffs[0] += first
        return Exact(self._flow, payoffs)

    def values(self, policy: Array, limits: Sequence[Limit]) -> list[float]:
        """The figure that each limit bounds."""
        return [
            min(self.exact([*[None] * k, each]).totals(policy)[1 + k] for each in self._functions(k, limit))
            for k, limit in enumerate(limits)
        ]

    def best_policy(self, limits: Sequence[Limit]) -> Array | None:
        """A tail is not linear in the policy, so each level at which it may begin has its own programme."""
        bounds = np.array([math.inf if each.bound is None else each.bound for each in limits])
        problems = product(*(self._functions(k, each, up_to_limit=True) for k, each in enumerate(limits)))
        policies = (self.exact(functions).best_policy(bounds) for functions in problems)
        found = [policy for policy in policies if policy is not None]
        return max(found, key=lambda policy: self.exact().totals(policy)[0], default=None)

    def conflict(self, limits: Sequence[Limit]) -> list[int]:
        """Limits that no policy meets together, though one does without any of them. Empty if all can be."""
        if self.best_policy(limits) is not None:
            return []
        for index in range(len(limits)):
            if self.best_policy(without := [*limits[:index], Limit(None), *limits[index + 1 :]]) is None:
                limits = without
        return [index for index, each in enumerate(limits) if each.limit is not None]

    def _functions(self, k: int, limit: Limit, up_to_limit: bool = False) -> Iterator[_Function]:
        """The figure that `limit` bounds is the least of their means."""
        if limit.tail:
            levels = np.unique(self.states[:, 1 + self._tracked.index(k)])
            for level in levels[levels <= limit.limit] if up_to_limit else levels:
                yield lambda costs, level=level: level + np.maximum(costs - level, 0) / limit.tail  # type: ignore[misc]
        else:
            yield (lambda costs: 1.0 * (costs > limit.limit)) if limit.chance else None
