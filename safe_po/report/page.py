"""The report as HTML that needs no other file, no script and no network."""

import os
from base64 import b64encode
from collections.abc import Container, Iterator, Mapping, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from safe_po.ops import Array
from safe_po.ops.limits import Limit
from safe_po.report import conclusions as verdicts
from safe_po.report import details, text
from safe_po.report.gallery import MAX_PANELS, Gallery
from safe_po.report.grouping import describe
from safe_po.report.overall import NORMALISATION
from safe_po.report.panels import thinned
from safe_po.report.records import Record
from safe_po.report.section import Section
from safe_po.report.stress_figures import stress_figures
from safe_po.report.summary import Overall, Skipped
from safe_po.runs import files
from safe_po.runs.stress_results import Stress
from safe_po.runs.verdicts import ACTIONS
from safe_po.settings.common import SIZED
from safe_po.settings.ranges import plant_text
from safe_po.system.version import __version__

_LINKED = (files.CONFIG, *files.LOGS, files.EVALUATION, files.SAVED_EVALUATIONS, files.STRESS, files.POLICY)
_LINKED_TOO = (*files.ONNX.values(), *files.VIDEOS)
_MOST_STRESS_LIMITS = 24  # whose pictures are drawn
_SPARK = 200, 50  # the size of a seed's curve


class Spark(NamedTuple):
    """A seed's own curve, small enough for a page with thousands."""

    label: str
    points: str
    bound: int | None  # its height
    first: str
    last: str


def page(
    sections: Sequence[Section],
    overall: Sequence[Overall],
    skipped: Sequence[Skipped],
    gallery: Gallery,
    drawn: Mapping[str, bytes],
    folder: Path | None,
) -> str:
    """A document for that `folder`, or with none, only its content, for a notebook."""
    templates = Environment(
        loader=PackageLoader("safe_po.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(
        whole=folder is not None,
        text=text,
        verdicts=verdicts,
        describe=describe,
        limit_of=Limit.of,
        modes=ACTIONS,
        details_of=details,
        image=lambda panel: b64encode(drawn[f"{panel.name}.svg"]).decode(),
        links=partial(_links, folder),
        sparks=_sparks,
        plant_text=plant_text,
        stress_pictures=partial(_stress_pictures, count()),
        sized=lambda settings, is_sized: {k: v for k, v in settings.items() if (k in SIZED) == is_sized},
    )
    return templates.get_template("page.html").render(
        sections=sections,
        groups=[group for section in sections for group in section.groups],
        overall=overall,
        skipped=skipped,
        gallery=gallery,
        normalisation=NORMALISATION,
        max_panels=MAX_PANELS,
        version=__version__,
    )


def _stress_pictures(drawn: Iterator[int], test: Stress, name: str) -> list[tuple[str, str]]:
    """`drawn` counts the calls, since each picture takes a moment to draw."""
    pictures = stress_figures(test, name) if next(drawn) < _MOST_STRESS_LIMITS else []
    return [(caption, b64encode(content).decode()) for caption, content in pictures]


def _links(folder: Path | None, record: Record) -> dict[str, str]:
    if folder is None:
        return {}
    run = record.path.resolve()
    try:  # quoted, and begun with a dot, so that no name can be taken for a scheme
        base = "./" + quote(os.fsencode(Path(os.path.relpath(run, folder.resolve())).as_posix()))
    except ValueError:  # on another drive
        base = run.as_uri()
    return {name: f"{base}/{name}" for name in (*_LINKED, *_LINKED_TOO) if (run / name).is_file()}


def _sparks(record: Record, shown: Container[str]) -> Iterator[Spark]:
    if record.is_controller:
        return
    yield _spark("return", record.steps, record.returns, None)
    for name, log in (pair for pair in record.constraints.items() if pair[0] in shown):
        limit = Limit.of(log)
        yield _spark(f"{name}: {limit.figure}", record.steps, log.values, limit.bound)


def _spark(label: str, steps: Array, values: Array, bound: float | None) -> Spark:
    first, last, values = text.number(values[0]), text.number(values[-1], bound), thinned(values, 50)
    shown = values if bound is None else np.append(values, bound)
    heights = np.rint(_SPARK[1] * (shown.max() - shown) / (np.ptp(shown) or 1)).astype(int).tolist()
    places = np.rint(_SPARK[0] * thinned(steps, 50) / steps[-1]).astype(int).tolist()
    points = " ".join(f"{x},{y}" for x, y in zip(places, heights, strict=False))
    return Spark(label, points, None if bound is None else heights[-1], first, last)
