"""The built-in MLP, and its derivatives by hand: at its size, autograd takes longer than the products."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TypeGuard

import torch
from torch import Tensor, nn

from safe_po.policies.gaussian import GaussianPolicy

BLOCK = 1024  # rows at a time, so that activations stay in the CPU's cache
_times_slope = torch.ops.aten.tanh_backward.default  # the first argument, times 1 − the second squared


class MLP(nn.Sequential):
    """What `mlp` builds. Its known shape is what `Pass` relies on."""

    def forward(self, input: Tensor) -> Tensor:
        whole: Callable[[Tensor], Tensor] = super().forward
        if input.ndim < 2 or len(input) <= 2 * BLOCK or not input.is_cpu:
            return whole(input)
        return torch.cat([whole(block) for block in input.split(BLOCK)])


def mlp(sizes: Sequence[int], generator: torch.Generator | None = None, output_gain: float = 1.0) -> MLP:
    """Linear layers of the given sizes with tanh between them, orthogonal weights and zero biases."""
    modules: list[nn.Module] = []
    for depth, (inputs, outputs) in enumerate(pairwise(sizes), start=2):
        with torch.random.fork_rng(devices=[]):  # Linear's own initialisation draws from the global stream
            layer = nn.Linear(inputs, outputs)
        gain = output_gain if depth == len(sizes) else 1.0
        nn.init.orthogonal_(layer.weight, gain=gain, generator=generator)
        nn.init.zeros_(layer.bias)
        modules += [layer, nn.Tanh()]
    return MLP(*modules[:-1])


def linear_layers(network: nn.Module) -> list[nn.Linear]:
    return [module for module in network.modules() if isinstance(module, nn.Linear)]


def is_plain_mlp(network: nn.Module) -> bool:
    """Whether it is still as `mlp` built it."""
    if not isinstance(network, MLP):
        return False
    expected = [nn.Linear, nn.Tanh] * (len(network) // 2) + [nn.Linear]
    return list(map(type, network)) == expected and all(part.requires_grad for part in network.parameters())


def is_built_in_gaussian(policy: nn.Module) -> TypeGuard[GaussianPolicy]:
    return isinstance(policy, GaussianPolicy) and is_plain_mlp(policy.network)


class Pass:
    """One forward pass, with what its derivatives need. Use it under `no_grad`."""

    def __init__(self, parameters: Sequence[Tensor], obs: Tensor) -> None:
        """`parameters` are each layer's weight and bias in turn, and so is every list of pieces below."""
        self._weights, biases, self._inputs = parameters[::2], parameters[1::2], [obs]
        for weight, bias in zip(self._weights[:-1], biases, strict=False):
            self._inputs.append(nn.functional.linear(self._inputs[-1], weight, bias).tanh_())
        self.outputs = nn.functional.linear(self._inputs[-1], self._weights[-1], biases[-1])

    def jvp(self, pieces: Sequence[Tensor]) -> Tensor:
        """How the outputs move as the parameters move along `pieces`."""
        shift = torch.addmm(pieces[1], self._inputs[0], pieces[0].view_as(self._weights[0]).T)
        for depth, weight in enumerate(self._weights[1:], start=1):
            direct = torch.addmm(
                pieces[2 * depth + 1], self._inputs[depth], pieces[2 * depth].view_as(weight).T
            )
            shift = direct.addmm_(_times_slope(shift, self._inputs[depth]), weight.T)
        return shift

    def vjp(self, slope: Tensor) -> list[Tensor]:
        """The gradient of Σ slope·outputs."""
        pieces: list[Tensor] = []
        for depth in reversed(range(len(self._weights))):
            pieces[:0] = slope.T @ self._inputs[depth], slope.sum(dim=0)
            if depth:
                slope = _times_slope(slope @ self._weights[depth], self._inputs[depth])
        return pieces
