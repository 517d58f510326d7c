"""Reading safe_po's own runs for a report."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from pandas import DataFrame
from pydantic import BaseModel

from safe_po.ops.limits import Limit
from safe_po.report.grouping import identity
from safe_po.report.records import OURS, CostLog, Record, printable, require_rising
from safe_po.runs import files
from safe_po.runs.advice import advice
from safe_po.runs.closing import open_verdicts
from safe_po.runs.findings import Findings, read_findings
from safe_po.runs.run import controller_result
from safe_po.runs.standing import code_digest
from safe_po.runs.stress_results import stored_stress_tests
from safe_po.runs.table import column, parse_table, read_bytes, with_episodes
from safe_po.runs.verdicts import Verdicts, is_out_of_date, settling_commands
from safe_po.settings.algorithms import CONTROLLER, DEFAULTS
from safe_po.settings.common import SIZED, LearningSettings, RunSettings, StateSettings
from safe_po.settings.constraints import NOT_STORED, SHIELD_SOURCE
from safe_po.settings.fields import Finite, ProperShare, Share
from safe_po.settings.functions import is_controller, name_of
from safe_po.settings.names import CONTROLLER_RESULT
from safe_po.settings.rules import RuleSettings
from safe_po.system import references
from safe_po.system.errors import InputError

_NEVER_DIFFER = {
    "format_version",
    "seed",
    "device",
    "workers",
    "track",
    "eval_episodes",
    "metric",
    CONTROLLER_RESULT,
    "files",
    "sources",
    "versions",
    "env_name",
    "algo_name",
    "algo_settings",
}
_OF_THE_PROBLEM = {"algo", "env", "env_arg", "provider", "max_episode_steps", "constraints"}
# For runs from before a setting existed.
_IMPLIED = {
    "shield": None,
    "network": None,
    "scaling": "running",
    "init": None,
    "data": None,
    "vary": None,
    "presets": True,
    **asdict(LearningSettings()),
    **asdict(StateSettings()),
    "adapt": sorted(RuleSettings().adapt),
    "hurry": False,
}


class _Constraint(BaseModel):
    name: str
    cost: str
    limit: Finite | None
    discount: Share
    worst: Finite | None
    gamma: float
    gae_lambda: float
    chance: ProperShare | None = None
    tail: ProperShare | None = None


class _Config(BaseModel):
    algo: str
    algo_name: str | None = None  # of a user's class
    env: str | None
    env_name: str
    env_arg: dict[str, Any]
    provider: str
    max_episode_steps: int | None
    constraints: list[_Constraint]
    seed: int
    steps: int
    eval_episodes: int | str
    files: dict[str, str]
    sources: dict[str, dict[str, str]] = {}
    versions: dict[str, Any]


def read_run(folder: Path, stored: dict[str, Any]) -> Record:
    config, verdicts = _Config.model_validate(stored), Verdicts(folder, stored)
    own = (_of_controller if config.algo == CONTROLLER else _of_training)(folder, stored, config, verdicts)
    evaluation, saved, shield, tests = (
        own["evaluation"],
        verdicts.saved(),
        stored["shield"],
        folder / files.STRESS,
    )
    if any(map(is_out_of_date, (evaluation or {}).values())):
        own["settings"]["out of date"] = True
    commands = settling_commands(folder, stored, (evaluation or {}).values(), saved)
    # A factory is named with its file, since so many are called make_env.
    factory = (_code(config.env, config) or config.env_name).partition("@")[0]
    return Record(
        path=folder,
        library=OURS,
        env=printable(factory if config.provider == "user" else config.env_name),
        seed=config.seed,
        task=_task(config),
        limits=_limits(config),
        saved=saved,
        open_verdicts=[(text, printable(each)) for text, each in open_verdicts(evaluation or {}, commands)],
        shield=shield and printable("unnamed" if shield == NOT_STORED else name_of(shield)),
        stress_tests=stored_stress_tests(
            read_bytes(tests) if tests.is_file() else None, folder, stored, verdicts.policies[False]
        ),
        **own,
    )


def _of_controller(
    folder: Path, stored: dict[str, Any], config: _Config, verdicts: Verdicts
) -> dict[str, Any]:
    nothing, code = np.zeros(0), stored["network"]
    logs = dict.fromkeys(("costs", "undiscounted", "violation_rates", "values"), nothing)
    return dict.fromkeys(("steps", "returns", "lengths", "episodes"), nothing) | {
        "algo": printable(CONTROLLER if code == NOT_STORED else f"{CONTROLLER} {name_of(code)}"),
        "settings": {
            "code": str(folder) if code == NOT_STORED else _code(code, config, "network"),
            "shield": stored["shield"],
        },
        "constraints": {
            printable(each.name): CostLog(
                limit=each.limit, discount=each.discount, chance=each.chance, tail=each.tail, **logs
            )
            for each in config.constraints
        },
        "evaluation": _evaluation(folder, verdicts, config, 0),
    }


def _of_training(folder: Path, stored: dict[str, Any], config: _Config, verdicts: Verdicts) -> dict[str, Any]:
    path = folder / files.PROGRESS
    every = parse_table(read_bytes(path), path)
    table = with_episodes(every, path)
    totals, lengths = column(every, "steps", path), column(table, "length", path)
    require_rising(totals, lengths, path)
    if (column(every, "iteration", path) != np.arange(1, len(every) + 1)).any():
        raise InputError(f"{path} does not count its iterations from 1, so rows are missing. Restore it.")
    if table.empty:
        raise InputError("No episode ended in its training, so it has no curves. Train it for more steps.")
    steps = np.r_[totals[table.index[:-1]], totals[-1]]  # the last batch with episodes stands for the rest
    evaluation, settings = _evaluation(folder, verdicts, config, int(steps[-1])), _settings(stored, config)
    stopped_at = int(steps[-1]) if steps[-1] < config.steps else None
    return {
        "algo": printable(config.algo_name or config.algo),
        "settings": settings | {"safe_po": config.versions.get("safe_po"), "stopped at": stopped_at},
        "steps": steps,
        "returns": column(table, "return", path),
        "lengths": lengths,
        "episodes": column(table, "episodes", path)
        if "episodes" in table
        else np.diff(steps, prepend=0) / lengths,
        "constraints": {each.name: _cost_log(each, table, path) for each in config.constraints},
        "evaluation": evaluation,
        "diagnosis": list(map(printable, _diagnosis(every, stored, read_findings(folder), evaluation))),
        "changed": _changed(settings, config),
        "controller": controller_result(stored),
    }


def _settings(stored: dict[str, Any], config: _Config) -> dict[str, Any]:
    """Those that decide what is learnt. How a run is evaluated or tracked is none of them."""
    implied, ignored = _IMPLIED | DEFAULTS.get(config.algo, {}), _NEVER_DIFFER | _OF_THE_PROBLEM
    settings = {key: value for key, value in (implied | stored).items() if key not in ignored}
    settings |= {"hidden": list(settings["hidden"]), "network": _code(settings["network"], config, "network")}
    if shield := stored["shield"]:
        settings["shield"] = _code(shield, config, "shield")
    if is_controller(settings["init"]):
        settings["init"] = _code(settings["init"], config)
    if "margin" in stored["adapt"] and "margin" in settings and not config.algo_name:
        settings["margin"] = "auto"
    if config.algo_name:
        settings[f"code of {config.algo_name}"] = _code(config.algo, config)
    for each in _of_the_task(config):
        settings |= {f"{key}.{each.name}": getattr(each, key) for key in ("gamma", "gae_lambda")}
    return settings


def _changed(settings: dict[str, Any], config: _Config) -> dict[str, Any]:
    defaults = _IMPLIED | asdict(RunSettings()) | DEFAULTS.get(config.algo, {}) | {"margin": "auto"}
    for each in config.constraints:
        gamma = settings["gamma"] if each.discount == 1 else each.discount
        defaults |= {f"gamma.{each.name}": gamma, f"gae_lambda.{each.name}": settings["gae_lambda"]}
    return {
        key: value
        for key, value in settings.items()
        if key in SIZED or key not in defaults or identity(value) != identity(defaults[key])
    }


def _task(config: _Config) -> dict[str, Any]:
    task = {
        "provider": config.provider,
        "env": _code(config.env, config, "env"),
        "max_episode_steps": config.max_episode_steps,
    }
    task |= {f"env_arg.{key}": value for key, value in config.env_arg.items()}
    physics = (
        config.versions.get(config.provider) if config.provider == "safety_gymnasium" else config.versions
    )
    return task | {f"{name} version": (physics or {}).get(name) for name in ("mujoco", "gymnasium")}


def _limits(config: _Config) -> dict[str, Any]:
    limits: dict[str, Any] = {}
    for each in _of_the_task(config):
        limits |= {
            f"{key}.{each.name}": getattr(each, key) for key in ("limit", "chance", "tail", "discount")
        }
        limits[f"cost.{each.name}"] = _code(each.cost, config, f"cost.{each.name}")
    return limits


def _of_the_task(config: _Config) -> list[_Constraint]:
    """A shield's interventions that are only watched say no more than that there was one."""
    return [each for each in config.constraints if each.cost != SHIELD_SOURCE or each.limit is not None]


def _diagnosis(progress: DataFrame, stored: dict[str, Any], findings: Findings, evaluation: Any) -> list[str]:
    names = {each["name"].lower(): each["name"] for each in stored["constraints"]}
    parts = (header.lower().partition(".") for header in progress)  # as a spreadsheet may have changed them
    progress = progress.set_axis([kind + dot + names.get(name, name) for kind, dot, name in parts], axis=1)
    try:
        return advice(progress, stored, findings, evaluation)
    except (KeyError, TypeError, ValueError):  # it reads diagnostics, which a report can do without
        return ["No diagnosis, since the log lacks some of its columns."]


def _evaluation(folder: Path, verdicts: Verdicts, config: _Config, steps: int) -> Any:
    path = folder / files.EVALUATION
    if (evaluated_at := verdicts.final_steps) is None:
        if steps < config.steps:
            raise InputError(
                f"It is unfinished, at {steps:,} of {config.steps:,} steps: `safe-po resume` continues it."
            )
        if config.eval_episodes:
            raise InputError(f"It is unfinished: it was trained, but has no {files.EVALUATION}.")
        counted = verdicts.counted(steps)
        return {mode: result for mode, (result, _) in counted.items()} if len(counted) == 2 else None
    if evaluated_at != steps:
        raise InputError(
            f"Its evaluation is of step {evaluated_at:,}, but {files.PROGRESS} ends at step {steps:,}, so "
            "the log was cut short or its numbers were rounded. Restore it."
        )
    evaluation = {mode: result for mode, (result, _) in verdicts.counted(steps).items()}
    if len(evaluation) < 2:
        raise InputError("It is unfinished: its evaluation was interrupted. `safe-po resume` finishes it.")
    judged = {each.name: (Limit.of(each), each.discount) for each in config.constraints}
    for result in evaluation.values():
        if {name: (Limit.of(cost), cost.discount) for name, cost in result.constraints.items()} != judged:
            raise InputError(f"{path} is of other limits than {files.CONFIG}. Restore whichever was edited.")
    return evaluation


def _cost_log(constraint: _Constraint, table: DataFrame, path: Path) -> CostLog:
    name, is_discounted = constraint.name, constraint.discount < 1
    if not name.isprintable():
        raise InputError(f"{name!r} cannot name a constraint. Restore its {files.CONFIG}.")
    return CostLog(
        limit=constraint.limit,
        discount=constraint.discount,
        costs=column(table, f"cost.{name}", path),
        undiscounted=column(table, f"cost_undiscounted.{name}" if is_discounted else f"cost.{name}", path),
        violation_rates=None if constraint.limit is None else column(table, f"violation_rate.{name}", path),
        values=column(table, Limit.of(constraint).column(name), path),
        chance=constraint.chance,
        tail=constraint.tail,
    )


def _code(reference: str | None, config: _Config, role: str = "") -> str | None:
    """Code by its name and its files' content, so that the folder that it lay in does not matter."""
    sources, own = config.sources.get(role, {}), config.files.get(reference or "")
    if sources and list(sources.values()) != [own]:
        return f"{references.short_name(reference or config.env_name)}@{code_digest({role: sources})[:8]}"
    if reference is None or not references.is_reference(reference):
        return reference
    return f"{references.short_name(reference)}@{(own or '')[:8]}"
