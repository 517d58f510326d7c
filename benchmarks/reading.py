"""How much a reader must cover to follow one CPO update, from collection to the fitted critics.

It traces one iteration on HalfCheetah in one process, and lists each file of safe_po in which anything ran,
in order, with all its lines but blanks, comments and docstrings.
"""

import argparse
import ast
import sys
import tempfile
import threading
from pathlib import Path
from types import FrameType
from typing import Any

import safe_po
from safe_po.training.log import Log

PACKAGE = Path(safe_po.__file__).parent


def code_lines(file: Path) -> int:
    source, docstrings = file.read_text(encoding="utf-8"), set[int]()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
            docstrings.update(range(node.body[0].lineno, (node.body[0].end_lineno or 0) + 1))
    lines = enumerate(map(str.strip, source.splitlines()), start=1)
    return sum(bool(line) and line[0] != "#" and number not in docstrings for number, line in lines)


def files_of_an_update() -> list[Path]:
    seen: dict[Path, None] = {}

    def trace(tracer: Any) -> None:
        sys.setprofile(tracer)
        threading.setprofile(tracer)

    def note(frame: FrameType, event: str, _: Any) -> None:
        if frame.f_code is Log.add_batch.__code__:  # the update is over
            trace(None)
        elif event == "call":
            seen[Path(frame.f_code.co_filename)] = None

    def callback(row: dict[str, float]) -> bool:
        trace(note if row["iteration"] == 1 else None)
        return row["iteration"] == 1

    with tempfile.TemporaryDirectory() as out:
        small: dict[str, Any] = {"num_envs": 2, "steps": 1e5, "eval_episodes": 0, "workers": 1}
        safe_po.train("cpo", "SafetyHalfCheetahVelocity-v1", out=out, callback=callback, quiet=True, **small)
    return [file for file in seen if file.is_relative_to(PACKAGE)]


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    sizes = {file: code_lines(file) for file in files_of_an_update()}
    for file, size in sizes.items():
        print(f"{size:>6}  {file.relative_to(PACKAGE)}")
    print(f"{sum(sizes.values()):>6,}  in {len(sizes)} files")
