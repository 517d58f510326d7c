"""Making the ONNX model, and checking it against the policy."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr

import numpy as np
import onnx
import torch

from safe_po.acting.actor import Actor, Continuous
from safe_po.acting.layout import Numbers
from safe_po.exporting.graph import OUTPUT, Graph
from safe_po.exporting.playing import leaves, model_inputs, open_session
from safe_po.ops import Array
from safe_po.system.errors import InputError, SafePOError

OPSET = 18
TRIAL_ROWS = 256
_MAX_RELATIVE_GAP = 1e-4
_MAX_SHARE_OF_CHOICES = 0.005  # rounding can turn a near tie


def trial_inputs(actor: Actor, dtype: str) -> dict[str, Array]:
    """Observations spread as the policy's scaling expects them."""
    rng, scaling = np.random.default_rng(0), actor.network.scaling
    rows = scaling.mean + scaling.std * rng.standard_normal((TRIAL_ROWS, len(scaling.mean)))
    inputs = {}
    for name, leaf in leaves(actor.observations):
        own, rows = np.split(rows, [leaf.size], axis=1)
        if isinstance(leaf, Numbers):
            inputs[name] = own.astype(leaf.dtype).astype(dtype).reshape(-1, *leaf.shape)
        else:
            inputs[name] = leaf.values(rng.integers(leaf.counts, size=(TRIAL_ROWS, len(leaf.counts)))).astype(
                np.int64
            )
    return inputs


def model_bytes(actor: Actor, dtype: str) -> bytes:
    inputs, batch = trial_inputs(actor, dtype), torch.export.Dim("batch")
    try:
        with _quietly():
            program = torch.onnx.export(
                Graph(actor, getattr(torch, dtype)).eval(),
                tuple(map(torch.from_numpy, inputs.values())),
                input_names=list(inputs),
                output_names=[OUTPUT],
                dynamic_shapes=(tuple({0: batch} for _ in inputs),),
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
                # The optimiser drops constants that are near 0 or 1, which a scaling's can be.
                optimize=False,
            )
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().splitlines()[0]
        raise InputError(
            f"torch cannot export this network: {reason} Leave out whatever branches on its input's values."
        ) from error
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        node.ClearField("metadata_props")  # stack traces, with this machine's paths
    return model.SerializeToString()


def stamped(content: bytes, about: str) -> bytes:
    model = onnx.load_from_string(content)
    model.metadata_props.add(key="safe_po", value=about)
    return model.SerializeToString()


def largest_gap(model: bytes, actor: Actor, dtype: str, flat: Array | None = None) -> float:
    """Of onnxruntime's actions from the policy's, or the share of choices that differ. It must be small.

    `flat` holds observations as the environment gave them. Without it, some are made up.
    """
    if flat is None:
        made_up = trial_inputs(actor, dtype)
        flat = np.hstack(
            [leaf.encode(made_up[name], (TRIAL_ROWS,)) for name, leaf in leaves(actor.observations)]
        )
    inputs = model_inputs(actor.observations, flat, dtype)
    try:
        session = open_session(model)
        (actions,) = session.run(None, inputs)
        session.run(None, {name: rows[:1] for name, rows in inputs.items()})
    except Exception as error:
        remedy = "Leave out --float64" if dtype == "float64" else "Use plainer layers in the network"
        raise InputError(f"onnxruntime cannot run this model: {error}. {remedy}.") from error
    head = actor.head
    expected = head.actions(head.samples(actor.outputs(flat)))
    if isinstance(head, Continuous):
        gaps, sizes = np.abs(actions - expected), np.maximum(np.abs(expected), np.maximum(head.half_range, 1))
        gap, is_rounding = gaps.max(), (gaps <= _MAX_RELATIVE_GAP * sizes).all()
    else:
        gap = (actions != expected).mean()
        is_rounding = gap <= _MAX_SHARE_OF_CHOICES
    if not is_rounding:
        raise SafePOError(
            f"The model's actions are {gap:.2g} from the policy's, so it was not written. Try --float64."
        )
    return float(gap)


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter talks of its own internals, and of packages that it would support."""
    usual = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(usual)
