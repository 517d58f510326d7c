"""Finding the libraries that are older than safe_po needs, to explain a failure that they may have caused."""

import sys
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, requires, version

from packaging.requirements import Requirement
from packaging.version import InvalidVersion, Version

from safe_po.system.errors import InputError


def outdated_libraries() -> InputError | None:
    """An error that names each one in use and the version that it needs, or None if there is none."""
    found = {}
    with suppress(PackageNotFoundError):
        for requirement in map(Requirement, requires("safe_po") or ()):
            name, module = requirement.name, sys.modules.get(requirement.name)
            floors = [each.version for each in requirement.specifier if each.operator == ">="]
            if floors and (module or not requirement.marker):
                with suppress(PackageNotFoundError, InvalidVersion):
                    present = getattr(module, "__version__", None) or version(name)
                    if Version(present) < Version(floors[0]):
                        found[f"{name}>={floors[0]}"] = f"{name} {present}"
    if not found:
        return None
    needed = " ".join(f'"{each}"' for each in found)
    return InputError(
        f"safe_po cannot run with {', '.join(found.values())}. Upgrade: pip install {needed}. "
        "If another package pins the older version, give safe_po a virtual environment of its own."
    )
