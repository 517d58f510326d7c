"""The interface that the Gaussian and the categorical policies share."""

from typing import Any, Protocol, Self

from torch import Tensor


class Distribution(Protocol):
    """What a policy gives for a batch of states. Each method gives a value per state."""

    def log_prob(self, samples: Tensor) -> Tensor: ...

    def entropy(self) -> Tensor: ...

    def kl(self, other: Any) -> Tensor: ...

    def weights_without_noise(self, samples: Tensor, log_prob: Tensor) -> Tensor: ...

    def scores(self, samples: Tensor) -> Tensor: ...

    def __getitem__(self, rows: Tensor | slice) -> Self: ...
