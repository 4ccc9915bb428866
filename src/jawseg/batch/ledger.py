"""batch.json: which scan each case's folder is for, and what was asked of it.

An entry is written before its case runs, with the checksum of the report.json that was there. A result is saved all
or nothing, so the case is done once another report is in its place, whenever and wherever a process was killed.
"""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from jawseg.batch.cases import LEDGER_FILE, BatchCase
from jawseg.batch.folder_names import folder_names
from jawseg.errors import JawsegError
from jawseg.files import replacing
from jawseg.outputs.formats import SUMMARY_FILE
from jawseg.outputs.summary import read_summary
from jawseg.scans import case_name

FORMAT = "jawseg-batch"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Entry:
    scan: str
    name: str
    series: int | None
    #: The scan's stamp, and the settings that decide the result.
    request: dict[str, Any]
    outputs: list[str]
    #: The checksum of the report that the case is to replace; empty if there is none.
    outdated_report: str
    #: Whether that report is known to be of this same file or folder. Only then may another scan's result go.
    may_replace: bool


class Ledger:
    def __init__(self, folder: Path) -> None:
        self._folder, self._path = folder, folder / LEDGER_FILE
        self.entries = self._read() if self._path.exists() else {}

    def assign(self, cases: Sequence[BatchCase], reserved: Sequence[str]) -> dict[BatchCase, str]:
        """Each case's folder name. A case keeps the one that it has."""
        known = {(entry.scan, entry.name, entry.series): name for name, entry in self.entries.items()}
        kept = {case: known[_identity(case)] for case in cases if _identity(case) in known}
        # A folder goes to another scan only if its own is gone, as when the archive has moved, or if a list gives its
        # name to another: a number after that name would leave the wrong scan's result under the right name.
        given = {case.name for case in cases if case.name != case_name(case.path) and not case.files}
        owned = [
            name
            for name, old in self.entries.items()
            if old.name not in given and os.path.lexists(old.scan) and (self._folder / name).exists()
        ]
        return folder_names(cases, kept, [LEDGER_FILE, *reserved, *owned])

    def ask(self, name: str, case: BatchCase, settings: Mapping[str, Any], outputs: Sequence[str]) -> bool:
        """Notes what folder `name` is to hold, and says whether that takes any work."""
        request, entry = {"stamp": case.stamp(), **settings}, self.entries.get(name)
        report, is_own = self._report_sha256(name), False
        if entry and (entry.scan, entry.name) == (os.fspath(case.path), case.name):
            has_run = report not in ("", entry.outdated_report)
            is_own = has_run or entry.may_replace
            is_same = entry.series == case.series and entry.request == request and set(outputs) <= set(entry.outputs)
            if has_run and is_same and self._is_whole(name):
                return False
        self.entries[name] = Entry(*_identity(case), request, list(outputs), report, is_own)
        return True

    def finished(self, name: str) -> None:
        """Needed only where the new report equals the old one to the last digit of its timings."""
        self.entries[name] = replace(self.entries[name], outdated_report="")

    def save(self) -> None:
        cases = {name: asdict(entry) for name, entry in self.entries.items()}
        with replacing(self._path) as temporary:
            text = json.dumps({"format": FORMAT, "format_version": FORMAT_VERSION, "cases": cases}, indent=1)
            temporary.write_text(text, encoding="ascii")

    def _read(self) -> dict[str, Entry]:
        try:
            content = json.loads(self._path.read_bytes())
            if content["format"] == FORMAT and content["format_version"] > FORMAT_VERSION:
                raise JawsegError(
                    f"{self._folder} was written by a later release of jawseg. Choose another folder.",
                    code="later_release",
                )
            return {name: Entry(**entry) for name, entry in content["cases"].items()}
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise JawsegError(
                f"{self._path} is damaged or was not written by jawseg. Move it away, or choose another folder.",
                code="foreign_file",
            ) from error

    def _report_sha256(self, name: str) -> str:
        path = self._folder / name / SUMMARY_FILE
        return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else ""

    def _is_whole(self, name: str) -> bool:
        folder = self._folder / name
        report = read_summary(folder)
        entry = self.entries[name]
        is_wanted = report.get("corrected") or report.get("model", {}).get("sha256") == entry.request["model_sha256"]
        has_outputs = set(entry.outputs) <= set(report.get("outputs", ()))
        return bool(is_wanted) and has_outputs and all((folder / file).exists() for file in report["files"])


def _identity(case: BatchCase) -> tuple[str, str, int | None]:
    return os.fspath(case.path), case.name, case.series
