"""The Gaussian policy as the learner sees it."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


@dataclass(frozen=True)
class Gaussian:
    """Independent normals per state. Each method sums over action dimensions and gives a value per state."""

    mean: Tensor  # [states, actions]
    log_std: Tensor  # [actions]

    def __getitem__(self, rows: Tensor) -> "Gaussian":
        return Gaussian(self.mean[rows], self.log_std)

    def detach(self) -> "Gaussian":
        return Gaussian(self.mean.detach(), self.log_std.detach().clone())

    def log_prob(self, actions: Tensor) -> Tensor:
        standardised = (actions - self.mean) * torch.exp(-self.log_std)
        return -0.5 * standardised.square().sum(-1) - (self.log_std + _LOG_ROOT_TWO_PI).sum()

    def entropy(self) -> Tensor:
        return (self.log_std + _LOG_ROOT_TWO_PI + 0.5).sum().expand(len(self.mean))

    def kl(self, other: "Gaussian") -> Tensor:
        """KL(self ‖ other)."""
        log_ratio = self.log_std - other.log_std
        shift = (self.mean - other.mean) * torch.exp(-other.log_std)
        return 0.5 * shift.square().sum(-1) + (0.5 * torch.expm1(2 * log_ratio) - log_ratio).sum()


class GaussianPolicy(nn.Module):
    """A network gives the mean; the log standard deviation is the same in every state."""

    def __init__(self, network: nn.Module, action_size: int, log_std: float) -> None:
        super().__init__()
        self.network = network
        self.log_std = nn.Parameter(torch.full((action_size,), log_std))

    def forward(self, obs: Tensor) -> Gaussian:
        return Gaussian(self.network(obs), self.log_std)
