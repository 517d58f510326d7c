"""The plan for a folder that may hold a run already: its own settings, and no others."""

import json
import os
import warnings
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from loky import cpu_count

from safe_po.environments.doubts import Doubt
from safe_po.environments.probe import EnvFacts
from safe_po.planning.plan import Plan
from safe_po.planning.replay import environment_needed
from safe_po.planning.resolver import Resolver
from safe_po.planning.training import make_plan
from safe_po.runs import files
from safe_po.runs.run import Run, checkpointed_steps, finished_run, read_config
from safe_po.runs.standing import code_digest
from safe_po.runs.verdicts import stored_doubt
from safe_po.settings.constraints import NOT_STORED
from safe_po.settings.fields import Count, Options, checked, flag
from safe_po.settings.functions import is_controller, stored_code
from safe_po.settings.names import RECORDS
from safe_po.system import paths, references
from safe_po.system.errors import InputError, SafePOWarning

_MAY_CHANGE = ("steps", "workers", "device", "track")
_CODE = ("algo", "env", "network", "shield")


def plan_run(options: Options, facts: EnvFacts | None = None) -> Plan:
    """A new run's plan, or with `resume`, that of the run in `out` if there is one."""
    resolver = Resolver(options)
    if resolver.checked("resume", bool, False):
        if resolver.checked("overwrite", bool, False):
            raise InputError("--resume keeps a run and --overwrite replaces it. Give one of them.")
        if "out" not in resolver.values:
            raise InputError("--resume needs --out, the folder in which to look for the run.")
        folder = resolver.checked("out", Path).expanduser()
        if (folder / files.CONFIG).exists():
            return _plan_continued(folder, read_config(folder), options, facts)
    return make_plan(options, facts)


def plan_resume(run: Run | str | PathLike[str], steps: Any, options: Options) -> Plan | Run:
    """The plan for `resume`. A run with nothing left to do is given itself, and its code is not imported."""
    folder = run.path if isinstance(run, Run) else checked("RUN", Path, run).expanduser()
    stored = read_config(folder)
    total = stored["steps"] if steps is None else checked("--steps", Count, steps)
    if total < stored["steps"] and total <= (done := checkpointed_steps(folder)):
        raise InputError(f"--steps is the new total, and {folder} has {done:,} already. Give more than that.")
    if total == stored["steps"] and (finished := finished_run(folder)):
        return run._reopened() if isinstance(run, Run) else finished
    kept = run._options() if isinstance(run, Run) else {}
    code = {key: kept[key] for key in _CODE if key in kept}
    code["constraints"] = [
        {key: each[key] for key in ("name", "cost", "member") if key in each}
        for each in kept.get("constraints", ())
    ]
    options = dict(Resolver(options, file=code).values)
    if not (stored["env"] or options.get("env")):
        raise environment_needed(folder, "resume(run, env=…) from Python, or `train --resume` with --env")
    return _plan_continued(folder, stored | {"steps": total}, options)


def _plan_continued(folder: Path, stored: Options, options: Options, facts: EnvFacts | None = None) -> Plan:
    """`options` may repeat the `stored` settings, bring their code again, and raise the steps."""
    has_checkpoint = (folder / files.CHECKPOINT).exists()
    # The machine may be another one now, and the run that this one started from may be gone.
    workers = None if options.get("ray") else min(stored.get("workers") or cpu_count(), cpu_count())
    continued = stored | {"workers": workers} | ({"init": None, "data": None} if has_checkpoint else {})
    plan = make_plan(options | {"out": folder}, facts, continued)
    plan = replace(plan, run=replace(plan.run, steps=max(plan.run.steps, stored["steps"])))
    fresh = json.loads(json.dumps(plan.config()))
    starts = {key: Resolver(options).values.get(key) for key in ("init", "data")}
    starts = {key: _stored_init(given) if given else stored.get(key) for key, given in starts.items()}
    _require_same_settings(folder, stored, fresh | starts)
    config = stored | {key: fresh[key] for key in (*_MAY_CHANGE, "format_version", "sources")}
    if _has_other_code(stored, fresh):
        config["earlier_code"] = code_digest(stored["sources"])[:8]  # reports keep it apart by this
    if fresh["files"].keys() - stored["files"].keys():  # the code has moved
        config |= {key: fresh[key] for key in (*_CODE, "constraints", "files")}
    plan = replace(plan, existing="continue", kept_config=config)
    if is_done(plan):
        return plan
    _warn_of_changes(stored, fresh)
    if has_checkpoint:
        if doubt := stored_doubt(folder, fresh["sources"]):
            plan.problem.facts.doubts["history"] = Doubt(doubt)
        return plan
    if (folder / files.POLICY).exists() and not _is_in_first_iteration(folder):
        raise InputError(
            f"{folder} has no {files.CHECKPOINT}, so it cannot go on. Restore that, or start a new run from "
            "its policy with --init."
        )
    return replace(plan, existing="replace")  # it was stopped while it wrote its first iteration


def _stored_init(init: Any) -> str | None:
    if is_controller(init):
        return stored_code(init)
    return str(paths.at_home(init.path if isinstance(init, Run) else checked("--init", Path, init)))


def _is_in_first_iteration(folder: Path) -> bool:
    log = folder / files.PROGRESS
    return log.exists() and log.read_bytes().count(b"\n") <= 2


def is_done(plan: Plan) -> bool:
    run = finished_run(plan.out) if plan.existing == "continue" else None
    return run is not None and run.config["steps"] == plan.run.steps


def _require_same_settings(folder: Path, stored: Options, fresh: Options) -> None:
    then, now = _by_flag(stored), _by_flag(fresh)
    if not stored["env"] and (
        stored["env_name"] == "<lambda>" or (fresh["env"] and fresh["provider"] == "user")
    ):
        del then["--env"]  # nothing is known of it that a name could contradict
    elif not (stored["env"] and fresh["env"]):
        then["--env"], now["--env"] = stored["env_name"], fresh["env_name"]
    differences = [
        f"{label} {then[label]}, not {value}"
        for label, value in now.items()
        if label in then and then[label] != value and not _may_be_one(then[label], value)
    ]
    if differences:
        raise InputError(
            f"The run in {folder} has {'; '.join(differences)}. A run keeps its settings: leave the change "
            "out, or give a new --out, with --init to start from this run's policy."
        )


def _may_be_one(stored: Any, given: Any) -> bool:
    """Code that a run could not store may come again under any name."""
    return stored == NOT_STORED and given is not None


def _by_flag(config: Options) -> dict[str, Any]:
    settings = {key: value for key, value in config.items() if key not in (*_MAY_CHANGE, *RECORDS)}
    settings["algo"] = config.get("algo_name") or config["algo"]
    for key in ("init", "data"):
        start = config.get(key)
        settings[key] = _wherever(start) if is_controller(start) else start and os.path.realpath(start)
    constraints = settings.pop("constraints")
    labelled = {flag(key): _wherever(value) if key in _CODE else value for key, value in settings.items()}
    for each in constraints:
        labelled |= {
            f"for {each['name']!r} the {key}": _wherever(value)
            for key, value in ({"chance": None, "tail": None} | each).items()
        }
    return labelled | {"the costs": [each["name"] for each in constraints]}


def _wherever(value: Any) -> Any:
    """Code by its name, so that a project can move. A change to its file has its own warning."""
    return references.short_name(value) if isinstance(value, str) else value


def _has_other_code(stored: Options, fresh: Options) -> bool:
    then, now = (
        {(role, digest) for role, files in config.get("sources", {}).items() for digest in files.values()}
        for config in (stored, fresh)
    )
    # Earlier formats hashed fewer files.
    return then != now if stored["format_version"] >= 3 else not then <= now


def _warn_of_changes(stored: Options, fresh: Options) -> None:
    before = {references.short_name(reference): digest for reference, digest in stored["files"].items()}
    changed = [
        f"the file of {reference}"
        for reference, digest in fresh["files"].items()
        if before.get(references.short_name(reference), digest) != digest
    ]
    if not changed and _has_other_code(stored, fresh):
        changed.append("the code of its environment, costs, shield or network")
    changed += [
        f"the version of {name}"
        for name, version in stored["versions"].items()
        if fresh["versions"].get(name, version) != version
    ]
    if changed:
        message = f"Since this run began, {' and '.join(changed)} changed, so its result may now differ."
        warnings.warn(message, SafePOWarning, stacklevel=1)
