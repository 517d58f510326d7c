"""Exporting a run's policy, with the verdict on what is exported."""

import json
from contextlib import closing
from dataclasses import dataclass, replace
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from safe_po.api.evaluate import judge
from safe_po.api.onnx_player import NEXT_STATE, STATE, Situations, actor_of, model_inputs
from safe_po.evaluation.scorecard import Scorecard
from safe_po.evaluation.sizing import Look, round_size
from safe_po.planning.replay import ReplayPlan, plan_replay
from safe_po.policies.heads import Continuous
from safe_po.policies.stored_weights import network_needed
from safe_po.rollout.collector import Collector
from safe_po.rollout.request import Request, Stream
from safe_po.rollout.workers import open_collector
from safe_po.runs import files
from safe_po.runs.known_worst import training_worst
from safe_po.runs.results import Evaluation
from safe_po.runs.run import Run
from safe_po.settings.common import MAX_EVAL_EPISODES
from safe_po.settings.constraints import NOT_STORED
from safe_po.settings.functions import choose_shield
from safe_po.system import references
from safe_po.system.errors import InputError, SafePOError
from safe_po.system.version import __version__

_COMPARED_STEPS = 1000
_STAMPED = ("limit", "kind", "chance", "tail", "value", "mean", "verdict")
_PACKAGES = ("onnx", "onnxruntime", "onnxscript")
_NO_SHIELD = "This file does not hold the shield. Pass each of its actions through that before it is applied."


@dataclass(frozen=True, kw_only=True)
class Export:
    """An ONNX file. Printing it gives the verdict on its actions, which are the deterministic ones."""

    path: Path
    inputs: dict[str, str]  # each name's type and shape
    output: str
    gap: float  # the most between onnxruntime's actions and the policy's, or the share of choices that differ
    evaluation: Evaluation | None
    note: str = ""  # why there is no evaluation
    lacks_shield: bool = False  # that the policy was trained or judged behind

    def __str__(self) -> str:
        is_choice = self.output.startswith("int")
        gap = f"in {self.gap:.1%} of choices" if is_choice else f"by at most {self.gap:.1g}"
        return "\n".join(
            [
                str(self.evaluation) if self.evaluation else f"No verdict on this policy. {self.note}",
                f"Model: {self.path}",
                *[f"  {_NO_SHIELD}"] * self.lacks_shield,
                *(f"  in   {name}: {kind}" for name, kind in self.inputs.items()),
                f"  out  action: {self.output}",
                *[f"  out  {NEXT_STATE}: the next step's {STATE}, which is zeros at an episode's start"]
                * (STATE in self.inputs),
                f"  onnxruntime differs from the policy {gap}.",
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
    shield: Any = None,
    quiet: bool = False,
) -> Export:
    """Write a run's deterministic policy as ONNX, from raw observations to actions.

    The file itself is played and judged, so this imports the code that the run names. The file holds no
    shield, and is judged behind the run's, unless `shield` is "none".
    """
    if missing := [name for name in _PACKAGES if find_spec(name) is None]:
        raise InputError(f"Exporting needs more packages. Install them: pip install {' '.join(missing)}")
    run = run if isinstance(run, Run) else Run(run)
    path = run.path / files.ONNX[bool(best)] if out is None else files.free_path(out, ".onnx", overwrite)
    stored = run._stored(best)
    source = run._options().get("network") if network is None else network
    if source == NOT_STORED:
        raise network_needed()
    actor, dtype = stored.actor.with_network(source), "float64" if float64 else "float32"

    from safe_po.api.onnx_model import largest_gap, made_up, model_bytes, stamped

    model, is_continuous = model_bytes(actor, dtype), isinstance(actor.head, Continuous)
    if shield is not None and isinstance(given := choose_shield(shield), str):
        references.load(given)
    gap, evaluation, note = largest_gap(model, actor, dtype), None, ""
    try:
        plan = plan_replay(run, best, {"network": source, "shield": shield}, MAX_EVAL_EPISODES)
        with closing(open_collector(plan.problem, [0])) as collector:
            seen = _observations(collector, plan)
        scorecard = _scorecard(plan, best)
    except InputError as error:
        note = f"Judge it before it is used, by `safe-po eval --deterministic`. {error}"
    else:
        gap = max(gap, largest_gap(model, actor, dtype, seen))
        evaluation = judge(replace(plan, actor=actor_of(model, actor, dtype)), scorecard, best, quiet)

    verdicts = evaluation and {
        name: {key: getattr(cost, key) for key in (*_STAMPED, *["doubts"] * bool(cost.doubts))}
        for name, cost in evaluation.constraints.items()
    }
    behind = evaluation and evaluation.shield
    about: dict[str, Any] = {
        "version": __version__,
        "env": run.config["env_name"],
        "steps": stored.steps,
        "episodes": evaluation and evaluation.episodes,
        "verdicts": None if behind else verdicts,  # those that the file earned by itself
    }
    if lacks_shield := bool(behind or actor.shielded):
        about["shield"] = {
            "included": False,
            "note": _NO_SHIELD,
            "name": behind,
            "verdicts": behind and verdicts,
        }
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        files.write_whole(path, stamped(model, json.dumps(about)))
    except OSError as error:
        raise SafePOError(f"Cannot write {path}: {error.strerror}. Choose another --out.") from error
    inputs = {
        name: _typed(rows.dtype.name, rows.shape[1:])
        for name, rows in model_inputs(actor, made_up(actor), dtype).items()
    }
    output = _typed(dtype if is_continuous else "int64", actor.head.layout.shape)
    return Export(
        path=path,
        inputs=inputs,
        output=output,
        gap=gap,
        evaluation=evaluation,
        note=note,
        lacks_shield=lacks_shield,
    )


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
