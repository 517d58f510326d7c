"""A policy's parameters, gradients and Fisher products, as flat vectors."""

from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from safe_po.nets.gaussian import GaussianPolicy
from safe_po.nets.mlp import Pass, is_built_in_gaussian
from safe_po.ops import Array
from safe_po.system.errors import InputError


def trainable(module: nn.Module) -> list[nn.Parameter]:
    return [parameter for parameter in module.parameters() if parameter.requires_grad]


def to_numpy(tensor: Tensor) -> Array:
    return tensor.detach().cpu().numpy().astype(np.float64)


def flat_parameters(module: nn.Module) -> Array:
    return to_numpy(flatten(trainable(module)))


def set_flat_parameters(module: nn.Module, vector: Array) -> None:
    parameters = trainable(module)
    pieces = torch.from_numpy(vector).split([parameter.numel() for parameter in parameters])
    with torch.no_grad():
        for parameter, piece in zip(parameters, pieces, strict=True):
            parameter.copy_(piece.view_as(parameter))


def flat_gradient(scalar: Tensor, module: nn.Module) -> Array:
    """The gradient of `scalar`, zero for unused parameters. The graph is kept, for further gradients."""
    parameters = trainable(module)
    return to_numpy(
        flatten(torch.autograd.grad(scalar, parameters, retain_graph=True, materialize_grads=True))
    )


def flatten(tensors: Iterable[Tensor]) -> Tensor:
    return torch.cat([tensor.reshape(-1) for tensor in tensors])


def fisher_product(policy: nn.Module, obs: Tensor, damping: float) -> Callable[[Array], Array]:
    """v -> (H + damping·I)·v, with H the Hessian at new = old of the mean KL(old ‖ new) over `obs`."""
    product = _by_hand(policy, obs) if is_built_in_gaussian(policy) else _by_autograd(policy, obs)
    return lambda vector: product(torch.from_numpy(vector).to(obs)) + damping * vector


def _by_autograd(policy: nn.Module, obs: Tensor) -> Callable[[Tensor], Array]:
    with sdpa_kernel(SDPBackend.MATH):  # the faster attention kernels have no second derivative
        current = policy(obs)
    kl = current.detach().kl(current).mean()
    slope = flatten(torch.autograd.grad(kl, trainable(policy), create_graph=True, materialize_grads=True))

    def product(vector: Tensor) -> Array:
        try:
            return flat_gradient(slope @ vector, policy)
        except RuntimeError as error:
            raise InputError(
                f"A trust region needs the network's second derivatives, but {error}. "
                "Replace that layer, or use --algo ppo-lag or ppo."
            ) from error

    return product


@torch.no_grad()
def _by_hand(policy: GaussianPolicy, obs: Tensor) -> Callable[[Tensor], Array]:
    """J'·diag(1/σ²)·J for the mean and 2·I for log σ, from cached activations."""
    forward, precision = Pass(trainable(policy.network), obs), torch.exp(-2 * policy.log_std) / len(obs)
    sizes = [parameter.numel() for parameter in policy.parameters()]

    @torch.no_grad()
    def product(vector: Tensor) -> Array:
        of_log_std, *pieces = vector.split(sizes)
        return to_numpy(flatten([2 * of_log_std, *forward.vjp(forward.jvp(pieces).mul_(precision))]))

    return product
