"""The supervisor of `--algo auto`. docs/auto.md has the reasons for each decision.

Short attempts race each other, each with one change to the leader. The winner is trained for most of the
steps, validated, and finished. Of all that were validated, the best ships.
"""

import math
from copy import deepcopy
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from safe_po.planning.plan import Plan
from safe_po.planning.recipes import Recipe
from safe_po.policies.actor import Actor
from safe_po.rollout.request import Collect
from safe_po.rollout.rollout import Rollout
from safe_po.runs.findings import HISTORY, Attempt
from safe_po.system.errors import SafePOError
from safe_po.training.ideas import Clues, ideas, may_add_history
from safe_po.training.log import Log
from safe_po.training.loop import Loop
from safe_po.training.record import Record, Snapshot, Stage
from safe_po.training.scouting import Scouted
from safe_po.training.supervisor import Supervisor
from safe_po.training.trials import Measured, Purpose, Trials, merits

# Shares of the run's steps:
_SHORT, _RACE = 0.07, 0.45  # an attempt of the race, and the whole race
_VALIDATION = {"race": 0.005, "main": 0.025, "finish": 0.025}
_FEWEST_STEPS = 60_000  # of an attempt that can show anything
_FINISH_FROM = 0.9  # of the main attempt
_REPAIRABLE = 0.5  # the logarithm of a cost over its limit
_CLEAR_LEAD = 0.05  # of the return gained so far
_LEAD_OF_A_HOLD = 0.25  # held actions learn sooner on most tasks, and end worse on many


class Auto(Supervisor):
    scouting_share = 0.03

    def __init__(self, plan: Plan, log: Log) -> None:
        self._records: list[Record] = []
        self._clues: Clues | None = None
        self._other_start: Recipe | None = None
        self._shipped: tuple[int, Actor] | None = None  # kept, since it takes a whole learner to make
        super().__init__(plan, log)

    def actor(self) -> Actor:
        if (best := self._shipping()).last is None or not best.is_over:
            return super().actor()
        if not (self._shipped and self._shipped[0] == best.number):
            self._shipped = best.number, Loop.restored(self.plan, deepcopy(best.last.state)).learner.actor()
        return self._shipped[1]

    def advance(self, collect: Collect) -> dict[str, float]:
        if self._records[-1].is_over:
            self._begin_next(self._records[-1])
        return super().advance(collect)

    def state_dict(self) -> dict[str, Any]:
        clues, other = (each and asdict(each) for each in (self._clues, self._other_start))
        records = [each.state_dict() for each in self._records]
        return super().state_dict() | {"auto": {"records": records, "clues": clues, "other_start": other}}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        records, clues, other = (state["auto"][key] for key in ("records", "clues", "other_start"))
        self._records = list(map(Record.restored, records))
        self._clues, self._other_start = clues and Clues(**clues), other and Recipe(**other)

    # Beginning an attempt

    def _first_loop(self, recipe: Recipe) -> Loop:
        self._records = []
        has_race = self.plan.start.is_blank and self._has_room(attempts=2)
        return self._begin("race" if has_race else "main", recipe)

    def _start_from(self, scouted: Scouted) -> None:
        super()._start_from(scouted)
        self._records[0].first_step, self._other_start = 0, scouted.other

    def _begin_next(self, last: Record) -> None:
        leader, tried = self._leader(), {each.idea for each in self._records}
        if last.fault == "history":
            self.loop = self._begin(last.stage, replace(last.recipe, history=HISTORY), idea="history")
        elif last.fault == "collapse":
            self.loop = self._begin("main", replace(last.recipe, step_share=0.5), last, last.peak)
        elif last.stage == "race":
            assert self._clues
            left = ideas(self.plan, self._clues, leader.recipe, self._other_start)
            if (idea := next((each for each in left if each not in tried), None)) and self._has_room():
                self.loop = self._begin("race", left[idea], idea=idea)
            else:
                self.loop = self._begin("main", leader.recipe, leader, leader.peak)
        else:
            parent = self._most_promising()
            self.loop = self._begin("finish", parent.recipe, parent, parent.last)
            if parent.validation and "check" in self.plan.rules.adapt and self.plan.enforced:
                self.loop.learner.check(parent.validation.values + parent.validation.errors)
            if last.was_last:  # shipping a policy that was judged already would give it a second verdict
                for each in self._records:
                    each.peak = each.last = None

    def _begin(
        self,
        stage: Stage,
        recipe: Recipe,
        parent: Record | None = None,
        fork: Snapshot | None = None,
        idea: str = "",
    ) -> Loop:
        total, taken, age = self.plan.run.steps, self.log.steps, fork.age if fork else 0
        kept_back = total * (_VALIDATION[stage] + _VALIDATION["finish"] * (stage == "main"))
        steps = self._short if stage == "race" else age + max(round(total - taken - kept_back), 1)
        record = Record(
            number=len(self._records) + 1, stage=stage, idea=idea, recipe=recipe, first_step=taken
        )
        record.parent = parent.number if parent and fork else None
        record.first_return = parent.first_return if parent else None
        self._records.append(record)
        if fork is None:
            return Loop(self.plan, recipe, taken, steps)
        furthest = max(age / steps, _FINISH_FROM * (stage == "finish"))
        changes = {"recipe": recipe, "origin": taken - age, "steps": steps, "furthest": furthest}
        return Loop.restored(self.plan, deepcopy(fork.state), **changes)

    @property
    def _short(self) -> int:
        return max(round(_SHORT * self.plan.run.steps), _FEWEST_STEPS)

    def _has_room(self, attempts: int = 1) -> bool:
        return self.log.steps + attempts * self._short <= _RACE * self.plan.run.steps

    # Ending one

    def _review(self, batch: Rollout, trials: Trials) -> list[Attempt]:
        record, log, total = self._records[-1], self.log, self.plan.run.steps
        measured = Measured.of([batch], self.plan, log)
        record.follow(measured, self.loop, log.steps, batch.steps)
        is_early = record.stage == "main" and log.steps < total / 2 + self.loop.origin / 2
        # A history learns slowly at first, so a race would drop it even where the task plainly needs it.
        if (
            log.steps < total / 2
            and not log.iteration
            and self.found.needs_history
            and may_add_history(self.plan)
        ):
            record.fault, record.is_over = "history", True
        elif is_early and record.has_collapsed and record.recipe.step_share == 1:
            record.fault, record.is_over = "collapse", True
        else:
            until = _FINISH_FROM if record.stage == "main" else 1
            if self.loop.progress(log.steps + batch.steps / 2) >= until or self.is_done:
                self._end(record, batch, trials)
        return self._attempts()

    def _end(self, record: Record, batch: Rollout, trials: Trials) -> None:
        steps, left = _VALIDATION[record.stage] * self.plan.run.steps, self.plan.run.steps - self.log.steps
        if not trials.affords(steps) and self._records[0].stage != "race":  # it goes on to the end unchecked
            record.is_over, record.last = self.is_done, Snapshot.of(self.loop, self.log.steps)
            return
        steps = max(steps, 2 * batch.lengths.mean())
        # An attempt is the last if no further one would fit.
        is_last = left < steps * (1 + (record.stage == "finish")) + batch.steps
        record.is_over, record.last = True, Snapshot.of(self.loop, self.log.steps)
        self._clues = self._clues or Clues.of(batch, self.found.history_gain)
        try:
            actor = self.loop.learner.actor()
            record.validation = trials.play(
                actor, max(left, steps / 2) if is_last else steps, Purpose.VALIDATION
            )
        except SafePOError:
            record.fault = "failure"
        record.was_last = self.is_done
        record.has_led = record.stage == "race" and self._takes_the_lead(record)
        kept = {each.number for each in (self._best(), self._leader(), self._most_promising()) if each}
        for each in self._records:
            if each.number not in kept:  # it can never be needed again, and would fill the checkpoint
                each.peak = each.last = None

    # Choosing among them

    def _validated(self) -> list[tuple[Record, Measured]]:
        return [(each, each.validation) for each in self._records if each.validation and each.last]

    @property
    def _floor(self) -> float:
        """The least return that any attempt began or ended with."""
        returns = [each.validation.return_ for each in self._records if each.validation]
        returns += [each.first_return for each in self._records if each.first_return is not None]
        return min(returns, default=math.inf)

    def _leader(self) -> Record:
        """Of the race."""
        return next((each for each in reversed(self._records) if each.has_led), self._records[0])

    def _takes_the_lead(self, record: Record) -> bool:
        """A change must earn its place, since each makes the policy less plain."""
        leader, measured = self._leader(), record.validation
        if leader is record or not (measured and (best := leader.validation)):
            return measured is not None
        before, after = merits([best, measured], self._floor)
        noise = math.hypot(best.return_error, measured.return_error)
        lead = _LEAD_OF_A_HOLD if record.idea == "hold" else _CLEAR_LEAD
        return bool(after - before > max(noise, lead * (best.return_ - self._floor)))

    def _most_promising(self) -> Record:
        """To finish. That takes few steps, which can repair only a small excess."""
        if not (validated := self._validated()):
            return self._records[-1]
        validated = [pair for pair in validated if pair[1].excess < _REPAIRABLE] or validated
        records, measured = zip(*validated[::-1], strict=True)  # of equals, the later one
        return records[int(merits(measured, self._floor).argmax())]

    def _best(self) -> Record | None:
        """The one to ship. Keeping the limits comes first, in their order, and then the return."""

        def rank(pair: tuple[Record, Measured]) -> tuple[Any, ...]:
            record, measured = pair
            gain = (measured.return_ - self._floor) * measured.confidence**2
            over = np.maximum(measured.values - measured.bounds, 0)
            return *(-over).tolist(), gain, record.number

        return max(self._validated(), key=rank, default=(None,))[0]

    def _shipping(self) -> Record:
        """If the run stopped now. An open attempt ships if its own batches show it to be better."""
        best, latest = self._best(), self._records[-1]
        if best is None or best.validation is None:
            return latest
        is_better = latest.is_inside and (latest.return_ or 0) > best.validation.return_
        return latest if not latest.is_over and latest.stage != "race" and is_better else best

    def _attempts(self) -> list[Attempt]:
        shipped = self._shipping()
        ends = [*(each.first_step for each in self._records[1:]), self.log.steps]
        return [
            each.told(self.plan, end - each.first_step, self._records, shipped)
            for each, end in zip(self._records, ends, strict=True)
        ]
