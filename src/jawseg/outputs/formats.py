"""The names of the outputs and of their files. The command line imports this, so it stays free of NumPy."""

import re
from collections.abc import Iterable, Mapping, Sequence

from jawseg.anatomy import canonical_name
from jawseg.errors import JawsegError

MESH_OUTPUTS = ("stl", "3mf", "ply", "obj", "glb")
DICOM_OUTPUTS = ("dicom-seg", "rtstruct")
OUTPUTS = ("labels", "report", "seg-nrrd", *DICOM_OUTPUTS, *MESH_OUTPUTS)
DEFAULT_OUTPUTS = ("labels", "stl", "report")

#: The outputs that are one file. Each of the others is one file for each label.
FILE_OF = {
    "labels": "labels.nii.gz",
    "report": "report.html",
    "seg-nrrd": "labels.seg.nrrd",
    "dicom-seg": "seg.dcm",
    "rtstruct": "rtstruct.dcm",
    "3mf": "jaws.3mf",
}
SCAN_FILE = "scan.nii.gz"
SUMMARY_FILE = "report.json"

_UNUSABLE_STEM = re.compile(r"|con|prn|aux|nul|(com|lpt)\w")  # Windows keeps these names for devices.
_LONGEST_STEM = 50


def parse_outputs(outputs: str | Iterable[str], allowed: Sequence[str] = OUTPUTS) -> tuple[str, ...]:
    """Output names, from a list or from text such as "labels,stl", each once."""
    text = outputs if isinstance(outputs, str) else ",".join(outputs)
    names = tuple(dict.fromkeys(text.lower().replace("_", "-").replace(",", " ").split()))
    if unknown := [name for name in names if name not in allowed]:
        raise JawsegError(f"Expected outputs among {', '.join(allowed)}; got {', '.join(unknown)}.")
    return names


def file_stems(label_values: Mapping[str, int]) -> dict[str, str]:
    """For each label, a file name without suffix that is its own and is valid on every system."""
    stems: dict[str, str] = {}
    for name, value in label_values.items():
        stem = canonical_name(name)[:_LONGEST_STEM]
        if _UNUSABLE_STEM.fullmatch(stem) or stem in stems.values():
            stem = f"{stem or 'label'}-{value}"
        stems[name] = stem
    return stems


def file_names(outputs: Iterable[str], label_values: Mapping[str, int]) -> set[str]:
    """The files that these outputs make when no label is empty."""
    stems = file_stems(label_values).values()
    return {FILE_OF.get(output) or f"{stem}.{output}" for output in outputs for stem in stems}
