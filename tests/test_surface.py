"""A program written against a release keeps working."""

import re
from pathlib import Path

import pytest

import safe_po
import surface
from safe_po import parts

ROOT = Path(__file__).parents[1]
RELEASES = Path(__file__).parent / "fixtures" / "surface"
# An argument may stop being needed. CHANGELOG.md gives the upgrade step for each of the other names.
EXCUSED = (
    rf"{surface.NEEDS}|copies|silent|tensorboard|tightening|early.margins|max.error|PID\.update.*patient"
    r"|PID\.update_(share|in_proportion)|focops config.json raw_costs"
)


@pytest.mark.slow
def test_all_that_a_release_offered_is_still_there_and_needs_no_new_argument():
    present, releases = surface.facts(), list(RELEASES.iterdir())
    assert releases
    for release in releases:
        released = set(release.read_text(encoding="utf-8").splitlines())
        assert sorted(fact for fact in released - present if not re.search(EXCUSED, fact)) == []
        needs = (fact for fact in present - released if surface.NEEDS in fact)
        needs = (fact for fact in needs if not fact.endswith("needs inactive"))  # which was `silent`
        assert sorted(fact for fact in needs if fact.partition(surface.NEEDS)[0] in released) == []


@pytest.mark.parametrize(("module", "page"), [(safe_po, "python.md"), (parts, "parts.md")])
def test_the_reference_covers_each_public_name(module, page):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    assert [name for name in module.__all__ if not re.search(rf"`{name}[`(]", text)] == []
    assert all(hasattr(module, name) for name in module.__all__)
