"""A module's parameters, gradients and Fisher products as flat float64 NumPy vectors."""

from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor, nn

from safe_po.ops import Array


def to_numpy(tensor: Tensor) -> Array:
    return tensor.detach().cpu().numpy().astype(np.float64)


def flat_parameters(module: nn.Module) -> Array:
    return to_numpy(_flatten(module.parameters()))


def set_flat_parameters(module: nn.Module, vector: Array) -> None:
    parameters = list(module.parameters())
    pieces = torch.from_numpy(vector).split([parameter.numel() for parameter in parameters])
    with torch.no_grad():
        for parameter, piece in zip(parameters, pieces, strict=True):
            parameter.copy_(piece.view_as(parameter))


def flat_gradient(scalar: Tensor, module: nn.Module) -> Array:
    """The gradient of `scalar`, zero for unused parameters. The graph is kept, for further gradients."""
    return to_numpy(_gradient(scalar, module, differentiable=False))


def fisher_product(policy: nn.Module, obs: Tensor, damping: float) -> Callable[[Array], Array]:
    """v -> (H + damping·I)·v, with H the Hessian of the mean KL(old ‖ new) over `obs` at new = old."""
    current = policy(obs)
    slope = _gradient(current.detach().kl(current).mean(), policy, differentiable=True)

    def product(vector: Array) -> Array:
        return flat_gradient(slope @ torch.from_numpy(vector).to(slope), policy) + damping * vector

    return product


def _gradient(scalar: Tensor, module: nn.Module, differentiable: bool) -> Tensor:
    parameters = list(module.parameters())
    return _flatten(
        torch.autograd.grad(
            scalar, parameters, retain_graph=True, create_graph=differentiable, materialize_grads=True
        )
    )


def _flatten(tensors: Iterable[Tensor]) -> Tensor:
    return torch.cat([tensor.reshape(-1) for tensor in tensors])
