"""The report as text: for a terminal, and in Markdown."""

import re
import textwrap
from collections.abc import Iterable, Sequence

from safe_po.report.conclusions import HEADINGS, OVERALL_HEADINGS, has_one_constraint, key, overall_rows, rows
from safe_po.report.overall import NORMALISATION
from safe_po.report.ranking import Problem
from safe_po.report.section import Section
from safe_po.report.summary import Overall, Skipped
from safe_po.report.text import count

_WIDTH = 110
# The columns that fit a terminal or a paper.
_BRIEF = {"rank": "rank", "group": "group", "met": "seeds met", "return_": "return", "cost": "cost"}
_BRIEF |= {"episodes_over": "episodes over", "training_excess": "training excess"}


def terminal(sections: Sequence[Section], overall: Sequence[Overall], skipped: Sequence[Skipped]) -> str:
    lines = []
    for section in sections:
        lines.append(section.env)
        for problem in section.problems:
            lines += [*_wrapped(f"{problem.title}: {problem.conclusion.text}"), *_aligned(brief(problem))]
    if overall:
        table = [[heading.lower() for heading in OVERALL_HEADINGS], *overall_rows(overall)]
        lines += ["Across tasks", *_wrapped(NORMALISATION), *_aligned(table)]
    lines += textwrap.wrap(key(group for section in sections for group in section.groups), _WIDTH)
    if skipped:
        lines += [
            "",
            f"Left out: {count(len(skipped), 'run')}",
            *(f"  {run.path}: {run.reason}" for run in skipped),
        ]
    return "\n".join(lines)


def markdown(sections: Sequence[Section], overall: Sequence[Overall], skipped: Sequence[Skipped]) -> str:
    lines = ["# Limits and returns", ""]
    for section in sections:
        lines += [f"## {_markdown(section.env)}", ""]
        for problem in section.problems:
            lines += [_markdown(f"{problem.title}: {problem.conclusion.text}"), ""]
            lines += _table(HEADINGS, (row for group in problem.groups for row in rows(group)))
    if overall:
        lines += ["## Across tasks", "", NORMALISATION, "", *_table(OVERALL_HEADINGS, overall_rows(overall))]
    lines.append(_markdown(key(group for section in sections for group in section.groups)))
    if skipped:
        lines += ["", "## Left out", "", *(f"- {_markdown(f'{run.path}: {run.reason}')}" for run in skipped)]
    return "\n".join(lines) + "\n"


def brief(problem: Problem) -> list[list[str]]:
    """Headings, then rows."""
    headings = _BRIEF | ({} if has_one_constraint(problem) else {"constraint": "constraint"})
    headings["standing"] = "standing"
    table = (row for group in problem.groups for row in rows(group))
    return [list(headings.values()), *([getattr(row, name) for name in headings] for row in table)]


def _aligned(cells: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["", *(("  " + "  ".join(map(str.ljust, row, widths))).rstrip() for row in cells), ""]


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(text, _WIDTH, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False)


def _table(headings: Sequence[str], body: Iterable[Sequence[str]]) -> list[str]:
    first, *rest = (f"| {' | '.join(map(_markdown, row))} |" for row in (headings, *body))
    return [first, "|---" * len(headings) + "|", *rest, ""]


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&#~$]", r"\\\g<0>", text)
