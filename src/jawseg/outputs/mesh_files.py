"""Surfaces as STL, PLY, OBJ, 3MF and GLB. All but GLB hold LPS millimetres."""

import json
import struct
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from xml.sax.saxutils import quoteattr

import numpy as np

from jawseg.anatomy import describe
from jawseg.meshing.mesh import Mesh
from jawseg.outputs.formats import FILE_OF, file_stems

#: 3D Slicer reads SPACE from a mesh file's header to place the model on the scan.
_COMMENT = "jawseg surface in millimetres. SPACE=LPS"

_3MF_MODEL = "3D/3dmodel.model"
_3MF_PARTS = {
    "[Content_Types].xml": (
        '<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types">'
        '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
        '<Default Extension="model" ContentType="application/vnd.ms-package.3dmanufacturing-3dmodel+xml"/></Types>'
    ),
    "_rels/.rels": (
        '<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">'
        f'<Relationship Target="/{_3MF_MODEL}" Id="model" '
        'Type="http://schemas.microsoft.com/3dmanufacturing/2013/01/3dmodel"/></Relationships>'
    ),
}


def write_meshes(
    folder: Path, outputs: Iterable[str], meshes: Mapping[str, Mesh], label_values: Mapping[str, int]
) -> None:
    """Writes the files of these mesh outputs."""
    stems = file_stems(label_values)
    for output in outputs:
        if output != "3mf":
            for name, mesh in meshes.items():
                (folder / f"{stems[name]}.{output}").write_bytes(_ENCODERS[output](name, mesh))
        elif meshes:
            _write_3mf(folder / FILE_OF[output], meshes)


def _stl(name: str, mesh: Mesh) -> bytes:
    records = np.zeros(len(mesh.faces), [("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])
    records["normal"], records["corners"] = mesh.face_normals, mesh.vertices[mesh.faces]
    return struct.pack("<80sI", _COMMENT.encode(), len(records)) + records.tobytes()


def _ply(name: str, mesh: Mesh) -> bytes:
    header = (
        f"ply\nformat binary_little_endian 1.0\ncomment {_COMMENT}\n"
        f"element vertex {len(mesh.vertices)}\nproperty float x\nproperty float y\nproperty float z\n"
        f"element face {len(mesh.faces)}\nproperty list uchar int vertex_indices\nend_header\n"
    )
    records = np.empty(len(mesh.faces), [("count", "u1"), ("corners", "<i4", 3)])
    records["count"], records["corners"] = 3, mesh.faces
    return header.encode() + mesh.vertices.astype("<f4").tobytes() + records.tobytes()


def _obj(name: str, mesh: Mesh) -> bytes:
    body = _rows("v %.9g %.9g %.9g\n", mesh.vertices) + _rows("f %d %d %d\n", mesh.faces + 1)
    return f"# {_COMMENT}\n{body}".encode()


def _glb(name: str, mesh: Mesh) -> bytes:
    """glTF prescribes metres, with y up and z to the front. The node's transform does that to LPS millimetres."""
    arrays = mesh.vertices.astype("<f4"), mesh.vertex_normals.astype("<f4"), mesh.faces.astype("<u4")
    offsets = np.cumsum([0, *(array.nbytes for array in arrays)]).tolist()
    srgb = np.divide(describe(name, 0).colour, 255)
    linear = np.where(srgb > 0.04045, ((srgb + 0.055) / 1.055) ** 2.4, srgb / 12.92)
    look = {"baseColorFactor": [*linear.tolist(), 1], "metallicFactor": 0, "roughnessFactor": 0.6}
    vectors = {"componentType": 5126, "type": "VEC3", "count": len(mesh.vertices)}
    primitive = {"attributes": {"POSITION": 0, "NORMAL": 1}, "indices": 2, "material": 0}
    document = {
        "asset": {"version": "2.0", "generator": "jawseg"},
        "scene": 0,
        "scenes": [{"nodes": [0]}],
        "nodes": [{"name": name, "mesh": 0, "rotation": [-(0.5**0.5), 0, 0, 0.5**0.5], "scale": [0.001] * 3}],
        "meshes": [{"name": name, "primitives": [primitive]}],
        "materials": [{"name": name, "pbrMetallicRoughness": look}],
        "accessors": [
            {"bufferView": 0, **vectors, "min": mesh.vertices.min(0).tolist(), "max": mesh.vertices.max(0).tolist()},
            {"bufferView": 1, **vectors},
            {"bufferView": 2, "componentType": 5125, "type": "SCALAR", "count": mesh.faces.size},
        ],
        "bufferViews": [
            {"buffer": 0, "byteOffset": offset, "byteLength": array.nbytes, "target": target}
            for offset, array, target in zip(offsets[:-1], arrays, (34962, 34962, 34963), strict=True)
        ],
        "buffers": [{"byteLength": offsets[-1]}],
    }
    text = json.dumps(document).encode()
    chunks = {b"JSON": text + b" " * (-len(text) % 4), b"BIN": b"".join(array.tobytes() for array in arrays)}
    body = b"".join(struct.pack("<I4s", len(chunk), kind) + chunk for kind, chunk in chunks.items())
    return struct.pack("<4sII", b"glTF", 2, 12 + len(body)) + body


def _write_3mf(path: Path, meshes: Mapping[str, Mesh]) -> None:
    materials, objects, items = [], [], []
    for index, (name, mesh) in enumerate(meshes.items()):
        quoted = quoteattr("".join(filter(str.isprintable, name)))
        vertices = _rows('<vertex x="%.9g" y="%.9g" z="%.9g"/>\n', mesh.vertices)
        triangles = _rows('<triangle v1="%d" v2="%d" v3="%d"/>\n', mesh.faces)
        materials.append(f'<base name={quoted} displaycolor="{describe(name, 0).hex_colour}"/>')
        objects.append(
            f'<object id="{index + 2}" type="model" name={quoted} pid="1" pindex="{index}">'
            f"<mesh><vertices>{vertices}</vertices><triangles>{triangles}</triangles></mesh></object>"
        )
        items.append(f'<item objectid="{index + 2}"/>')
    model = (
        '<model unit="millimeter" xmlns="http://schemas.microsoft.com/3dmanufacturing/core/2015/02">'
        f'<resources><basematerials id="1">{"".join(materials)}</basematerials>{"".join(objects)}</resources>'
        f"<build>{''.join(items)}</build></model>"
    )
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as package:
        for part, xml in {**_3MF_PARTS, _3MF_MODEL: model}.items():
            package.writestr(part, '<?xml version="1.0" encoding="UTF-8"?>\n' + xml)


def _rows(template: str, array: np.ndarray) -> str:
    """One line for each row. Nine significant digits give back a float32 exactly."""
    return template * len(array) % tuple(array.ravel().tolist())


_ENCODERS = {"stl": _stl, "ply": _ply, "obj": _obj, "glb": _glb}
