"""Break the numerics, the updates and the verdict on purpose, one line at a time. A test must notice each.

The project is copied first, so the checkout is never changed.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
MUTATIONS: dict[str, list[list[str]]] = tomllib.loads((ROOT / "benchmarks/mutations.toml").read_text("utf-8"))
# By package, with the quick ones first, since the first failure ends the search.
TESTS = {
    "ops": ["ops"],
    "evaluation": ["evaluation"],
    "algos": [f"algos/test_{name}.py" for name in ("batch", "target", "updates", "learning")],
}


def first_failure(project: Path, tests: list[str]) -> str | None:
    command = [sys.executable, "-m", "pytest", "-x", "-q", "--tb=no", *(f"tests/{name}" for name in tests)]
    variables = os.environ | {"PYTHONPATH": str(project), "PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run(command, cwd=project, env=variables, capture_output=True, text=True)
    if failed := re.search(r"^FAILED (\S+)", done.stdout, re.MULTILINE):
        return failed[1]
    done.check_returncode()
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", nargs="+", choices=MUTATIONS, default=list(MUTATIONS), metavar="FILE")
    given, unnoticed = parser.parse_args(), 0
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(shutil.copytree(ROOT, Path(scratch, "project"), ignore=shutil.ignore_patterns(".*")))
        if failure := first_failure(project, [test for tests in TESTS.values() for test in tests]):
            sys.exit(f"{failure} fails with nothing broken.")
        for name in given.files:
            file, tests = project / "safe_po" / name, TESTS[name.partition("/")[0]]
            source = file.read_text(encoding="utf-8")
            for fault, right, wrong in MUTATIONS[name]:
                file.write_text(source.replace(right, wrong), encoding="utf-8")
                failure = first_failure(project, tests)
                unnoticed += failure is None
                print(f"{name}, {fault}: {failure or 'UNNOTICED'}", flush=True)
            file.write_text(source, encoding="utf-8")
    sys.exit(f"{unnoticed} went unnoticed." if unnoticed else 0)
