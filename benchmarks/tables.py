"""Make the manual's tables. It trains the sweep files, then times the rest, so keep the machine idle.

A page names each table's command in a comment above it. A table that is there counts as made, but for those
of `returns`, which cost nothing. So after a stop, the same command goes on.
"""

import argparse
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks import ledger
from benchmarks.train import missing, train
from safe_po.runs.files import write_whole

PAGES = [ledger.HERE.parent / "docs" / "benchmarks.md"]
EMPTY = "Not measured.\n"
TABLE = re.compile(
    rf"^<!-- python -m benchmarks (?P<command>.+) -->\n\n(?P<table>(?:\|.*\n)+|{re.escape(EMPTY)})", re.M
)


def tables_of(page: Path) -> dict[str, str]:
    return {found["command"]: found["table"] for found in TABLE.finditer(page.read_text(encoding="utf-8"))}


def put(page: Path, command: str, table: str) -> None:
    text = page.read_text(encoding="utf-8")
    start, end = next(found for found in TABLE.finditer(text) if found["command"] == command).span("table")
    write_whole(page, (text[:start] + table + text[end:]).encode())


def printed_by(command: str) -> str:
    words = [sys.executable, "-m", "benchmarks", *shlex.split(command)]
    done = subprocess.run(words, stdout=subprocess.PIPE, encoding="utf-8")
    if done.returncode:
        sys.exit(f"`python -m benchmarks {command}` failed. The other tables are kept.")
    return done.stdout


def fill(page: Path, only: Sequence[str], make: Callable[[str], str] = printed_by) -> None:
    for command, table in tables_of(page).items():
        name = command.split()[0]
        if (not only or name in only) and (table == EMPTY or name == "returns"):
            print(command, flush=True)
            put(page, command, make(command))


def forget() -> None:
    for page in PAGES:
        for command in tables_of(page):
            put(page, command, EMPTY)
    for file in ledger.RESULTS.glob("*.csv"):
        file.unlink()
    shutil.rmtree(ledger.RUNS, ignore_errors=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    text = "just these benchmarks' tables, with no training first"
    parser.add_argument("--only", nargs="+", default=[], metavar="NAME", help=text)
    text = f"only empty every table, and delete benchmarks/results and {ledger.RUNS}: for changed code"
    parser.add_argument("--forget", action="store_true", help=text)
    given = parser.parse_args()
    if given.forget:
        return forget()
    if not given.only:
        train(missing(ledger.sweep_names()))
    for page in PAGES:
        fill(page, given.only)
