"""DICOM SEG and RTSTRUCT. These are the only outputs that hold patient identifiers."""

from jawseg.outputs.dicom.rtstruct import write_rtstruct
from jawseg.outputs.dicom.seg import write_seg
from jawseg.outputs.dicom.source import check_source

__all__ = ["check_source", "write_rtstruct", "write_seg"]
