"""The names of a run's files, and the policy's format."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from safe_po.errors import InputError
from safe_po.nets.policy import Actor
from safe_po.settings.options import FORMAT_VERSION, require_format

CONFIG = "config.json"
PROGRESS = "progress.csv"
EPISODES = "episodes.csv"
POLICY = "policy.safetensors"
EVALUATION = "evaluation.json"
LOCK = ".lock"
RUN_FILES = (EVALUATION, POLICY, PROGRESS, EPISODES, CONFIG)


class StoredPolicy(NamedTuple):
    actor: Actor
    largest_step_costs: dict[str, float]  # seen in training, for the verdict


def policy_bytes(actor: Actor, steps: int, largest_step_costs: Mapping[str, float]) -> bytes:
    about = {
        "format_version": FORMAT_VERSION,
        "kind": "gaussian-mlp",
        "activation": "tanh",
        "steps": steps,
        "largest_step_costs": largest_step_costs,
    }
    arrays = {name: np.array(array, order="C") for name, array in actor.arrays().items()}
    # One key, since safetensors writes several in a random order.
    return save(arrays, metadata={"safe_po": json.dumps(about)})


def read_policy(path: Path) -> StoredPolicy:
    try:
        with safe_open(path, framework="numpy") as file:
            about = json.loads(file.metadata()["safe_po"])
            require_format(path, about["format_version"])
            actor = Actor.from_arrays({name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118
            return StoredPolicy(actor, about["largest_step_costs"])
    except (OSError, SafetensorError, KeyError, TypeError, json.JSONDecodeError) as error:
        raise InputError(f"{path} is missing or damaged ({error}). Restore it, or train again.") from error
