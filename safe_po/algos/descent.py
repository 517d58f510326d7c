"""Passes of Adam over a batch, for the first-order algorithms."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from safe_po.algos.batch import Batch
from safe_po.algos.protocol import State
from safe_po.policies.adam import Adam
from safe_po.policies.distribution import Distribution
from safe_po.policies.flat import flatten, trainable
from safe_po.settings.groups import DescentSettings

_MAX_GRADIENT_NORM = 1.0
_KL_STATES = 3000  # enough to tell when to stop, for a fraction of a pass


class Descent:
    def __init__(self, policy: nn.Module, settings: DescentSettings) -> None:
        self._policy, self._settings = policy, settings
        self._adam = Adam(flatten(trainable(policy)).detach())

    def minimise(
        self, batch: Batch, loss: Callable[[Batch, Distribution], Tensor], *, kl_allowance: float = 1.0
    ) -> dict[str, float]:
        """Lower `loss(minibatch, the policy on it)`, until a pass leaves the KL over `kl_allowance` × δ."""
        policy, bonus = self._policy, self._settings.entropy_bonus
        parameters = trainable(policy)

        def gradient(part: Batch) -> Tensor:
            new = policy(part.obs)
            total = loss(part, new) - bonus * new.entropy().mean() if bonus else loss(part, new)
            return flatten(torch.autograd.grad(total, parameters, materialize_grads=True))

        return self._follow(batch, gradient, kl_allowance)

    def _follow(
        self, batch: Batch, gradient_of: Callable[[Batch], Tensor], kl_allowance: float = 1.0
    ) -> dict[str, float]:
        policy, settings = self._policy, self._settings
        decay = settings.decay(batch.progress)
        watched = slice(None, None, max(len(batch.obs) // _KL_STATES, 1))
        epochs, kl = 0, 0.0
        with _as_one_vector(trainable(policy)) as flat:
            while epochs < settings.epochs and kl <= kl_allowance * settings.max_kl * decay:
                for part in batch.minibatches(settings.minibatch):
                    gradient = gradient_of(part)
                    if (norm := torch.linalg.vector_norm(gradient).item()) > _MAX_GRADIENT_NORM:
                        gradient /= norm / _MAX_GRADIENT_NORM
                    self._adam.step([flat], [gradient], lr=settings.lr * decay)
                with torch.no_grad():
                    epochs, kl = epochs + 1, batch.old[watched].kl(policy(batch.obs[watched])).mean().item()
        return {"epochs": epochs}

    def state_dict(self) -> State:
        return self._adam.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._adam.load_state_dict(state)


def clipped_gain(ratio: Tensor, advantages: Tensor, clip: float) -> Tensor:
    """PPO's pessimistic estimate of the mean of ratio × advantages, over the first dimension."""
    clipped = ratio.clamp(1 - clip, 1 + clip)
    return torch.minimum(ratio * advantages, clipped * advantages).mean(dim=0)


@contextmanager
def _as_one_vector(parameters: list[nn.Parameter]) -> Iterator[Tensor]:
    """Meanwhile, the parameters are pieces of the vector given, so that one operation moves them all."""
    flat = flatten(parameters).detach()
    nn.utils.vector_to_parameters(flat, parameters)
    try:
        yield flat
    finally:
        for parameter in parameters:  # shared memory would be stored or pickled once for each piece
            parameter.data = parameter.data.clone()
