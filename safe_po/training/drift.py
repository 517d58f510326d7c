"""Noticing that an environment has changed during training, as a curriculum or wear would change it."""

import numpy as np
import scipy

from safe_po.environments import doubts
from safe_po.environments.costs import info_key
from safe_po.ops import Array
from safe_po.ops.limits import Limit
from safe_po.ops.verdict import judge_limit
from safe_po.planning.plan import Plan
from safe_po.policies.actor import Actor
from safe_po.rollout.request import Collect, Request, Stream
from safe_po.runs.known_worst import logged_costs
from safe_po.runs.run import Run
from safe_po.runs.writer import RunWriter

_REPLAYS = 8  # that must all differ from the first, so that luck seldom passes for a change
_STEPS_BETWEEN = 30  # times those of a check
_RISK = 0.001
_LATEST = 32  # episodes


class DriftCheck:
    """Plays the first policy from one seed before training, and again later, to compare the results."""

    def __init__(self, plan: Plan, collect: Collect, actor: Actor, writer: RunWriter, steps: int) -> None:
        facts, self._collect, self._writer = plan.problem.facts, collect, writer
        has_functions = not (facts.num_envs or all(map(info_key, plan.problem.costs)))
        count = plan.learning.num_envs if facts.num_envs or facts.seeding == "ignored" else 1
        self._request = Request(actor, (plan.run.seed, Stream.DRIFT, 0), count, keeps_steps=False)
        self._doubts, self._checked_at, self._cost = facts.doubts, steps, 0
        self._num_envs = plan.learning.num_envs
        self._first: Array | None = None
        if (facts.may_drift or has_functions) and all(doubt.cost for doubt in facts.doubts.values()):
            self._first, self._is_exact = self._play(), True
            self._is_exact = self._is_as_at_first(again := self._play())
            self._first = self._first if self._is_as_at_first(again) else None  # its rounds differ anyway
        # A check resets the environments, which would cut off episodes that run on.
        self._is_regular = not plan.problem.has_fixed_length_rollouts
        if facts.num_envs and facts.may_drift and facts.has_counters and _was_broken_late(plan, steps):
            self._doubts["history"] = doubts.FORGOTTEN

    def after_update(self, steps: int) -> None:
        """Check now and then, so that a stop does not take the change away unseen."""
        if self._is_regular and steps - self._checked_at >= _STEPS_BETWEEN * self._cost:
            self._checked_at = steps
            self.check()

    def check(self) -> None:
        if self._first is not None and not any(self._is_as_at_first(self._play()) for _ in range(_REPLAYS)):
            self._first, self._doubts["history"] = None, doubts.DRIFTED
        if "history" in self._doubts:
            self._writer.record_doubt(self._doubts["history"].text)

    def _play(self) -> Array:
        played = self._collect(self._request)
        # A step of one environment takes nearly as long as a step of all, where the environment is cheap.
        self._cost = played.steps * self._num_envs // self._request.num_envs
        return np.column_stack((played.returns(), played.episode_costs(), played.final_obs.sum(axis=1)))

    def _is_as_at_first(self, figures: Array) -> bool:
        assert self._first is not None
        if self._is_exact:
            return figures.shape == self._first.shape and np.allclose(figures, self._first, 1e-5, 1e-6)
        if not (len(figures) and len(self._first)):
            return True
        return scipy.stats.ks_2samp(figures, self._first, method="asymp").pvalue.min() > _RISK


def _was_broken_late(plan: Plan, steps: int) -> bool:
    """Whether a run that is resumed at `steps` is past its middle, and was clearly over a limit."""
    if steps <= plan.run.steps / 2:
        return False
    totals, logged = logged_costs(Run(plan.out), plan.problem.costs)
    costs = [values[totals <= steps][-_LATEST:] for values in logged]
    return any(
        judge_limit(values, Limit.of(cost), 0.0).verdict == "not met"
        for cost, values in zip(plan.problem.costs, costs, strict=True)
        if len(values)
    )
