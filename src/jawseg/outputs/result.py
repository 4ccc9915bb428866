"""The result of segmenting one scan, and saving it."""

import os
import platform
import time
import weakref
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from jawseg.anatomy import STANDARD
from jawseg.errors import JawsegError
from jawseg.meshing.mesh import Mesh
from jawseg.meshing.surfaces import Surfaces, label_volumes_ml
from jawseg.meshing.tolerance import DEFAULT_TOLERANCE_MM, check_tolerance
from jawseg.outputs import formats
from jawseg.outputs.folder import ResultFolder, bounds_mm, result_folder, volume_sha256
from jawseg.outputs.formats import DEFAULT_OUTPUTS, FILE_OF, SCAN_FILE
from jawseg.outputs.label_files import write_nifti_labels, write_seg_nrrd
from jawseg.outputs.mesh_files import write_meshes
from jawseg.pipeline.segmentation import Finding, Segmentation
from jawseg.scans.scan import Scan
from jawseg.volume import Volume

_scan_checksums: weakref.WeakKeyDictionary[Scan, str] = weakref.WeakKeyDictionary()


class Result:
    """Labels, surfaces and findings of one scan. Surfaces are made on at most `threads` cores; by default on all."""

    def __init__(self, segmentation: Segmentation, *, threads: int | None = None) -> None:
        self.segmentation = segmentation
        self._threads = threads

    @property
    def labels(self) -> Volume:
        """uint8, on the scan's grid."""
        return self.segmentation.labels

    @property
    def findings(self) -> tuple[Finding, ...]:
        """Reasons to look at this result twice."""
        return self.segmentation.findings

    @cached_property
    def volumes_ml(self) -> dict[str, float]:
        """The volume of each label's voxels. A jaw's is without its teeth."""
        return label_volumes_ml(self.labels, self.segmentation.label_values)

    def mesh(self, name: str, *, tolerance_mm: float = DEFAULT_TOLERANCE_MM) -> Mesh:
        """A label's surface, decimated within `tolerance_mm`. A jaw is one solid with its teeth."""
        return self._surfaces.mesh(name, tolerance_mm)

    def meshes(self, *, tolerance_mm: float = DEFAULT_TOLERANCE_MM) -> dict[str, Mesh]:
        """The surface of each label that is not empty, made in parallel."""
        return self._surfaces.meshes(tolerance_mm)

    def save(
        self,
        folder: str | os.PathLike[str],
        outputs: str | Iterable[str] = DEFAULT_OUTPUTS,
        *,
        tolerance_mm: float = DEFAULT_TOLERANCE_MM,
        replace: bool = False,
    ) -> list[Path]:
        """Writes `outputs` and report.json, all or nothing, and gives their paths.

        A folder that holds another scan's result is refused, unless `replace` says to remove that result. A file
        that jawseg did not write, or that was edited since, is never replaced.
        """
        scan = self.segmentation.scan
        outputs = _possible_outputs(scan, outputs)
        check_tolerance(tolerance_mm)
        with result_folder(folder) as out:
            _check_folder(out, scan, outputs, self.segmentation.label_values, replace=replace)
            started = time.perf_counter()
            summary = self._summary()
            same_scan = out.earlier.get("scan", {}).get("sha256") == summary["scan"]["sha256"]
            same_result = same_scan and all(out.earlier.get(key) == summary[key] for key in ("model", "labels_sha256"))
            if mesh_outputs := [output for output in outputs if output in formats.MESH_OUTPUTS]:
                meshes = self.meshes(tolerance_mm=tolerance_mm)
                write_meshes(out.staging, mesh_outputs, meshes, self.segmentation.label_values)
                summary["meshes"] = self._surfaces.summary(tolerance_mm)
            elif same_result:
                summary["meshes"] = out.earlier["meshes"]
            for output in outputs:
                if output not in mesh_outputs:
                    self._write(output, out.staging / FILE_OF[output], tolerance_mm)
            summary["timings_s"]["writing"] = round(time.perf_counter() - started, 3)
            outdated = set() if same_result else set(out.earlier_files) - ({SCAN_FILE} if same_scan else set())
            return out.commit(summary, outdated=outdated)

    @cached_property
    def _surfaces(self) -> Surfaces:
        return Surfaces(self.volumes_ml, self.segmentation.probability, self._threads)

    def _write(self, output: str, path: Path, tolerance_mm: float) -> None:
        segmentation = self.segmentation
        match output:
            case "labels":
                write_nifti_labels(path, self.labels, segmentation.label_values)
                if segmentation.scan.rectified:
                    segmentation.scan.volume.to_nibabel().to_filename(path.with_name(SCAN_FILE))
            case "seg-nrrd":
                write_seg_nrrd(path, self.labels, segmentation.label_values)
            case "report":
                from jawseg.outputs.report import render

                path.write_text(render(self, tolerance_mm), encoding="utf-8")
            case _:
                from jawseg.outputs.dicom import write_dicom

                write_dicom(path, output, segmentation)

    def _summary(self) -> dict[str, Any]:
        segmentation, scan = self.segmentation, self.segmentation.scan
        return {
            "versions": {"python": platform.python_version(), "numpy": np.__version__},
            "model": {"name": segmentation.model_name, "sha256": segmentation.model_sha256},
            "scan": {
                "sha256": _scan_sha256(scan),
                "size": scan.volume.array.shape[::-1],
                "spacing_mm": scan.volume.spacing_mm[::-1].round(4),
                "bounds_mm": bounds_mm(scan.volume),
                "rectified": scan.rectified,
            },
            "corrections": scan.corrections,
            "findings": [asdict(finding) for finding in self.findings],
            "labels": dict(segmentation.label_values),
            "labels_sha256": volume_sha256(self.labels),
            "volumes_ml": {name: round(volume, 3) for name, volume in self.volumes_ml.items()},
            "meshes": {},
            "timings_s": {step: round(seconds, 3) for step, seconds in segmentation.timings_s.items()},
        }


def check_request(
    scan: Scan,
    folder: str | os.PathLike[str],
    outputs: str | Iterable[str] = DEFAULT_OUTPUTS,
    *,
    label_values: Mapping[str, int] = STANDARD.labels,
    replace: bool = False,
) -> None:
    """Raises what `Result.save` would refuse, before the work of segmenting. `label_values` are the model's."""
    outputs = _possible_outputs(scan, outputs)
    with result_folder(folder) as out:
        _check_folder(out, scan, outputs, label_values, replace=replace)


def _possible_outputs(scan: Scan, outputs: str | Iterable[str]) -> tuple[str, ...]:
    names = formats.parse_outputs(outputs)
    if dicom_outputs := [name for name in names if name in formats.DICOM_OUTPUTS]:
        from jawseg.outputs.dicom import check_source

        check_source(scan, dicom_outputs[0])
    return names


def _check_folder(
    out: ResultFolder, scan: Scan, outputs: tuple[str, ...], label_values: Mapping[str, int], *, replace: bool
) -> None:
    if out.earlier and not replace and out.earlier.get("scan", {}).get("sha256") != _scan_sha256(scan):
        raise JawsegError(f"{out.path} holds the result of another scan. Choose another folder, or empty this one.")
    beside_labels = [SCAN_FILE] if scan.rectified and "labels" in outputs else []
    out.check_replaceable({*out.earlier_files, *formats.file_names(outputs, label_values), *beside_labels})


def _scan_sha256(scan: Scan) -> str:
    if scan not in _scan_checksums:
        _scan_checksums[scan] = volume_sha256(scan.volume)
    return _scan_checksums[scan]
