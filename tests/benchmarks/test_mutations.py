"""The faults that `python -m benchmarks mutations` makes."""

from benchmarks.mutations import MUTATIONS, ROOT


def test_each_still_finds_its_one_place():
    counts = {
        (name, fault): (ROOT / "safe_po" / name).read_text(encoding="utf-8").count(right)
        for name, faults in MUTATIONS.items()
        for fault, right, _ in faults
    }
    assert counts == dict.fromkeys(counts, 1)
