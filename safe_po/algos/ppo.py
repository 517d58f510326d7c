"""Proximal Policy Optimization (Schulman et al., 2017), with the clipped or the KL-penalised surrogate."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from safe_po.algos.batch import Batch, Distribution
from safe_po.algos.clipped_gradient import clipped_gradient
from safe_po.algos.descent import Descent, clipped_gain
from safe_po.algos.protocol import State
from safe_po.nets.mlp import is_built_in_gaussian
from safe_po.settings.groups import PPOSettings

_KL_BAND = 1.5  # the paper's: the coefficient rests while the KL is within this factor of δ
_KL_ALLOWANCE = 4.0  # δ is the penalty's target, so the passes stop only well beyond it
_COEFFICIENT_RANGE = 1e-3, 1e6  # so that a long stretch under δ is soon undone


class PPO:
    """Passes of Adam up `batch.advantages`."""

    def __init__(self, policy: nn.Module, settings: PPOSettings) -> None:
        self._policy, self._settings, self._descent = policy, settings, Descent(policy, settings)
        self._coefficient = settings.kl_coefficient

    def update(self, batch: Batch) -> dict[str, float]:
        settings = self._settings
        if settings.surrogate == "clip" and is_built_in_gaussian(self._policy):
            parameters = list(self._policy.parameters())
            return self._descent._follow(batch, lambda part: clipped_gradient(part, parameters, settings))
        if settings.surrogate == "clip":
            return self._descent.minimise(batch, self._clipped_loss)
        metrics = self._descent.minimise(batch, self._penalised_loss, kl_allowance=_KL_ALLOWANCE)
        metrics["kl_coefficient"] = self._coefficient
        with torch.no_grad():
            share = (
                batch.kl(self._policy(batch.obs)).item() / settings.max_kl / settings.decay(batch.progress)
            )
        if share > _KL_BAND:
            self._coefficient = min(2 * self._coefficient, _COEFFICIENT_RANGE[1])
        elif share < 1 / _KL_BAND:
            self._coefficient = max(self._coefficient / 2, _COEFFICIENT_RANGE[0])
        return metrics

    def _clipped_loss(self, part: Batch, new: Distribution) -> Tensor:
        return -clipped_gain(part.ratio(new), part.advantages, self._settings.clip)

    def _penalised_loss(self, part: Batch, new: Distribution) -> Tensor:
        return self._coefficient * part.kl(new) - (part.ratio(new) * part.advantages).mean()

    def state_dict(self) -> State:
        return {"descent": self._descent.state_dict(), "kl_coefficient": self._coefficient}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._descent.load_state_dict(state["descent"])
        self._coefficient = state["kl_coefficient"]
