"""The names of a run's files, and the policy's format."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import TypeAdapter
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from safe_po.errors import InputError
from safe_po.nets.actions import Continuous, Discrete, Head
from safe_po.nets.actor import Actor, Layers, Network, StoredWeights
from safe_po.nets.layout import Choices, Layout, Numbers
from safe_po.nets.scaling import Scaling
from safe_po.ops import Array
from safe_po.settings.options import FORMAT_VERSION, require_format

CONFIG = "config.json"
PROGRESS = "progress.csv"
EPISODES = "episodes.csv"
POLICY = "policy.safetensors"
BEST_POLICY = "best_policy.safetensors"
EVALUATION = "evaluation.json"
LOCK = ".lock"
VIDEO = "{policy}-{actions}.mp4"
VIDEOS = [
    VIDEO.format(policy=policy, actions=actions)
    for policy in ("last", "best")
    for actions in ("sampled", "deterministic")
]
RUN_FILES = (EVALUATION, POLICY, BEST_POLICY, PROGRESS, EPISODES, CONFIG)


class StoredPolicy(NamedTuple):
    actor: Actor
    largest_step_costs: dict[str, float]  # seen in training, for the verdict
    steps: int  # that it had been trained for


def write_whole(path: Path, content: bytes) -> None:
    """A reader, or a kill, finds the old file or the new one, never a part."""
    partial = path.with_name(f".{path.name}.partial")
    partial.write_bytes(content)
    partial.replace(path)


def policy_bytes(actor: Actor, steps: int, largest_step_costs: Mapping[str, float]) -> bytes:
    head, network = actor.head, actor.network
    about = {
        "format_version": FORMAT_VERSION,
        "kind": f"{head.kind}-{'mlp' if isinstance(network, Layers) else 'own'}",
        "observations": asdict(actor.observations),
        "actions": asdict(head.layout),
        "steps": steps,
        "largest_step_costs": largest_step_costs,
    }
    arrays: dict[str, Any] = {
        "observation.mean": network.scaling.mean,
        "observation.std": network.scaling.std,
    }
    if isinstance(network, Layers):
        about["activation"] = "tanh"
    if isinstance(head, Continuous):
        arrays |= {"log_std": actor.log_std, "action.low": head.low, "action.high": head.high}
    arrays = {name: np.array(array, order="C") for name, array in (arrays | network.arrays()).items()}
    # One key, since safetensors writes several in a random order.
    return save(arrays, metadata={"safe_po": json.dumps(about)})


def read_policy(path: Path) -> StoredPolicy:
    try:
        with safe_open(path, framework="numpy") as file:
            about = json.loads(file.metadata()["safe_po"])
            require_format(path, about["format_version"])
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        return StoredPolicy(_actor(about, arrays), about["largest_step_costs"], about["steps"])
    except InputError:
        raise
    except (OSError, SafetensorError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} is missing or damaged ({error}). Restore it, or train again.") from error


def _actor(about: dict[str, Any], arrays: dict[str, Array]) -> Actor:
    distribution, body = about["kind"].split("-")
    mean, std = arrays.pop("observation.mean"), arrays.pop("observation.std")
    scaling = Scaling(mean.ravel(), std.ravel())
    # Without a layout, the observation is a Box of the mean's shape.
    described = about.get("observations") or asdict(Numbers(shape=mean.shape, dtype="float64"))
    head: Head
    if distribution == "categorical":
        head, log_std = Discrete(TypeAdapter(Choices).validate_python(about["actions"])), None
    else:
        squashed = {"gaussian": False, "squashed": True}[distribution]
        head = Continuous(arrays.pop("action.low"), arrays.pop("action.high"), squashed)
        log_std = arrays.pop("log_std")
    network: Network = (
        StoredWeights(arrays, scaling) if body == "own" else Layers.from_arrays(arrays, scaling)
    )
    return Actor(TypeAdapter(Layout).validate_python(described), network, head, log_std)
