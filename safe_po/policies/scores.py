"""Each sample's score, ∇ log π(a | s), in one vectorised pass."""

import torch
from torch import Tensor, nn
from torch.func import functional_call, grad, vmap

from safe_po.system.errors import InputError

MAX_SCORE_VALUES = 500_000_000


def score_gradients(policy: nn.Module, obs: Tensor, actions: Tensor) -> Tensor:
    """[N, parameters], with columns in the order of `flat_parameters`. `actions` are as in a `Batch`."""
    parameters = {name: value.detach() for name, value in policy.named_parameters() if value.requires_grad}
    size = len(obs) * sum(value.numel() for value in parameters.values())
    if size > MAX_SCORE_VALUES:
        raise InputError(
            f"Those scores would hold {size:,} values, and {MAX_SCORE_VALUES:,} is the most. "
            "Take them a minibatch at a time."
        )

    def log_prob(values: dict[str, Tensor], state: Tensor, action: Tensor) -> Tensor:
        return functional_call(policy, values, state[None]).log_prob(action[None])[0]

    scores = vmap(grad(log_prob), in_dims=(None, 0, 0))(parameters, obs, actions)
    return torch.cat([scores[name].reshape(len(obs), -1) for name in parameters], dim=1)
