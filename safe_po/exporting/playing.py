"""An ONNX model as an actor, so that the file itself can be judged. Workers run it without torch."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from safe_po.acting.actor import Actor
from safe_po.acting.layout import Choices, Group, Layout, Numbers
from safe_po.acting.scaling import Scaling
from safe_po.ops import Array


def leaves(layout: Layout, name: str = "observation") -> Iterator[tuple[str, Numbers | Choices]]:
    """The model's inputs by name, in the order of the flat observation."""
    if isinstance(layout, Group):
        for key, part in zip(layout.keys or range(len(layout.parts)), layout.parts, strict=True):
            yield from leaves(part, f"{name}.{key}")
    else:
        yield name, layout


def model_inputs(layout: Layout, flat: Array, dtype: str) -> dict[str, Array]:
    inputs = {}
    for name, leaf in leaves(layout):
        own, flat = np.split(flat, [leaf.size], axis=1)
        inputs[name] = np.array(leaf.decode(own), dtype if isinstance(leaf, Numbers) else np.int64)
    return inputs


def open_session(model: bytes) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def actor_of(model: bytes, policy: Actor, dtype: str) -> Actor:
    """It plays deterministically alone."""
    head: Any = _Unchanged(policy.head.layout)
    return replace(
        policy, network=_Model(model, policy.observations, dtype, policy.network.scaling), head=head
    )


@dataclass
class _Model:
    content: bytes
    layout: Layout
    dtype: str
    scaling: Scaling

    @cached_property
    def _session(self) -> Any:
        return open_session(self.content)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Model, (self.content, self.layout, self.dtype, self.scaling)

    def __call__(self, obs: Array, places: Any, count: int) -> Array:
        places = slice(len(obs)) if places is None else places
        # Always at full size, so that no row's bits depend on the workers.
        padded = np.repeat(obs[:1], count, axis=0)
        padded[places] = obs
        return self._session.run(None, model_inputs(self.layout, padded, self.dtype))[0][places]

    def arrays(self) -> dict[str, Array]:
        return {}


@dataclass(frozen=True)
class _Unchanged:
    """The head of a model whose outputs are actions already."""

    layout: Numbers | Choices

    def samples(self, outputs: Array) -> Array:
        return outputs

    def actions(self, samples: Array) -> Array:
        return samples.astype(self.layout.dtype)
