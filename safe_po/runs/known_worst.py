"""The most that an episode may cost, as far as a run's training and its evaluations show."""

import math
from collections.abc import Sequence

import numpy as np

from safe_po.ops import Array
from safe_po.ops.lasting_worst import lasting_worst, lasting_worst_round
from safe_po.ops.limits import Limit
from safe_po.runs import files
from safe_po.runs.run import Run
from safe_po.settings.constraints import CostSpec
from safe_po.system.errors import InputError


def training_worst(run: Run, costs: Sequence[CostSpec], best: bool = False) -> dict[str, float]:
    """For those of `costs` that the run trained on. A declared worst case serves if the log is gone."""
    from safe_po.runs.table import column, parse_table, with_episodes

    path, stored = run.path / files.EPISODES, run._stored(best)
    judged = run._verdicts.costliest(stored.steps, bool(best))
    if run._is_controller:
        return {cost.name: judged[cost.name] for cost in costs if cost.name in judged}
    worst = {
        cost.name: max(stored.largest_step_costs[cost.name], judged.get(cost.name, -math.inf))
        for cost in costs
    }
    if not path.is_file():
        for cost in (cost for cost in costs if cost.worst is None and cost.limit is not None):
            raise InputError(
                f"{path} is missing, and a verdict needs the costs that training saw. Restore it, or declare "
                f"the most that an episode can cost with --worst {cost.name}=B."
            )
        return worst
    content = path.read_bytes()
    if len(content.splitlines()) < 2 and with_episodes(run.progress, run.path / files.PROGRESS).empty:
        return worst
    table, trained = parse_table(content, path), {each["name"]: each for each in run.config["constraints"]}
    steps = column(table, "steps", path, whole=False)
    # Under `auto`, an earlier attempt may ship, and the later ones' episodes say nothing of its policy.
    ends, shipped = {stored.steps if best else math.inf, math.inf}, run._findings.shipped
    if shipped and "attempt" in table:
        attempts = column(table, "attempt", path, whole=False)
        for number in [shipped.number, *[shipped.parent] * shipped.finishes_parent]:
            ends.update(steps[attempts == number][-1:])
    for cost in costs:
        is_as_logged = trained[cost.name]["discount"] in (cost.discount, 1)
        values = column(
            table, f"{'cost' if is_as_logged else 'cost_undiscounted'}.{cost.name}", path, whole=False
        )
        # The best policy is an earlier one, so what was forgotten after it counts too.
        for end in ends:
            if (rows := np.isfinite(values) & (steps <= end)).any():
                worst[cost.name] = max(worst[cost.name], lasting_worst(steps[rows], values[rows]))
    return worst


def worst_rounds(run: Run, costs: Sequence[CostSpec], size: int | None) -> dict[str, float]:
    """For a simulator of `size` environments, each cost's highest mean in a round that may recur."""
    if not size:
        return {}
    steps, logged = logged_costs(run, costs)
    if not len(steps):
        return {}
    return {
        cost.name: lasting_worst_round(steps, Limit.of(cost).per_episode(values), size)
        for cost, values in zip(costs, logged, strict=True)
        if cost.limit is not None
    }


def logged_costs(run: Run, costs: Sequence[CostSpec]) -> tuple[Array, list[Array]]:
    """The running total of steps after each training episode, and what each episode cost."""
    from safe_po.runs.table import column, parse_table

    path = run.path / files.EPISODES
    if not path.is_file() or len((content := path.read_bytes()).splitlines()) < 2:
        return np.zeros(0), [np.zeros(0)] * len(costs)
    table = parse_table(content, path)
    steps, *logged = (
        column(table, name, path, whole=False) for name in ("steps", *(f"cost.{cost.name}" for cost in costs))
    )
    return steps, logged
