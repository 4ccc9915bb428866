"""The table of outputs, and the names of their files. The command line imports this, so it stays free of NumPy."""

import importlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from jawseg.anatomy import canonical_name
from jawseg.errors import JawsegError

if TYPE_CHECKING:
    from jawseg.outputs.content import Content

LABELS_FILE = "labels.nii.gz"
TEETH_FILE = "teeth.nii.gz"
CANALS_FILE = "canals.mrk.json"
TOOTH_FILE = "teeth/{tooth}.stl"
#: No structure's file can have this name: see `file_stems`.
TEETH_GLB_FILE = "numbered-teeth.glb"
SCAN_FILE = "scan.nii.gz"
SUMMARY_FILE = "report.json"
#: Its numbered subfolders hold what was set aside.
EARLIER_FOLDER = "earlier"

_UNUSABLE_STEM = re.compile(r"|con|prn|aux|nul|(com|lpt)\w")  # Windows keeps these names for devices.
_LONGEST_STEM = 50


class Needs(Enum):
    """What an output is made from."""

    MESHES = auto()
    SCAN = auto()
    #: A scan that was read from a DICOM series.
    DICOM = auto()


@dataclass(frozen=True)
class Output:
    name: str
    #: "module:function" in this package, imported on first use. It is called as `function(content, folder)`.
    writer: str
    #: Every file that it may write. `{name}` stands for each structure, and `{tooth}` for each FDI number.
    files: tuple[str, ...]
    needs: Needs

    def write(self, content: Content, folder: Path) -> None:
        module, function = self.writer.split(":")
        getattr(importlib.import_module(f"{__package__}.{module}"), function)(content, folder)


OUTPUTS = {
    output.name: output
    for output in (
        Output("labels", "label_files:write_labels", (LABELS_FILE, TEETH_FILE, CANALS_FILE, SCAN_FILE), Needs.SCAN),
        Output("report", "report:write_report", ("report.html",), Needs.SCAN),
        Output("seg-nrrd", "label_files:write_seg_nrrd", ("labels.seg.nrrd",), Needs.SCAN),
        Output("dicom-seg", "dicom:write_seg", ("seg.dcm",), Needs.DICOM),
        Output("rtstruct", "dicom:write_rtstruct", ("rtstruct.dcm",), Needs.DICOM),
        Output("stl", "mesh_files:write_stl", ("{name}.stl",), Needs.MESHES),
        Output("teeth", "mesh_files:write_teeth", (TOOTH_FILE,), Needs.MESHES),
        Output("3mf", "mesh_files:write_3mf", ("jaws.3mf",), Needs.MESHES),
        Output("ply", "mesh_files:write_ply", ("{name}.ply",), Needs.MESHES),
        Output("obj", "mesh_files:write_obj", ("{name}.obj",), Needs.MESHES),
        Output("glb", "mesh_files:write_glb", ("{name}.glb", TEETH_GLB_FILE), Needs.MESHES),
    )
}
DEFAULT_OUTPUTS = ("labels", "stl", "report")
MESH_OUTPUTS = tuple(name for name, output in OUTPUTS.items() if output.needs is Needs.MESHES)
#: The main file of each output whose files have fixed names.
FILE_OF = {name: output.files[0] for name, output in OUTPUTS.items() if "{" not in output.files[0]}
#: The files that hold the whole label map, and all those from which a correction is read back.
LABEL_MAP_FILES = (LABELS_FILE, FILE_OF["seg-nrrd"], FILE_OF["dicom-seg"])
EDITABLE_FILES = (*LABEL_MAP_FILES, TEETH_FILE, CANALS_FILE)


def parse_outputs(outputs: str | Iterable[str], allowed: Sequence[str] = tuple(OUTPUTS)) -> tuple[str, ...]:
    """Output names, from a list or from text such as "labels,stl", each once."""
    text = outputs if isinstance(outputs, str) else ",".join(outputs)
    names = tuple(dict.fromkeys(text.lower().replace("_", "-").replace(",", " ").split()))
    if unknown := [name for name in names if name not in allowed]:
        raise JawsegError(f"Expected outputs among {', '.join(allowed)}; got {', '.join(unknown)}.", code="bad_option")
    return names


def outputs_of(files: Iterable[str]) -> list[str]:
    """The outputs that these files belong to."""
    paths = [PurePosixPath(file) for file in files]
    patterns = {name: [file.format(name="*", tooth="*") for file in output.files] for name, output in OUTPUTS.items()}
    return [name for name in OUTPUTS if any(path.full_match(one) for path in paths for one in patterns[name])]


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
    """The files that these outputs may make, but for those of single teeth."""
    stems = file_stems(label_values).values()
    patterns = [pattern for name in outputs for pattern in OUTPUTS[name].files if "{tooth}" not in pattern]
    return {pattern.format(name=stem) for pattern in patterns for stem in stems}
