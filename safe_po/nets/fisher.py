"""Fisher products: v -> (H + damping·I)·v, with H the Hessian of the mean KL(old ‖ new) at new = old."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from safe_po.nets.backprop import Pass, is_built_in_gaussian, layers_of
from safe_po.nets.flat import flat_gradient, flatten, to_numpy, trainable
from safe_po.nets.gaussian import GaussianPolicy
from safe_po.ops import Array
from safe_po.system.errors import InputError


def fisher_product(policy: nn.Module, obs: Tensor, damping: float) -> Callable[[Array], Array]:
    """The product over the states `obs`, at the policy's present parameters."""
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
    """J'·diag(1/σ²)·J for the mean and 2·I for log σ, from cached activations: several times faster."""
    layers = layers_of(policy)
    forward = Pass(layers, obs)
    inputs, slopes = forward.inputs, forward.slopes
    precision = torch.exp(-2 * policy.log_std) / len(obs)
    sizes = [parameter.numel() for parameter in policy.parameters()]

    @torch.no_grad()
    def product(vector: Tensor) -> Array:
        log_std_part, *parts = vector.split(sizes)
        shift = torch.addmm(parts[1], obs, parts[0].view_as(layers[0][0]).T)
        for depth, (weight, _) in enumerate(layers[1:], start=1):
            direct = torch.addmm(parts[2 * depth + 1], inputs[depth], parts[2 * depth].view_as(weight).T)
            shift = direct.addmm_(shift.mul_(slopes[depth - 1]), weight.T)
        return to_numpy(flatten([2 * log_std_part, *forward.backward(shift.mul_(precision))]))

    return product
