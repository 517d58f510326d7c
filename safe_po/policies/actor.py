"""A snapshot of a policy as workers run it: a network gives outputs, and a head makes actions of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from safe_po.ops import Array
from safe_po.policies.heads import Head
from safe_po.policies.layout import Layout
from safe_po.policies.memory import NO_MEMORY, Memory
from safe_po.policies.scaling import Scaling
from safe_po.system.errors import InputError

Places = Sequence[int] | Array | None


class Network(Protocol):
    scaling: Scaling

    def __call__(self, obs: Array, places: Places, count: int) -> Array:
        """Outputs for flat, unscaled inputs, which are those at `places` among `count`.

        A row's bits may depend on its place and on `count`, but never on which other rows are there.
        With no `places` they may, which is quicker.
        """

    def arrays(self) -> dict[str, Array]: ...


@dataclass(eq=False)
class Layers:
    """The built-in tanh MLP."""

    layers: Sequence[tuple[Array, Array]]  # each weight, [in, out], with its bias
    scaling: Scaling

    @cached_property
    def folded(self) -> list[tuple[Array, Array]]:
        """The network runs at every step, so the scaling is folded into its first layer, in float64."""
        return self.scaling.folded_into(self.layers)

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
    memory: Memory = NO_MEMORY
    # How it was trained, and so what it needs beside it:
    masked: bool = False
    shielded: bool = False

    def outputs(self, obs: Array) -> Array:
        return self.network(obs, range(len(obs)), len(obs))

    def step(
        self,
        obs: Array,
        state: Array,
        costs: Array,
        noise: Array | None,
        places: Places,
        count: int,
        masks: Array | None = None,
    ) -> tuple[Array, Array, Array]:
        """The network's inputs, the samples to act on, and the next state. `costs` are the last step's."""
        inputs = self.memory.inputs(obs, state, costs, self.head)
        outputs = self.network(inputs, places, count)
        if noise is not None:
            outputs += noise
        samples = self.head.samples(outputs if masks is None else np.where(masks, outputs, -np.inf))
        if not self.memory.is_needed:
            return inputs, samples, state
        held, state = self.memory.advance(inputs, state, samples, self.head)
        return inputs, held.astype(samples.dtype), state

    def blank_state(self, count: int) -> Array:
        return np.zeros((count, self.memory.state_size(self.observations.size, self.head)))

    def no_costs(self, count: int) -> Array:
        return np.zeros((count, len(self.memory.spent)))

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
        network = user_network_of(source, self.head, self.network.arrays(), self.network.scaling)
        network.module  # noqa: B018  (so that a wrong network is refused now)
        return replace(self, network=network)


def user_network_of(source: Any, head: Head, weights: dict[str, Array], scaling: Scaling) -> Any:
    from safe_po.policies.user_network import UserNetwork, resolve  # only now, since it imports torch

    return UserNetwork(resolve(source), head.layout.size, weights, scaling)
