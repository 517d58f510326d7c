"""What `auto` remembers of each attempt: how it went, and the states that another may branch from."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Literal

from safe_po.planning.plan import Plan
from safe_po.planning.recipes import Recipe
from safe_po.runs.findings import Attempt
from safe_po.training.loop import Loop
from safe_po.training.trials import Measured

Stage = Literal["race", "main", "finish"]

_MEMORY = 0.04  # the share of an attempt over which its return is averaged
_BRANCH_BY = 0.5  # after this, a policy has too little noise to learn anything new
_CLEAR_GAIN = 10  # standard errors of a batch's return
_LOST = {True: 0.5, False: 0.9}  # the share of its gain that is a collapse, by whether its peak was inside
FAULTS = {
    "history": "Dropped, since its first batch showed that the observation needs a history.",
    "collapse": "Dropped, since its return collapsed. The next attempt branches from before that.",
    "failure": "Dropped, since its deterministic policy made the environment fail.",
}


@dataclass(frozen=True)
class Snapshot:
    state: dict[str, Any]  # the loop's
    age: int  # the steps that its policy has been trained for

    @classmethod
    def of(cls, loop: Loop, step: int) -> "Snapshot":
        return cls(deepcopy(loop.state_dict()), step - loop.origin)


@dataclass(kw_only=True)
class Record:
    number: int
    stage: Stage
    idea: str
    recipe: Recipe
    first_step: int = 0
    parent: int | None = None
    first_return: float | None = None  # of the first policy in its line
    return_: float | None = None  # a running average
    peak_return: float | None = None
    is_peak_inside: bool = False
    has_collapsed: bool = False
    peak: Snapshot | None = None
    last: Snapshot | None = None
    is_over: bool = False
    was_last: bool = False  # of the run, before any extension
    is_inside: bool = False  # its latest batch
    has_led: bool = False  # the race
    fault: str = ""
    validation: Measured | None = None

    def follow(self, batch: Measured, loop: Loop, step: int, batch_steps: int) -> None:
        """Take in a batch, after whose update the run is at `step`."""
        first = self.first_return = batch.return_ if self.first_return is None else self.first_return
        before = batch.return_ if self.return_ is None else self.return_
        rate = min(batch_steps / loop.plan.run.steps / _MEMORY, 0.5)
        self.return_, self.is_inside = before + rate * (batch.return_ - before), bool(batch.is_kept.all())
        if self.peak_return is None or (
            self.return_ >= self.peak_return and loop.progress(step) <= _BRANCH_BY
        ):
            self.peak_return, self.is_peak_inside = self.return_, self.is_inside
            self.peak = Snapshot.of(loop, step)
        gain, loss = self.peak_return - first, self.peak_return - self.return_
        self.has_collapsed = (
            gain > _CLEAR_GAIN * batch.return_error and loss > _LOST[self.is_peak_inside] * gain
        )

    def told(self, plan: Plan, steps: int, every: Sequence["Record"], shipped: "Record") -> Attempt:
        """As users see it."""
        measured, names = self.validation, [cost.name for cost in plan.enforced]
        attempt = self.recipe.attempt(plan, self.number)
        branch = f"{'finishing' if self.stage == 'finish' else 'a branch from'} attempt {self.parent}, with "
        return replace(
            attempt,
            tried=branch * bool(self.parent) + attempt.tried,
            parent=self.parent,
            finishes_parent=self.stage == "finish",
            steps=steps,
            return_=measured.return_ if measured else None,
            costs=dict(zip(names, measured.values.tolist(), strict=True)) if measured else {},
            outcome=self._outcome(names, every, shipped),
            is_shipped=self is shipped,
        )

    def _outcome(self, names: Sequence[str], every: Sequence["Record"], shipped: "Record") -> str:
        heirs = [each.number for each in every if each.parent == self.number]
        if self is shipped:
            return "It ships, since it did best in validation." if self.validation else "It ships."
        if self.fault:
            return FAULTS[self.fault]
        if heirs:
            return f"Kept: attempt {heirs[0]} goes on from it."
        if not self.validation:
            return "It has not ended."
        if over := [
            name for name, is_kept in zip(names, self.validation.is_kept, strict=True) if not is_kept
        ]:
            return f"Dropped: it was over the limit of {' and of '.join(over)}, and another did better."
        return "Dropped: it did not clearly beat the others."

    def state_dict(self) -> dict[str, Any]:
        state = {each.name: getattr(self, each.name) for each in fields(self)}
        parts = {name: state[name] and vars(state[name]) for name in ("peak", "last", "validation")}
        return state | parts | {"recipe": asdict(self.recipe)}

    @classmethod
    def restored(cls, state: dict[str, Any]) -> "Record":
        kinds = {"recipe": Recipe, "peak": Snapshot, "last": Snapshot, "validation": Measured}
        return cls(**state | {name: kind(**state[name]) for name, kind in kinds.items() if state[name]})
