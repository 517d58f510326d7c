"""The report's tables in LaTeX, each with the caveats that the page gives."""

import math
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from safe_po.report.conclusions import OVERALL_HEADINGS, key, overall_rows, rows
from safe_po.report.overall import NORMALISATION
from safe_po.report.plain import brief
from safe_po.report.ranking import TOO_FEW, WITHIN, Problem, is_broken
from safe_po.report.section import Section
from safe_po.report.summary import Group, Overall
from safe_po.report.text import NOTHING, shortened

T = TypeVar("T")

_PREAMBLE = r"""% Needs \usepackage{booktabs,graphicx}.
% LuaLaTeX and XeLaTeX set any letter that the font has. pdfLaTeX shows its code instead.
\providecommand{\safepoletter}[2]{\ifdefined\Umathcode#2\else{[}U+#1]\fi}
"""
_MOST_ACROSS, _MOST_DOWN, _MOST_ROWS = 5, 12, 16  # that fit a page
_LINE = 14  # letters
_LONGEST_NAME = 80
_CELLS = (
    "Each cell has the return, and under it each cost. Bold is the highest return that met every limit on "
    "all seeds. "
)
_MEANINGS = {
    r"\dagger": f"a gap to the first that is {WITHIN}",
    r"\ddagger": f"{TOO_FEW} it from the first",
    r"\times": "that a seed broke a limit",
    "?": "an undecided verdict",
    r"\mathrm{o}": "a verdict that is out of date",
    r"\mathrm{s}": "a policy behind a shield",
}
_COLUMNS = (
    "Episodes over is the share that cost more than the limit. Training excess is how far a batch was over "
    "it, on average."
)
_ESCAPES = {letter: f"\\{letter}" for letter in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # or it would be read as the argument of the line break before it
    "]": "{]}",
    "*": "{*}",
    "–": "--",
    "−": "$-$",
    "…": r"\ldots{}",
}
_SET_BY_ANY_LATEX = "ÀÁÂÃÄÅÆÇÈÉÊËÌÍÎÏÑÒÓÔÕÖØÙÚÛÜÝßàáâãäåæçèéêëìíîïñòóôõöøùúûüýÿ"


def by_task(sections: Sequence[Section]) -> str:
    """Tasks down, and methods across."""
    problems = [(section.env, problem) for section in sections for problem in section.problems]
    methods = sorted({group.method for section in sections for group in section.groups})
    groups = [group for section in sections for group in section.groups]
    used = (mark for mark in _MEANINGS if any(_marks(group)[mark] for group in groups))
    caption = _CELLS + "".join(f"The mark ${mark}$ means {_MEANINGS[mark]}. " for mark in used)
    caption += _escaped(key(groups))
    tables = []
    for across in _in_parts(methods, _MOST_ACROSS):
        having = [each for each in problems if any(group.method in across for group in each[1].groups)]
        for down in _in_parts(having, _MOST_DOWN):
            body = [
                [
                    _stacked(_names(env, *problem.title.split("; ")), "l"),
                    *(_cell(problem, each) for each in across),
                ]
                for env, problem in down
            ]
            tables.append(
                _table(["Task", *_names(*across)], body, "l" + "c" * len(across), caption, spaced=True)
            )
    return _PREAMBLE + "\n".join(tables)


def summary(sections: Sequence[Section], overall: Sequence[Overall]) -> str:
    tables = [by_task(sections)]
    if overall:
        tables += _plain_tables([OVERALL_HEADINGS, *overall_rows(overall)], f"Across tasks. {NORMALISATION}")
    for section in sections:
        for problem in section.problems:
            caption = f"{section.env}, {problem.title}. {key(problem.groups)} {_COLUMNS}"
            tables += _plain_tables(brief(problem), caption)
    return "\n".join(tables)


def _cell(problem: Problem, method: str) -> str:
    group = next((group for group in problem.groups if group.method == method), None)
    if group is None:
        return _escaped(NOTHING)
    cells = list(rows(group))
    gained = _escaped(cells[0].return_)
    gained = rf"\textbf{{{gained}}}" if group.rank == 1 else gained
    marks = "".join(mark for mark, applies in _marks(group).items() if applies)
    return _stacked([gained + f"$^{{{marks}}}$" * bool(marks), *(_escaped(row.cost) for row in cells)], "c")


def _marks(group: Group) -> dict[str, bool]:
    return {
        r"\dagger": WITHIN in group.standing,
        r"\ddagger": TOO_FEW in group.standing,
        r"\times": is_broken(group),
        "?": group.standing.startswith("undecided"),
        r"\mathrm{o}": group.out_of_date,
        r"\mathrm{s}": bool(group.shield),
    }


def _plain_tables(cells: Sequence[Sequence[str]], caption: str) -> Iterator[str]:
    headings, *body = (list(map(_folded, row)) for row in cells)
    for part in _in_parts(body, _MOST_ROWS):
        yield _table(headings, part, "r" + "l" * (len(headings) - 1), _escaped(caption))


def _folded(cell: str) -> str:
    """A long cell takes several lines, since a table that is too wide is shrunk to fit."""
    lines = textwrap.wrap(cell.replace(", undiscounted", ""), _LINE, break_long_words=False)
    lines = cell.replace(" (", "\n(").splitlines() if cell[:1] in "-0123456789" else lines
    return _stacked(map(_escaped, lines), "l") if lines[1:] else _escaped("".join(lines))


def _table(
    headings: Sequence[str], body: Iterable[Sequence[str]], columns: str, caption: str, spaced: bool = False
) -> str:
    first, *rest = (" & ".join(row) + r" \\" for row in (headings, *body))
    lines = [
        r"\begin{table*}[tp]\centering\small",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{columns}}}",
        *(
            r"\toprule",
            first,
            r"\midrule",
            ("\n\\addlinespace\n" if spaced else "\n").join(rest),
            r"\bottomrule",
        ),
        r"\end{tabular}}",
        rf"\caption[Limits and returns]{{{caption}}}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def _stacked(lines: Iterable[str], side: str) -> str:
    return rf"\begin{{tabular}}[t]{{@{{}}{side}@{{}}}}" + r"\\".join(lines) + r"\end{tabular}"


def _names(*texts: str) -> list[str]:
    return [_escaped(shortened(text.removesuffix(", undiscounted"), _LONGEST_NAME)) for text in texts]


def _in_parts(items: Sequence[T], most: int) -> list[Sequence[T]]:
    size = math.ceil(len(items) / math.ceil(len(items) / most))
    return [items[start : start + size] for start in range(0, len(items), size)]


def _escaped(text: str) -> str:
    text = re.sub(r"(?<![^ (])-(?=\d)", "−", text)
    return "".join(
        _ESCAPES.get(letter)
        or (
            letter
            if letter.isascii() or letter in _SET_BY_ANY_LATEX
            else rf"\safepoletter{{{ord(letter):04X}}}{{{letter}}}"
        )
        for letter in text
    )
