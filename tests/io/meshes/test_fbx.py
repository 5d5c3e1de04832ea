"""Each scene is a tree of (name, values, children), which is written as text and in both binary layouts."""

import struct
import zlib

import numpy as np
import pytest

from fitmesh import InputError
from fitmesh.io.meshes import read_file
from io_samples import COLOURS, QUADS, TRIANGLES, UV, VERTICES, png, write

FORMS = ["text", 7400, 7500]


def as_text(records):
    def spelled(value):
        if isinstance(value, np.ndarray):
            return f"*{value.size} {{\n a: {','.join(map(str, value.ravel().tolist()))}\n}}"
        return f'"{value}"' if isinstance(value, str) else str(value)

    return "".join(
        f"{name}: {', '.join(map(spelled, values))}" + (f" {{\n{as_text(children)}}}\n" if children else "\n")
        for name, values, *children in records
    )


def as_binary(records, place, head):
    def packed(value):
        if isinstance(value, np.ndarray):
            code = b"d" if value.dtype.kind == "f" else b"i"
            content = zlib.compress(value.astype("<" + code.decode()).tobytes())
            return code + struct.pack("<III", value.size, 1, len(content)) + content
        if isinstance(value, (str, bytes)):
            code, content = (b"S", value.encode()) if isinstance(value, str) else (b"R", value)
            return code + struct.pack("<I", len(content)) + content
        return b"D" + struct.pack("<d", value) if isinstance(value, float) else b"L" + struct.pack("<q", value)

    data = b""
    for name, values, *children in records:
        own = name.encode() + b"".join(map(packed, values))
        start = place + len(data) + struct.calcsize(head) + len(own)
        below = as_binary(children, start, head) if children else b""
        data += struct.pack(head, start + len(below), len(values), len(own) - len(name), len(name)) + own + below
    return data + bytes(struct.calcsize(head))


def settings(**values):
    entries = [
        ("P", [name.replace("_", " "), "", "", "A", *np.ravel(value).tolist()]) for name, value in values.items()
    ]
    return "Properties70", [], *entries


def layer(kind, mapping, *arrays):
    reference = "Direct" if len(arrays) == 1 and kind != "Material" else "IndexToDirect"
    how = ("MappingInformationType", [mapping]), ("ReferenceInformationType", [reference])
    return f"LayerElement{kind}", [0], *how, *((name, [values]) for name, values in arrays)


def fbx(form, objects, links, layers=(), loose=()):
    """The tube is object 1."""
    corners = np.append(np.c_[QUADS[:, :3], ~QUADS[:, 3]], np.array(loose, int))
    mesh = "Geometry", [1, "tube", "Mesh"], ("Vertices", [VERTICES]), ("PolygonVertexIndex", [corners]), *layers
    axes = settings(UpAxis=2, FrontAxis=1, FrontAxisSign=-1, CoordAxis=0, UnitScaleFactor=100.0)
    records = [
        ("FBXHeaderExtension", [], ("FBXVersion", [7400])),
        ("GlobalSettings", [], axes),
        ("Objects", [], mesh, *objects),
        ("Connections", [], *(("C", ["OP" if len(link) > 2 else "OO", *link]) for link in links)),
    ]
    if form == "text":
        return ("; FBX 7.4.0 project file: {\n" + as_text(records)).encode()
    head = b"Kaydara FBX Binary  \0\x1a\0" + struct.pack("<I", form)
    return head + as_binary(records, len(head), "<IIIB" if form < 7500 else "<QQQB") + bytes(160)


def model(number, **values):
    return "Model", [number, "a", "Mesh"], ("Version", [232]), settings(**values)


@pytest.mark.parametrize("form", FORMS)
def test_instances_stay_in_the_files_axes_and_units_and_may_have_a_loose_edge(tmp_path, form):
    models = model(2, Lcl_Translation=(10.0, 20, 30)), model(3, Lcl_Scaling=(-1.0, 1, 1)), model(4, Visibility=0.0)
    content = fbx(form, models, [(2, 0), (3, 2), (4, 0), (1, 2), (1, 3), (1, 4)], loose=[0, ~17])
    file = read_file(write(tmp_path, "a.fbx", content))
    meant = np.vstack([VERTICES[TRIANGLES], VERTICES[TRIANGLES[:, ::-1]] * (-1, 1, 1)]) + (10, 20, 30)
    assert np.allclose(file.vertices[file.faces], meant)
    with pytest.raises(InputError, match="a.fbx: .*cut off"):
        read_file(write(tmp_path, "a.fbx", content[: len(content) * 2 // 3]))


@pytest.mark.parametrize(
    "values, motion",
    [
        ({"Lcl_Rotation": (90.0, 90, 0)}, lambda x, y, z: (y, -z, -x)),
        ({"Lcl_Rotation": (90.0, 90, 0), "RotationOrder": 5}, lambda x, y, z: (z, x, y)),
        ({"PreRotation": (0.0, 0, 90), "PostRotation": (90.0, 0, 0)}, lambda x, y, z: (-z, x, -y)),
        ({"Lcl_Rotation": (0.0, 0, 180), "RotationPivot": (1.0, 0, 0)}, lambda x, y, z: (2 - x, -y, z)),
        ({"Lcl_Scaling": (3.0, 1, 1), "ScalingPivot": (1.0, 0, 0)}, lambda x, y, z: (3 * x - 2, y, z)),
        ({"Lcl_Scaling": (3.0, 1, 1), "GeometricTranslation": (1.0, 0, 0)}, lambda x, y, z: (3 * x + 3, y, z)),
    ],
)
def test_each_part_of_a_transform_applies(tmp_path, values, motion):
    file = read_file(write(tmp_path, "a.fbx", fbx("text", [model(2, **values)], [(2, 0), (1, 2)])))
    assert np.allclose(file.vertices.T, motion(*VERTICES.T))


@pytest.mark.parametrize("form", FORMS)
def test_colours_and_each_materials_texture_are_read(tmp_path, form):
    materials, image = np.arange(len(QUADS)) % 2, png(np.zeros((1, 1, 3), np.uint8))
    layers = (
        layer("UV", "ByPolygonVertex", ("UV", UV), ("UVIndex", QUADS)),
        layer("Color", "ByVertice", ("Colors", np.c_[COLOURS / 255, np.ones(len(COLOURS))])),
        layer("Material", "ByPolygon", ("Materials", materials)),
    )
    objects = [model(2), ("Material", [3, "plain", ""]), ("Material", [4, "skin", ""])]
    objects += [("Texture", [5, "skin", ""], ("RelativeFilename", ["maps\\skin.png"]))]
    objects += [] if form == "text" else [("Video", [6, "skin", ""], ("Content", [image]))]
    write(tmp_path, "maps/skin.png", png())
    links = [(2, 0), (1, 2), (3, 2), (4, 2), (5, 3, "NormalMap"), (5, 4, "DiffuseColor"), (6, 5)]
    paint = read_file(write(tmp_path, "a.fbx", fbx(form, objects, links, layers))).paint()
    assert np.allclose(paint.uv, UV[TRIANGLES]) and np.array_equal(paint.colours, COLOURS)
    assert paint.textures == [None, png() if form == "text" else image]
    assert np.array_equal(paint.materials, materials.repeat(2))
