"""How Q critics weigh their outputs, of which they have one for each option of an action."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from safe_po.ops import Array


class Mixes(NamedTuple):
    """Each is [rows, options], with rows that sum to 1."""

    taken: Tensor  # gives Q of the actions taken
    chances: Tensor  # gives V, as the policy's mean of Q
    final_chances: Tensor  # the same, after each episode's last step


@torch.no_grad()
def mixes(policy: nn.Module, obs: Tensor, samples: Array, final_obs: Tensor) -> Mixes:
    old, final = policy(obs), policy(final_obs)
    taken = old.one_hot(torch.from_numpy(samples).to(obs.device))
    return Mixes(*(each / len(old.counts) for each in (taken, old.log_probs.exp(), final.log_probs.exp())))
