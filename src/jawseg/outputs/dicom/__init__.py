"""DICOM SEG and RTSTRUCT. These are the only outputs that hold patient identifiers."""

from pathlib import Path

from pydicom import config

from jawseg.errors import JawsegError
from jawseg.outputs.dicom.rtstruct import build_rtstruct
from jawseg.outputs.dicom.seg import build_seg
from jawseg.pipeline.segmentation import Segmentation
from jawseg.scans.scan import Scan

_BUILDERS = {"dicom-seg": build_seg, "rtstruct": build_rtstruct}


def check_source(scan: Scan, output: str) -> None:
    """Refuses a scan that a DICOM object could not refer to."""
    if not scan.frames:
        raise JawsegError(f"The output {output} refers to a DICOM series, and this scan is not DICOM.")
    with config.disable_value_validation():
        for keyword in "StudyInstanceUID", "SeriesInstanceUID", "SOPClassUID", "SOPInstanceUID":
            if not all(frame.header.get(keyword) for frame in scan.frames):
                raise JawsegError(f"The output {output} refers to the scan by its {keyword}, and this scan has none.")


def write_dicom(path: Path, output: str, segmentation: Segmentation) -> None:
    # An archive matches on the scan's identifiers, so they are copied as they are, even where they break a rule.
    with config.disable_value_validation():
        _BUILDERS[output](segmentation).save_as(path, enforce_file_format=True)
