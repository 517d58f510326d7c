"""One value network for the reward and one for each cost. They share no weights, only their matmuls."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from safe_po.nets.flat import to_numpy
from safe_po.nets.mlp import linear_layers, mlp
from safe_po.ops import Array


class Critics(nn.Module):
    """Column 0 values the reward. The others value costs, and also see elapsed time."""

    sees_time: Tensor

    def __init__(self, inputs: int, hidden: Sequence[int], columns: int, generator: torch.Generator) -> None:
        super().__init__()
        # Zero output layers: a cost that never occurs has a value of exactly zero, in any unit.
        networks = [linear_layers(mlp([inputs, *hidden, 1], generator, 0.0)) for _ in range(columns)]
        depths = list(zip(*networks, strict=True))
        self.weights = nn.ParameterList(torch.stack([layer.weight for layer in depth]) for depth in depths)
        self.biases = nn.ParameterList(torch.stack([layer.bias for layer in depth]) for depth in depths)
        self.time_weights = nn.Parameter(torch.zeros_like(self.biases[0]))
        self.register_buffer("sees_time", (torch.arange(columns) > 0).float()[:, None])
        # The networks predict standardised values.
        self._mean, self._std, self._largest_std = np.zeros(columns), np.ones(columns), np.zeros(columns)

    def forward(self, obs: Tensor, time: Tensor) -> Tensor:
        """Standardised values, [columns, N]."""
        first = torch.cat((self.weights[0], (self.time_weights * self.sees_time)[..., None]), dim=2)
        inputs = torch.cat((obs, time[:, None]), dim=1).T.expand(len(first), -1, -1)
        hidden = torch.baddbmm(self.biases[0][..., None], first, inputs)
        for depth in range(1, len(self.weights)):
            hidden = torch.baddbmm(self.biases[depth][..., None], self.weights[depth], torch.tanh(hidden))
        return hidden[:, 0]

    def values(self, obs: Tensor, time: Tensor) -> Array:
        """Values in the signals' own units, [N, columns]."""
        with torch.no_grad():
            return to_numpy(self(obs, time)).T * self._std + self._mean

    def standardise(self, targets: Array) -> Tensor:
        """Adopt the mean and spread of `targets` without changing any value, and give them in those units."""
        mean, std = targets.mean(axis=0), np.maximum(targets.std(axis=0), 1e-3 * np.abs(targets).max(axis=0))
        self._largest_std = np.maximum(self._largest_std, std)
        std = np.where(self._largest_std > 0, np.maximum(std, 1e-3 * self._largest_std), 1.0)
        weight, bias = self.weights[-1], self.biases[-1]
        with torch.no_grad():
            ratio = torch.from_numpy(self._std / std).to(weight)
            weight.mul_(ratio[:, None, None])
            bias.mul_(ratio[:, None]).add_(torch.from_numpy((self._mean - mean) / std).to(bias)[:, None])
        self._mean, self._std = mean, std
        return torch.from_numpy(((targets - mean) / std).T).to(weight)
