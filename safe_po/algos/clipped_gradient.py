"""The gradient of PPO's clipped loss in closed form, for the built-in Gaussian policy."""

import torch
from torch import Tensor, nn

from safe_po.algos.batch import Batch
from safe_po.nets.flat import flatten
from safe_po.nets.gaussian import LOG_ROOT_TWO_PI
from safe_po.nets.mlp import Pass
from safe_po.settings.groups import PPOSettings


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
