"""The whole deterministic policy as one torch module, from raw observations to valid actions."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from safe_po.api.file_player import rounded_inwards
from safe_po.ops import Array
from safe_po.policies.actor import Actor, Layers
from safe_po.policies.heads import Continuous
from safe_po.policies.layout import Choices, Numbers, leaves
from safe_po.policies.user_network import UserNetwork


class Graph(nn.Module):
    def __init__(self, actor: Actor, dtype: torch.dtype) -> None:
        super().__init__()
        self._leaves, self._head, self._dtype = (
            [leaf for _, leaf in leaves(actor.observations)],
            actor.head,
            dtype,
        )
        self._memory, self._masked = actor.memory, actor.masked
        self.network = _module(actor).to(dtype)
        scaling = actor.network.scaling
        # A mean that is large beside its spread needs more digits than one float32 has.
        self.mean = self._constant(scaling.mean)
        self.mean_rest = self._constant(scaling.mean - self.mean.numpy())
        self.std = self._constant(scaling.std)
        if isinstance(head := actor.head, Continuous):
            self.centre, self.half_range, self.low, self.high = map(
                self._constant,
                (head.centre, head.half_range, *rounded_inwards(head, self.mean.numpy().dtype)),
            )

    def forward(self, *inputs: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        """The observation's parts, and for a policy that keeps one, its state and the last step's costs.

        Last comes the mask, for a policy that was trained with them.
        """
        inputs, mask = (inputs[:-1], inputs[-1]) if self._masked else (inputs, None)
        flat = torch.cat([self._features(*pair) for pair in zip(self._leaves, inputs, strict=False)], dim=1)
        if not (memory := self._memory).is_needed:
            return self._actions(self._samples(flat, mask))
        state, *costs = inputs[len(self._leaves) :]
        seen = memory.inputs(flat, state, torch.stack(costs, dim=1) if costs else None, self._head, torch)
        samples, state = memory.advance(
            seen, state, self._samples(seen, mask).to(self._dtype), self._head, torch
        )
        return self._actions(samples), state

    def _samples(self, seen: Tensor, mask: Tensor | None) -> Tensor:
        outputs = self.network((seen - self.mean - self.mean_rest) / self.std)
        if isinstance(head := self._head, Continuous):
            return outputs
        outputs = outputs if mask is None else torch.where(mask, outputs, -torch.inf)
        return torch.stack([outputs[:, span].argmax(1) for span in head.layout.spans], dim=1)

    def _actions(self, samples: Tensor) -> Tensor:
        if isinstance(head := self._head, Continuous):
            samples = (samples.tanh() if head.squashed else samples).reshape(-1, *head.layout.shape)
            return (self.centre + self.half_range * samples).maximum(self.low).minimum(self.high)
        return (samples.long() + torch.tensor(head.layout.starts)).reshape(-1, *head.layout.shape)

    def _features(self, leaf: Numbers | Choices, value: Tensor) -> Tensor:
        if isinstance(leaf, Numbers):
            return value.reshape(-1, leaf.size)
        owners = torch.tensor([place for place, count in enumerate(leaf.counts) for _ in range(count)])
        options = torch.tensor(
            [start + i for start, count in zip(leaf.starts, leaf.counts, strict=True) for i in range(count)]
        )
        return (value.reshape(-1, len(leaf.counts)).index_select(1, owners) == options).to(self._dtype)

    def _constant(self, array: Array) -> Tensor:
        return nn.Buffer(torch.tensor(np.asarray(array), dtype=self._dtype))


def _module(actor: Actor) -> nn.Module:
    if isinstance(actor.network, UserNetwork):
        return actor.network.fresh_module()
    assert isinstance(actor.network, Layers)
    layers: list[Any] = []
    for weight, bias in actor.network.layers:
        linear = nn.Linear(len(weight), len(bias), device="meta")
        linear.weight, linear.bias = (
            nn.Parameter(torch.tensor(weight.T.copy())),
            nn.Parameter(torch.tensor(bias)),
        )
        layers += [linear, nn.Tanh()]
    return nn.Sequential(*layers[:-1])
