"""The Gaussian policy as the learner sees it."""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


@dataclass(frozen=True)
class Gaussian:
    """Independent normals per state. Each method sums over action dimensions and gives a value per state."""

    mean: Tensor  # [states, actions]
    log_std: Tensor  # [actions]

    def detach(self) -> Self:
        return type(self)(self.mean.detach(), self.log_std.detach().clone())

    def __getitem__(self, rows: Tensor | slice) -> Self:
        return type(self)(self.mean[rows], self.log_std)

    def rsample(self) -> Tensor:
        """A sample through which gradients reach the mean and the standard deviation."""
        return self.mean + self.log_std.exp() * torch.randn_like(self.mean)

    def log_prob(self, samples: Tensor) -> Tensor:
        standardised = (samples - self.mean) * torch.exp(-self.log_std)
        return -0.5 * standardised.square().sum(-1) - (self.log_std + LOG_ROOT_TWO_PI).sum()

    def entropy(self) -> Tensor:
        return (self.log_std + LOG_ROOT_TWO_PI + 0.5).sum().expand(self.mean.shape[:-1])

    def kl(self, other: "Gaussian") -> Tensor:
        """KL(self ‖ other)."""
        log_ratio = self.log_std - other.log_std
        shift = (self.mean - other.mean) * torch.exp(-other.log_std)
        return 0.5 * shift.square().sum(-1) + (0.5 * torch.expm1(2 * log_ratio) - log_ratio).sum()

    def scores(self, samples: Tensor) -> Tensor:
        """The gradient of each sample's log-probability by the mean, in units of the noise."""
        return (samples - self.mean) * torch.exp(-self.log_std)

    def weights_without_noise(self, samples: Tensor, log_prob: Tensor) -> Tensor:
        """Advantages with these weights estimate the gain of acting by the mean, exactly if quadratic."""
        return log_prob + self.entropy()


class GaussianPolicy(nn.Module):
    """A network gives the mean; the log standard deviation is the same in every state."""

    def __init__(self, network: nn.Module, action_size: int, log_std: float = -0.5) -> None:
        super().__init__()
        self.network = network
        self.log_std = nn.Parameter(torch.full((action_size,), float(log_std)))

    def forward(self, obs: Tensor) -> Gaussian:
        return Gaussian(self.network(obs), self.log_std)
