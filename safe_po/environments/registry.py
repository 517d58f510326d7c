"""Carrying Gymnasium's registry to workers, which do not run the script that may have added to it."""

import warnings
from contextlib import suppress
from dataclasses import replace
from typing import Any

import cloudpickle
import gymnasium
from gymnasium.envs.registration import load_env_creator


def registrations() -> list[bytes]:
    """Each on its own, since one that cannot travel matters only if it is used."""
    packed = []
    for spec in gymnasium.registry.values():
        with suppress(Exception):
            if str(spec.entry_point).startswith(("__main__:", "_safe_po_user_")):
                creator: Any = load_env_creator(str(spec.entry_point))
                spec = replace(spec, entry_point=creator)
            packed.append(cloudpickle.dumps(spec))
    return packed


def register(packed: list[bytes]) -> None:
    warnings.filterwarnings("ignore", ".*Overriding environment")  # a user's module may register it again
    for content in packed:
        with suppress(Exception):
            spec = cloudpickle.loads(content)
            gymnasium.registry.setdefault(spec.id, spec)
