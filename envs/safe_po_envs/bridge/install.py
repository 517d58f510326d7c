"""Building the Python 3.10 environment that holds Safety-Gymnasium."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock
from platformdirs import user_data_path

COMMAND = "safe-po setup safety-gymnasium"
REQUIREMENTS = Path(__file__).with_name("requirements.txt")
_PYTHON = "3.10"
_READY = "ready"  # written last, so that an interrupted set-up never passes for a whole one


class SetupError(ValueError):
    """Safety-Gymnasium is not set up, or cannot be with the Python given."""


class BridgeError(RuntimeError):
    """Safety-Gymnasium's installer or process failed."""


def folder() -> Path:
    home = os.environ.get("SAFE_PO_HOME") or user_data_path("safe_po", appauthor=False)
    return Path(home).expanduser().absolute() / "safety-gymnasium"


def is_ready() -> bool:
    return (folder() / _READY).exists() and _interpreter().exists()


def interpreter() -> Path:
    if not is_ready():
        raise SetupError(f"Safety-Gymnasium is not set up yet. Run this once: {COMMAND}")
    return _interpreter()


def versions() -> dict[str, str]:
    """Of the packages there that decide results."""
    pins = dict(line.split("==") for line in REQUIREMENTS.read_text(encoding="utf-8").split() if "==" in line)
    return {name: pins[name] for name in ("safety-gymnasium", "gymnasium", "mujoco", "numpy")}


def install(python: str | None) -> bool:
    """Returns False if a working environment was there already."""
    target = folder()
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.with_suffix(".lock")):
        if is_ready() and not _import_failure():
            return False
        if find_spec("uv") is None:
            raise SetupError(
                "Setting up Safety-Gymnasium needs uv. Install it, and try again: pip install uv"
            )
        if target.exists():
            if any(target.iterdir()) and not (target / "pyvenv.cfg").exists():
                raise SetupError(f"{target} holds other files. Move them, or set SAFE_PO_HOME elsewhere.")
            shutil.rmtree(target)
        _create(target, python)
        if _uv("pip", "install", "--python", _interpreter(), "--requirement", REQUIREMENTS):
            raise BridgeError("uv could not install Safety-Gymnasium. Check the network, then try again.")
        if failure := _import_failure():
            raise BridgeError(f"Safety-Gymnasium was installed, but does not import: {failure}")
        (target / _READY).touch()
    return True


def _create(target: Path, python: str | None) -> None:
    remedy = f"Install Python {_PYTHON}, from pyenv or conda-forge for example, and add --python PATH."
    if _uv("venv", "--quiet", "--no-project", f"--python={python or _PYTHON}", target):
        cause = f"cannot use {python}" if python else f"neither found nor could download Python {_PYTHON}"
        raise SetupError(f"uv {cause}. {remedy}")
    version = _run("import sys; print(*sys.version_info[:2], sep='.')").stdout.strip()
    if version != _PYTHON:
        shutil.rmtree(target)
        raise SetupError(f"{python} is Python {version}, and Safety-Gymnasium needs {_PYTHON}. {remedy}")


def _interpreter() -> Path:
    return folder() / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def _uv(*arguments: str | Path) -> int:
    return subprocess.run([sys.executable, "-m", "uv", *arguments], check=False).returncode


def _run(code: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run([_interpreter(), "-I", "-c", code], capture_output=True, text=True, check=False)


def _import_failure() -> str:
    done = _run("import safety_gymnasium")
    return (done.stderr.strip() or "it crashed").splitlines()[-1] if done.returncode else ""
