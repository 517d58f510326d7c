"""Proximal Policy Optimization (Schulman et al., 2017), with the clipped or the KL-penalised surrogate."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from safe_po.algos.batch import Batch
from safe_po.algos.descent import Descent, clipped_gain
from safe_po.algos.protocol import State
from safe_po.policies.distribution import Distribution
from safe_po.policies.flat import flatten
from safe_po.policies.gaussian import LOG_ROOT_TWO_PI
from safe_po.policies.mlp import Pass, is_built_in_gaussian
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


@torch.no_grad()
def clipped_gradient(part: Batch, parameters: list[nn.Parameter], settings: PPOSettings) -> Tensor:
    log_std, *of_network = parameters
    forward, precision = Pass(of_network, part.obs), log_std.neg().exp_()
    standardised = (part.actions - forward.outputs).mul_(precision)
    squares = standardised.square()
    log_prob = squares.sum(dim=1).mul_(-0.5).sub_((log_std + LOG_ROOT_TWO_PI).sum())
    ratio = log_prob.sub_(part.old_log_prob).exp_()
    # A ratio that has passed the clip, in the direction that its advantage rewards, gains no more.
    is_spent = (ratio - 1).mul_(part.advantages.sign()) > settings.clip
    slope = ratio.mul_(part.advantages).masked_fill_(is_spent, 0).div_(-len(ratio))  # by each log-probability
    of_log_std = (slope @ squares.sub_(1)).sub_(settings.entropy_bonus)
    return flatten([of_log_std, *forward.vjp(standardised.mul_(torch.outer(slope, precision)))])
