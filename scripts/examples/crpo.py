"""CRPO (Xu, Liang and Lan, 2021), as an algorithm of your own: `--algo scripts/examples/crpo.py:CRPO`.

While every cost is within its target, climb the reward. Otherwise descend the cost that is furthest over.
"""

from dataclasses import dataclass, replace
from typing import Any

from torch import nn

from safe_po.parts import TRPO, Batch, ConstrainedSettings, TRPOSettings, setting


class CRPO:
    @dataclass(frozen=True)
    class Settings(TRPOSettings, ConstrainedSettings):
        tolerance: float = setting(0.0, "excess over the target, in limits, that is let pass")

    def __init__(self, policy: nn.Module, settings: Settings) -> None:
        self.settings = settings
        self.trpo = TRPO(policy, settings)
        self.cost_steps = 0

    def update(self, batch: Batch) -> dict[str, float]:
        excess = batch.excess(self.settings.margin)  # one for each constraint, in limits
        if excess.size and excess.max() > self.settings.tolerance:
            worst = int(excess.argmax())
            standardised = batch.cost_advantages[:, worst] / batch.cost_spreads()[worst]
            batch = replace(batch, advantages=-standardised)
            self.cost_steps += 1
        return self.trpo.update(batch) | {"cost_steps": self.cost_steps}

    def state_dict(self) -> dict[str, Any]:
        return {"cost_steps": self.cost_steps}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.cost_steps = state["cost_steps"]
