"""The warnings that a run gives as it trains, each at most once."""

import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from safe_po.environments.metrics import warn_of_unreported
from safe_po.environments.problem import Problem
from safe_po.rollout.rollout import Rollout
from safe_po.runs import trouble
from safe_po.settings.constraints import CostSpec
from safe_po.system.array_names import split_member
from safe_po.system.errors import SafePOWarning

_SIGHTINGS = 30


class Notices:
    def __init__(self, problem: Problem, enforced: Sequence[CostSpec], config: Mapping[str, Any]) -> None:
        self._problem, self._enforced, self._config = problem, enforced, config
        self._given: set[str] = set()
        self.history: dict[str, list[float]] = {}

    def of_rollout(self, rollout: Rollout, iteration: int, largest_step_costs: Mapping[str, float]) -> None:
        if len(rollout.diverged_lengths):
            self._warn_once(
                "diverged",
                f"The simulation diverged in iteration {iteration}. Such episodes are left out of "
                "learning and of the logs; the column `diverged` of progress.csv counts them.",
            )
        if rollout._cut.any():  # these two go by whole episodes
            return
        if iteration == 1:
            warn_of_unreported(
                self._problem.metrics, rollout.metrics, self._problem.facts.info_keys, "the first batch"
            )
        for cost in self._enforced:
            if cost.chance or cost.tail:
                self._of_rarity(cost.name, 1 / (cost.chance or cost.tail or 1), rollout)
            elif cost.limit and cost.limit > 0:
                self._of_rarity(cost.name, largest_step_costs[cost.name] / cost.limit, rollout)

    def _of_rarity(self, name: str, needed: float, rollout: Rollout) -> None:
        """At the limit, it takes `needed` episodes to see one step's worth of the cost."""
        steps, count = needed * rollout.lengths.mean(), len(rollout.lengths)
        if "batch" not in self._config["adapt"]:
            if count < needed:
                self._warn_once(
                    f"rare {split_member(name)[0]}",
                    f"A batch of {count} episodes is too small to see {name!r} as rarely as its limit "
                    f"allows, so learning will be noisy. Try --batch-size {math.ceil(3 * steps)} or more.",
                )
        elif self._config["steps"] < _SIGHTINGS * steps:
            self._warn_once(
                f"rare {split_member(name)[0]}",
                f"At its limit, {name!r} is so rare that this run will see few costly episodes. Learning "
                f"will be noisy. If you can, give --steps {float(f'{3 * _SIGHTINGS * steps:.2g}'):.0f}.",
            )

    def of_row(self, row: Mapping[str, float]) -> None:
        """Warn of limits that look out of reach, now that this row is known."""
        if not row["episodes"]:
            return
        for column in self.history or [column for column in row if column.startswith(trouble.COLUMNS)]:
            self.history.setdefault(column, []).append(row.get(column, math.nan))
        for topic, message in trouble.troubles(self.history, self._config).items():
            self._warn_once(topic, message)

    def _warn_once(self, topic: str, message: str) -> None:
        if topic not in self._given:
            self._given.add(topic)
            warnings.warn(message, SafePOWarning, stacklevel=1)
