"""A torch policy in NumPy: its parameters, gradients and Fisher products as flat vectors, and its actor."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from safe_po.ops import Array
from safe_po.policies.actor import Actor, Layers, user_network_of
from safe_po.policies.autograd_fisher import fisher_by_autograd
from safe_po.policies.gaussian import GaussianPolicy
from safe_po.policies.mlp import Pass, is_built_in_gaussian
from safe_po.policies.scaling import Scaling


def trainable(module: nn.Module) -> list[nn.Parameter]:
    return [parameter for parameter in module.parameters() if parameter.requires_grad]


def to_numpy(tensor: Tensor) -> Array:
    return tensor.detach().cpu().numpy().astype(np.float64)


def snapshot(policy: Any, make_actor: Callable[..., Actor], source: Any, scaling: Scaling) -> Actor:
    """The policy as collectors run it. `source` makes a user's network, and is None for the built-in one."""
    state = policy.network.state_dict(prefix="network.")
    weights = {name: tensor.cpu().numpy().copy() for name, tensor in state.items()}
    log_std = policy.log_std.numpy(force=True).copy() if hasattr(policy, "log_std") else None
    actor = make_actor(network=None, log_std=log_std, masked=getattr(policy, "masked", False))
    if source is not None:
        return replace(actor, network=user_network_of(source, actor.head, weights, scaling))
    parts = list(weights.values())
    layers = [(weight.T.copy(), bias) for weight, bias in zip(parts[::2], parts[1::2], strict=True)]
    return replace(actor, network=Layers(layers, scaling))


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
    product = (
        _by_hand(policy, obs)
        if is_built_in_gaussian(policy)
        else fisher_by_autograd(policy, trainable(policy), obs)
    )
    return lambda vector: to_numpy(product(torch.from_numpy(vector).to(obs))) + damping * vector


@torch.no_grad()
def _by_hand(policy: GaussianPolicy, obs: Tensor) -> Callable[[Tensor], Tensor]:
    """J'·diag(1/σ²)·J for the mean and 2·I for log σ, from cached activations."""
    forward, precision = Pass(trainable(policy.network), obs), torch.exp(-2 * policy.log_std) / len(obs)
    sizes = [parameter.numel() for parameter in policy.parameters()]

    @torch.no_grad()
    def product(vector: Tensor) -> Tensor:
        of_log_std, *pieces = vector.split(sizes)
        return flatten([2 * of_log_std, *forward.vjp(forward.jvp(pieces).mul_(precision))])

    return product
