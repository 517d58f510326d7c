"""The lines that end a run: whether the policy keeps its limits, how good it is, and what to do next."""

from collections.abc import Iterator, Mapping, Sequence

from safe_po.ops.limits import Limit
from safe_po.runs.results import ControllerResult, Evaluation, badness
from safe_po.runs.stress_results import Stress
from safe_po.runs.verdicts import ACTIONS, is_out_of_date
from safe_po.system.array_names import worst_members

Judged = Mapping[str, Evaluation]  # by mode


def limits_answer(judged: Judged, stress_tests: Sequence[Stress]) -> list[str]:
    """Deterministic actions decide, since `policy.act` and the exported files take those."""
    if not (shipped := judged.get("deterministic")):
        return ["No verdict, since its deterministic actions were not evaluated."]
    if not any(cost.verdict for cost in shipped.constraints.values()):
        return ["It has no limits."]
    if is_out_of_date(shipped):
        return ["That is not known, since the verdict is out of date."]
    broken = [test.extent for test in stress_tests if test.outcome == "broken"]
    answer = "No" if _having(shipped, "not met") else "Not shown" if _having(shipped, "undecided") else "Yes"
    answer = "Not on every plant" if broken and answer == "Yes" else answer
    behind = f" behind the shield {shipped.shield}" * bool(shipped.shield)
    lines = [f"{answer}. With deterministic actions{behind}, which are what ships, {_finding(shipped)}."]
    if (sampled := judged.get("stochastic")) and _finding(sampled) != _finding(shipped):
        lines.append(f"With sampled actions, {_finding(sampled)}.")
    return lines + [f"The stress test over {extent} found a limit broken." for extent in broken]


def return_answer(judged: Judged, first: float | None, controller: ControllerResult | None) -> list[str]:
    """`first` is the return of training's first batch."""
    if not (shipped := judged.get("deterministic")):
        return ["That was not measured."]
    line = f"Its mean return is {shipped.return_.mean:.5g}."
    if controller:
        return [f"{line} The controller that it started from earned {controller.return_:.5g}."]
    return [line if first is None else f"{line} Training began at {first:.4g}."]


def open_verdicts(judged: Judged, commands: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """A sentence for each mode that is undecided, with any command that would decide it."""
    for mode in reversed(list(commands)):
        yield f"To decide the verdict on {ACTIONS[mode]} actions, run:", commands[mode]
    if stuck := [
        ACTIONS[mode]
        for mode, result in judged.items()
        if mode not in commands and _having(result, "undecided") and not _having(result, "not met")
    ]:
        actions = " and on ".join(stuck)
        yield (
            f"More episodes alone will not decide the verdict on {actions} actions. Its remarks say why.",
            "",
        )


def earlier_policy(judged: Judged, best_steps: int | None, run: str) -> list[str]:
    """Where to turn, if the last policy is over a limit. `run` is the folder, quoted for a shell."""
    over = [
        ACTIONS[mode]
        for mode, result in judged.items()
        if any(
            (bound := Limit.of(cost).bound) is not None and cost.value > bound
            for cost in result.constraints.values()
        )
    ]
    if not over:
        return []
    opening = f"With {' and with '.join(over)} actions, this policy ended over a limit"
    if best_steps is None:
        return [f"{opening}. No earlier policy was inside every limit either."]
    return [
        f"{opening}. The best one whose training batch was inside is from step {best_steps:,}.",
        f"Judge it on fresh episodes: safe-po eval {run} --best{' --deterministic' * (over != ['sampled'])}",
    ]


def closing(limits: Sequence[str], returns: Sequence[str], steps: Sequence[str]) -> list[str]:
    answers = {"Does it keep its limits?": limits, "How good is it?": returns, "What next?": steps}
    return [
        text
        for question, lines in answers.items()
        for text in (question, *(f"  {line}" for line in lines))
        if lines
    ]


def _having(result: Evaluation, verdict: str) -> list[str]:
    """Of an array, only its worst member is named."""
    shown = worst_members(result.constraints, lambda name: badness(result.constraints[name]))
    return [repr(name) for name in shown if result.constraints[name].verdict == verdict]


def _finding(result: Evaluation) -> str:
    for verdict, word in (("not met", "broken"), ("undecided", "undecided")):
        if names := _having(result, verdict):
            are = "limits of {} are" if names[1:] else "limit of {} is"
            return f"the {are.format(', '.join(names))} {word}"
    return "every limit is met"
