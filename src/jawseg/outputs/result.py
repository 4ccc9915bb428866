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

from jawseg.anatomy import STANDARD, Structures
from jawseg.errors import JawsegError
from jawseg.meshing.mesh import Mesh
from jawseg.meshing.mesher import Mesher
from jawseg.meshing.tolerance import DEFAULT_TOLERANCE_MM, check_tolerance
from jawseg.outputs import formats
from jawseg.outputs.content import Content
from jawseg.outputs.folder import ResultFolder, bounds_mm, mesh_entries, result_folder, volume_sha256
from jawseg.outputs.formats import DEFAULT_OUTPUTS, SCAN_FILE
from jawseg.pipeline.segmentation import Finding, Segmentation
from jawseg.scans.scan import Scan
from jawseg.threads import Pool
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
    def structures(self) -> Structures:
        return self.segmentation.structures

    @property
    def scan(self) -> Scan:
        return self.segmentation.scan

    @property
    def teeth(self) -> Any:
        return self.segmentation.teeth

    @property
    def canals(self) -> Any:
        return self.segmentation.canals

    @property
    def findings(self) -> tuple[Finding, ...]:
        """Reasons to look at this result twice."""
        return self.segmentation.findings

    @property
    def volumes_ml(self) -> dict[str, float]:
        """The volume of each label's voxels. A jaw's is without its teeth."""
        return self.segmentation.volumes_ml

    def mesh(self, name: str, *, tolerance_mm: float = DEFAULT_TOLERANCE_MM) -> Mesh:
        """A label's surface, decimated within `tolerance_mm`. A jaw is one solid with its teeth."""
        return self._mesher.mesh(name, tolerance_mm)

    def meshes(self, *, tolerance_mm: float = DEFAULT_TOLERANCE_MM) -> dict[str, Mesh]:
        """The surface of each label that is not empty, made in parallel."""
        return self._mesher.meshes(tolerance_mm)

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
            content = self.content(tolerance_mm)
            for output in outputs:
                formats.OUTPUTS[output].write(content, out.staging)
            if set(outputs) & set(formats.MESH_OUTPUTS):
                summary["meshes"] = mesh_entries(content)
            elif same_result:
                summary["meshes"] = out.earlier["meshes"]
            summary["timings_s"]["writing"] = round(time.perf_counter() - started, 3)
            outdated = set() if same_result else set(out.earlier_files) - ({SCAN_FILE} if same_scan else set())
            return out.commit(summary, outdated=outdated)

    def content(self, tolerance_mm: float = DEFAULT_TOLERANCE_MM) -> Content:
        """What the writers of outputs are given."""
        return Content(self._mesher, tolerance_mm, self.segmentation)

    @cached_property
    def _mesher(self) -> Mesher:
        return Mesher.of(self.segmentation, Pool(self._threads), {})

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
    if dicom_outputs := [name for name in names if formats.OUTPUTS[name].needs is formats.Needs.DICOM]:
        from jawseg.outputs.dicom import check_source

        check_source(scan, dicom_outputs[0])
    return names


def _check_folder(
    out: ResultFolder, scan: Scan, outputs: tuple[str, ...], label_values: Mapping[str, int], *, replace: bool
) -> None:
    if out.earlier and not replace and out.earlier.get("scan", {}).get("sha256") != _scan_sha256(scan):
        raise JawsegError(f"{out.path} holds the result of another scan. Choose another folder, or empty this one.")
    wanted = formats.file_names(outputs, label_values) - (set() if scan.rectified else {SCAN_FILE})
    out.check_replaceable({*out.earlier_files, *wanted})


def _scan_sha256(scan: Scan) -> str:
    if scan not in _scan_checksums:
        _scan_checksums[scan] = volume_sha256(scan.volume)
    return _scan_checksums[scan]
