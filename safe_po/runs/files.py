"""The names of a run's files, and the policy's format."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import TypeAdapter
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from safe_po.ops import Array
from safe_po.policies.actor import Actor, Layers, Network
from safe_po.policies.controllers import NoNetwork, StoredController
from safe_po.policies.heads import Continuous, Discrete, Head
from safe_po.policies.layout import Choices, Layout
from safe_po.policies.memory import Memory
from safe_po.policies.scaling import Scaling
from safe_po.policies.stored_weights import StoredWeights
from safe_po.settings.fields import checked
from safe_po.settings.settings_file import FORMAT_VERSION, require_format
from safe_po.settings.upgrade import upgraded
from safe_po.system.errors import InputError

CONFIG = "config.json"
PROGRESS = "progress.csv"
EPISODES = "episodes.csv"
POLICY = "policy.safetensors"
BEST_POLICY = "best_policy.safetensors"
EVALUATION = "evaluation.json"
SAVED_EVALUATIONS = "saved_evaluations.json"
STRESS, UNFINISHED_STRESS = "stress.json", "stress.unfinished.jsonl"
CHECKPOINT = "checkpoint.safetensors"
REPLAY = "replay.bin"  # an off-policy run's steps
FINDINGS = "findings.json"
DOUBT = "doubt.json"  # what training found against the environment, if anything
JOURNAL = "journal.jsonl"  # an Agent's steps since its last update
LOCK = ".lock"
TRACKER_ID = ".{}-id"  # by the tracker's name
ONNX = {False: "policy.onnx", True: "best_policy.onnx"}  # by whether it is of the best policy
VIDEO = "{policy}-{actions}.mp4"
VIDEOS = [
    VIDEO.format(policy=policy, actions=actions)
    for policy in ("last", "best")
    for actions in ("sampled", "deterministic")
]
# These are deleted once the policy changes.
OF_POLICIES = (
    SAVED_EVALUATIONS,
    STRESS,
    UNFINISHED_STRESS,
    *VIDEOS,
    *ONNX.values(),
)
LOGS = (PROGRESS, EPISODES)
# A run's files are removed in this order.
RUN_FILES = (
    CHECKPOINT,
    REPLAY,
    JOURNAL,
    DOUBT,
    FINDINGS,
    EVALUATION,
    POLICY,
    BEST_POLICY,
    *LOGS,
    CONFIG,
)
MAX_ARRAY_BYTES = 2_000_000_000
_BODIES: dict[type, str] = {Layers: "mlp", NoNetwork: "controller"}
_MARKS = ("masked", "shielded")


class StoredPolicy(NamedTuple):
    actor: Actor
    largest_step_costs: dict[str, float]  # seen in training, for the verdict
    steps: int  # that it had been trained for


def write_whole(path: Path, content: bytes, *, durable: bool = False) -> None:
    """A reader, or a kill, finds the old file or the new one, never a part. If `durable`, a reboot too."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.write_bytes(content)
        if durable:
            sync(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def replace_together(folder: Path, contents: Mapping[str, bytes], removed: Sequence[str]) -> None:
    """Nothing changes until every new file is whole on the disk. An interruption then waits for the rest."""
    staged = {name: folder / f".{name}.next" for name in contents}

    def commit() -> None:
        for name in removed:
            (folder / name).unlink(missing_ok=True)
        for name, path in staged.items():
            if path.exists():
                path.replace(folder / name)

    try:
        for name, content in contents.items():
            write_whole(staged[name], content, durable=True)
        try:
            commit()
        except KeyboardInterrupt:
            commit()
            raise
    finally:
        for path in staged.values():
            path.unlink(missing_ok=True)


def free_path(out: Any, suffix: str, overwrite: bool, flag: str = "--out") -> Path:
    """The file that a user's flag names, if it may be written."""
    path = checked(flag, Path, out).expanduser().absolute()
    if path.suffix.lower() != suffix or path.is_dir():
        raise InputError(f"{flag} must name a file that ends in {suffix}, not {out}.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another {flag}, or replace it with --overwrite.")
    return path


def sync(path: Path) -> None:
    with path.open("ab") as file:
        os.fsync(file)


@contextmanager
def reading_arrays(path: Path) -> Iterator[tuple[dict[str, Any], dict[str, Array]]]:
    """A safetensors file's description and arrays. Whatever the block misses in them counts as damage."""
    try:
        if path.stat().st_size > MAX_ARRAY_BYTES:
            raise InputError(f"{path} is over the {MAX_ARRAY_BYTES:,} bytes that it may have. Restore it.")
        with safe_open(path, framework="numpy") as file:
            about = json.loads(file.metadata()["safe_po"])
            require_format(path, about["format_version"])
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        yield about, arrays
    except InputError:
        raise
    except (OSError, SafetensorError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} is missing or damaged ({error}). Restore it, or train again.") from error


def policy_bytes(actor: Actor, steps: int, largest_step_costs: Mapping[str, float]) -> bytes:
    head, network = actor.head, actor.network
    about = {
        "format_version": FORMAT_VERSION,
        "kind": f"{head.kind}-{_BODIES.get(type(network), 'own')}",
        "observations": asdict(actor.observations),
        "actions": asdict(head.layout),
        "steps": steps,
        "largest_step_costs": largest_step_costs,
    }
    arrays: dict[str, Any] = {
        "observation.mean": network.scaling.mean,
        "observation.std": network.scaling.std,
    }
    if actor.memory.is_needed:
        about["memory"] = asdict(actor.memory)
    about |= {name: True for name in _MARKS if getattr(actor, name)}
    if isinstance(network, Layers):
        about["activation"] = "tanh"
    if isinstance(head, Continuous):
        arrays |= {"action.low": head.low, "action.high": head.high}
    if actor.log_std is not None:
        arrays["log_std"] = actor.log_std
    arrays = {name: np.array(array, order="C") for name, array in (arrays | network.arrays()).items()}
    # One key, since safetensors writes several in a random order.
    return save(arrays, metadata={"safe_po": json.dumps(about)})


def read_policy(path: Path) -> StoredPolicy:
    with reading_arrays(path) as (about, arrays):
        about = upgraded(
            "policy", about | {"shape": arrays["observation.mean"].shape}, about["format_version"]
        )
        return StoredPolicy(_actor(about, arrays), about["largest_step_costs"], about["steps"])


def _actor(about: dict[str, Any], arrays: dict[str, Array]) -> Actor:
    distribution, body = about["kind"].split("-")
    mean, std = arrays.pop("observation.mean"), arrays.pop("observation.std")
    scaling = Scaling(mean.ravel(), std.ravel())
    head: Head
    if distribution == "categorical":
        head = Discrete(TypeAdapter(Choices).validate_python(about["actions"]))
    else:
        squashed = {"gaussian": False, "squashed": True}[distribution]
        head = Continuous(arrays.pop("action.low"), arrays.pop("action.high"), squashed)
    if body == "controller":
        return StoredController(
            TypeAdapter(Layout).validate_python(about["observations"]), NoNetwork(scaling), head, None
        )
    log_std = arrays.pop("log_std") if isinstance(head, Continuous) else None
    network: Network = (
        StoredWeights(arrays, scaling) if body == "own" else Layers.from_arrays(arrays, scaling)
    )
    memory = TypeAdapter(Memory).validate_python(about.get("memory", {}))
    marks = (bool(about.get(name)) for name in _MARKS)
    return Actor(
        TypeAdapter(Layout).validate_python(about["observations"]), network, head, log_std, memory, *marks
    )
