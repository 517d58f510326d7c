"""Making the ONNX model, and checking it against the policy."""

import io
import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch

from safe_po.api.file_player import Situations, made_up
from safe_po.api.onnx_graph import Graph
from safe_po.api.onnx_player import NEXT_STATE, OUTPUT, actor_of, model_inputs, open_session
from safe_po.policies.actor import Actor
from safe_po.policies.heads import Continuous
from safe_po.system.errors import InputError, SafePOError

OPSET = 18
_MAX_RELATIVE_GAP = 1e-4
_MAX_SHARE_OF_CHOICES = 0.005  # rounding can turn a near tie


class OnnxExport:
    footprint = None

    def __init__(self, actor: Actor, path: Path, dtype: str) -> None:
        self._policy, self._dtype, self._model, self.paths = actor, dtype, model_bytes(actor, dtype), [path]
        self.player: Actor | None = actor_of(self._model, actor, dtype)

    def gap(self, played: Situations | None) -> float | None:
        return max(
            largest_gap(self._model, self._policy, self._dtype, given)
            for given in (None, played)[: 1 + bool(played)]
        )

    def contents(self, about: dict[str, Any], played: Situations | None) -> list[bytes]:
        model = onnx.load_from_string(self._model)
        model.metadata_props.add(key="safe_po", value=json.dumps(about))
        return [model.SerializeToString()]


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
            f"torch cannot export this network: {reason} Remove any branch that depends on the values of its "
            "input."
        ) from error
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        node.ClearField("metadata_props")  # stack traces, with this machine's paths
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
