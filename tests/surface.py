"""The public surface, a fact to a line. `python tests/surface.py` prints it, to be kept at a release.

It uses public names alone, so it runs on any release.
"""

import argparse
import csv
import dataclasses
import inspect
import json
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import gymnasium
import torch

import safe_po
import safe_po_envs
from safe_po import parts
from safe_po.cli import main

NEEDS = " needs "
ALGORITHMS = ("cpo", "trpo-lag", "ppo-lag", "focops", "pcpo", "p3o", "c-trpo", "trpo", "ppo")
SPECIAL = ("__init__", "__call__", "__getitem__", "__enter__", "__exit__")


def signature_facts(name, function):
    yield f"{name}()"
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            yield f"{name}() takes any {parameter.kind.description}"
        elif parameter.name != "self":
            yield f"{name}() takes {parameter.name}"
            if parameter.kind != parameter.KEYWORD_ONLY:
                yield f"{name}() takes {parameter.name} in place {place}"
            if parameter.default is parameter.empty:
                yield f"{name}(){NEEDS}{parameter.name}"


def class_facts(name, cls, public):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("safe_po")]
    members = {key for base in ours for key in vars(base)}
    members |= {field.name for field in dataclasses.fields(cls)} if dataclasses.is_dataclass(cls) else set()
    for key in members:
        if not key.startswith("_") or key in SPECIAL:
            member = getattr(cls, key, None)
            is_method = inspect.isfunction(member) or inspect.ismethod(member)
            yield from signature_facts(f"{name}.{key}", member) if is_method else [f"{name}.{key}"]
    for base in (*public, torch.nn.Module, gymnasium.Env, ValueError, UserWarning):
        with suppress(TypeError):  # of a function, or of a protocol
            if base is not cls and issubclass(cls, base):
                yield f"{name} is a {base.__name__}"


def python_facts():
    modules = (safe_po, parts, safe_po_envs)
    named = {f"{each.__name__}.{name}": getattr(each, name) for each in modules for name in each.__all__}
    network, obs = torch.nn.Linear(1, 2), torch.zeros(1, 1)
    for policy in (
        parts.GaussianPolicy(network, 2),
        parts.SquashedGaussianPolicy(network, 2),
        parts.CategoricalPolicy(network, [2]),
    ):
        yield from class_facts(f"{type(policy).__name__}(obs)", type(policy(obs)), ())
    for name, target in named.items():
        is_class = inspect.isclass(target)
        yield from class_facts(name, target, named.values()) if is_class else signature_facts(name, target)
    yield from (f"gymnasium {name}" for name in gymnasium.registry if name.startswith("safe_po/"))


def flag_facts():
    with patch.object(argparse.ArgumentParser, "parse_known_args", autospec=True) as parse:
        parse.side_effect = SystemExit
        with suppress(SystemExit):
            main([])
    (commands,) = (action.choices for action in parse.call_args[0][0]._actions if action.dest == "command")
    for command, parser in commands.items():
        for action in parser._actions:
            repeats = isinstance(action, argparse._AppendAction)
            for name in action.option_strings or [f"the argument {action.dest}"]:
                yield f"safe-po {command} {name}, values: {1 if action.nargs is None else action.nargs}"
                yield from [f"safe-po {command} {name} repeats"] * repeats


def keys(value, path):
    yield path
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else (("[]", item) for item in value):
            yield from keys(item, f"{path} {key}")


def folder_facts(label, folder):
    for path in (path for path in folder.rglob("*") if path.is_file()):
        name = f"{label} {path.relative_to(folder).as_posix()}"
        if path.suffix == ".csv":
            with path.open(encoding="utf-8-sig", newline="") as file:
                yield from (f"{name} {column}" for column in next(csv.reader(file)))
        else:
            yield from keys(json.loads(path.read_bytes()), name) if path.suffix == ".json" else [name]


def file_facts():
    short = {"steps": 800, "batch_size": 400, "num_envs": 8, "eval_episodes": 4, "workers": 1, "quiet": True}
    with tempfile.TemporaryDirectory() as scratch:
        for algo, seed in [*((algo, 0) for algo in ALGORITHMS), ("cpo", 1)]:
            out = Path(scratch, "runs", f"{algo}{seed}")
            run = safe_po.train(algo, "Queue-v0", limit=50, metric="cost", seed=seed, out=out, **short)
            yield from (f"{algo} config.json {key}" for key in run.config)
            yield from (f"{algo} progress.csv {column}" for column in run.progress)
        yield from folder_facts("cpo", out)
        yield from keys(safe_po.evaluate(out, episodes=2, workers=1, quiet=True).to_dict(), "eval --json")
        comparison = safe_po.compare(Path(scratch, "runs"), out=Path(scratch, "report"))
        yield from folder_facts("report", Path(scratch, "report"))
    with parts.RolloutGenerator("Queue-v0", workers=1) as generator:
        for each in (run, comparison, generator):
            yield from (f"a {type(each).__name__}'s {key}" for key in vars(each) if not key.startswith("_"))


def facts():
    return {*python_facts(), *flag_facts(), *file_facts()}


if __name__ == "__main__":
    print(*sorted(facts()), sep="\n")
