"""The report as HTML that needs no other file, no script and no network."""

from base64 import b64encode
from collections.abc import Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from safe_po.report import text, verdicts
from safe_po.report.figures import MAX_POINTS
from safe_po.report.grouping import describe
from safe_po.report.section import Section
from safe_po.report.summary import MODES, Skipped
from safe_po.system.version import __version__


def page(
    sections: Sequence[Section], skipped: Sequence[Skipped], svgs: Sequence[bytes], *, whole: bool
) -> str:
    """A document, or for a notebook only its content."""
    templates = Environment(
        loader=PackageLoader("safe_po.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template("page.html").render(
        whole=whole,
        sections=sections,
        groups=[group for section in sections for group in section.groups],
        skipped=skipped,
        images=[b64encode(svg).decode() for svg in svgs],
        modes=dict(zip(MODES, ("sampled", "deterministic"), strict=True)),
        text=text,
        verdicts=verdicts,
        describe=describe,
        max_points=MAX_POINTS,
        version=__version__,
    )
