"""A snapshot of a policy as workers run it: a network gives outputs, and a head makes actions of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from safe_po.acting.layout import Choices, Layout, Numbers
from safe_po.acting.scaling import Scaling
from safe_po.ops import Array
from safe_po.system.errors import InputError


def is_bound(values: Array) -> Array:
    """Spaces often give float32's largest value for no bound at all."""
    return np.abs(values.astype(np.float64)) < 1e30


class Continuous:
    """A Box. Samples are clipped to [−1, 1], or squashed into it by tanh, and that maps onto the bounds."""

    def __init__(self, low: Array, high: Array, squashed: bool = False) -> None:
        self.low, self.high, self.squashed = low, high, squashed
        self.kind = "squashed" if squashed else "gaussian"
        self.layout = Numbers(shape=low.shape, dtype=low.dtype.name)
        self.dimensions = low.size
        self.bounded = is_bound(low) & is_bound(high)
        bottom, top = np.where(self.bounded, low, -1), np.where(self.bounded, high, 1)
        self.centre, self.half_range = top / 2 + bottom / 2, top / 2 - bottom / 2
        self._needs_mapping = (bottom != -1).any() or (top != 1).any()

    def noise(self, rng: np.random.Generator, count: int) -> Array:
        return rng.standard_normal((count, self.dimensions), np.float32)

    def samples(self, outputs: Array) -> Array:
        return outputs

    def actions(self, samples: Array) -> Array:
        actions = (np.tanh(samples) if self.squashed else samples).reshape(-1, *self.low.shape)
        if self._needs_mapping:
            actions = self.centre + self.half_range * actions
        return np.minimum(np.maximum(actions.astype(self.low.dtype, copy=False), self.low), self.high)

    def has_space_of(self, other: "Head") -> bool:
        return isinstance(other, Continuous) and np.array_equal(
            (self.low, self.high), (other.low, other.high)
        )

    def __str__(self) -> str:
        return f"numbers between {self.low} and {self.high}"


@dataclass(frozen=True)
class Discrete:
    """One or more choices. The outputs are logits, and a sample holds each choice's index."""

    layout: Choices
    kind = "categorical"

    @property
    def dimensions(self) -> int:
        return len(self.layout.counts)

    def noise(self, rng: np.random.Generator, count: int) -> Array:
        """With Gumbel noise added, each logit is the largest with its softmax probability."""
        return rng.gumbel(size=(count, self.layout.size))

    def samples(self, outputs: Array) -> Array:
        return self.layout.largest(outputs)

    def actions(self, samples: Array) -> Array:
        return self.layout.values(samples)

    def has_space_of(self, other: "Head") -> bool:
        return self == other

    def __str__(self) -> str:
        return str(self.layout)


Head = Continuous | Discrete


Places = Sequence[int] | Array | None


class Network(Protocol):
    scaling: Scaling

    def __call__(self, obs: Array, places: Places, count: int) -> Array:
        """Outputs for flat raw observations, which are those at `places` among `count`.

        A row's bits may depend on its place and on `count`, but never on which other rows are there.
        With no `places` they may, which is quicker.
        """

    def arrays(self) -> dict[str, Array]: ...


class Layers:
    """The built-in tanh MLP."""

    def __init__(self, layers: Sequence[tuple[Array, Array]], scaling: Scaling) -> None:
        """`layers` holds each weight, [in, out], with its bias."""
        self.layers, self.scaling = layers, scaling
        # What follows runs at every step, so scaling is folded into the first layer, in float64.
        weight, bias = layers[0]
        weight = weight / scaling.std[:, None]
        self.folded = [(weight, bias - (scaling.mean[:, None] * weight).sum(axis=0)), *layers[1:]]

    def __call__(self, obs: Array, places: Places, count: int) -> Array:
        # A stack of one-row products gives a row the same bits whatever shares its batch.
        rows, (weight, bias) = obs if places is None else obs[:, None], self.folded[0]
        hidden = (rows @ weight + bias).astype(self.layers[0][0].dtype)
        for weight, bias in self.layers[1:]:
            hidden = np.tanh(hidden, out=hidden) @ weight
            hidden += bias
        return hidden if places is None else hidden[:, 0]

    def arrays(self) -> dict[str, Array]:
        arrays: dict[str, Array] = {}
        for index, (weight, bias) in enumerate(self.layers):
            arrays |= {f"layer.{index}.weight": weight, f"layer.{index}.bias": bias}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], scaling: Scaling) -> "Layers":
        depths = range(sum(name.endswith(".weight") for name in arrays))
        return cls(
            [(arrays[f"layer.{index}.weight"], arrays[f"layer.{index}.bias"]) for index in depths], scaling
        )


@dataclass(frozen=True)
class Actor:
    observations: Layout
    network: Network
    head: Head
    log_std: Array | None  # None for discrete actions

    @classmethod
    def of(cls, policy: Any, observations: Layout, head: Head, scaling: Scaling, source: Any) -> "Actor":
        """A snapshot of a torch policy. `source` makes a user's network, and is None for the built-in one."""
        state = policy.network.state_dict(prefix="network.")
        weights = {name: tensor.cpu().numpy().copy() for name, tensor in state.items()}
        log_std = policy.log_std.numpy(force=True).copy() if hasattr(policy, "log_std") else None
        if source is not None:
            return cls(observations, _user_network(source, head, weights, scaling), head, log_std)
        parts = list(weights.values())
        layers = [(weight.T.copy(), bias) for weight, bias in zip(parts[::2], parts[1::2], strict=True)]
        return cls(observations, Layers(layers, scaling), head, log_std)

    def outputs(self, obs: Array) -> Array:
        return self.network(obs, range(len(obs)), len(obs))

    def noise(self, rng: np.random.Generator, count: int) -> Array:
        noise = self.head.noise(rng, count)
        return noise if self.log_std is None else np.exp(self.log_std) * noise

    def with_network(self, source: Any) -> "Actor":
        """This actor with its weights in the module that `source` gives. None changes nothing."""
        if source is None:
            return self
        if isinstance(self.network, Layers):
            raise InputError(
                "This policy has the built-in network, so it takes no other. Leave `network` out."
            )
        network = _user_network(source, self.head, self.network.arrays(), self.network.scaling)
        network.module  # noqa: B018  (so that a wrong network is refused now)
        return replace(self, network=network)


def _user_network(source: Any, head: Head, weights: dict[str, Array], scaling: Scaling) -> Any:
    from safe_po.acting.user_network import UserNetwork, resolve  # only now, since it imports torch

    return UserNetwork(resolve(source), head.layout.size, weights, scaling)
