"""Surfaces as STL, PLY, OBJ, 3MF and GLB. All but GLB hold LPS millimetres."""

import struct
import zipfile
from collections.abc import Callable
from pathlib import Path
from xml.sax.saxutils import quoteattr

import numpy as np

from jawseg.anatomy import Structure
from jawseg.meshing.mesh import Mesh
from jawseg.outputs.content import Content
from jawseg.outputs.formats import FILE_OF, TEETH_GLB_FILE, TOOTH_FILE, file_stems
from jawseg.outputs.layers import tooth_structures

type _Surfaces = list[tuple[Structure, Mesh]]

#: 3D Slicer reads SPACE from a mesh file's header to place the model on the scan.
_COMMENT = "jawseg surface in millimetres. SPACE=LPS"

#: glTF prescribes metres, with y up and z to the front.
_GLTF_FROM_LPS = np.array([[0.001, 0, 0, 0], [0, 0, 0.001, 0], [0, -0.001, 0, 0], [0, 0, 0, 1]])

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


def write_stl(content: Content, folder: Path) -> None:
    _write_each(content, folder, "stl", lambda _, mesh: _stl(mesh))


def write_ply(content: Content, folder: Path) -> None:
    _write_each(content, folder, "ply", lambda _, mesh: _ply(mesh))


def write_obj(content: Content, folder: Path) -> None:
    _write_each(content, folder, "obj", lambda _, mesh: _obj(mesh))


def write_glb(content: Content, folder: Path) -> None:
    """A file for each structure, and one in which each tooth is a node."""
    _write_each(content, folder, "glb", lambda structure, mesh: _glb([(structure, mesh)]))
    if teeth := _teeth(content):
        (folder / TEETH_GLB_FILE).write_bytes(_glb(teeth))


def write_3mf(content: Content, folder: Path) -> None:
    """One file, in which each structure and each tooth is an object."""
    if surfaces := _structures(content) + _teeth(content):
        with zipfile.ZipFile(folder / FILE_OF["3mf"], "w", zipfile.ZIP_DEFLATED, compresslevel=1) as package:
            for part, xml in {**_3MF_PARTS, _3MF_MODEL: _3mf_model(surfaces)}.items():
                package.writestr(part, '<?xml version="1.0" encoding="UTF-8"?>\n' + xml)


def write_teeth(content: Content, folder: Path) -> None:
    for number, mesh in content.tooth_meshes.items():
        path = folder / TOOTH_FILE.format(tooth=number)
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(_stl(mesh))


def _write_each(content: Content, folder: Path, suffix: str, encode: Callable[[Structure, Mesh], bytes]) -> None:
    stems = file_stems(content.structures.labels)
    for structure, mesh in _structures(content):
        (folder / f"{stems[structure.name]}.{suffix}").write_bytes(encode(structure, mesh))


def _structures(content: Content) -> _Surfaces:
    meshes = content.meshes
    return [(structure, meshes[structure.name]) for structure in content.structures if structure.name in meshes]


def _teeth(content: Content) -> _Surfaces:
    meshes = content.tooth_meshes
    return [(tooth, meshes[tooth.value]) for tooth in tooth_structures(meshes)]


def _stl(mesh: Mesh) -> bytes:
    records = np.zeros(len(mesh.faces), [("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])
    records["normal"], records["corners"] = mesh.face_normals, mesh.vertices[mesh.faces]
    return struct.pack("<80sI", _COMMENT.encode(), len(records)) + records.tobytes()


def _ply(mesh: Mesh) -> bytes:
    header = (
        f"ply\nformat binary_little_endian 1.0\ncomment {_COMMENT}\n"
        f"element vertex {len(mesh.vertices)}\nproperty float x\nproperty float y\nproperty float z\n"
        f"element face {len(mesh.faces)}\nproperty list uchar int vertex_indices\nend_header\n"
    )
    records = np.empty(len(mesh.faces), [("count", "u1"), ("corners", "<i4", 3)])
    records["count"], records["corners"] = 3, mesh.faces
    return header.encode() + mesh.vertices.astype("<f4").tobytes() + records.tobytes()


def _obj(mesh: Mesh) -> bytes:
    body = _rows("v %.9g %.9g %.9g\n", mesh.vertices) + _rows("f %d %d %d\n", mesh.faces + 1)
    return f"# {_COMMENT}\n{body}".encode()


def _glb(surfaces: _Surfaces) -> bytes:
    """The vertices stay in LPS millimetres, and each node's transform converts them."""
    import trimesh
    from trimesh.exchange.gltf import export_glb
    from trimesh.visual import TextureVisuals
    from trimesh.visual.material import PBRMaterial

    scene = trimesh.Scene()
    for structure, mesh in surfaces:
        srgb = np.divide(structure.colour, 255)
        linear = np.where(srgb > 0.04045, ((srgb + 0.055) / 1.055) ** 2.4, srgb / 12.92)
        material = PBRMaterial(structure.name, baseColorFactor=[*linear, 1.0], metallicFactor=0, roughnessFactor=0.6)
        look = TextureVisuals(material=material)
        shape = trimesh.Trimesh(
            mesh.vertices, mesh.faces, vertex_normals=mesh.vertex_normals, visual=look, process=False
        )
        scene.add_geometry(shape, node_name=structure.name, geom_name=structure.name, transform=_GLTF_FROM_LPS)
    return export_glb(scene, include_normals=True)


def _3mf_model(surfaces: _Surfaces) -> str:
    materials, objects, items = [], [], []
    for index, (structure, mesh) in enumerate(surfaces):
        quoted = quoteattr("".join(filter(str.isprintable, structure.name)))
        vertices = _rows('<vertex x="%.9g" y="%.9g" z="%.9g"/>\n', mesh.vertices)
        triangles = _rows('<triangle v1="%d" v2="%d" v3="%d"/>\n', mesh.faces)
        materials.append(f'<base name={quoted} displaycolor="{structure.hex_colour}"/>')
        objects.append(
            f'<object id="{index + 2}" type="model" name={quoted} pid="1" pindex="{index}">'
            f"<mesh><vertices>{vertices}</vertices><triangles>{triangles}</triangles></mesh></object>"
        )
        items.append(f'<item objectid="{index + 2}"/>')
    return (
        '<model unit="millimeter" xmlns="http://schemas.microsoft.com/3dmanufacturing/core/2015/02">'
        f'<resources><basematerials id="1">{"".join(materials)}</basematerials>{"".join(objects)}</resources>'
        f"<build>{''.join(items)}</build></model>"
    )


def _rows(template: str, array: np.ndarray) -> str:
    """One line for each row. Nine significant digits give back a float32 exactly."""
    return template * len(array) % tuple(array.ravel().tolist())
