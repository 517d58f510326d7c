"""The off-policy learner's critics: two networks, each of which values the reward and every cost.

Each hidden layer is normalised, which keeps the value of an unseen action bounded (Ball et al., 2023).
Their derivatives are written by hand, because autograd would take longer than the products.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from safe_po.policies.adam import Adam
from safe_po.policies.mlp import linear_layers, mlp

_MEMBERS = 2
_CAUTION = 0.5  # of the members' standard deviation, as in CAL (Wu et al., 2024)
_where_positive = torch.ops.aten.threshold_backward.default
_through_norm = torch.ops.aten.native_layer_norm_backward.default

_Layers = Sequence[tuple[Tensor, Tensor]]  # each weight [members, in, out], with its bias [members, 1, out]


class _Pass(NamedTuple):
    inputs: list[Tensor]  # of each layer
    norms: list[
        tuple[Tensor, Tensor, Tensor]
    ]  # what each normalisation took in, its mean, and 1 / its spread
    outputs: Tensor  # [members, N, columns, options], standardised


class QCritics:
    """Column 0 is the reward's. A continuous action is an input, and each discrete option has an output."""

    def __init__(
        self,
        inputs: int,
        hidden: Sequence[int],
        columns: int,
        options: int,
        generator: torch.Generator,
        like: Tensor,
    ) -> None:
        """They take the device and the dtype of `like`."""
        # With a zero output layer, a cost that never occurs has a value of exactly zero.
        members = [
            linear_layers(mlp([inputs, *hidden, columns * options], generator, 0.0)) for _ in range(_MEMBERS)
        ]
        stacks = []
        for layers in zip(*members, strict=True):
            stacks.append(torch.stack([layer.weight.detach().T for layer in layers]))
            stacks.append(torch.zeros(_MEMBERS, 1, layers[0].out_features))
        # Without biases, normalisation would hide how far an observation is from the mean.
        stacks[1].uniform_(-1, 1, generator=generator).mul_((inputs / hidden[0]) ** 0.5)
        self._shapes, self._columns = [stack.shape for stack in stacks], columns
        self.parameters = torch.cat([stack.flatten() for stack in stacks]).to(like)
        self._lagging, self._gradient = self.parameters.clone(), torch.empty_like(self.parameters)
        self.layers, self.lagging_layers, self._slopes = map(
            self._views, (self.parameters, self._lagging, self._gradient)
        )
        self._adam = Adam(self.parameters)
        self._mean, self._std = like.new_zeros(columns), like.new_ones(columns)
        self._worse = like.new_tensor([-1.0] + [1.0] * (columns - 1))[:, None]

    def values(self, inputs: Tensor, *, lagging: bool = False) -> Tensor:
        """[N, columns, options] in the signals' own units, which lean to the worse member.

        The `lagging` values of a cost do not lean, since in the targets that would add up over an episode.
        """
        first, second = self._forward(self.lagging_layers if lagging else self.layers, inputs).outputs
        lean = _CAUTION * (self._worse.clamp(max=0) if lagging else self._worse)
        cautious = (first + second + lean * (first - second).abs()) / 2
        return torch.addcmul(self._mean[:, None], cautious, self._std[:, None])

    def slope(self, inputs: Tensor, weights: Tensor, last: int) -> Tensor:
        """The gradient of Σ weights·values by the `last` inputs. `weights` are [N, columns]."""
        forward = self._forward(self.layers, inputs)
        lean = _CAUTION * self._worse * (forward.outputs - forward.outputs.flip(0)).sign()
        slope = ((1 + lean)[..., 0] * (weights * self._std / 2)).contiguous()
        for depth in reversed(range(1, len(self.layers))):
            slope = self._back(forward, depth, slope)
        return torch.bmm(slope, self.layers[0][0][:, -last:].mT).sum(dim=0)

    def fit(self, inputs: Tensor, targets: Tensor, taken: Tensor | None, lr: float) -> None:
        """One step of Adam on the squared error. `taken` [N, options] marks the discrete options."""
        forward, wanted = self._forward(self.layers, inputs), (targets - self._mean) / self._std
        if taken is None:
            slope = forward.outputs[..., 0].sub_(wanted)
        else:
            errors = (forward.outputs * taken[:, None]).sum(dim=-1) - wanted
            slope = (errors[..., None] * taken[:, None]).flatten(2)
        for depth in reversed(range(len(self.layers))):
            torch.bmm(forward.inputs[depth].mT, slope, out=self._slopes[depth][0])
            torch.sum(slope, dim=1, keepdim=True, out=self._slopes[depth][1])
            if depth:
                slope = self._back(forward, depth, slope)
        self._adam.step([self.parameters], [self._gradient], lr=lr)

    def follow(self, share: float) -> None:
        """Move the lagging networks, which give the targets, that share of the way to the fitted ones."""
        self._lagging.lerp_(self.parameters, share)

    def restandardise(self, mean: Tensor, std: Tensor) -> None:
        """Predict in those units from now on, and change no value (van Hasselt et al., 2016)."""
        for weight, bias in (self.layers[-1], self.lagging_layers[-1]):
            weight.unflatten(2, (self._columns, -1)).mul_((self._std / std)[:, None])
            bias.unflatten(2, (self._columns, -1)).mul_((self._std / std)[:, None]).add_(
                ((self._mean - mean) / std)[:, None]
            )
        self._mean, self._std = mean, std

    def state_dict(self) -> dict[str, Any]:
        own = {"parameters": self.parameters, "lagging": self._lagging, "mean": self._mean, "std": self._std}
        return own | self._adam.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.parameters.copy_(state["parameters"])  # in place, since the layers are views
        self._lagging.copy_(state["lagging"])
        self._mean, self._std = state["mean"], state["std"]
        self._adam.load_state_dict(state)

    def _forward(self, layers: _Layers, inputs: Tensor) -> _Pass:
        hidden, norms = [inputs.expand(_MEMBERS, -1, -1)], []
        for weight, bias in layers[:-1]:
            raw = torch.bmm(hidden[-1], weight).add_(bias)
            normalised, mean, scale = torch.native_layer_norm(raw, raw.shape[-1:], None, None, 1e-5)
            hidden.append(normalised.relu_())
            norms.append((raw, mean, scale))
        outputs = torch.bmm(hidden[-1], layers[-1][0]).add_(layers[-1][1])
        return _Pass(hidden, norms, outputs.unflatten(2, (self._columns, -1)))

    def _back(self, forward: _Pass, depth: int, slope: Tensor) -> Tensor:
        """From the gradient at one layer's outputs to that at the layer before."""
        slope = _where_positive(torch.bmm(slope, self.layers[depth][0].mT), forward.inputs[depth], 0)
        raw, mean, scale = forward.norms[depth - 1]
        through: Tensor = _through_norm(
            slope, raw, raw.shape[-1:], mean, scale, None, None, (True, False, False)
        )[0]
        return through

    def _views(self, flat: Tensor) -> _Layers:
        pieces = flat.split([shape.numel() for shape in self._shapes])
        views = [piece.view(shape) for piece, shape in zip(pieces, self._shapes, strict=True)]
        return list(zip(views[::2], views[1::2], strict=True))
