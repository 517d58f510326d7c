"""The supervisor of `--algo auto` when the steps are too few for a race, and it learns off-policy."""

from dataclasses import replace
from typing import Any

from safe_po.planning.recipes import Recipe
from safe_po.rollout.request import Collect, Request
from safe_po.rollout.rollout import Rollout
from safe_po.runs.findings import HISTORY, Attempt
from safe_po.training.ideas import may_add_history
from safe_po.training.loop import Loop
from safe_po.training.record import FAULTS
from safe_po.training.supervisor import Supervisor
from safe_po.training.trials import Trials

_TELLING_STEPS, _MOST_SHARE = 1500, 0.2  # a first batch that can show hidden state, and its share of the run


class FewSteps(Supervisor):
    """It makes one attempt, unless the first batch shows that the policy needs a history."""

    def advance(self, collect: Collect) -> dict[str, float]:
        plan, is_first = self.plan, not self.log.iteration
        if not (is_first and may_add_history(plan)):
            return super().advance(collect)
        may_grow = "batch" in plan.rules.adapt and _MOST_SHARE * plan.run.steps >= _TELLING_STEPS

        def larger(request: Request) -> Rollout:
            least = _TELLING_STEPS / request.num_envs * (may_grow and request.is_training)
            return collect(replace(request, quota=max(request.quota, least)))

        row, taken = super().advance(larger), self.log.steps
        if self.found.needs_history and taken < plan.run.steps / 2:
            # At once, so that no checkpoint holds the first attempt's steps.
            self.loop = Loop(plan, Recipe(history=HISTORY), taken, plan.run.steps - taken)
        return row

    def load_state_dict(self, state: dict[str, Any]) -> None:
        left = self.plan.run.steps - state["attempt"]["origin"]  # which an extension has raised
        super().load_state_dict(state | {"attempt": state["attempt"] | {"steps": left}})

    def _review(self, batch: Rollout, trials: Trials) -> list[Attempt]:
        if not (origin := self.loop.origin):
            return self._only_attempt()
        first, second = Recipe().attempt(self.plan, 1), self.loop.recipe.attempt(self.plan, 2)
        return [
            replace(first, steps=origin, outcome=FAULTS["history"], is_shipped=False),
            replace(second, steps=self.log.steps - origin, outcome="It ships."),
        ]
