"""Exporting a run's policy, with the verdict on what is exported."""

from contextlib import closing
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from safe_po.api.c_export import CExport
from safe_po.api.file_player import Situations, made_up
from safe_po.api.judging import judge
from safe_po.api.onnx_player import NEXT_STATE, STATE, model_inputs
from safe_po.evaluation.scorecard import Scorecard
from safe_po.evaluation.sizing import Look, round_size
from safe_po.planning.replay import ReplayPlan, plan_replay
from safe_po.policies.actor import Actor
from safe_po.policies.heads import Continuous
from safe_po.policies.stored_weights import network_needed
from safe_po.rollout.collector import Collector
from safe_po.rollout.request import Request, Stream
from safe_po.rollout.workers import open_collector
from safe_po.runs import files
from safe_po.runs.known_worst import training_worst
from safe_po.runs.results import Evaluation
from safe_po.runs.run import Run
from safe_po.runs.stress_results import Stress
from safe_po.settings.common import MAX_EVAL_EPISODES
from safe_po.settings.constraints import NOT_STORED
from safe_po.settings.fields import checked
from safe_po.settings.functions import choose_shield
from safe_po.system import references
from safe_po.system.errors import InputError, SafePOError
from safe_po.system.version import __version__

_COMPARED_STEPS = 1000
_STAMPED = ("limit", "kind", "chance", "tail", "value", "mean", "verdict")
_PACKAGES = ("onnx", "onnxruntime", "onnxscript")
_NO_COMPILER = "No C compiler was found, so the file was not run. Build it with its test vectors."
_NO_SHIELD = "This file does not hold the shield. Pass each of its actions through that before it is applied."


class _Format(Protocol):
    """A kind of file. Its `player` is the file itself, or None if it cannot be run here."""

    paths: list[Path]
    player: Actor | None
    footprint: Any

    def gap(self, played: Situations | None) -> float | None: ...

    def contents(self, about: dict[str, Any], played: Situations | None) -> list[bytes]: ...


@dataclass(frozen=True, kw_only=True)
class Export:
    """An ONNX or a C file. Printing it gives the verdict on its actions, which are the deterministic ones."""

    path: Path
    inputs: dict[str, str]  # each name's type and shape
    output: str
    gap: float | None  # the most between its actions and the policy's, or the share of choices that differ
    evaluation: Evaluation | None
    note: str = ""  # why there is no evaluation
    lacks_shield: bool = False  # that the policy was trained or judged behind
    # The file records the policy's stress tests.
    stress_tests: list[Stress] = field(default_factory=list, repr=False)
    beside: list[Path] = field(default_factory=list)  # a C file's header and test vectors
    footprint: dict[str, int] | None = None  # a C file's flash and ram in bytes, and its multiplications

    def __str__(self) -> str:
        lines = [str(self.evaluation) if self.evaluation else f"No verdict on this policy. {self.note}"]
        lines += [f"Stress test of {each.extent}: {each.headline()}" for each in self.stress_tests]
        lines += [f"Model: {self.path}", *[f"  {_NO_SHIELD}"] * self.lacks_shield]
        if size := self.footprint:
            lines.append(
                f"  Beside it are its header, {self.beside[0].name}, and test vectors, {self.beside[1].name}."
            )
            lines.append(
                f"  It has {size['flash']:,} bytes of constants, and needs {size['ram']:,} bytes of RAM. "
                f"A step makes {size['multiplications']:,} multiplications and {size['tanh']:,} calls of "
                "tanh."
            )
        else:
            lines += [
                *(f"  in   {name}: {kind}" for name, kind in self.inputs.items()),
                f"  out  action: {self.output}",
            ]
            state = f"  out  {NEXT_STATE}: the next step's {STATE}, which is zeros at an episode's start"
            lines += [state] * (STATE in self.inputs)
        if self.gap is not None:
            gap = (
                f"in {self.gap:.1%} of choices"
                if self.output.startswith("int")
                else f"by at most {self.gap:.1g}, in the action's units"
            )
            lines.append(f"  {'The compiled file' if size else 'onnxruntime'} differs from the policy {gap}.")
        return "\n".join(lines)


def export(
    run: Run | str | PathLike[str],
    *,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    best: bool = False,
    float64: bool = False,
    network: Any = None,
    shield: Any = None,
    quiet: bool = False,
) -> Export:
    """Write a run's deterministic policy as ONNX, or as C if `out` ends in .c.

    The file itself is played and judged, so this imports the code that the run names. The file holds no
    shield, and is judged behind the run's, unless `shield` is "none".
    """
    is_c = out is not None and checked("--out", Path, out).suffix.lower() == ".c"
    if missing := [name for name in _PACKAGES if not is_c and find_spec(name) is None]:
        raise InputError(f"Exporting needs more packages. Install them: pip install {' '.join(missing)}")
    run = run if isinstance(run, Run) else Run(run)
    run._require_policy()
    path = (
        run.path / files.ONNX[bool(best)]
        if out is None
        else files.free_path(out, ".c" if is_c else ".onnx", overwrite)
    )
    source = run._options().get("network") if network is None else network
    if source == NOT_STORED and not is_c:
        raise network_needed()
    actor, dtype = (
        run._stored(best).actor.with_network(None if is_c else source),
        "float64" if float64 else "float32",
    )
    file = _format(is_c, actor, path, dtype)
    for other in file.paths[1:]:
        files.free_path(other, other.suffix, overwrite)
    if shield is not None and isinstance(given := choose_shield(shield), str):
        references.load(given)

    seen, evaluation, note = None, None, _NO_COMPILER
    try:
        plan = plan_replay(run, best, {"network": source, "shield": shield}, MAX_EVAL_EPISODES)
        with closing(open_collector(plan.problem, [0])) as collector:
            seen = _observations(collector, plan)
        scorecard = _scorecard(plan, best)
    except InputError as error:
        gap, note = file.gap(None), f"Judge it before it is used, by `safe-po eval --deterministic`. {error}"
    else:
        gap = file.gap(seen)
        if file.player:
            evaluation = judge(replace(plan, actor=file.player), scorecard, best, quiet)

    tests = (
        []
        if best or network is not None or shield is not None
        else [each for each in run.stress_tests if not each.note]
    )
    about = _about(run, run._stored(best).steps, evaluation, tests, actor.shielded)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        for place, content in zip(file.paths, file.contents(about, seen), strict=True):
            files.write_whole(place, content)
    except OSError as error:
        raise SafePOError(f"Cannot write {path}: {error.strerror}. Choose another --out.") from error
    inputs = {
        name: _typed(rows.dtype.name, rows.shape[1:])
        for name, rows in model_inputs(actor, made_up(actor), dtype).items()
    }
    return Export(
        path=path,
        inputs=inputs,
        output=_typed(dtype if isinstance(actor.head, Continuous) else "int64", actor.head.layout.shape),
        gap=gap,
        evaluation=evaluation,
        note="" if evaluation else note,
        lacks_shield="shield" in about,
        stress_tests=tests,
        beside=file.paths[1:],
        footprint=file.footprint,
    )


def _format(is_c: bool, actor: Actor, path: Path, dtype: str) -> _Format:
    if is_c:
        return CExport(actor, path, dtype)
    from safe_po.api.onnx_model import OnnxExport  # only now, since it imports torch

    return OnnxExport(actor, path, dtype)


def _about(
    run: Run, steps: int, evaluation: Evaluation | None, tests: list[Stress], is_shielded: bool
) -> dict[str, Any]:
    """What the file records of itself."""
    verdicts = evaluation and {
        name: {key: getattr(cost, key) for key in (*_STAMPED, *["doubts"] * bool(cost.doubts))}
        for name, cost in evaluation.constraints.items()
    }
    behind = evaluation and evaluation.shield
    about: dict[str, Any] = {
        "version": __version__,
        "env": run.config["env_name"],
        "env_arg": run.config["env_arg"],
        "steps": steps,
        "episodes": evaluation and evaluation.episodes,
        "verdicts": None if behind else verdicts,  # those that the file earned by itself
        "stress_tests": [
            {
                "vary": test.vary,
                "outcome": test.outcome,
                "shield": test.average.shield,
                "worst": {
                    name: {"at": each.at, "verdict": each.verdict} for name, each in test.worst.items()
                },
            }
            for test in tests
        ],
    }
    if behind or is_shielded:
        about["shield"] = {
            "included": False,
            "note": _NO_SHIELD,
            "name": behind,
            "verdicts": behind and verdicts,
        }
    return about


def _observations(collector: Collector, plan: ReplayPlan) -> Situations:
    stream = (plan.settings.seed, Stream.EVALUATION, 0)
    played = collector.collect(Request(plan.actor, stream, 1, quota=_COMPARED_STEPS))
    ends, names = np.cumsum(played.lengths), [cost.name for cost in plan.problem.costs]
    obs = np.insert(played.obs, ends, played.final_obs, axis=0)[:, : plan.actor.observations.size]
    costs = played.signals[:, [1 + names.index(name) for name in plan.actor.memory.cost_names]]
    masks = np.insert(played.masks, ends, True, axis=0) if played.masks.size else None
    return Situations.along(
        plan.actor, obs, np.insert(costs, ends, 0, axis=0), np.insert(played.t, ends, played.lengths), masks
    )


def _scorecard(plan: ReplayPlan, best: bool) -> Scorecard:
    """For the episodes of the evaluation that counts, if it stands, so that exporting is no second try."""
    worst, counted = (
        training_worst(plan.run, plan.as_trained, best),
        plan.run._verdicts.counted(plan.run._stored(best).steps, bool(best)),
    )
    if "deterministic" in counted and counted["deterministic"][1].stands:
        result = counted["deterministic"][0]
        size = result.round_size or round_size(plan.problem.facts, plan.num_envs, result.episodes)
        looks = [Look(result.episodes, result.risk)]
        return Scorecard(plan.problem, worst, result.seed, True, looks, min(size, plan.num_envs))
    return Scorecard.of(plan.problem, worst, plan.settings.seed, True, "auto", plan.num_envs)


def _typed(dtype: str, shape: tuple[int, ...]) -> str:
    return f"{dtype} [{', '.join(['batch', *map(str, shape)])}]"
