"""The page that lists a batch's cases, the doubtful ones first. It has no script and loads nothing."""

import os
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from urllib.parse import quote

from jawseg.batch.results import STATUSES, BatchResult, CaseResult
from jawseg.files import replacing
from jawseg.outputs.formats import FILE_OF, SUMMARY_FILE

_TITLES = {"check": "To check", "failed": "Failed", "not run": "Not run", "ok": "No findings"}
_STYLE = """
:root { color-scheme: light dark; --faint: #8888; --check: #c77700; --failed: #d43d3d; --ok: #23935a; --not: #888 }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 75rem; margin: 2rem auto; padding: 0 1.5rem }
h1 { font-size: 1.5rem; margin-bottom: .6rem }
table { border-collapse: collapse; width: 100%; margin: 1.5rem 0 }
th, td { text-align: left; vertical-align: top; padding: .55rem .7rem }
tbody { border-top: 1px solid var(--faint) }
.notes { padding-top: 0 }
thead th { position: sticky; top: 0; background: Canvas; font-size: .85rem; white-space: nowrap }
tbody th { min-width: 8rem; overflow-wrap: anywhere }
td p { margin: 0 0 .2rem; overflow-wrap: anywhere }
.number { text-align: right; font-variant-numeric: tabular-nums }
.badge { border: 1.5px solid; border-radius: 1rem; padding: .1rem .65rem; font-weight: 600; white-space: nowrap }
.check { color: var(--check) } .failed { color: var(--failed) } .ok { color: var(--ok) } .not { color: var(--not) }
.lines { white-space: nowrap }
.aside { opacity: .7; font-size: .85rem }
"""


def write_index(batch: BatchResult, path: Path) -> None:
    cases = sorted(batch.cases, key=lambda case: (STATUSES.index(case.status), -len(case.findings)))
    counts = " ".join(_badge(status, f"{_TITLES[status]}: {count}") for status, count in batch.counts().items())
    volumes = "".join(f'<th class="number">{escape(n.replace("_", " ").capitalize())}, ml</th>' for n in batch.labels)
    rows = "\n".join(_row(case, batch.labels) for case in cases)
    ignored = [f"Not taken for scans: {', '.join(path.name for path in batch.ignored)}"] if batch.ignored else []
    page = f"""<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>jawseg batch</title>
<style>{_STYLE}</style>
<h1>jawseg batch: {len(cases)} case{"s" * (len(cases) != 1)}</h1>
<p>{counts}</p>
<table>
<thead><tr><th>Case</th><th>Status</th>{volumes}<th class="number">Teeth</th><th>Canals seen</th></tr></thead>
{rows}
</table>
{_paragraphs(ignored, "aside")}
<p class="aside">Research software, not a medical device. Check each result before you use it.</p>
</html>
"""
    with replacing(path) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="replace")


def _row(case: CaseResult, labels: Sequence[str]) -> str:
    name = escape(case.name)
    if case.status in ("check", "ok"):
        report = FILE_OF["report"] if FILE_OF["report"] in case.files else SUMMARY_FILE
        name = f'<a href="{quote(os.fsencode(case.name))}/{report}">{name}</a>'
    volumes = (f"{case.volumes_ml[label]:.1f}" if label in case.volumes_ml else "" for label in labels)
    cells = "".join(f'<td class="number">{volume}</td>' for volume in volumes)
    seen = [f"{side} {seen_mm:.0f} of {length_mm:.0f} mm" for side, (length_mm, seen_mm) in case.canals_mm.items()]
    teeth = "" if case.teeth is None else len(case.teeth)
    cells += f'<td class="number">{teeth}</td><td class="lines">{_paragraphs(seen, "")}</td>'
    status = _badge(case.status, _TITLES[case.status]) + _paragraphs(["Corrected"] if case.corrected else [], "aside")
    notes = _paragraphs(filter(None, [*case.findings, case.error]), "") + _paragraphs(case.corrections, "aside")
    below = f'<tr><td></td><td class="notes" colspan="{len(labels) + 3}">{notes}</td></tr>' if notes else ""
    return f"<tbody><tr><th>{name}</th><td>{status}</td>{cells}</tr>{below}</tbody>"


def _badge(status: str, text: str) -> str:
    return f'<span class="badge {status}">{text}</span>'


def _paragraphs(texts: Iterable[str], style: str) -> str:
    return "".join(f'<p class="{style}">{escape(text)}</p>' for text in texts)
