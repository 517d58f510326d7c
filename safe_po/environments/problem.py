"""What is played: an environment, and what is measured in it."""

from dataclasses import dataclass

from safe_po.environments.costs import info_key
from safe_po.environments.probe import EnvFacts
from safe_po.environments.spec import EnvSpec
from safe_po.settings.constraints import CostSpec
from safe_po_envs.tasks import TASKS


@dataclass(frozen=True, kw_only=True)
class Problem:
    env: EnvSpec
    facts: EnvFacts
    costs: list[CostSpec]
    metrics: tuple[str, ...]

    @property
    def has_only_built_in_costs(self) -> bool:
        """Whether the task computes every cost itself, for all its environments at once."""
        task = TASKS.get(self.env.task_name or "")
        return task is not None and all(info_key(cost) in task.limits for cost in self.costs)
