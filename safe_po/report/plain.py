"""The report as text: for a terminal, in Markdown and in LaTeX."""

import re
import textwrap
from collections.abc import Sequence

from safe_po.report.section import Section
from safe_po.report.summary import Skipped
from safe_po.report.text import count
from safe_po.report.verdicts import HEADINGS, KEY, LOG_KEY, Row, rows

_WIDTH = 110
# The columns that fit a terminal or a paper.
_BRIEF = {"rank": "rank", "group": "group", "met": "seeds met", "return_": "return", "cost": "cost"}
_BRIEF |= {"episodes_over": "episodes over", "training_excess": "training excess"}

_LATEX = {letter: f"\\{letter}" for letter in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # or it would be read as the argument of the line break before it
    "*": "{*}",
    "–": "--",
    "…": r"\ldots{}",
}


def terminal(sections: Sequence[Section], skipped: Sequence[Skipped]) -> str:
    lines = []
    for section in sections:
        lines.append(section.env)
        for conclusion in section.conclusions:
            lines += _wrapped(": ".join(filter(None, (conclusion.problem, conclusion.text))))
        if len(section.constraint_texts) == 1 and not section.conclusions[0].problem:
            lines += _wrapped(*section.constraint_texts)
        cells = _brief(section)
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines += ["", *(("  " + "  ".join(map(str.ljust, row, widths))).rstrip() for row in cells), ""]
    lines += textwrap.wrap(_key(sections), _WIDTH)
    if skipped:
        lines += [
            "",
            f"Left out: {count(len(skipped), 'run')}",
            *(f"  {run.path}: {run.reason}" for run in skipped),
        ]
    return "\n".join(lines)


def markdown(sections: Sequence[Section], skipped: Sequence[Skipped]) -> str:
    def line(row: Row) -> str:
        return f"| {' | '.join(map(_markdown, row))} |"

    lines = ["# Constraint violations", ""]
    for section in sections:
        lines += [f"## {_markdown(section.env)}", ""]
        for conclusion in section.conclusions:
            lines += [_markdown(": ".join(filter(None, (conclusion.problem, conclusion.text)))), ""]
        lines += [line(HEADINGS), "|---" * len(HEADINGS) + "|"]
        lines += [*(line(row) for group in section.groups for row in rows(group)), ""]
    lines.append(_markdown(_key(sections)))
    if skipped:
        lines += ["", "## Left out", "", *(f"- {_markdown(f'{run.path}: {run.reason}')}" for run in skipped)]
    return "\n".join(lines) + "\n"


def latex(sections: Sequence[Section]) -> str:
    lines = [r"% Needs \usepackage{booktabs,graphicx}, and for names outside the Latin alphabet LuaLaTeX."]
    for section in sections:
        table = _brief(section)
        headings, *body = (" & ".join(map(_latex, row)) + r" \\" for row in table)
        shared = section.constraint_texts if len(section.constraint_texts) == 1 else ()
        lines += [
            r"\begin{table}[htbp]\centering\small",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{'rlrrrrrl'[: len(table[0])]}}}",
            *(r"\toprule", headings, r"\midrule", *body, r"\bottomrule"),
            r"\end{tabular}}",
            rf"\caption{{{_latex('. '.join((section.env, *shared, _key([section]))))}}}",
            r"\end{table}",
            "",
        ]
    return "\n".join(lines)


def _brief(section: Section) -> list[list[str]]:
    """Headings, then rows. The constraint has a column only where it varies."""
    headings = _BRIEF | ({"constraint": "constraint"} if len(section.constraint_texts) > 1 else {})
    table = (row for group in section.groups for row in rows(group))
    return [list(headings.values()), *([getattr(row, name) for name in headings] for row in table)]


def _key(sections: Sequence[Section]) -> str:
    has_logs = any(not group.evaluated for section in sections for group in section.groups)
    return f"{KEY} {LOG_KEY}" if has_logs else KEY


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(text, _WIDTH, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False)


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&#~$]", r"\\\g<0>", text)


def _latex(text: str) -> str:
    return text.translate(str.maketrans(_LATEX))
