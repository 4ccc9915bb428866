"""report.json: what a folder holds, for scripts and for jawseg itself. docs/outputs.md lists its keys."""

import contextlib
import hashlib
import json
import platform
import weakref
from collections.abc import Mapping
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from jawseg.anatomy import Structures, structures_of
from jawseg.meshing.tolerance import DEFAULT_TOLERANCE_MM
from jawseg.outputs.content import Content
from jawseg.outputs.formats import SUMMARY_FILE, outputs_of
from jawseg.outputs.placement import viewer_grid
from jawseg.pipeline.segmentation import Segmentation
from jawseg.scans.scan import Scan
from jawseg.volume import Volume, bounding_box

FORMAT = "jawseg-result"
FORMAT_VERSION = 2

type Summary = dict[str, Any]

_scan_checksums: weakref.WeakKeyDictionary[Scan, str] = weakref.WeakKeyDictionary()


def read_summary(folder: Path) -> Summary:
    """A folder's report.json, with the keys of today's format; empty if it has none that jawseg wrote."""
    with contextlib.suppress(FileNotFoundError, IsADirectoryError, NotADirectoryError, ValueError, LookupError):
        summary = json.loads((folder / SUMMARY_FILE).read_bytes())
        if isinstance(summary, dict) and summary.get("format") == FORMAT:
            return _from_format_1(summary) if summary["format_version"] == 1 else summary
    return {}


def write_summary(folder: Path, summary: Summary) -> None:
    head = {"format": FORMAT, "format_version": FORMAT_VERSION, "jawseg_version": metadata.version("jawseg")}
    text = json.dumps(head | summary | head, indent=2, default=lambda value: value.tolist())
    (folder / SUMMARY_FILE).write_text(text + "\n", encoding="ascii")


def summarise(segmentation: Segmentation) -> Summary:
    """All but what depends on the outputs. `result_sha256` is the same for results that give the same files."""
    teeth, canals = segmentation.teeth, segmentation.canals
    summary = {
        "versions": {"python": platform.python_version(), "numpy": np.__version__},
        "model": {"name": segmentation.model_name, "sha256": segmentation.model_sha256},
        "scan": {
            "sha256": scan_sha256(segmentation.scan),
            **place_entries(segmentation.scan),
            "grey_levels": segmentation.grey_levels,
        },
        "corrections": segmentation.scan.corrections,
        "corrected": segmentation.corrected,
        "findings": [asdict(finding) for finding in segmentation.findings],
        **label_entries(segmentation.structures, segmentation.volumes_ml),
        "labels_sha256": volume_sha256(segmentation.labels),
        "teeth": None if teeth is None else teeth.to_json(),
        "canals": None if canals is None else canals.to_json(),
    }
    decisive = [summary[key] for key in ("model", "corrected", "structures", "labels_sha256", "canals")]
    if teeth is not None and (box := bounding_box(teeth.labels.array)):
        decisive.append(volume_sha256(teeth.labels.crop(box)))
    return summary | {"result_sha256": json_sha256([scan_sha256(segmentation.scan), decisive])}


def place_entries(scan: Scan) -> Summary:
    """Where the scan's voxels are, and how to read it the same way again."""
    return {
        "size": scan.volume.array.shape[::-1],
        "spacing_mm": scan.volume.spacing_mm[::-1].round(4),
        "bounds_mm": bounds_mm(scan.volume),
        "rectified": scan.rectified,
        "series": scan.series,
        "axes": scan.axes,
        "affine": scan.volume.affine,
        "file_affine": scan.to_file_space(scan.volume).affine,
        "viewer_affine": viewer_grid(scan).affine,
    }


def label_entries(structures: Structures, volumes_ml: Mapping[str, float]) -> Summary:
    return {
        "labels": structures.labels,
        "structures": structures.to_json(),
        "volumes_ml": {name: round(volume_ml, 3) for name, volume_ml in volumes_ml.items()},
    }


def mesh_entries(content: Content) -> Summary:
    """The entry for each label's surface."""
    entries: Summary = {name: {"note": "The label is empty, so it has no file."} for name in content.structures.labels}
    for name, mesh in content.meshes.items():
        entries[name] = {
            "triangles": len(mesh.faces),
            "volume_ml": round(mesh.volume_ml, 3),
            "tolerance_mm": content.tolerance_mm,
            "deviation_bound_mm": round(mesh.deviation_mm, 4),
        }
    return entries


def scan_sha256(scan: Scan) -> str:
    if scan not in _scan_checksums:
        _scan_checksums[scan] = volume_sha256(scan.volume)
    return _scan_checksums[scan]


def volume_sha256(volume: Volume) -> str:
    """A checksum of the voxels and of where they are."""
    digest = hashlib.sha256(repr((volume.array.shape, (volume.affine.round(3) + 0.0).tolist())).encode())
    for plane in volume.array:
        digest.update(np.ascontiguousarray(plane).data)
    return digest.hexdigest()


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def json_sha256(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def bounds_mm(volume: Volume) -> np.ndarray:
    """The lowest and the highest x, y and z of the voxels' centres, whatever the order of the axes."""
    return np.sort(volume.grid.corners_mm, axis=0)[[0, -1]].round(4)


def _from_format_1(summary: Summary) -> Summary:
    """`format_version` stays 1, which says that the folder has none of the hidden files."""
    is_meshed = "scan" in summary and "labels_path_sha256" in summary
    tolerances = [entry["tolerance_mm"] for entry in summary["meshes"].values() if "tolerance_mm" in entry]
    stale = summary.pop("not_updated", [])
    return summary | {
        "corrected": is_meshed,
        "structures": structures_of(summary["labels"]).to_json(),
        "teeth": None,
        "canals": None,
        "result_sha256": json_sha256([summary.get("scan"), summary.get("model"), summary["labels_sha256"], stale]),
        # It knew the file only by the checksums of its path and its voxels.
        "meshed_from": {"file": None, "sha256": None, "names": summary["labels"]} if is_meshed else None,
        "outputs": outputs_of(summary["files"]),
        "tolerance_mm": next(iter(tolerances), DEFAULT_TOLERANCE_MM),
        "set_aside": [],
        "state": {},
    }
