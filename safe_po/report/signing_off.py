"""What a conclusion says of a user's controller, and of stress tests."""

from collections.abc import Iterator, Sequence

import numpy as np

from safe_po.ops import Array
from safe_po.ops.seeds import difference_interval
from safe_po.ops.verdict import mean_interval
from safe_po.report.records import Record, printable
from safe_po.report.summary import Group
from safe_po.report.text import count, number

_Pools = Sequence[tuple[Group, list[Record]]]  # of one problem, from the best down
_FEWEST_PAIRS = 20
_MOST_TOLD = 3


def against_controllers(pools: _Pools) -> Iterator[str]:
    """Whether the best group's deterministic policies beat each controller."""
    trained = [(group, records) for group, records in pools if not group.is_controller]
    for controller, of_controller in (pool for pool in pools if pool[0].is_controller and trained):
        group, records = trained[0]
        gains = [_gain(record, of_controller) for record in records if record.evaluation]
        low, high = min(each[1] for each in gains), max(each[2] for each in gains)
        mean, pairs = float(np.mean([each[0] for each in gains])), min(each[3] for each in gains)
        is_kept, rival_is_kept = (
            each.seeds_met.get("deterministic") == len(each.seeds) for each in (group, controller)
        )
        if not is_kept:
            verdict = f"does not beat {controller.label}, since it was not shown to keep every limit"
        elif low > 0 or high < 0:
            verdict = f"{'beats' if low > 0 else 'earns less than'} {controller.label}"
        else:
            verdict = f"and {controller.label} cannot be told apart by their returns"
        episodes = f"On the same {count(pairs, 'episode')}" if pairs else "On different episodes"
        yield (
            f"{group.label} {verdict}. {episodes}, it earns {number(abs(mean))} "
            f"{'more' if mean >= 0 else 'less'}; the 95% interval of its gain runs from {number(low)} to "
            f"{number(high)}."
        )
        if not rival_is_kept:
            yield f"The {controller.label} was not shown to keep every limit."


def of_stress_tests(pools: _Pools) -> Iterator[str]:
    """A `met` is for one plant, so a range that is broken belongs beside it."""
    outcomes: dict[tuple[str, str], list[str]] = {}
    for group, records in pools:
        for test in (test for record in records for test in record.stress_tests):
            outcomes.setdefault((group.label, test.extent), []).append(
                "out of date" if test.note else test.outcome
            )
    worst_first = ("broken", "undecided", "out of date", "no failure found")
    worst = {key: min(found, key=worst_first.index) for key, found in outcomes.items()}
    for (label, extent), outcome in list(worst.items())[:_MOST_TOLD]:
        yield printable(f"Stress test of {label} over {extent}: {outcome}.")
    if others := list(worst.values())[_MOST_TOLD:]:
        yield f"Of {count(len(others), 'other stress test')}, {others.count('broken')} found a limit broken."


def _gain(record: Record, controllers: Sequence[Record]) -> tuple[float, float, float, int]:
    """The policy's return less the controller's, its 95% interval, and the episodes that both played."""
    (seeds, returns), others = _episodes(record), list(map(_episodes, controllers))
    rival = {seed: value for each in others for seed, value in zip(*each, strict=False)}
    paired = np.array(
        [value - rival[seed] for seed, value in zip(seeds, returns, strict=False) if seed in rival]
    )
    if len(paired) >= _FEWEST_PAIRS and (interval := mean_interval(paired)):
        return float(paired.mean()), *interval, len(paired)
    every = np.concatenate([values for _, values in others])
    is_enough = min(len(returns), len(every)) > 1
    return (
        float(returns.mean() - every.mean()),
        *(difference_interval(returns, every) if is_enough else (-np.inf, np.inf)),
        0,
    )


def _episodes(record: Record) -> tuple[list[int], Array]:
    assert record.evaluation
    result = record.evaluation["deterministic"]
    return result.seeds or [], np.array(result.return_.values)
