"""The DICOM files of a folder, and the scan that they hold."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from jawseg.errors import JawsegError
from jawseg.scans.dicom.choice import choose_series, summary
from jawseg.scans.dicom.files import DicomFile, is_blank, read_header
from jawseg.scans.dicom.gaps import is_uneven
from jawseg.scans.dicom.pixels import cut_short
from jawseg.scans.dicom.series import MIN_SLICES, Series, sort_into_series
from jawseg.scans.dicom.stack import check_series, read_series
from jawseg.scans.dicom.values import text, tolerantly
from jawseg.scans.scan import Scan

_CT_CLASSES = tuple(f"1.2.840.10008.5.1.4.1.1.{end}" for end in ("2", "2.1", "2.2", "13.1.2"))


@dataclass(frozen=True, eq=False)
class Disc:
    #: What the user gave: a folder, or one file in it.
    source: Path
    series: list[Series]
    #: DICOM files with no pixels: reports, directories, and images that are cut short in their header.
    imageless: list[DicomFile]
    #: Files that are not DICOM.
    strays: list[Path]
    #: Files that could not be opened, with the reason.
    unreadable: dict[Path, OSError]

    @classmethod
    def from_files(cls, source: Path, paths: Sequence[Path], axes: str | None = None) -> Disc:
        files, strays, unreadable = [], [], {}
        with tolerantly(source):
            for path in paths:
                try:
                    if file := read_header(path):
                        files.append(file)
                    else:
                        strays.append(path)
                except OSError as error:
                    unreadable[path] = error
            series = sort_into_series(files, axes)
        return cls(source, series, [file for file in files if file.pixel_offset is None], strays, unreadable)

    @property
    def has_files(self) -> bool:
        return bool(self.series or self.imageless)

    def choose(self, number: int | None = None) -> tuple[Series, list[str]]:
        """The series to segment, checked as far as headers allow, and the corrections to report."""
        candidates = self.series if number is not None else self._pointed_at()
        if number is None and all(series.problem for series in candidates):
            for file in self.imageless:
                if file.sop_class in (*_CT_CLASSES, ""):
                    raise cut_short(file.path)
        if not candidates:
            raise JawsegError(
                f"{self.source} holds DICOM without images, such as a report or a plan, and no scan.", code="not_a_scan"
            )
        with tolerantly(self.source):
            series = choose_series(candidates, number, self.source)
            self._check_none_lost(series)
            return series, self._account(series, asked=number is not None) + check_series(series, self.source)

    def read(self, number: int | None = None, threads: int | None = None) -> Scan:
        series, corrections = self.choose(number)
        with tolerantly(self.source):
            scan = read_series(series, threads)
        return replace(scan, series=series.number, corrections=(*corrections, *scan.corrections))

    def _pointed_at(self) -> list[Series]:
        """A slice stands for its own series; a localiser or other lone picture for all of its study's."""
        own = [series for series in self.series if any(file.path == self.source for file in series.files)]
        if not own or any(series.shape[0] >= MIN_SLICES for series in own):
            return own or self.series
        study = [one for one in self.series if (one.patient, one.study) == (own[0].patient, own[0].study)]
        return study if any(not series.problem for series in study) else own

    def _check_none_lost(self, series: Series) -> None:
        """Refuses a series if one of its files cannot be opened or ends before its pixels, and has no intact copy."""
        folders = {file.path.parent for file in series.files}
        intact = {text(file.header.file_meta, "MediaStorageSOPInstanceUID") for file in series.files} - {""}
        for file in self.imageless:
            series_uid = text(file.header, "SeriesInstanceUID")
            is_alike = series.files[0].sop_class.startswith(file.sop_class)
            is_near = file.path.parent in folders and text(series.header, "SeriesInstanceUID").startswith(series_uid)
            if is_alike and is_near and text(file.header.file_meta, "MediaStorageSOPInstanceUID") not in intact:
                raise cut_short(file.path)
        for path, error in self.unreadable.items():
            if path.parent in folders and path.suffix in {file.path.suffix for file in series.files}:
                raise JawsegError(f"{path} cannot be read: {error.strerror}.", code="unreadable")
        # A stray that is named like the slices was one if the series has a gap. The loss of a first or last slice
        # leaves none, so a blank file counts too, unless the slices have copies.
        patterns, has_gap = {_name_pattern(file.path) for file in series.files}, is_uneven(series.steps_mm)
        is_sole_copy = len(series.files) == len(series.places)
        for path in self.strays:
            if _name_pattern(path) in patterns and (has_gap or (is_sole_copy and is_blank(path))):
                raise cut_short(path)

    def _account(self, chosen: Series, *, asked: bool) -> list[str]:
        if len(self.series) == 1:
            return []
        why = "as asked" if asked or self.source in (file.path for file in chosen.files) else "as the best suited"
        notes = [f"Chose series {chosen.number} ({summary(chosen)}) {why}, of {len(self.series)} series."]
        studies = {series.study for series in self.series if not series.problem}
        if len(studies) > 1 and not asked:
            notes.append(f"The scans are from {len(studies)} studies: check that this series is from the one you mean.")
        series_uid = text(chosen.header, "SeriesInstanceUID")
        parts = [
            str(one.number)
            for one in self.series
            if one is not chosen and text(one.header, "SeriesInstanceUID") == series_uid
        ]
        if parts:
            notes.append(
                f"Left out images of the same DICOM series that do not fit the stack: series {', '.join(parts)}."
            )
        return notes


def _name_pattern(path: Path) -> tuple[Path, str]:
    return path.parent, re.sub(r"\d+", "0", path.name)
