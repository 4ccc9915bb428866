"""Model files with a changed manifest, or changed weights under a checksum that fits them."""

import functools
import hashlib
import io
import json
import zipfile
from pathlib import Path

import numpy as np
from fuzzing.mutations import change_json, damaged, times, zipped

from jawseg.models import load_model
from jawseg.models.model import SHIPPED


@functools.cache
def _members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def _changed_arrays(rng, blob):
    with np.load(io.BytesIO(blob)) as stored:
        arrays = dict(stored)
    name = rng.choice(sorted(arrays))
    array = np.array(arrays.pop(name))
    match rng.randrange(6):
        case 0:
            arrays[name] = array.ravel()[: rng.choice([0, 1, array.size // 2])]
        case 1:
            arrays[name] = array[None]
        case 2:
            arrays[name] = np.zeros(array.shape, rng.choice(["f8", "i1", "?", "U1", "c8"]))
        case 3 | 4 if array.size:
            array.flat[rng.randrange(array.size)] = np.array(rng.choice([0, -1, 127, 2**31 - 1])).astype(array.dtype)
            arrays[name] = array
    np.savez(changed := io.BytesIO(), **arrays)
    return changed.getvalue()


def model(rng, folder):
    # The shipped models have every kind of stage, but each takes as long as a hundred of the small ones.
    samples = SHIPPED if rng.random() < 0.01 else Path(__file__).parents[1] / "models"
    members = dict(_members(rng.choice(sorted(samples.glob("*.jawseg")))))
    manifest, kind = json.loads(members.pop("manifest.json")), rng.choice(["manifest"] * 3 + ["weights"] * 2 + ["zip"])
    if kind == "weights":
        name = rng.choice(sorted(members))
        members[name] = (_changed_arrays if name.endswith(".npz") else damaged)(rng, members[name])
        stage, blob = name.split("/")
        manifest["stages"][int(stage)]["sha256"][blob] = hashlib.sha256(members[name]).hexdigest()
    for _ in times(rng) if kind == "manifest" else ():
        change_json(rng, manifest)
    data = zipped({"manifest.json": json.dumps(manifest), **members})
    (folder / "a.jawseg").write_bytes(damaged(rng, data) if kind == "zip" else data)

    def read():
        loaded = load_model(folder / "a.jawseg")
        assert loaded.describe().startswith("Model: a") and repr(loaded)

    return read
