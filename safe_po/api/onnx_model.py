"""Making the ONNX model, and checking it against the policy."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr

import numpy as np
import onnx
import torch

from safe_po.api.onnx_graph import Graph
from safe_po.api.onnx_player import NEXT_STATE, OUTPUT, Situations, leaves, model_inputs, open_session
from safe_po.policies.actor import Actor
from safe_po.policies.heads import Continuous
from safe_po.policies.layout import Numbers
from safe_po.system.errors import InputError, SafePOError

OPSET = 18
TRIAL_ROWS = 256
_MAX_RELATIVE_GAP = 1e-4
_MAX_SHARE_OF_CHOICES = 0.005  # rounding can turn a near tie


def made_up(actor: Actor) -> Situations:
    """Observations spread as the policy's scaling expects them, which it meets in episodes of one step."""
    rng, scaling, size = np.random.default_rng(0), actor.network.scaling, actor.observations.size
    rows, parts = scaling.mean[:size] + scaling.std[:size] * rng.standard_normal((TRIAL_ROWS, size)), []
    for _, leaf in leaves(actor.observations):
        own, rows = np.split(rows, [leaf.size], axis=1)
        if isinstance(leaf, Numbers):
            values = own.astype(leaf.dtype).reshape(-1, *leaf.shape)
        else:
            values = leaf.values(rng.integers(leaf.counts, size=(TRIAL_ROWS, len(leaf.counts))))
        parts.append(leaf.encode(values, (TRIAL_ROWS,)))
    return Situations(np.hstack(parts), actor.blank_state(TRIAL_ROWS), actor.no_costs(TRIAL_ROWS))


def model_bytes(actor: Actor, dtype: str) -> bytes:
    inputs, batch = model_inputs(actor, made_up(actor), dtype), torch.export.Dim("batch")
    try:
        with _quietly():
            program = torch.onnx.export(
                Graph(actor, getattr(torch, dtype)).eval(),
                tuple(map(torch.from_numpy, inputs.values())),
                input_names=list(inputs),
                output_names=[OUTPUT, *[NEXT_STATE] * actor.memory.is_needed],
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


def largest_gap(model: bytes, actor: Actor, dtype: str, given: Situations | None = None) -> float:
    """Of onnxruntime's actions from the policy's, or the share of choices that differ. It must be small.

    `given` holds observations as the environment gave them. Without it, some are made up, and rounded.
    """
    if given is None:
        given = made_up(actor)
        given = given._replace(obs=given.obs.astype(dtype).astype(np.float64))
    inputs, count = model_inputs(actor, given, dtype), len(given.obs)
    try:
        session = open_session(model)
        (actions,) = session.run([OUTPUT], inputs)
        session.run(None, {name: rows[:1] for name, rows in inputs.items()})
    except Exception as error:
        remedy = "Leave out --float64" if dtype == "float64" else "Use plainer layers in the network"
        raise InputError(f"onnxruntime cannot run this model: {error}. {remedy}.") from error
    head = actor.head
    expected = head.actions(actor.step(*given[:3], None, range(count), count, given.masks)[1])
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
