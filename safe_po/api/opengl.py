"""Finding an OpenGL that MuJoCo can draw with, with or without a display."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from safe_po.system.errors import SafePOError

# In a process of its own, since the first backend that a process tries is the only one that it can use.
_TRIAL = """
import importlib, sys, mujoco
context = importlib.import_module("mujoco." + sys.argv[1]).GLContext(64, 64)
context.make_current()
mujoco.MjrContext(mujoco.MjModel.from_xml_string("<mujoco/>"), 50).free()
context.free()
"""
_BACKENDS = {"linux": ("egl", "osmesa", "glfw"), "darwin": ("cgl",)}


def backend() -> str:
    """MUJOCO_GL's if that is set, or else the first that works."""
    wanted = os.environ.get("MUJOCO_GL", "").strip().lower()
    candidates = (wanted,) if wanted else _BACKENDS.get(sys.platform, ("glfw",))
    for name in candidates:
        if _works(name):
            return name
    tried = f"{wanted}, which MUJOCO_GL names" if wanted else " or ".join(candidates)
    raise SafePOError(
        f"MuJoCo cannot draw here with {tried}. "
        "With no display, install OSMesa (on Debian and Ubuntu: apt install libosmesa6) or a GPU's EGL driver"
        f"{', and unset MUJOCO_GL' if wanted else ''}. Training, eval and report need neither."
    )


@contextmanager
def for_new_processes() -> Iterator[None]:
    was_set = "MUJOCO_GL" in os.environ
    os.environ["MUJOCO_GL"] = backend()
    try:
        yield
    finally:
        if not was_set:
            del os.environ["MUJOCO_GL"]


@cache
def _works(name: str) -> bool:
    command = [sys.executable, "-P", "-c", _TRIAL, name]
    return subprocess.run(command, capture_output=True, check=False).returncode == 0
