"""The Fisher product of any policy, by differentiating its KL twice."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from safe_po.system.errors import InputError


def fisher_by_autograd(
    policy: nn.Module, parameters: list[nn.Parameter], obs: Tensor
) -> Callable[[Tensor], Tensor]:
    with sdpa_kernel(SDPBackend.MATH):  # the faster attention kernels have no second derivative
        current = policy(obs)
    kl = current.detach().kl(current).mean()
    slope = _gradient(kl, parameters, create_graph=True)

    def product(vector: Tensor) -> Tensor:
        try:
            return _gradient(slope @ vector, parameters, retain_graph=True)
        except RuntimeError as error:
            raise InputError(
                f"A trust region needs the network's second derivatives, but {error}. "
                "Replace that layer, or use --algo ppo-lag or ppo."
            ) from error

    return product


def _gradient(scalar: Tensor, parameters: list[nn.Parameter], **how: bool) -> Tensor:
    pieces = torch.autograd.grad([scalar], parameters, None, materialize_grads=True, **how)
    return torch.cat([piece.reshape(-1) for piece in pieces])
