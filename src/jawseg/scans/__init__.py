"""Reading scans and label maps."""

from jawseg.scans.axes import axes_of
from jawseg.scans.label_maps import LabelMap, read_labels
from jawseg.scans.paths import case_name, is_volume_file
from jawseg.scans.read import read_scan
from jawseg.scans.scan import Frame, Scan

__all__ = ["Frame", "LabelMap", "Scan", "axes_of", "case_name", "is_volume_file", "read_labels", "read_scan"]
