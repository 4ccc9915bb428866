"""The page itself: its text, with the viewer and its data inlined."""

import base64
import hashlib
import json
from collections.abc import Iterable
from html import escape
from importlib import metadata, resources
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from jawseg.anatomy import Structure, canonical_name
from jawseg.outputs.content import Content
from jawseg.outputs.formats import FILE_OF
from jawseg.outputs.report import packing, places
from jawseg.pipeline.findings.anatomy import Anatomy, typical
from jawseg.pipeline.segmentation import Finding
from jawseg.volume import Grid

#: They share one scope, in this order.
_SCRIPTS = ("geometry.js", "unpack.js", "state.js", "sections.js", "views.js", "panorama.js", "scene.js", "main.js")


def write_report(content: Content, folder: Path) -> None:
    (folder / FILE_OF["report"]).write_text(render(content), encoding="utf-8")


def render(content: Content) -> str:
    """The review page. It needs no other file, can make no request, and holds nothing from the scan's headers."""
    segmentation, anatomy = content.segmentation, Anatomy(content.segmentation)
    shown = packing.shown_grid(anatomy)
    arch = places.dental_arch(anatomy)
    surfaces = packing.pack_surfaces(content.meshes, anatomy)
    data = {
        "volume": packing.pack_volume(segmentation, shown),
        "labels": [
            {
                "name": _title(one.name),
                "value": one.value,
                "colour": one.colour,
                "ml": segmentation.volumes_ml[one.name],
            }
            | {"surface": surfaces.get(one.name)}
            for one in content.structures
        ],
        "panorama": places.panorama(anatomy, arch),
        "closeUps": places.close_ups(anatomy, arch),
    }
    script, style = "\n".join(map(_asset, _SCRIPTS)), _asset("style.css")
    count = len(segmentation.findings)
    return Template(_asset("page.html")).substitute(
        policy=f"default-src 'none'; script-src '{_digest(script)}'; style-src '{_digest(style)}'; img-src data:; "
        "base-uri 'none'; form-action 'none'",
        style=style,
        script=script,
        data=_json(data),
        verdict_class="doubtful" if count else "clear",
        verdict=f"{count} finding{'s' * (count > 1)} to check" if count else "No findings",
        findings=_items(map(_finding, segmentation.findings), "The automatic checks found nothing. Look all the same."),
        labels=_items((_label(structure, anatomy) for structure in content.structures), "None."),
        corrections=_items(map(escape, segmentation.scan.corrections), "None were needed."),
        size=" &times; ".join(map(str, segmentation.labels.upright().array.shape[::-1])),
        spacing=_spacing(segmentation.labels.upright().grid),
        shown_spacing=_spacing(shown),
        model=escape(f"{segmentation.model_name} ({segmentation.model_sha256[:8]})"),
        version=escape(metadata.version("jawseg")),
    )


def _finding(finding: Finding) -> str:
    if finding.position_mm is None:
        return f'<div class="finding">{escape(finding.message)}</div>'
    return f'<button class="finding" data-place="{_json(finding.position_mm)}">{escape(finding.message)}</button>'


def _label(structure: Structure, anatomy: Anatomy) -> str:
    name, volume_ml = structure.name, anatomy.segmentation.volumes_ml[structure.name]
    points, title = anatomy.points_mm(canonical_name(name)), escape(_title(name))
    place = f'data-place="{_json(typical(points))}"' if len(points) else "disabled"
    amount = f"{volume_ml:.{1 if volume_ml >= 1 else 2}f} ml" if volume_ml else "none found"
    return (
        f'<input type="checkbox" aria-label="Show {title}" data-colour="{structure.hex_colour}" '
        f"{'checked' if volume_ml else 'disabled'}><button {place}><bdi>{title}</bdi><span>{amount}</span></button>"
    )


def _title(name: str) -> str:
    """`lower_teeth` reads "Lower teeth". A name that is not in that form stays as its author wrote it."""
    return name.replace("_", " ").capitalize() if name == canonical_name(name) else name


def _items(items: Iterable[str], otherwise: str) -> str:
    return "".join(f"<li>{item}</li>" for item in items) or f'<li class="none">{otherwise}</li>'


def _spacing(grid: Grid) -> str:
    return " &times; ".join(f"{step:.2g}" if step < 1 else f"{step:.3g}" for step in grid.spacing_mm[::-1]) + " mm"


def _json(value: Any) -> str:
    """With no "<", so that no name can end the element that holds it."""
    text = json.dumps(value, separators=(",", ":"), default=lambda array: np.round(array, 6).tolist())
    return text.replace("<", "\\u003c")


def _asset(name: str) -> str:
    return (resources.files(__package__) / "page" / name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
