"""First Order Constrained Optimization in Policy Space (Zhang, Vuong and Ross, 2020)."""

from dataclasses import replace
from functools import partial

from torch import Tensor, nn

from safe_po.algos.batch import Batch
from safe_po.algos.controller import CostController
from safe_po.algos.descent import Descent
from safe_po.algos.lagrangian import penalised
from safe_po.algos.protocol import Composed
from safe_po.policies.distribution import Distribution
from safe_po.settings.algorithms import FOCOPSSettings


def focops_loss(part: Batch, new: Distribution, temperature: float, delta: float) -> Tensor:
    """The KL from `new` to the best policy near the old one, over the states that are still within δ."""
    kl = new.kl(part.old)
    return ((kl - part.ratio(new) * part.advantages / temperature) * (kl <= delta)).mean()


class FOCOPS(Composed):
    def __init__(self, policy: nn.Module, settings: FOCOPSSettings, controller: CostController) -> None:
        self._settings, self._descent = settings, Descent(policy, settings.step)
        self._controller = controller
        super().__init__(descent=self._descent)

    def update(self, batch: Batch) -> dict[str, float]:
        settings = self._settings
        advantages, _, metrics = penalised(batch, self._controller)
        delta = settings.step.max_kl * settings.step.decay(batch.progress)
        loss = partial(focops_loss, temperature=settings.temperature, delta=delta)
        return self._descent.minimise(replace(batch, advantages=advantages), loss) | metrics
