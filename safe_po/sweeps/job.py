"""One run of a sweep. Its folder is named by all that was given, so that it is never taken for another."""

import hashlib
import json
import re
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from os import PathLike
from pathlib import Path
from typing import Any

from safe_po.environments.spec import EnvSpec
from safe_po.planning.axes import Axis
from safe_po.planning.resolver import Resolver
from safe_po.runs import files
from safe_po.runs.run import Run, checkpointed_steps
from safe_po.settings.common import RunSettings
from safe_po.settings.constraints import PER_COST_OPTIONS, as_list
from safe_po.settings.environment import stored_arguments
from safe_po.settings.fields import Options, flag
from safe_po.settings.functions import is_controller
from safe_po.settings.settings_file import read_as_written
from safe_po.settings.upgrade import EARLIER_NAMES
from safe_po.system import references
from safe_po.system.errors import InputError

OF_THE_MACHINE = ("workers", "device", "track")  # no part of a folder's name
_NAME_LENGTH = 120


@dataclass(frozen=True)
class Job:
    name: str  # by what differs between the sweep's runs
    folder: Path
    options: Options  # for `train`

    @cached_property
    def steps(self) -> int:
        return Resolver(self.options).values.get("steps", RunSettings.steps)

    def steps_done(self) -> int:
        with suppress(InputError):  # the run itself will say what is wrong
            return checkpointed_steps(self.folder)
        return 0

    @property
    def code(self) -> list[Any]:
        """Each reference or object that it may run."""
        costs = [each.get("cost") for each in self.options.get("constraints", ())]
        named = (self.options.get(key) for key in ("algo", "env", "network", "shield"))
        init = self.options.get("init")
        return [
            code
            for code in (*named, init if is_controller(init) else None, *self.options.get("cost", ()), *costs)
            if code is not None
        ]

    def open_run(self) -> Run:
        """With the objects that it could not store."""
        options = self.options
        costs = {getattr(cost, "__name__", ""): cost for cost in options.get("cost", ()) if callable(cost)}
        costs |= {each["name"]: each["cost"] for each in options.get("constraints", ()) if "cost" in each}
        algo = options["algo"] if isinstance(options["algo"], type) else None
        code = {"algo": algo} | {key: options.get(key) for key in ("env", "network", "shield")}
        return Run(self.folder, costs=costs, **code)

    @property
    def has_unnamed_code(self) -> bool:
        return any(map(_has_no_name, self.code))

    @property
    def command(self) -> str:
        """For a POSIX shell."""
        flags = [word for key, value in self.options.items() for word in _flags(key, value)]
        return shlex.join(["safe-po", "train", *flags, *_flag("out", self.folder), "--resume"])


def job_at(axes: list[Axis], places: Sequence[int], algo: str, out: Path) -> Job:
    options: Options = {}
    words, varying, unnamed, identity = [], [], [], {}
    for axis, place in zip(axes, places, strict=True):
        value = axis.values[place]
        if axis.name is None:
            is_listed = axis.key in PER_COST_OPTIONS
            options[axis.key] = [value] if is_listed else value
        elif axis.key == "env_arg":
            options.setdefault(axis.key, {})[axis.name] = value
        else:
            options.setdefault(axis.key, []).append(f"{axis.name}={value}")
        if axis.key in (*OF_THE_MACHINE, "seed"):
            continue
        label = ".".join(filter(None, (axis.key, axis.name)))
        identity[label] = _described(value)
        if _has_no_name(value) and len(axis.values) > 1:
            unnamed.append(f"{label} {place + 1}")
        if axis.key not in ("algo", "env"):
            words.append(f"{label}={_short(value)}")
            varying += words[-1:] * (len(axis.values) > 1)
    if unnamed:  # or neither folders nor reports could tell two lambdas apart
        identity["label"] = options["label"] = " ".join([*as_list(options.get("label")), *unnamed])
    env, seed = EnvSpec(options["env"]).name, options["seed"]
    name = " ".join([algo, env, *varying, *unnamed, f"seed {seed}"])
    folders = [_folder(out, [algo, env], words, identity, spelling) for spelling in ({}, EARLIER_NAMES)]
    return Job(name, next(filter(Path.exists, folders), folders[0]) / f"seed{seed}", options)


def _folder(
    out: Path, first: list[str], words: list[str], identity: Options, spelling: dict[str, str]
) -> Path:
    """A group's folder, with some settings under another `spelling`, as an earlier release named it."""
    pairs = (word.partition("=") for word in words)
    group = "-".join([*first, *sorted(f"{spelling.get(key, key)}={value}" for key, _, value in pairs)])
    described = json.dumps({spelling.get(key, key): value for key, value in identity.items()}, sort_keys=True)
    group = re.sub(r"[^\w.=,-]", "", group)[:_NAME_LENGTH]
    return out / f"{group}-{hashlib.sha256(described.encode()).hexdigest()[:6]}"


def _described(value: Any) -> Any:
    """A value as JSON that is the same in every process. Code with no reference goes by its name."""
    if isinstance(value, Mapping):
        return {str(key): _described(item) for key, item in value.items()}
    if isinstance(value, list | tuple) or hasattr(value, "tolist"):
        value = value.tolist() if hasattr(value, "tolist") else list(value)
        return list(map(_described, value)) if isinstance(value, list) else value
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Path):
        file = value / files.POLICY if value.is_dir() else value
        return _digest(file, file.stat().st_mtime_ns)
    return references.reference_to(value) or getattr(value, "__name__", type(value).__name__)


@cache
def _digest(path: Path, changed_at: int) -> str:
    """Of what a run takes from a file or from another run, wherever that lies."""
    if path.suffix.lower() == ".json":
        stored = read_as_written(path)
        return json.dumps(
            {key: stored[key] for key in stored.keys() - {*OF_THE_MACHINE, "tensorboard"}}, sort_keys=True
        )
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _has_no_name(code: Any) -> bool:
    return (callable(code) or hasattr(code, "step")) and references.reference_to(code) is None


def _short(value: Any) -> str:
    value = value.name if isinstance(value, Path) else _described(value)
    if isinstance(value, dict):
        return _short([value[key] for key in ("name", "limit") if key in value] or "given")
    if isinstance(value, list):
        return ",".join(map(_short, value))
    return f"{value:g}" if isinstance(value, float) else re.split(r"[/:]", str(value))[-1]


def _flags(key: str, value: Any) -> list[str]:
    if isinstance(value, bool):
        return [flag(key if value else f"no_{key}")]
    if key == "env_arg":
        value = [f"{name}={json.dumps(item)}" for name, item in stored_arguments(value).items()]
    elif key == "constraints" or (key == "scaling" and isinstance(value, Mapping)):
        try:
            return _flag(key, json.dumps(value))
        except TypeError:
            raise InputError(
                f"No command can hold these {key}. Use --cost and --limit, or plain tables."
            ) from None
    if isinstance(value, tuple):
        return [flag(key), *map(str, value or ["none"])]
    return [word for item in as_list(value) for word in _flag(key, item)]


def _flag(key: str, value: Any) -> list[str]:
    if not isinstance(value, str | int | float | PathLike):
        value = references.reference_to(value)
    if value is None or not str(value).isprintable():
        raise InputError(f"{flag(key)} cannot be written in a one-line command. Give it as plain text.")
    return [f"{flag(key)}={value}"] if str(value).startswith("-") else [flag(key), str(value)]
