"""Small files in every format, and results made without a solver, for the tests of fitmesh.io."""

from __future__ import annotations

import base64
import io
import json
import struct
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from fitmesh.api import Result
from fitmesh.geometry.samples import vertex_normals
from fitmesh.geometry.shape import Shape
from fitmesh.io.inputs import read_source
from fitmesh.io.keys import LANDMARK_KEYS
from fitmesh.registration.options import Options
from fitmesh.registration.records import Fit
from fitmesh.runs.config import settings
from fitmesh.runs.run import Run


@lru_cache
def tube(around=6, along=3):
    """An open, slightly uneven tube along z: vertices, quads, triangles, unit normals and texture coordinates."""
    u, v = (axis.ravel() for axis in np.meshgrid(np.arange(around) / around, np.linspace(0, 1, along)))
    radius = 0.5 + 0.1 * v + 0.05 * np.sin(2 * np.pi * u)
    vertices = np.c_[radius * np.cos(2 * np.pi * u) + 0.11, radius * np.sin(2 * np.pi * u) + 0.23, 2 * v + 0.37].round(
        6
    )
    first = np.arange(around * (along - 1))
    second = first - first % around + (first + 1) % around
    quads = np.c_[first, second, second + around, first + around]
    triangles = quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
    return vertices, quads, triangles, vertex_normals(vertices, triangles).round(6), np.c_[u, v].round(6)


VERTICES, QUADS, TRIANGLES, NORMALS, UV = tube()
COLOURS = (np.arange(3 * len(VERTICES)).reshape(-1, 3) * 37 % 256).astype(np.uint8)
NAMES = ["nose", "left ear", "right ear", "chin"]
POINTS = VERTICES[[1, 4, 9, 16]]


def bend(points):
    """A smooth map that also turns, doubles and shifts."""
    x, y, z = np.asarray(points, float).T
    return 2 * np.stack([-y, x + 0.1 * z**2, z + 0.05 * x], axis=-1) + (3, -1, 2)


def rows(*blocks, separator=" ", prefix=""):
    columns = [np.asarray(block, object).reshape(len(block), -1) for block in blocks]
    return "".join(prefix + separator.join(map(str, row)) + "\n" for row in np.hstack(columns))


def write(folder, name, content):
    path = Path(folder, name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def tree(folder):
    """Every file but our records of ownership."""
    files = (path for path in folder.rglob("*") if path.is_file() and not path.match(".fit-mesh/*.json"))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def png(pixels=None):
    stream = io.BytesIO()
    Image.fromarray(COLOURS[:16].reshape(4, 4, 3) if pixels is None else pixels).save(stream, "PNG")
    return stream.getvalue()


def npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def obj(head="", mesh=None):
    vertices, quads, _, normals, uv = mesh or tube()
    faces = [[f"{k}/{k}/{k}" for k in quad] for quad in quads + 1]
    blocks = zip((vertices, uv, normals), ("v ", "vt ", "vn "))
    body = "".join(rows(block, prefix=prefix) for block, prefix in blocks)
    return f"# A tube\n{head}o tube\n{body}g side\nusemtl skin\ns 1\n{rows(faces, prefix='f ')}"


def ply(encoding="ascii", kind="float", polygons=None, comments=""):
    """Mixed polygons, with properties before and after those that matter."""
    polygons = [*TRIANGLES[:2].tolist(), *QUADS[1:].tolist()] if polygons is None else polygons
    header = (
        f"ply\nformat {encoding} 1.0\ncomment A tube\n{comments}element vertex {len(VERTICES)}\nproperty short id\n"
    )
    header += rows(["x", "y", "z"], prefix=f"property {kind} ") + rows(["nx", "ny", "nz"], prefix="property float ")
    header += rows(["red", "green", "blue"], prefix="property uchar ") + f"element face {len(polygons)}\n"
    header += "property list uchar int vertex_indices\nproperty uchar label\nend_header\n"
    table = [[k, *VERTICES[k], *NORMALS[k], *COLOURS[k]] for k in range(len(VERTICES))]
    records = [(f"h3{kind[0]}3f3B", row) for row in table] + [(f"B{len(p)}iB", [len(p), *p, 7]) for p in polygons]
    if encoding == "ascii":
        return (header + "".join(" ".join(map(str, row)) + "\n" for _, row in records)).encode()
    return header.encode() + b"".join(struct.pack("><"["little" in encoding] + form, *row) for form, row in records)


def stl(binary):
    if binary:
        facets = (struct.pack("<12fH", 0, 0, 1, *VERTICES[face].ravel(), 9) for face in TRIANGLES)
        return b"solid tube".ljust(80) + struct.pack("<I", len(TRIANGLES)) + b"".join(facets)
    loops = (rows(VERTICES[face], prefix="  vertex ") for face in TRIANGLES)
    facets = "".join(f"facet normal 0 0 1\n outer loop\n{loop} endloop\nendfacet\n" for loop in loops)
    return f"solid vertex tube\n{facets}endsolid vertex tube\n"


def off():
    body = rows(VERTICES, COLOURS, [255] * len(VERTICES)) + rows(QUADS, COLOURS[: len(QUADS)], prefix="4 ")
    return f"COFF\n{len(VERTICES)} {len(QUADS)} 0\n{body}"


def gltf_parts(nodes=({"mesh": 0},), mesh=None, image=None, **arrays):
    """The document and the buffer of a textured tube. `arrays` are further attributes."""
    vertices, _, triangles, normals, uv = mesh or tube()
    tangents = np.cross(normals, (0, 0, 1))
    tangents = np.c_[tangents / np.linalg.norm(tangents, axis=1, keepdims=True), -np.ones(len(normals))]
    floats = {"POSITION": vertices, "NORMAL": normals, "TANGENT": tangents, "TEXCOORD_0": uv}
    arrays = {name: array.astype("<f4") for name, array in floats.items()} | arrays
    views, accessors, buffer = [], [], b""
    for array in *arrays.values(), triangles.astype("<u2").reshape(-1, 1):
        kind = {1: "SCALAR", 16: "MAT4"}.get(array.shape[1], f"VEC{array.shape[1]}")
        component = {"f": 5126, "H": 5123, "h": 5122, "B": 5121}[array.dtype.char]
        accessors.append({"bufferView": len(views), "componentType": component, "count": len(array), "type": kind})
        views.append({"buffer": 0, "byteOffset": len(buffer), "byteLength": array.nbytes})
        buffer += array.tobytes() + bytes(-array.nbytes % 4)
    accessors[0] |= {"min": arrays["POSITION"].min(0).tolist(), "max": arrays["POSITION"].max(0).tolist()}
    primitive = {"attributes": {name: k for k, name in enumerate(arrays)}, "indices": len(arrays), "material": 0}
    children = {child for node in nodes for child in node.get("children", [])}
    document = {
        "asset": {"version": "2.0"},
        "extras": {"studio": "nord"},
        "scene": 0,
        "scenes": [{"nodes": [k for k in range(len(nodes)) if k not in children]}],
        "nodes": list(nodes),
        "meshes": [{"primitives": [primitive]}],
        "materials": [{"pbrMetallicRoughness": {"baseColorTexture": {"index": 0}}}],
        "textures": [{"source": 0}],
        "images": [{"uri": image or data_uri(png(), "image/png")}],
        "accessors": accessors,
        "bufferViews": views,
        "buffers": [{"byteLength": len(buffer)}],
    }
    return document, buffer


def data_uri(content, kind="application/octet-stream"):
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def gltf(document, buffer, uri=None):
    return json.dumps(document | {"buffers": [{"byteLength": len(buffer), "uri": uri or data_uri(buffer)}]})


def glb(document, buffer):
    text = json.dumps(document).encode()
    text += b" " * (-len(text) % 4)
    chunks = struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", len(buffer), b"BIN") + buffer
    return struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks


def pcd(encoding):
    header = "# .PCD v0.7\nVERSION 0.7\nFIELDS x y z rgb\nSIZE 4 4 4 4\nTYPE F F F U\nCOUNT 1 1 1 1\n"
    header += f"WIDTH {len(VERTICES)}\nHEIGHT 1\nPOINTS {len(VERTICES)}\nDATA {encoding}\n"
    packed = (COLOURS.astype(int) @ (2**16, 2**8, 1)).astype("<u4")
    if encoding == "ascii":
        return header + rows(VERTICES, packed)
    table = np.c_[VERTICES.astype("<f4").view("<u4"), packed]
    if encoding == "binary":
        return header.encode() + table.tobytes()
    runs = b"".join(b"\x03" + value.tobytes() for value in table.T.ravel())
    return header.encode() + struct.pack("<II", len(runs), table.nbytes) + runs


def meshlab(names=NAMES, points=POINTS, inactive=()):
    tags = [
        f' <point z="{z}" name="{name}" y="{y}" x="{x}" active="{int(name not in inactive)}"/>\n'
        for name, (x, y, z) in zip(names, points)
    ]
    return f"<!DOCTYPE PickedPoints>\n<PickedPoints>\n{''.join(tags)}</PickedPoints>\n"


def markups(points=POINTS, system="LPS", undefined=()):
    controls = [
        {"label": name, "position": point, "positionStatus": "undefined" if name in undefined else "defined"}
        for name, point in zip(NAMES, points.tolist())
    ]
    return json.dumps({"markups": [{"coordinateSystem": system, "controlPoints": controls}]}, indent=1)


def fcsv(points=POINTS, system="LPS", undefined=()):
    head = f"# Markups fiducial file version = 5.6\n# CoordinateSystem = {system}\n"
    head += "# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID\n"
    ends = [f"0,0,0,1,1,1,0,{name},,,{0 if name in undefined else 2},0" for name in NAMES]
    return head + rows(range(1, 5), points, ends, separator=",")


TURNED = [{"rotation": [0.6, 0, 0, 0.8], "translation": [1, 2, 3], "children": [1]}, {"mesh": 0, "scale": [1, 2, 3]}]
MESHES = {
    "tube.obj": obj(),
    "text.ply": ply(),
    "little.ply": ply("binary_little_endian"),
    "big.ply": ply("binary_big_endian", "double"),
    "text.stl": stl(binary=False),
    "binary.stl": stl(binary=True),
    "tube.off": off(),
    "tube.glb": glb(*gltf_parts()),
    "tube.gltf": gltf(*gltf_parts()),
}
CLOUDS = {
    "cloud.ply": ply("binary_little_endian", polygons=[]),
    "text.pcd": pcd("ascii"),
    "binary.pcd": pcd("binary"),
    "packed.pcd": pcd("binary_compressed"),
    "cloud.xyz": rows(VERTICES, NORMALS, COLOURS),
    "cloud.pts": f"{len(VERTICES)}\n" + rows(VERTICES, np.arange(len(VERTICES)) - 9, COLOURS),
    "cloud.csv": "x,y,z,red,green,blue\n" + rows(VERTICES, COLOURS, separator=","),
    "cloud.npy": npy(np.c_[VERTICES, NORMALS, COLOURS]),
}
WITHOUT_NORMALS = {
    "text.stl",
    "binary.stl",
    "tube.off",
    "text.pcd",
    "binary.pcd",
    "packed.pcd",
    "cloud.pts",
    "cloud.csv",
}
LISTS = {
    "points.pp": meshlab(),
    "points.mrk.json": markups(),
    "points.fcsv": fcsv(),
    "slicer.csv": "label,l,p,s\n" + rows(NAMES, POINTS, separator=","),
    "named.csv": "name,x,y,z\n" + rows(NAMES, POINTS, separator=","),
    "cloudcompare.txt": rows(NAMES, POINTS, separator=", "),
    "spaces.txt": rows(NAMES, POINTS),
    "points.npy": npy(POINTS),
    "vertices.txt": "1\n4\n9\n16\n",
    "wrap.json": json.dumps({"nose": [0, 0, 1], "left ear": [8, 1, 0], "right ear": [18, 1, 0], "chin": [21, 0, 0]}),
}
PAIRS = {
    "positions.csv": "source_vertex,x,y,z\n" + rows([1, 4, 9, 16], POINTS, separator=","),
    "numbers.csv": "name,source_vertex,target_vertex\n" + rows(NAMES, [1, 4, 9, 16], [1, 4, 9, 16], separator=","),
}


def made_result(source, motion=bend, visuals="none"):
    """What `fit` would return if it found exactly `motion`."""
    file = read_source(source)
    fitted, zeros = motion(file.vertices), np.zeros(len(file.vertices))
    report = {
        "version": 1,
        "status": "ok",
        "warnings": list(file.warnings),
        "mirrored": False,
        "left_out": {},
        "distance": {"mean": 0.0},
    }
    frames, defects = np.zeros((1, len(zeros), 3), np.float32), zeros.astype(np.uint8)
    fit = Fit(fitted, file.vertices, zeros + 0.25, zeros, frames, report, zeros, defects, zeros)
    config = {"source": str(file.path), "visuals": visuals, "colours": False, "bake": None, **settings(Options())}
    config |= {"rig": False, "target": None, **dict.fromkeys(LANDMARK_KEYS)}
    run = Run(file.shape, Shape(fitted, file.faces), None, fit, config)
    return Result(run, file, None, (file.path, *file.side_files))


def grid(side):
    """The unit square."""
    x, y = (axis.ravel() for axis in np.meshgrid(*[np.linspace(0, 1, side)] * 2))
    corner = np.arange(side * side).reshape(side, side)[:-1, :-1].reshape(-1, 1)
    return np.c_[x, y, 0 * x], np.vstack([corner + (0, 1, side), corner + (1, side + 1, side)])


def layout_obj(vertices, faces, uv, materials=None, normal=""):
    """With (M,3,2) texture coordinates, a material's name for each face, and one normal for all."""
    text = rows(vertices, prefix="v ") + rows(uv.reshape(-1, 2), prefix="vt ") + normal
    for number, face in enumerate(faces):
        text += "" if materials is None else f"usemtl {materials[number]}\n"
        text += "f " + " ".join(f"{face[k] + 1}/{3 * number + k + 1}" + "/1" * bool(normal) for k in range(3)) + "\n"
    return text
