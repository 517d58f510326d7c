"""One value network for the reward and one for each cost. They share no weights, only their matmuls."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from safe_po.ops import Array
from safe_po.policies.adam import Adam
from safe_po.policies.flat import to_numpy
from safe_po.policies.mlp import BLOCK, linear_layers, mlp

_CLIP = 10.0  # ReLU would carry an outlying observation straight into the value
_where_positive = torch.ops.aten.threshold_backward.default  # the first argument, where the second > 0
_STATE = ("mean", "std", "largest_std")


class Critics:
    """Column 0 values the reward. The others value costs, and also see elapsed time.

    A Q critic has an output for each option of an action, and `action_weights` [N, outputs]
    weigh them: by the action taken for Q, and by the policy for V.

    Fitting them is the largest part of an update, so they use ReLU: tanh takes longer than the matmuls.
    """

    def __init__(
        self,
        obs_size: int,
        hidden: Sequence[int],
        columns: int,
        generator: torch.Generator,
        device: torch.device,
        dtype: torch.dtype = torch.float32,
        outputs: int = 1,
    ) -> None:
        # Zero output layers: a cost that never occurs has a value of exactly zero, in any unit.
        sizes = [obs_size + 1, *hidden, outputs]
        networks = [linear_layers(mlp(sizes, generator, 0.0)) for _ in range(columns)]
        stacks = [
            torch.stack([getattr(layer, part).detach() for layer in depth])
            for depth in zip(*networks, strict=True)
            for part in ("weight", "bias")
        ]
        self.parameters = torch.cat([stack.flatten() for stack in stacks]).to(device, dtype)
        self._shapes = [stack.shape for stack in stacks]
        self.weights, self.biases = self._views(self.parameters)
        self._layers = [
            (weight.mT, bias[:, None]) for weight, bias in zip(self.weights, self.biases, strict=True)
        ]
        self.weights[0][0, :, -1] = 0.0  # time is the last input, and `fit` keeps the reward blind to it
        self._adam = Adam(self.parameters)
        # The networks predict standardised values.
        self._mean, self._std, self._largest_std = np.zeros(columns), np.ones(columns), np.zeros(columns)

    @staticmethod
    def inputs(obs: Tensor, elapsed: Array) -> Tensor:
        """From scaled observations, and the share of the horizon that has passed."""
        time = torch.from_numpy(4 * elapsed - 2).to(obs)  # about as spread as a scaled feature
        return torch.cat((obs, time[:, None]), dim=1).clamp_(-_CLIP, _CLIP)

    def values(self, inputs: Tensor, action_weights: Tensor | None = None) -> Array:
        """Values in the signals' own units, [N, columns]."""
        outputs = torch.cat([_forward(self._layers, block)[-1] for block in inputs.split(BLOCK)], dim=1)
        return to_numpy(_weighted(outputs, action_weights))[..., 0].T * self._std + self._mean

    def fit(
        self,
        inputs: Tensor,
        targets: Array,
        minibatches: Iterable[Tensor],
        lr: float,
        action_weights: Tensor | None = None,
    ) -> None:
        """Steps of Adam down half the mean squared error."""
        standardised = self._standardise(targets)[..., None]
        of_weights, of_biases = self._views(gradient := torch.empty_like(self.parameters))
        of_time = of_weights[0][0, :, -1]
        # Backpropagation is by hand, since autograd's overhead would also slow the policy's thread.
        for rows in (rows.to(inputs.device) for rows in minibatches):
            *hidden, outputs = _forward(self._layers, inputs.index_select(0, rows))
            shares = None if action_weights is None else action_weights[rows]
            slope = _weighted(outputs, shares).sub_(standardised.index_select(1, rows)).div_(len(rows))
            slope = slope if shares is None else slope * shares
            for depth in reversed(range(len(hidden))):
                torch.bmm(slope.mT, hidden[depth], out=of_weights[depth])
                torch.sum(slope, dim=1, out=of_biases[depth])
                if depth:
                    slope = _where_positive(torch.bmm(slope, self.weights[depth]), hidden[depth], 0)
            of_time.zero_()
            self._adam.step([self.parameters], [gradient], lr=lr)

    def state_dict(self) -> dict[str, Any]:
        units = {name: getattr(self, f"_{name}") for name in _STATE}
        return {"parameters": self.parameters} | self._adam.state_dict() | units

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.parameters.copy_(state["parameters"])  # in place, since the layers are views of it
        self._adam.load_state_dict(state)
        for name in _STATE:
            setattr(self, f"_{name}", state[name])

    def _views(self, flat: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """Each layer's weights [columns, out, in], and its biases [columns, out]."""
        pieces = flat.split([shape.numel() for shape in self._shapes])
        views = [piece.view(shape) for piece, shape in zip(pieces, self._shapes, strict=True)]
        return views[::2], views[1::2]

    def _standardise(self, targets: Array) -> Tensor:
        """Adopt the mean and spread of `targets` without changing any value, and give them in those units."""
        mean, std = targets.mean(axis=0), np.maximum(targets.std(axis=0), 1e-3 * np.abs(targets).max(axis=0))
        # A critic that has only ever seen zeros has no values worth keeping.
        self._mean = np.where(self._largest_std > 0, self._mean, mean)
        self._largest_std = np.maximum(self._largest_std, std)
        std = np.where(self._largest_std > 0, np.maximum(std, 1e-3 * self._largest_std), 1.0)
        weight, bias = self.weights[-1], self.biases[-1]
        ratio = torch.from_numpy(self._std / std).to(weight)
        weight.mul_(ratio[:, None, None])
        bias.mul_(ratio[:, None]).add_(torch.from_numpy((self._mean - mean) / std).to(bias)[:, None])
        self._mean, self._std = mean, std
        return torch.from_numpy(((targets - mean) / std).T).to(weight).contiguous()


def _forward(layers: Sequence[tuple[Tensor, Tensor]], inputs: Tensor) -> list[Tensor]:
    """Each layer's inputs and then the outputs, all [columns, N, width]."""
    hidden = [inputs.expand(len(layers[0][0]), -1, -1)]
    for depth, (weight, bias) in enumerate(layers):
        hidden.append(torch.baddbmm(bias, hidden[-1].relu_() if depth else hidden[-1], weight))
    return hidden


def _weighted(outputs: Tensor, action_weights: Tensor | None) -> Tensor:
    return outputs if action_weights is None else (outputs * action_weights).sum(dim=-1, keepdim=True)
