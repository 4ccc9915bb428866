"""The tooth chart and the list of canals, as HTML."""

from collections.abc import Iterator
from html import escape

import numpy as np

from jawseg.anatomy import Jaw, Side, main_canals
from jawseg.anatomy.teeth import is_milk, row_numbers, tooth_structure
from jawseg.outputs.report.words import as_json, millilitres
from jawseg.pipeline.canals import Canal
from jawseg.pipeline.segmentation import Segmentation
from jawseg.pipeline.teeth.tooth import MISSING, OUTSIDE, Teeth, Tooth

#: Surgeons keep this far from the nerve.
_SAFETY_MARGIN_MM = 2.0
_COLUMNS = len(row_numbers(Jaw.UPPER))
_ABSENT = {MISSING: "missing", OUTSIDE: "outside the scan"}
#: The style classes that need a word, with an example of each.
_LEGEND = {
    "missing": ("", "missing"),
    "outside": ("", "outside the scan"),
    "doubt": ("?", "number in doubt"),
    "metal": ("", "metal"),
    "near": ("", f"under {_SAFETY_MARGIN_MM:g} mm"),
    "estimated": ("&asymp;", "to an estimated stretch"),
}


def tooth_chart(segmentation: Segmentation) -> str:
    """As a dentist faces the patient, and as the panoramic view above it. Nothing unless the teeth are numbered."""
    teeth = segmentation.teeth
    if teeth is None:
        return ""
    rows = []
    for jaw, milk in (Jaw.UPPER, True), (Jaw.UPPER, False), (Jaw.LOWER, False), (Jaw.LOWER, True):
        numbers = row_numbers(jaw, milk=milk)
        if not milk or any(number in teeth for number in numbers):
            rows.append(_row("Milk" if milk else jaw.capitalize(), [_tooth_cell(n, teeth) for n in numbers]))
        if any(number in teeth and teeth[number].canal_distance_mm is not None for number in numbers):
            rows.append(_row("To canal, mm", [_distance_cell(teeth.get(number)) for number in numbers]))
    table = "".join(rows)
    used = [(kind, *words) for kind, words in _LEGEND.items() if f'{kind}"' in table or f'"{kind} ' in table]
    legend = "".join(f'<li><i class="{kind}">{sign}</i>{text}</li>' for kind, sign, text in used)
    return (
        f'<section id="chart" aria-label="Tooth chart"><table>{table}</table>'
        f'<div><output id="tooth"></output><ul>{legend}</ul></div></section>'
    )


def _row(title: str, cells: list[str]) -> str:
    spare = "<td></td>" * ((_COLUMNS - len(cells)) // 2)
    return f'<tr><th scope="row">{title}</th>{spare}{"".join(f"<td>{cell}</td>" for cell in cells)}{spare}</tr>'


def _tooth_cell(number: int, teeth: Teeth) -> str:
    if number not in teeth:
        if is_milk(number):
            return ""
        state = teeth.chart[number]
        text = f"{number}: {_ABSENT[state]}"
        return f'<span class="{state}" role="img" aria-label="{text}" title="{text}">{number}</span>'
    tooth = teeth[number]
    text = escape(", ".join(_facts(tooth)))
    return (
        f'<button class="{_classes(doubt=tooth.in_doubt, metal=tooth.has_metal)}" data-tooth="{number}" '
        f'data-place="{as_json(tooth.centre_mm)}" aria-label="{text}" title="{text}">'
        f"{number}{'?' if tooth.in_doubt else ''}</button>"
    )


def _facts(tooth: Tooth) -> Iterator[str]:
    structure = tooth_structure(tooth.number)
    yield f"{tooth.number}: {structure.code.meaning if structure.code else structure.title}"
    if tooth.in_doubt:
        yield "number in doubt"
    yield millilitres(tooth.volume_ml)
    if tooth.has_metal:
        yield "holds metal"
    if tooth.canal_distance_mm is not None:
        yield f"{tooth.canal_distance_mm:.1f} mm from {'the' if tooth.canal_seen else 'an estimated stretch of'} canal"


def _distance_cell(tooth: Tooth | None) -> str:
    if tooth is None or tooth.canal_distance_mm is None:
        return ""
    distance_mm, is_estimated = tooth.canal_distance_mm, not tooth.canal_seen
    text = f"{'&asymp;' if is_estimated else ''}{distance_mm:.{1 if distance_mm < 10 else 0}f}"
    return f'<small class="{_classes(near=distance_mm < _SAFETY_MARGIN_MM, estimated=is_estimated)}">{text}</small>'


def _classes(**flags: bool) -> str:
    return " ".join(name for name, is_set in flags.items() if is_set)


def canal_list(segmentation: Segmentation) -> str:
    """Each side, with a bar on which what is estimated stands out. Nothing unless canals were looked for."""
    canals, structures = segmentation.canals, main_canals(segmentation.structures)
    if canals is None or not structures:
        return ""
    items = "".join(
        f"<li>{_canal(side, canals[side])}</li>"
        if side in canals
        else f'<li class="none"><p>{side.capitalize()}<span>not drawn</span></p></li>'
        for side in Side
    )
    note = ""
    if any(canal.estimated for canal in canals.values()):
        note = "<p>Striped or dashed in every view: the image does not show the canal there, so it is estimated.</p>"
    tint = structures.members[0].hex_colour
    return f'<section id="canals" data-tint="{tint}"><h2>Canals</h2><ul>{items}</ul>{note}</section>'


def _canal(side: Side, canal: Canal) -> str:
    """It leads to the longest estimated stretch, if there is one."""
    stretch = max(canal.estimated or canal.runs, key=lambda points: points.stop - points.start)
    place = canal.points_mm[(stretch.start + stretch.stop) // 2]
    estimated = f"{max(canal.length_mm - canal.seen_mm, 1):.0f} mm estimated" if canal.estimated else "all seen"
    if not canal.seen.any():
        estimated = "all estimated"
    ends = np.r_[0, np.cumsum(canal.shares_mm)] * 100 / canal.length_mm
    lines = [("seen", run) for run in canal.runs] + [(kind, one) for kind in ("gap", "dash") for one in canal.estimated]
    bar = "".join(
        f'<line class="{kind}" x1="{ends[one.start]:.1f}%" x2="{ends[one.stop]:.1f}%" y1="3" y2="3"/>'
        for kind, one in lines
    )
    text = f"<p>{side.capitalize()}<span>{canal.length_mm:.0f} mm, {estimated}</span></p>"
    return f'<button data-place="{as_json(place)}">{text}<svg aria-hidden="true">{bar}</svg></button>'
