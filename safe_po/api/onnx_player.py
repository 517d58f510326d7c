"""An ONNX model as an actor, so that the file itself can be judged. Workers run it without torch."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from safe_po.ops import Array
from safe_po.policies.actor import Actor
from safe_po.policies.layout import Choices, Group, Layout, Numbers

OUTPUT, STATE, NEXT_STATE, MASK = "action", "state", "next_state", "action_mask"


def leaves(layout: Layout, name: str = "observation") -> Iterator[tuple[str, Numbers | Choices]]:
    """The model's inputs by name, in the order of the flat observation."""
    if isinstance(layout, Group):
        for key, part in zip(layout.keys or range(len(layout.parts)), layout.parts, strict=True):
            yield from leaves(part, f"{name}.{key}")
    else:
        yield name, layout


class Situations(NamedTuple):
    """All that a policy acts on, a row for each step."""

    obs: Array  # flat
    state: Array
    costs: Array
    masks: Array | None = None

    @classmethod
    def along(cls, actor: Actor, obs: Array, costs: Array, t: Array, masks: Array | None) -> "Situations":
        """With the states that the actor reaches in episodes laid end to end. `costs` follow each step."""
        states, before = actor.blank_state(len(obs)), np.roll(costs, 1, axis=0)
        for row in np.flatnonzero(t) if actor.memory.is_needed else ():
            last = [row - 1]
            mask = None if masks is None else masks[last]
            states[row] = actor.step(obs[last], states[last], before[last], None, [0], 1, mask)[2]
        return cls(obs, states, before, masks)


def model_inputs(actor: Actor, given: Situations, dtype: str) -> dict[str, Array]:
    inputs, flat = {}, given.obs
    for name, leaf in leaves(actor.observations):
        own, flat = np.split(flat, [leaf.size], axis=1)
        inputs[name] = np.array(leaf.decode(own), dtype if isinstance(leaf, Numbers) else np.int64)
    if actor.memory.is_needed:
        inputs[STATE] = given.state.astype(dtype)
    costs = zip(actor.memory.cost_names, given.costs.T, strict=True)
    inputs |= {f"costs.{name}": column.astype(dtype) for name, column in costs}
    if actor.masked:
        inputs[MASK] = (
            np.ones((len(flat), actor.head.layout.size), bool) if given.masks is None else given.masks
        )
    return inputs


def open_session(model: bytes) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def actor_of(model: bytes, policy: Actor, dtype: str) -> Actor:
    """It plays deterministically alone."""
    network: Any = _Model(model, dtype)
    head: Any = _Unchanged(policy.head.layout, policy.head.dimensions)
    return _File(policy.observations, network, head, None, policy.memory, policy.masked, policy.shielded)


class _File(Actor):
    def step(
        self,
        obs: Array,
        state: Array,
        costs: Array,
        noise: Array | None,
        places: Any,
        count: int,
        masks: Array | None = None,
    ) -> tuple[Array, Array, Array]:
        model: Any = self.network
        places = slice(len(obs)) if places is None else places
        # Always at full size, so that no row's bits depend on the workers.
        rows = np.zeros(count, int)
        rows[places] = np.arange(len(obs))
        given = Situations(obs[rows], state[rows], costs[rows], None if masks is None else masks[rows])
        inputs = model_inputs(self, given, model.dtype)
        actions, *after = model.session.run(None, inputs)
        return obs, actions[places], after[0][places] if after else state


@dataclass
class _Model:
    content: bytes
    dtype: str

    @cached_property
    def session(self) -> Any:
        return open_session(self.content)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Model, (self.content, self.dtype)


@dataclass(frozen=True)
class _Unchanged:
    """The head of a model whose outputs are actions already."""

    layout: Numbers | Choices
    dimensions: int

    def actions(self, samples: Array) -> Array:
        return samples.astype(self.layout.dtype)
