"""An ONNX model as an actor, so that the file itself can be judged. Workers run it without torch."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from safe_po.api.file_player import Situations
from safe_po.ops import Array
from safe_po.policies.actor import Actor
from safe_po.policies.heads import Unchanged
from safe_po.policies.layout import Numbers, leaves

OUTPUT, STATE, NEXT_STATE, MASK = "action", "state", "next_state", "action_mask"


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
    head: Any = Unchanged(policy.head.layout, policy.head.dimensions)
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
        given = Situations(obs[rows], state[rows], costs[rows], None if masks is None else masks[rows], rows)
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
