"""Finding run folders, and reading each that can be read."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import ValidationError

from safe_po.report import peer_runs
from safe_po.report.records import Record, printable
from safe_po.report.safe_po_runs import read_run
from safe_po.report.summary import Skipped
from safe_po.runs import files
from safe_po.settings.settings_file import read_settings
from safe_po.system.errors import InputError

MAX_RUNS = 2000


def read_runs(paths: Sequence[Path]) -> tuple[list[Record], list[Skipped]]:
    seen: set[Path] = set()
    folders = [folder for path in paths for folder in _run_folders(path, seen)]
    if len(folders) > MAX_RUNS:
        raise InputError(f"{len(folders):,} runs were found, and a report takes {MAX_RUNS:,}. Name fewer.")
    records, skipped = [], []
    for folder in folders:
        try:
            records.append(_read(folder))
        except InputError as error:
            reason = str(error).replace(f"{folder}{os.sep}", "")
            skipped.append(Skipped(path=printable(folder), reason=printable(reason)))
    return records, skipped


def _run_folders(path: Path, seen: set[Path]) -> Iterator[Path]:
    if path.is_file():  # a pattern such as runs/* also matches the jobs' logs
        return
    if not path.is_dir():
        raise InputError(f"There is no folder {path}. Name runs, or folders that hold runs.")
    unreadable: list[OSError] = []
    for parent, children, names in os.walk(path, onerror=unreadable.append, followlinks=True):
        if (real := Path(parent).resolve()) in seen:
            children.clear()
            continue
        seen.add(real)
        children[:] = sorted(child for child in children if not child.startswith("."))
        if not set(names).isdisjoint(files.RUN_FILES):
            yield Path(parent)
    yield from (Path(error.filename) for error in unreadable)


def _read(folder: Path) -> Record:
    config = read_settings(folder / files.CONFIG)
    try:
        if "format_version" in config:
            return read_run(folder, config)
        if peer_runs.is_omnisafe(config):
            return peer_runs.read_omnisafe(folder, config)
        if peer_runs.is_safepo(config):
            return peer_runs.read_safepo(folder, config)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise InputError(f"{files.CONFIG} is damaged at {place!r}: {first['msg']}. Restore it.") from error
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{files.CONFIG} is damaged ({error!r}). Restore it.") from error
    raise InputError(f"Its {files.CONFIG} is none of safe_po's, OmniSafe's or SafePO's.")
