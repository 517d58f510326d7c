"""Copying a user's objects, and refusing an environment that a copy would change or harm."""

import io
import sys
import warnings
from contextlib import suppress
from dataclasses import replace
from types import ModuleType
from typing import Any

import cloudpickle
import gymnasium
import mujoco
import numpy as np
from gymnasium.envs.registration import load_env_creator
from gymnasium.utils import EzPickle

from safe_po.system.errors import InputError

_FACTORY = "Pass a factory: a function that makes the environment."
# What a rebuilt environment makes afresh, or what `reset` sets.
_NOT_SETTINGS = ("_np_random", "_np_random_seed", "spec", "data", "model", "mujoco_renderer")


def portable(target: object, what: str) -> bytes:
    """`target` as bytes from which any process can build its own copy."""
    try:
        return cloudpickle.dumps(target)
    except Exception as error:
        raise InputError(
            f"{what} cannot be copied to the workers: {error}. Create that object inside the function "
            "that uses it, or pass the code as file.py:function."
        ) from error


def copy_of(env: gymnasium.Env[Any, Any]) -> gymnasium.Env[Any, Any]:
    packed, base = portable(env, "The environment"), env.unwrapped
    if holder := _handle_holder(env):
        raise InputError(
            f"The environment holds a connection or the like ({holder}), which its copies would share and "
            f"close. {_FACTORY}"
        )
    try:
        twin = cloudpickle.loads(packed)
    except Exception as error:
        raise InputError(
            f"The environment cannot be copied: {error}. Pass its class, or a factory."
        ) from error
    # Gymnasium's MuJoCo environments are copied by calling their constructor again.
    model = getattr(base, "model", None)
    if isinstance(model, mujoco.MjModel) and not _is_same(model, twin.unwrapped.model):
        raise InputError(
            "The environment's MuJoCo model was changed after it was made, and copies would lose that. "
            "Pass a function that makes the environment and changes it."
        )
    for name, value in vars(base).items() if isinstance(base, EzPickle) else ():
        if name not in _NOT_SETTINGS and not _is_same(value, getattr(twin.unwrapped, name, value)):
            raise InputError(
                f"A copy of the environment would lose its {name!r}, since EzPickle keeps only the arguments "
                f"that it was handed. {_FACTORY}"
            )
    return twin


def _is_same(first: Any, second: Any) -> bool:
    with suppress(Exception):  # what can be neither compared nor pickled is no setting
        return bool(np.all(first == second)) or cloudpickle.dumps(first) == cloudpickle.dumps(second)
    return not isinstance(first, np.ndarray)


def _handle_holder(env: gymnasium.Env[Any, Any]) -> str | None:
    """A part that is copied as a plain number, though it stands for something outside Python."""
    found = []

    class Inspector(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, part: Any) -> Any:
            kind: Any = type(part)
            if not (hasattr(kind, "__setstate__") or kind.__reduce__ is not object.__reduce__):
                if hasattr(kind, "__del__"):
                    found.append(kind.__name__)
                elif isinstance(part, gymnasium.Env) and any(map(_uses_pybullet, kind.__mro__)):
                    found.append("PyBullet's")
            return super().reducer_override(part)

    Inspector(io.BytesIO()).dump(env)
    return found[0] if found else None


def _uses_pybullet(kind: type) -> bool:
    """Its connection is a bare number, which no inspection tells from another."""
    names = vars(sys.modules.get(kind.__module__, kind)).values()
    return any(isinstance(each, ModuleType) and each.__name__.startswith("pybullet") for each in names)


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
