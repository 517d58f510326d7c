"""Comparing runs, and writing the report's folder."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pandas import DataFrame

from safe_po.report import plain, sheets
from safe_po.report.grouping import pool
from safe_po.report.reading import read_runs
from safe_po.report.section import Section, build_sections
from safe_po.report.summary import Skipped
from safe_po.runs.files import write_whole
from safe_po.runs.run import Run
from safe_po.settings.fields import checked
from safe_po.system.errors import InputError, SafePOError, suggest

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT_VERSION = 1
PAGE, SUMMARY, FIGURES = "index.html", "summary.json", "figures"
_FILES = (SUMMARY, PAGE, "summary.csv", "summary.md", "summary.tex", "runs.csv", "curves.csv", FIGURES)

Place = Run | str | PathLike[str]


class Comparison:
    """Runs side by side. Printing it gives the verdict table, and a notebook shows the whole report."""

    def __init__(self, sections: Sequence[Section], skipped: Sequence[Skipped]) -> None:
        self._sections = sections
        self.groups = [group for section in sections for group in section.groups]
        self.conclusions = [conclusion for section in sections for conclusion in section.conclusions]
        self.skipped = list(skipped)

    @property
    def table(self) -> DataFrame:
        """summary.csv: a row for each group and constraint."""
        return DataFrame(sheets.group_rows(self.groups))

    def to_dict(self) -> dict[str, Any]:
        """The results that summary.json holds."""

        def plain_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
            return {key.removesuffix("_"): value for key, value in pairs}

        parts: dict[str, Sequence[Any]] = {
            "conclusions": self.conclusions,
            "groups": self.groups,
            "skipped": self.skipped,
        }
        return {
            name: [asdict(item, dict_factory=plain_keys) for item in items] for name, items in parts.items()
        }

    def plot(self, env: str | None = None) -> "Figure":
        """The figure of one environment, which may be left out where there is only one."""
        from safe_po.report import figures

        by_env = {section.env: section for section in self._sections}
        if env is None and len(by_env) == 1:
            env = self._sections[0].env
        if env not in by_env:
            raise InputError(
                f"Name one of the environments: {', '.join(by_env)}.{suggest(env or '', by_env)}"
            )
        return figures.draw(by_env[env], figures.looks(self._sections))

    def save(self, out: str | PathLike[str]) -> Path:
        """Write the report into a folder, in place of an earlier one. Returns the page's path."""
        from safe_po.report.page import page

        folder = checked("--out", Path, out).expanduser()
        outdated = earlier_figures(folder)
        svgs, pdfs = zip(*self._rendered("svg", "pdf"), strict=True)
        names = [
            f"{place}-{re.sub(r'[^A-Za-z0-9_-]', '', section.env)[:60]}.pdf"
            for place, section in enumerate(self._sections, 1)
        ]
        summary = {"report_version": FORMAT_VERSION, "figures": names, **self.to_dict()}
        texts = {
            SUMMARY: json.dumps(summary, indent=1) + "\n",  # first, since it marks the folder as a report's
            PAGE: page(self._sections, self.skipped, svgs, whole=True),
            "summary.csv": sheets.as_csv(sheets.group_rows(self.groups)),
            "summary.md": plain.markdown(self._sections, self.skipped),
            "summary.tex": plain.latex(self._sections),
            "runs.csv": sheets.as_csv(sheets.run_rows(self.groups)),
            "curves.csv": sheets.curves_csv(self._sections),
        }
        contents = {folder / name: text.encode() for name, text in texts.items()}
        contents |= {folder / FIGURES / name: pdf for name, pdf in zip(names, pdfs, strict=True)}
        try:
            for path in outdated:
                path.unlink()
            for path, content in contents.items():
                path.parent.mkdir(parents=True, exist_ok=True)
                write_whole(path, content)
        except OSError as error:
            raise SafePOError(f"Cannot write to {folder}: {error.strerror}. Choose another --out.") from error
        return folder / PAGE

    def _rendered(self, *kinds: str) -> Iterable[list[bytes]]:
        from safe_po.report import figures

        looks = figures.looks(self._sections)
        for section in self._sections:
            figure = figures.draw(section, looks)
            yield [figures.render(figure, kind) for kind in kinds]

    def _repr_html_(self) -> str:
        from safe_po.report.page import page

        return page(self._sections, self.skipped, [svg for (svg,) in self._rendered("svg")], whole=False)

    def __str__(self) -> str:
        return plain.terminal(self._sections, self.skipped)

    __repr__ = __str__


def compare(*runs: Place | Iterable[Place], out: str | PathLike[str] | None = None) -> Comparison:
    """Compare runs, or every run under some folders. Nothing that they name is imported.

    With `out`, also write the report there.
    """
    places = [
        place
        for given in runs
        for place in ([given] if isinstance(given, str) or not isinstance(given, Iterable) else given)
    ]
    paths = [
        place.path if isinstance(place, Run) else checked("A run", Path, place).expanduser()
        for place in places
    ]
    records, skipped = read_runs(paths)
    if not records:
        where = ", ".join(map(str, paths)) or "what was given"
        reasons = "".join(f"\n  {run.path}: {run.reason}" for run in skipped)
        remedy = reasons or " Name the folders that training made."
        raise InputError(f"There is no finished, readable run in {where}.{remedy}")
    pools, repeats = pool(records)
    comparison = Comparison(build_sections(pools), skipped + repeats)
    if out is not None:
        comparison.save(out)
    return comparison


def earlier_figures(folder: Path) -> list[Path]:
    """Those of the report that is there. Files of these names that are no report's are never replaced."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Choose another --out.")
    found = [name for name in _FILES if (folder / name).exists()]
    if not found:
        return []
    try:
        earlier = json.loads((folder / SUMMARY).read_bytes())
        if earlier["report_version"]:
            return [path for path in (folder / FIGURES).glob("*.pdf") if path.name in earlier["figures"]]
    except (OSError, ValueError, LookupError, TypeError):
        pass
    raise InputError(f"{folder} holds {', '.join(found)}, but no earlier report. Choose another --out.")
