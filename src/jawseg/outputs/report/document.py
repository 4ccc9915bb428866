"""The page itself: its text, with the viewer and its data inlined."""

import base64
import hashlib
from collections.abc import Iterable
from html import escape
from importlib import metadata
from pathlib import Path
from string import Template

from jawseg.anatomy import Structure, Structures
from jawseg.outputs.content import Content
from jawseg.outputs.formats import FILE_OF
from jawseg.outputs.report import chart, packing
from jawseg.outputs.report.data import viewer_data
from jawseg.outputs.report.script import asset, bundle
from jawseg.outputs.report.words import as_json, heading, millilitres
from jawseg.outputs.summary import scan_sha256
from jawseg.pipeline.findings.samples import Samples, typical
from jawseg.pipeline.segmentation import Finding
from jawseg.volume import Grid

#: So many digits of a checksum name a scan or a model.
_SHORT_CHECKSUM = 8


def write_report(content: Content, folder: Path) -> None:
    (folder / FILE_OF["report"]).write_text(render(content), encoding="utf-8")


def render(content: Content) -> str:
    """The review page. It needs no other file, can make no request, and holds nothing from the scan's headers."""
    segmentation, samples = content.segmentation, Samples(content.segmentation)
    shown, upright = packing.shown_grid(samples), segmentation.labels.upright().grid
    case = scan_sha256(segmentation.scan)[:_SHORT_CHECKSUM]
    script, style = bundle("main.js"), Template(asset("style.css")).substitute(case=case)
    count, corrected = len(segmentation.findings), segmentation.corrected
    return Template(asset("page.html")).substitute(
        policy=f"default-src 'none'; script-src '{_digest(script)}'; style-src '{_digest(style)}'; img-src data:; "
        "base-uri 'none'; form-action 'none'",
        style=style,
        script=script,
        data=as_json(viewer_data(content, samples, shown)),
        title=f"{case}{', corrected' if corrected else ''}",
        case=case,
        verdict_class="doubtful" if count else "clear",
        verdict=f"{count} finding{'s' if count > 1 else ''} to check" if count else "No findings",
        author_class="corrected" if corrected else "automatic",
        author="Corrected by a person" if corrected else "Automatic, not corrected",
        findings=_items(map(_finding, segmentation.findings), "The automatic checks found nothing. Look all the same."),
        labels=_items((_label(structure, samples) for structure in content.structures), "None."),
        canals=chart.canal_list(segmentation),
        chart=chart.tooth_chart(segmentation),
        corrections=_items(map(escape, segmentation.scan.corrections), "None were needed."),
        size=" &times; ".join(map(str, upright.shape[::-1])),
        spacing=_spacing(upright),
        shown_spacing=_spacing(shown),
        model=escape(f"{segmentation.model_name} ({segmentation.model_sha256[:_SHORT_CHECKSUM]})"),
        version=escape(metadata.version("jawseg")),
    )


def _finding(finding: Finding) -> str:
    if finding.position_mm is None:
        return f'<div class="finding">{escape(finding.message)}</div>'
    return f'<button class="finding" data-place="{as_json(finding.position_mm)}">{escape(finding.message)}</button>'


def _label(structure: Structure, samples: Samples) -> str:
    points, title = samples.points_mm(Structures((structure,))), escape(heading(structure))
    volume_ml = samples.segmentation.volumes_ml[structure.name]
    place = f'data-place="{as_json(typical(points))}"' if len(points) else "disabled"
    amount = millilitres(volume_ml) if volume_ml else "none found"
    return (
        f'<input type="checkbox" aria-label="Show {title}" data-colour="{structure.hex_colour}" '
        f"{'checked' if volume_ml else 'disabled'}><button {place}><bdi>{title}</bdi><span>{amount}</span></button>"
    )


def _items(items: Iterable[str], otherwise: str) -> str:
    return "".join(f"<li>{item}</li>" for item in items) or f'<li class="none">{otherwise}</li>'


def _spacing(grid: Grid) -> str:
    return " &times; ".join(f"{step:.2g}" if step < 1 else f"{step:.3g}" for step in grid.spacing_mm[::-1]) + " mm"


def _digest(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
