"""How one attempt departs from its run's plan."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from safe_po.planning.plan import Plan
from safe_po.planning.sizes import sized_defaults
from safe_po.policies.heads import Continuous
from safe_po.policies.scaling import Scaling
from safe_po.runs.findings import OWN_SETTINGS, Attempt, action_text
from safe_po.settings.presets import FAR_SIGHTED, FAR_SIGHTED_STEP


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """A field that is None leaves the plan as it is."""

    mean: list[float] | None = None  # of the first policy's samples
    log_std: float | None = None
    history: int | None = None
    horizon: int | None = None  # with one, the policy sees the time
    action_repeat: int | None = None
    is_far_sighted: bool = False  # for a reward that comes hundreds of steps after its cause
    step_share: float = 1.0  # of δ

    def attempt(self, plan: Plan, number: int) -> Attempt:
        """What users are told of an attempt by this recipe, before it has taken a step."""
        own = self.applied(plan, plan.run.steps)
        has_own_noise = isinstance(plan.start.head, Continuous) and plan.start.is_blank
        return Attempt(
            number=number,
            tried=self._in_words(plan),
            steps=0,
            history=own.start.memory.history,
            log_std=own.learning.log_std if has_own_noise else None,
        )

    def _in_words(self, plan: Plan) -> str:
        action = self.mean and plan.start.head.actions(np.array([self.mean])).ravel().tolist()
        parts = {
            f"a first mean action of {action_text(action or [])}": self.mean,
            f"--log-std {self.log_std or 0:.2g}": self.log_std is not None,
            f"--history {self.history}": self.history,
            "--observe time": self.horizon,
            f"--action-repeat {self.action_repeat}": self.action_repeat,
            "a long horizon with little noise": self.is_far_sighted,
            "shorter steps": self.step_share < 1,
        }
        return " and ".join(text for text, is_set in parts.items() if is_set) or OWN_SETTINGS

    def applied(self, plan: Plan, steps: int) -> Plan:
        """The plan of an attempt that is to last so many steps."""
        stated = {name: getattr(self, name) for name in ("history", "horizon", "action_repeat")}
        memory = replace(plan.start.memory, **{name: value for name, value in stated.items() if value})
        start, size = replace(plan.start, mean=self.mean, memory=memory), plan.problem.facts.observations.size
        if (fixed := start.scaling.fixed) and memory != plan.start.memory:
            fixed = memory.scaling(Scaling(fixed.mean[:size], fixed.std[:size]), start.head)
            start = replace(start, scaling=start.scaling._replace(fixed=fixed))
        changes = _resized(plan, steps, memory.action_repeat)
        changes |= {} if self.log_std is None else {"log_std": self.log_std}
        changes |= FAR_SIGHTED if self.is_far_sighted else {}
        learning = replace(plan.learning, **changes)
        problem, algorithm, rules = plan.problem, plan.algorithm, plan.rules
        if self.is_far_sighted:
            costs = [
                replace(cost, gamma=learning.gamma, gae_lambda=learning.gae_lambda)
                if cost.discount == 1
                else cost
                for cost in problem.costs
            ]
            problem = replace(problem, costs=costs)
            adapt = tuple(rule for rule in rules.adapt if rule not in ("horizon", "lambda"))
            rules = replace(rules, adapt=adapt)
            algorithm = replace(algorithm, step=replace(algorithm.step, **FAR_SIGHTED_STEP))
        if self.step_share < 1:
            step = replace(algorithm.step, max_kl=self.step_share * algorithm.step.max_kl)
            algorithm = replace(algorithm, step=step)
        parts: dict[str, Any] = {"problem": problem, "start": start, "learning": learning, "rules": rules}
        return replace(plan, run=replace(plan.run, steps=steps), algorithm=algorithm, **parts)


def _resized(plan: Plan, steps: int, repeat: int) -> dict[str, Any]:
    """Those of the run's settings that followed its size, for the attempt's size."""
    facts, is_ours, learning = plan.problem.facts, bool(plan.problem.env.task_name), plan.learning
    if (steps, repeat) == (plan.run.steps, plan.start.memory.action_repeat):
        return {}
    batch_size = None if "batch" in plan.rules.adapt else learning.batch_size
    whole = sized_defaults(plan.run.steps, batch_size, facts, plan.start.memory.action_repeat, is_ours)
    part = sized_defaults(steps, batch_size, facts, repeat, is_ours)
    part["num_envs"] = min(part["num_envs"], learning.num_envs)
    names = ("batch_size", "num_envs", "final_log_std")
    return {name: part[name] for name in names if getattr(learning, name) == whole[name]}
