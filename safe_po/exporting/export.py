"""Exporting a run's policy, with the verdict on what is exported."""

import json
from dataclasses import dataclass
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

from safe_po.acting.actor import Continuous
from safe_po.acting.stored_weights import network_needed
from safe_po.replay.evaluate import evaluate
from safe_po.runs import files
from safe_po.runs.results import Evaluation
from safe_po.runs.run import Run
from safe_po.settings.constraints import NOT_STORED
from safe_po.system import references
from safe_po.system.errors import InputError, SafePOError
from safe_po.system.version import __version__

_PACKAGES = ("onnx", "onnxruntime", "onnxscript")


@dataclass(frozen=True, kw_only=True)
class Export:
    """An ONNX file. Printing it gives the verdict on its actions, which are the deterministic ones."""

    path: Path
    inputs: dict[str, str]  # each name's type and shape
    output: str
    gap: float  # the most between onnxruntime's actions and the policy's, or the share of choices that differ
    evaluation: Evaluation | None
    note: str = ""  # why there is no evaluation

    def __str__(self) -> str:
        is_choice = self.output.startswith("int")
        gap = f"in {self.gap:.1%} of choices" if is_choice else f"by at most {self.gap:.1g}"
        return "\n".join(
            [
                str(self.evaluation) if self.evaluation else f"No verdict on this policy. {self.note}",
                f"Model: {self.path}",
                *(f"  in   {name}: {kind}" for name, kind in self.inputs.items()),
                f"  out  action: {self.output}",
                f"  On trial observations, onnxruntime differs from the policy {gap}.",
            ]
        )


def export(
    run: Run | str | PathLike[str],
    *,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    best: bool = False,
    float64: bool = False,
    network: Any = None,
    quiet: bool = False,
) -> Export:
    """Write a run's deterministic policy as ONNX, from raw observations to actions.

    An own network is imported. So are the environment and the costs, if the policy has no verdict yet.
    """
    if missing := [name for name in _PACKAGES if find_spec(name) is None]:
        raise InputError(f"Exporting needs more packages. Install them: pip install {' '.join(missing)}")
    run = run if isinstance(run, Run) else Run(run)
    path = run.path / files.ONNX[bool(best)] if out is None else files.free_path(out, ".onnx", overwrite)
    stored = run._stored(best)
    source = run._options().get("network") if network is None else network
    if source == NOT_STORED:
        raise network_needed()
    references.warn_of_changes(run.config.get("files", {}), [source])
    actor, dtype = stored.actor.with_network(source), "float64" if float64 else "float32"
    evaluation, note = _verdict(run, best, source, quiet)

    from safe_po.exporting.model import largest_gap, model_bytes, trial_inputs

    verdicts = evaluation and {
        name: {"limit": cost.limit, "mean": cost.mean, "verdict": cost.verdict}
        for name, cost in evaluation.constraints.items()
    }
    about = {
        "version": __version__,
        "env": run.config["env_name"],
        "steps": stored.steps,
        "verdicts": verdicts,
    }
    model = model_bytes(actor, dtype, {"safe_po": json.dumps(about)})
    gap, is_continuous = largest_gap(model, actor, dtype), isinstance(actor.head, Continuous)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        files.write_whole(path, model)
    except OSError as error:
        raise SafePOError(f"Cannot write {path}: {error.strerror}. Choose another --out.") from error
    inputs = {
        name: _typed(rows.dtype.name, rows.shape[1:]) for name, rows in trial_inputs(actor, dtype).items()
    }
    output = _typed(dtype if is_continuous else "int64", actor.head.layout.shape)
    return Export(path=path, inputs=inputs, output=output, gap=gap, evaluation=evaluation, note=note)


def _verdict(run: Run, best: bool, network: Any, quiet: bool) -> tuple[Evaluation | None, str]:
    reference = network is not None and references.reference_to(network)
    is_as_trained = network is run._network or (
        reference
        and reference == run.config.get("network")
        and references.file_hash(reference) == run.config["files"].get(reference)
    )
    if run.evaluation and is_as_trained and not best:
        return run.evaluation["deterministic"], ""
    try:
        return evaluate(run, deterministic=True, best=best, network=network, quiet=quiet), ""
    except InputError as error:
        return None, f"Judge it before it is used, by `safe-po eval --deterministic`. {error}"


def _typed(dtype: str, shape: tuple[int, ...]) -> str:
    return f"{dtype} [{', '.join(['batch', *map(str, shape)])}]"
