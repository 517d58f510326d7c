"""What a verdict judged, and the one test of whether it still stands. Nothing that a run names is run."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from safe_po.system import references
from safe_po.system.sources import Sources, file_of, present_hash

OUT_OF_DATE = "Out of date"
_OF_A_COST = ("name", "limit", "discount", "worst")


class Standing(NamedTuple):
    stands: bool
    note: str = ""


def basis_of(policy: str | None, config: Mapping[str, Any], sources: Mapping[str, Sources]) -> dict[str, Any]:
    """With the evaluation's own seed and episodes, this is all that a verdict is a claim about."""
    return {
        "policy": policy,
        "env": {key: config.get(key) for key in ("env_name", "provider", "env_arg", "max_episode_steps")}
        | ({"shield": references.short_name(shield)} if (shield := config["shield"]) else {}),
        "costs": [
            {key: each[key] for key in _OF_A_COST}
            | {key: each[key] for key in ("chance", "tail") if each.get(key)}
            | {"cost": references.short_name(each["cost"])}
            for each in config["constraints"]
        ],
        "code": code_digest(sources),
    }


def standing(
    basis: Mapping[str, Any] | None,
    policy: str | None,
    config: Mapping[str, Any],
    sources: Mapping[str, Sources],
) -> Standing:
    """`policy` is the hash of the run's present file, and `sources` are the files that were judged."""
    if basis is None:  # format 1 has only the hashes of the files that it names
        named = {
            text.rpartition(":")[0]: digest
            for text, digest in config["files"].items()
            if text != config["algo"]
        }
        changed = [
            Path(file).name
            for file, digest in named.items()
            if file.endswith(".py") and file_hash(Path(file)) not in (digest, None)
        ]
        unrecorded = "This run was made by an old version, so not every change to its code can be detected."
        return _out_of_date(changed) if changed else Standing(True, unrecorded)
    present = basis_of(policy or basis["policy"], config, sources)
    if changed := [f"the {part}" for part in present if present[part] != basis[part]]:
        return _out_of_date(changed)
    judged = {name: digest for files in sources.values() for name, digest in files.items()}
    hashes = {name: present_hash(name) for name in judged}
    if policy is None or (hashes and not any(hashes.values())):
        return Standing(
            True, "The code or the policy that was judged is not here, so it was not checked for changes."
        )
    changed = [Path(file_of(name)).name for name in judged if hashes[name] != judged[name]]
    return _out_of_date(changed) if changed else Standing(True)


def code_digest(sources: Mapping[str, Sources]) -> str:
    """Of the files' contents, wherever they lie."""
    hashes = {role: sorted(files.values()) for role, files in sources.items()}
    return hashlib.sha256(json.dumps(hashes, sort_keys=True).encode()).hexdigest()


def file_hash(path: Path) -> str | None:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return None


def _out_of_date(changed: list[str]) -> Standing:
    names = ", ".join(dict.fromkeys(changed))
    return Standing(
        False, f"{OUT_OF_DATE}: {names} changed after this was judged. `safe-po eval --save` judges it again."
    )
