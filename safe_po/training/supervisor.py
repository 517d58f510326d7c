"""The supervisor of a run with one attempt. It chooses the start, and checks the deterministic policy."""

from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from safe_po.ops.hidden_state import history_gain
from safe_po.planning.plan import Plan
from safe_po.planning.recipes import Recipe
from safe_po.policies.actor import Actor
from safe_po.rollout.request import Collect, Request
from safe_po.rollout.rollout import Rollout
from safe_po.rollout.varied import sensor_spread
from safe_po.runs.findings import Attempt, ConstantAction, Findings
from safe_po.system.errors import SafePOError
from safe_po.training.log import Log
from safe_po.training.loop import Loop
from safe_po.training.scouting import Scouted, scout
from safe_po.training.trials import Purpose, Trials

_CHECKS, _CHECK_SHARE = (0.6, 0.75, 0.85), 0.01  # when in an attempt, and with what share of its steps


class Supervisor:
    scouting_share = 0.02  # of the run's steps

    def __init__(self, plan: Plan, log: Log) -> None:
        self.plan, self.log, self.found = plan, log, Findings()
        self.loop = self._first_loop(Recipe())

    @property
    def is_done(self) -> bool:
        return self.log.steps >= self.plan.run.steps

    def actor(self) -> Actor:
        """The policy that ships if the run ends now."""
        return self.loop.learner.actor()

    def across_plants(self, collect: Collect) -> Collect:
        """For a run with a range of plants, each request is played on those that its learner asks for."""

        def varied(request: Request) -> Rollout:
            learner, steps = self.loop.learner, request.quota * request.num_envs
            if self.plan.is_off_policy and request.is_training and request.typical_length:
                count = min(max(int(steps / request.typical_length), 1), request.num_envs)
                request = replace(request, num_envs=count, quota=steps / count)  # its batches must stay small
            spread = sensor_spread(learner.scaler.running, self.plan.problem.facts.observations)
            return learner.stateful["plants"].play(request, collect, spread)

        return varied if self.plan.ranges else collect

    def advance(self, collect: Collect) -> dict[str, float]:
        """Make one update, and give its row of progress.csv."""
        trials, plan, log = Trials(collect, self.plan, self.log), self.plan, self.log
        if not log.steps and "start" in plan.rules.adapt and plan.start.is_blank and plan.may_play_trials:
            self._start_from(scout(trials, self.scouting_share * plan.run.steps))
        before = self.loop.progress(log.steps)
        batch = self.loop.iterate(collect, log)
        if not log.iteration and not plan.start.memory.adds_inputs:
            actions = plan.start.head.features(batch.samples.astype(float))
            obs = batch.obs[:, : plan.problem.facts.observations.size]
            t = np.arange(len(obs)) - batch.starts.repeat(batch.lengths)  # within a segment too
            gain = history_gain(obs, actions, batch.signals[:, 0], t)
            self.found = replace(self.found, history_gain=gain)
        trials = Trials(collect, plan, log)
        if "check" in plan.rules.adapt and any(
            before < at <= self.loop.progress(log.steps) for at in _CHECKS
        ):
            self._check(trials)
        attempts = self._review(batch, trials)
        labels = {"attempt": len(attempts)} if plan.is_auto else {}
        return log.record(self.actor(), replace(self.found, attempts=attempts), labels)

    def record_unlearnt(self, rollout: Rollout) -> dict[str, float]:
        """Log episodes that were played after the last update."""
        self.log.add_batch(rollout, {}, self.actor())
        return self.log.record(self.actor(), replace(self.found, attempts=self._only_attempt()), {})

    def state_dict(self) -> dict[str, Any]:
        return self.loop.state_dict() | {"tally": self.log.state_dict(), "found": asdict(self.found)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.loop, constant = Loop.restored(self.plan, state), state["found"].get("constant")
        self.found = Findings(**state["found"] | {"constant": constant and ConstantAction(**constant)})
        self.log.load_state_dict(state["tally"])

    def _first_loop(self, recipe: Recipe) -> Loop:
        return Loop(self.plan, recipe)

    def _start_from(self, scouted: Scouted) -> None:
        self.loop, self.found = self._first_loop(scouted.first), Findings(constant=scouted.constant)

    def _check(self, trials: Trials) -> None:
        """Tell the cost controller what the deterministic policy costs, while there is time to repair it."""
        controller, steps = self.loop.learner.controller, _CHECK_SHARE * self.loop.plan.run.steps
        if controller and self.plan.enforced and trials.affords(steps) and not self.is_done:
            with suppress(SafePOError):  # a policy that is still learning may make a simulation diverge
                measured = trials.play(self.loop.learner.actor(), steps, Purpose.CHECK + self.log.iteration)
                self.loop.learner.check(measured.values - measured.errors)

    def _review(self, batch: Rollout, trials: Trials) -> list[Attempt]:
        """Decide what follows this batch, and give the attempts so far."""
        return self._only_attempt()

    def _only_attempt(self) -> list[Attempt]:
        return [replace(self.loop.recipe.attempt(self.plan, 1), steps=self.log.steps)]
