"""A sweep's runs: the options and the folder of each. Whatever can be checked without training is."""

import itertools
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safe_po.environments.spec import EnvSpec
from safe_po.planning.axes import Axis, axes_of
from safe_po.planning.start import data_path
from safe_po.report.reading import MAX_RUNS
from safe_po.rollout.logs import log_path
from safe_po.runs.run import Run
from safe_po.settings.algorithms import ALGORITHMS
from safe_po.settings.choice import AlgorithmChoice, choose_algorithm
from safe_po.settings.common import LearningSettings, RunSettings, StateSettings
from safe_po.settings.constraints import (
    NOT_STORED,
    PER_COST_OPTIONS,
    as_list,
    as_table,
    require_cost,
)
from safe_po.settings.fields import Options, checked, fields_of, flag, kinds_of, none_if_named
from safe_po.settings.functions import choose_shield, is_controller
from safe_po.settings.names import option_names, require_free_names, unknown_option
from safe_po.settings.rules import RuleSettings
from safe_po.sweeps.job import OF_THE_MACHINE, Job, job_at
from safe_po.system import references
from safe_po.system.errors import InputError, suggest


def jobs_of(options: Options, out: Path) -> list[Job]:
    """In the order of seeds, so that a sweep that is cut short has covered every setting."""
    for key in ("algo", "env"):
        if key not in options:
            example = "--algo cpo ppo-lag --env SafetyHopperVelocity-v1 --seeds 0 1 2"
            raise InputError(f"No {flag(key)} was named. A sweep is given as in: {example}")
    algos = [choose_algorithm(algo) for algo in as_list(options["algo"])]
    classes: list[Any] = [LearningSettings, *(algo.settings for algo in algos)]
    sequences = {
        name for cls in classes for name, field in fields_of(cls).items() if isinstance(field.default, tuple)
    }
    axes = axes_of({"seed": 0, "env": None, "algo": None} | options, sequences)
    if (size := math.prod(len(axis.values) for axis in axes)) > MAX_RUNS:
        sizes = " × ".join(f"{len(axis.values):,} {axis.key}" for axis in axes if len(axis.values) > 1)
        raise InputError(f"{sizes} make {size:,} runs, and a sweep takes {MAX_RUNS:,}. Split it up.")
    _require_known(axes, algos)
    jobs: dict[Path, Job] = {}
    for algo in algos:
        kinds = _kinds(algo)
        own = [
            _checked(axis, kinds)
            for axis in axes
            if axis.key in (*option_names(*algo.possible_settings), "config")
        ]
        own[2] = Axis("algo", None, [algo.own if algo.stored == NOT_STORED else algo.stored])
        for places in itertools.product(*(range(len(axis.values)) for axis in own)):
            job = job_at(own, places, algo.name, out)
            jobs.setdefault(job.folder, job)
    for code in {code for job in jobs.values() for code in job.code if isinstance(code, str)}:
        if references.is_reference(code):
            references.load(code)
    seeds = _checked(axes[0], _kinds(algos[0])).values
    return sorted(jobs.values(), key=lambda job: seeds.index(job.options["seed"]))


def _require_known(axes: list[Axis], algos: list[AlgorithmChoice]) -> None:
    for algo in algos:
        require_free_names(algo)
    known = option_names(*(each for algo in algos for each in algo.possible_settings))
    for axis in axes:
        if axis.key in ("overwrite", "resume"):
            raise InputError(f"A sweep always resumes, and takes no {flag(axis.key)}. Leave it out.")
        if axis.key not in (*known, "config"):
            is_ours = axis.key in option_names(*ALGORITHMS.values())
            hint = suggest(axis.key, [*(name for name in known if name != "seed"), "seeds"])
            raise (
                InputError(f"There is no setting {axis.key!r}.{hint}")
                if hint and not is_ours
                else unknown_option(axis.key, algos[0])
            )
        if axis.key in OF_THE_MACHINE and len(axis.values) > 1:
            raise InputError(f"{flag(axis.key)} changes no result, so a sweep takes one value of it.")


def _kinds(algo: AlgorithmChoice) -> dict[str, Any]:
    kinds = {key: option.kind for key, option in PER_COST_OPTIONS.items()}
    for settings in (RunSettings, LearningSettings, StateSettings, RuleSettings, *algo.possible_settings):
        kinds |= kinds_of(settings)
    return kinds


def _checked(axis: Axis, kinds: Mapping[str, Any]) -> Axis:
    """Each value in one spelling, so that flags and files give a run the same folder."""
    return axis._replace(values=[_value(axis.key, value, kinds) for value in axis.values])


def _value(key: str, value: Any, kinds: Mapping[str, Any]) -> Any:
    if key in (*PER_COST_OPTIONS, "final_log_std") and none_if_named(str(value)) is None:
        return checked(flag(key), kinds[key], None) or "none"
    if key in kinds:
        return checked("--seeds" if key == "seed" else flag(key), kinds[key], value)
    if key == "env":
        EnvSpec(value).require_known()
    if key == "cost":
        return [references.from_anywhere(require_cost(cost)) for cost in value]
    if key == "shield":
        return references.from_anywhere(choose_shield(value)) or "none"
    if key == "init" and is_controller(value):
        return references.from_anywhere(value)
    if key == "data" or (key == "init" and log_path(value)):
        return data_path(value)
    if key == "init":
        return (value if isinstance(value, Run) else Run(checked("--init", Path, value))).path.resolve()
    if key == "config" or (key == "scaling" and str(value).lower().endswith(".npy")):
        if not (path := checked(flag(key), Path, value).expanduser().resolve()).is_file():
            raise InputError(f"There is no file {path}. Check {flag(key)}.")
        return path
    if key == "constraints":
        return [
            each | {"cost": references.from_anywhere(each["cost"])} if "cost" in each else each
            for each in map(as_table, value)
        ]
    return references.from_anywhere(value) if key in ("env", "network") else value
