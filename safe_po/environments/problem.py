"""What is played: an environment, and what is measured in it."""

from dataclasses import dataclass, field
from typing import Any

from safe_po.environments.costs import info_key
from safe_po.environments.probe import EnvFacts
from safe_po.environments.spec import EnvSpec
from safe_po.settings.constraints import CostSpec
from safe_po.system import references
from safe_po.system.sources import Sources, sources_of
from safe_po_envs.tasks import TASKS


@dataclass(frozen=True, kw_only=True)
class Problem:
    env: EnvSpec
    facts: EnvFacts
    costs: list[CostSpec]
    metrics: tuple[str, ...]
    critic_info: dict[str, int] = field(default_factory=dict)  # how many numbers each key holds
    has_fixed_length_rollouts: bool = False  # in training, where whole episodes would be too large a batch
    has_plants: bool = False  # requests may give each environment other parameters

    def sources(self, network: Any) -> dict[str, Sources]:
        """The user's files that a verdict rests on, by what they make."""
        costs = {f"cost.{cost.name}": [cost.cost] for cost in self.costs if not info_key(cost)}
        for code in (network, self.env.shield, *(cost.cost for cost in self.costs)):
            if isinstance(code, str) and references.is_reference(code):
                references.load(code)
        found = {
            role: sources_of(code)
            for role, code in (
                {"env": self.env.code, "network": [network], "shield": [self.env.shield]} | costs
            ).items()
        }
        found["env"] = self.facts.sources | found["env"]
        return {role: sources for role, sources in found.items() if sources}

    @property
    def has_only_built_in_costs(self) -> bool:
        """Whether the task computes every cost itself, for all its environments at once."""
        task = TASKS.get(self.env.task_name or "")
        return (
            task is not None
            and self.env.shield is None
            and all(info_key(cost) in task.limits for cost in self.costs)
        )
