"""A segmentation without its scan, as the bytes of one hidden file in its folder.

It keeps what the outputs lack: the probabilities, from which the surfaces come, and the labels as they were before a
person edited their file. It is a zip of `manifest.json` and of each volume's non-zero box, compressed by Zstandard.
It holds no grey value and nothing from the scan's headers.
"""

import io
import json
import zipfile
from dataclasses import asdict
from typing import Any

import numpy as np

from jawseg.anatomy import Structures
from jawseg.pipeline.canals import Canals
from jawseg.pipeline.segmentation import Finding, Segmentation
from jawseg.pipeline.teeth import Teeth
from jawseg.scans.scan import Scan
from jawseg.threads import Pool
from jawseg.volume import Volume, bounding_box

#: The model's own result, and the one that a person has made of it.
MODEL_FILE, CORRECTED_FILE = ".jawseg-model", ".jawseg-corrected"

_MANIFEST = "manifest.json"
_PLAIN = ("model_name", "model_sha256", "corrected", "teeth_corrected", "canals_corrected", "from_meshes")
_FINDINGS = ("findings", "orientation_findings")


def pack(segmentation: Segmentation, pool: Pool) -> bytes:
    teeth, canals, channels = segmentation.teeth, segmentation.canals, segmentation.probabilities
    optional = {
        "labels": segmentation.labels,
        "teeth": None if teeth is None else teeth.labels,
        "disagreement": segmentation.disagreement,
        "edited": segmentation.edited,
        "cut_canal": segmentation.cut_canal,
        **{f"probability-{structure.value}": channels[structure.name] for structure in segmentation.structures},
    }
    volumes = {name: volume for name, volume in optional.items() if volume is not None}
    packed = dict(zip(volumes, pool.map(_packed, volumes.values()), strict=True))
    manifest = {
        **{key: getattr(segmentation, key) for key in _PLAIN},
        **{key: [asdict(finding) for finding in getattr(segmentation, key)] for key in _FINDINGS},
        "structures": segmentation.structures.to_json(),
        "teeth": None if teeth is None else teeth.to_json(),
        "canals": None if canals is None else canals.to_json(),
        "volumes": {name: entry for name, (entry, _) in packed.items()},
    }
    written = io.BytesIO()
    with zipfile.ZipFile(written, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest))
        for name, (_, voxels) in packed.items():
            archive.writestr(zipfile.ZipInfo(name), voxels)
    return written.getvalue()


def unpack(packed: bytes, scan: Scan, grey_levels: tuple[float, float], pool: Pool) -> Segmentation:
    with zipfile.ZipFile(io.BytesIO(packed)) as archive:
        manifest = json.loads(archive.read(_MANIFEST))
        entries = {name: (entry, archive.read(name)) for name, entry in manifest["volumes"].items()}
    volumes = dict(zip(entries, pool.map(lambda entry: _unpacked(*entry), entries.values()), strict=True))
    structures = Structures.from_json(manifest["structures"])
    stated = {key: manifest[key] for key in _PLAIN if key in manifest}
    stated |= {key: tuple(map(Finding.from_json, manifest[key])) for key in _FINDINGS}

    def on_scan(name: str) -> Volume:
        return scan.volume.with_array(np.ascontiguousarray(volumes[name].aligned_with(scan.volume.grid).array))

    return Segmentation(
        scan=scan,
        labels=on_scan("labels"),
        structures=structures,
        probabilities={structure.name: volumes[f"probability-{structure.value}"] for structure in structures},
        grey_levels=grey_levels,
        disagreement=volumes.get("disagreement"),
        edited=volumes.get("edited"),
        cut_canal=on_scan("cut_canal") if "cut_canal" in volumes else None,
        teeth=manifest["teeth"] and Teeth.from_json(manifest["teeth"], on_scan("teeth")),
        canals=manifest["canals"] and Canals.from_json(manifest["canals"]),
        **stated,
    )


def _packed(volume: Volume) -> tuple[dict[str, Any], bytes]:
    from imagecodecs import zstd_encode

    box = bounding_box(volume.array) or np.s_[0:1, 0:1, 0:1]
    entry = {"shape": volume.array.shape, "affine": volume.affine.tolist(), "box": [(s.start, s.stop) for s in box]}
    return entry, bytes(zstd_encode(np.ascontiguousarray(volume.array[box], np.uint8).data.cast("B"), level=1))


def _unpacked(entry: dict[str, Any], voxels: bytes) -> Volume:
    from imagecodecs import zstd_decode

    array = np.zeros(entry["shape"], np.uint8)
    part = array[tuple(slice(*side) for side in entry["box"])]
    part[:] = np.frombuffer(zstd_decode(voxels, out=part.size), np.uint8).reshape(part.shape)
    return Volume(array, np.array(entry["affine"]))
