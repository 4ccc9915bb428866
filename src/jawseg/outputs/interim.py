"""The writers, in the form that the table of outputs calls."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

from jawseg.outputs.content import Content
from jawseg.outputs.formats import FILE_OF, LABELS_FILE, SCAN_FILE
from jawseg.outputs.label_files import write_nifti_labels, write_seg_nrrd
from jawseg.outputs.mesh_files import write_meshes


def labels(content: Content, folder: Path) -> None:
    segmentation = content.segmentation
    write_nifti_labels(folder / LABELS_FILE, segmentation.labels, content.structures.labels)
    if segmentation.scan.rectified:
        segmentation.scan.volume.to_nibabel().to_filename(folder / SCAN_FILE)


def seg_nrrd(content: Content, folder: Path) -> None:
    write_seg_nrrd(folder / FILE_OF["seg-nrrd"], content.segmentation.labels, content.structures.labels)


def report(content: Content, folder: Path) -> None:
    from jawseg.outputs.report import render

    segmentation = content.segmentation
    shown: Any = SimpleNamespace(
        segmentation=segmentation,
        findings=segmentation.findings,
        volumes_ml=segmentation.volumes_ml,
        meshes=lambda tolerance_mm: content.meshes,
    )
    (folder / FILE_OF["report"]).write_text(render(shown), encoding="utf-8")


def _dicom(output: str) -> Any:
    def write(content: Content, folder: Path) -> None:
        from jawseg.outputs.dicom import write_dicom

        write_dicom(folder / FILE_OF[output], output, content.segmentation)

    return write


def _meshes(output: str) -> Any:
    return lambda content, folder: write_meshes(folder, [output], content.meshes, content.structures.labels)


seg, rtstruct = map(_dicom, ("dicom-seg", "rtstruct"))
stl, three_mf, ply, obj, glb = map(_meshes, ("stl", "3mf", "ply", "obj", "glb"))
