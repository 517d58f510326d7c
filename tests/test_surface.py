"""A program written against a release keeps working."""

from pathlib import Path

import surface

RELEASES = Path(__file__).parent / "fixtures" / "surface"


def test_all_that_a_release_offered_is_still_there_and_needs_no_new_argument():
    present, releases = surface.facts(), list(RELEASES.iterdir())
    assert releases
    for release in releases:
        released = set(release.read_text(encoding="utf-8").splitlines())
        assert sorted(fact for fact in released - present if surface.NEEDS not in fact) == []
        needs = (fact for fact in present - released if surface.NEEDS in fact)
        assert sorted(fact for fact in needs if fact.partition(surface.NEEDS)[0] in released) == []
