"""The series of a disc as a table for people to read."""

from jawseg.scans.dicom.choice import summary
from jawseg.scans.dicom.disc import Disc
from jawseg.scans.dicom.series import Series
from jawseg.scans.dicom.values import tolerantly, written


def series_table(disc: Disc, chosen: Series | None) -> list[tuple[str, ...]]:
    """A heading, then a row for each series. Empty columns are left out, and patients unless there are several."""
    found = disc.series
    with tolerantly(disc.source):
        name_patients = len({series.patient for series in found}) > 1
        columns = {
            "Series": [f"{series.number} *" if series is chosen else str(series.number) for series in found],
            "Patient": [_shown(series, "PatientName", "PatientID") if name_patients else "" for series in found],
            "Date": [_shown(series, "StudyDate") for series in found],
            "Modality": [_shown(series, "Modality") for series in found],
            "Size": [summary(series) for series in found],
            "Pixel": [f"{max(one.frames[0].pixel_spacing_mm):.3g} mm" if one.frames else "" for one in found],
            "Description": [_shown(series, "SeriesDescription", "ConvolutionKernel") for series in found],
            "Not usable, because it": [series.problem for series in found],
        }
    return list(zip(*([heading, *cells] for heading, cells in columns.items() if any(cells)), strict=True))


def _shown(series: Series, *keywords: str) -> str:
    """Header text, without the control characters that a terminal would obey."""
    values = (written(series.header, keyword) for keyword in keywords)
    return "".join(filter(str.isprintable, ", ".join(filter(None, values))))
