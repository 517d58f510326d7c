"""The manual's walk through one update."""

import re
from pathlib import Path

from benchmarks.reading import PACKAGE, files_of_an_update


def test_it_names_just_the_files_that_an_update_crosses():
    page = (Path(__file__).parents[2] / "docs" / "development.md").read_text(encoding="utf-8")
    walked = set(re.findall(r"^\| \d+ \| `(.+?)`", page, re.MULTILINE))
    assert walked == {file.relative_to(PACKAGE).as_posix() for file in files_of_an_update()}
