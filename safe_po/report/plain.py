"""The report as text: for a terminal, in Markdown and in LaTeX."""

import re
import textwrap
from collections.abc import Sequence

from safe_po.report.section import Section
from safe_po.report.summary import Skipped
from safe_po.report.text import count
from safe_po.report.verdicts import HEADINGS, KEY, LOG_KEY, Row, rows

_WIDTH = 110
_TERMINAL = {"rank": "rank", "group": "group", "met": "met", "return_": "return", "cost": "cost"}
_TERMINAL |= {"met_deterministic": "met, det.", "training_excess": "train excess"}
_PAPER = ("rank", "group", "return_", "constraint", "met", "cost", "episodes_over", "training_excess")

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
        table = [row for group in section.groups for row in rows(group)]
        constraints = section.constraint_texts
        headings = _TERMINAL | ({"constraint": "constraint"} if len(constraints) > 1 else {})
        if len(constraints) == 1 and not section.conclusions[0].problem:
            lines += _wrapped(table[0].constraint)
        cells = [list(headings.values()), *([getattr(row, name) for name in headings] for row in table)]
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
    def line(row: Row) -> str:
        return " & ".join(_latex(getattr(row, name)) for name in _PAPER) + r" \\"

    lines = [r"% Needs \usepackage{booktabs,graphicx}, and for names outside the Latin alphabet LuaLaTeX."]
    for section in sections:
        lines += [
            r"\begin{table}[htbp]",
            r"\centering",
            rf"\caption{{{_latex(f'{section.env}. {_key([section])}')}}}",
        ]
        lines += [
            r"\resizebox{\linewidth}{!}{%",
            r"\begin{tabular}{rlrlrrrr}",
            r"\toprule",
            line(HEADINGS),
            r"\midrule",
        ]
        lines += [line(row) for group in section.groups for row in rows(group)]
        lines += [r"\bottomrule", r"\end{tabular}}", r"\end{table}", ""]
    return "\n".join(lines)


def _key(sections: Sequence[Section]) -> str:
    has_logs = any(not group.evaluated for section in sections for group in section.groups)
    return f"{KEY} {LOG_KEY}" if has_logs else KEY


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(text, _WIDTH, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False)


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&#~$]", r"\\\g<0>", text)


def _latex(text: str) -> str:
    return text.translate(str.maketrans(_LATEX))
