"""The categorical policy as the learner sees it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from safe_po.ops import Array

_FORBIDDEN = -1e9  # a logit of probability exactly 0, which unlike −∞ makes no NaN of 0 × its logarithm


@dataclass(frozen=True)
class Categorical:
    """Independent choices per state. Each method sums over the choices and gives a value per state."""

    log_probs: Tensor  # [states, sum(counts)]: each choice's options, side by side
    counts: tuple[int, ...]

    @classmethod
    def of(cls, logits: Tensor, counts: tuple[int, ...]) -> "Categorical":
        return cls(torch.cat([part.log_softmax(-1) for part in logits.split(list(counts), -1)], -1), counts)

    def detach(self) -> "Categorical":
        return Categorical(self.log_probs.detach(), self.counts)

    def __getitem__(self, rows: Tensor | slice) -> "Categorical":
        return Categorical(self.log_probs[rows], self.counts)

    def sample(self) -> Tensor:
        """Each choice's index, [states, choices]."""
        parts = self.log_probs.split(list(self.counts), -1)
        return torch.stack([torch.distributions.Categorical(logits=part).sample() for part in parts], -1)

    def log_prob(self, samples: Tensor) -> Tensor:
        return self.log_probs.gather(-1, self._columns(samples)).sum(-1)

    def scores(self, samples: Tensor) -> Tensor:
        """The gradient of each sample's log-probability by the logits."""
        return self.one_hot(samples) - self.log_probs.exp()

    def weights_without_noise(self, samples: Tensor, log_prob: Tensor) -> Tensor:
        """Weights under which advantages add up to the gain of always taking the likeliest action."""
        likeliest = torch.stack([part.argmax(-1) for part in self.log_probs.split(list(self.counts), -1)], -1)
        return torch.where((samples == likeliest).all(-1), torch.exp(-log_prob), 0) - 1

    def one_hot(self, samples: Tensor) -> Tensor:
        """1 for each option that was taken, shaped as `log_probs`."""
        return torch.zeros_like(self.log_probs).scatter(-1, self._columns(samples), 1.0)

    def _columns(self, samples: Tensor) -> Tensor:
        return samples + torch.tensor([0, *accumulate(self.counts[:-1])], device=samples.device)

    def entropy(self) -> Tensor:
        return -(self.log_probs.exp() * self.log_probs).sum(-1)

    def uniform(self) -> "Categorical":
        """Over the options that are allowed."""
        return Categorical.of(_FORBIDDEN * (self.log_probs < _FORBIDDEN / 2).to(self.log_probs), self.counts)

    def kl(self, other: "Categorical") -> Tensor:
        """KL(self ‖ other)."""
        return (self.log_probs.exp() * (self.log_probs - other.log_probs)).sum(-1)


class CategoricalPolicy(nn.Module):
    """A network gives the logits of every choice. `counts` holds each choice's number of options.

    If `masked`, each row of `obs` ends with a column for each option, which is 0 where that is forbidden.
    """

    def __init__(self, network: nn.Module, counts: Sequence[int], masked: bool = False) -> None:
        super().__init__()
        self.network, self.counts, self.masked = network, tuple(counts), masked

    def forward(self, obs: Tensor) -> Categorical:
        if not self.masked:
            return Categorical.of(self.network(obs), self.counts)
        inputs, masks = obs.tensor_split([-sum(self.counts)], dim=-1)
        return Categorical.of(self.network(inputs).masked_fill(masks == 0, _FORBIDDEN), self.counts)


@torch.no_grad()
def action_weights(
    policy: nn.Module, inputs_of: Callable[[Array, Array], Tensor], rollout: Any, obs: Tensor
) -> tuple[Tensor, ...]:
    """How Q critics weigh their outputs, of which they have one for each option. Each row sums to 1.

    The three give Q of the actions taken, V of each step, and V after each episode's last step.
    """
    unmasked = np.ones((len(rollout.final_obs), rollout.masks.shape[1]), bool)  # no mask is read there
    old, final = policy(obs), policy(inputs_of(rollout.final_obs, unmasked))
    taken = old.one_hot(torch.from_numpy(rollout.samples).to(obs.device))
    return tuple(each / len(old.counts) for each in (taken, old.log_probs.exp(), final.log_probs.exp()))
