"""Targets that other libraries read. Each sample is written by its format's own library, where there is one."""

import gzip
import sys

import numpy as np
import pytest
import trimesh

from fitmesh import InputError
from fitmesh.geometry.surface import area_vectors
from fitmesh.io.inputs import read_source
from fitmesh.io.meshes import read_file
from io_samples import CLOUDS, COLOURS, MESHES, TRIANGLES, VERTICES, glb, gltf_parts, write

SHIFT = np.array([10.0, 20.0, 30.0])


def by_trimesh(path):
    for name in ["collada"] if path.suffix == ".dae" else ["networkx", "lxml"]:
        pytest.importorskip(name)
    mesh = trimesh.Trimesh(VERTICES + SHIFT, TRIANGLES, process=False)
    mesh.export(path)


def usd(path):
    pytest.importorskip("pxr")
    from pxr import Usd, UsdGeom

    stage = Usd.Stage.CreateInMemory()
    UsdGeom.Xform.Define(stage, "/scan").AddTranslateOp().Set(tuple(SHIFT))
    for name in "skin", "hidden":
        mesh = UsdGeom.Mesh.Define(stage, f"/scan/{name}")
        mesh.CreatePointsAttr(VERTICES.tolist())
        mesh.CreateFaceVertexIndicesAttr(TRIANGLES.ravel().tolist())
        mesh.CreateFaceVertexCountsAttr([3] * len(TRIANGLES))
    mesh.MakeInvisible()
    stage.Export(str(path))


def vrml(path):
    pytest.importorskip("vtkmodules")
    points = ", ".join(" ".join(map(str, row)) for row in VERTICES.tolist())
    faces = " ".join(f"{a} {b} {c} -1" for a, b, c in TRIANGLES)
    shape = f"Shape {{ geometry IndexedFaceSet {{ coord Coordinate {{ point [{points}] }} coordIndex [{faces}] }} }}"
    path.write_text(f"#VRML V2.0 utf8\nTransform {{ translation 10 20 30 children [ {shape} ] }}\n")


def fbx(path):
    pytest.importorskip("assimp_py")
    corners = np.c_[TRIANGLES[:, :2], ~TRIANGLES[:, 2]]
    points, faces = (f"*{a.size} {{\na: {','.join(map(str, a.ravel().tolist()))}\n}}" for a in (VERTICES, corners))
    path.write_text(
        "; FBX 7.4.0 project file\nFBXHeaderExtension: {\nFBXVersion: 7400\n}\nObjects: {\n"
        f'Geometry: 1, "Geometry::a", "Mesh" {{\nVertices: {points}\nPolygonVertexIndex: {faces}\n}}\n'
        'Model: 2, "Model::a", "Mesh" {\nProperties70: {\nP: "Lcl Translation", "Lcl Translation", "", "A",10,20,30\n'
        '}\n}\n}\nConnections: {\nC: "OO",2,0\nC: "OO",1,2\n}\n'
    )


def draco(path):
    packed = pytest.importorskip("DracoPy").encode(VERTICES + SHIFT, TRIANGLES, quantization_bits=20)
    document, _ = gltf_parts()
    primitive, name = document["meshes"][0]["primitives"][0], "KHR_draco_mesh_compression"
    primitive["attributes"] = {"POSITION": primitive["attributes"]["POSITION"]}
    primitive["extensions"] = {name: {"bufferView": 0, "attributes": {"POSITION": 0}}}
    for accessor in document["accessors"]:
        del accessor["bufferView"]
    document |= {"bufferViews": [{"buffer": 0, "byteLength": len(packed)}], "buffers": [{"byteLength": len(packed)}]}
    path.write_bytes(glb(document | {"extensionsRequired": [name], "extensionsUsed": [name]}, packed))


def las(path):
    cloud = pytest.importorskip("laspy").create(point_format=2)
    cloud.header.scales = [1e-5] * 3
    cloud.x, cloud.y, cloud.z = (VERTICES + SHIFT).T
    cloud.red, cloud.green, cloud.blue = COLOURS.T.astype(np.uint16) * 257
    cloud.write(path)


def e57(path):
    with pytest.importorskip("pye57").E57(str(path), mode="w") as file:
        names = "cartesianX", "cartesianY", "cartesianZ", "colorRed", "colorGreen", "colorBlue"
        file.write_scan_raw(dict(zip(names, (*VERTICES.T.copy(), *COLOURS.T.copy()))), translation=SHIFT)


SURFACES = {
    ".dae": by_trimesh,
    ".3mf": by_trimesh,
    ".usda": usd,
    ".usdc": usd,
    ".wrl": vrml,
    ".fbx": fbx,
    ".glb": draco,
}
SCANS = {".las": las, ".laz": las, ".e57": e57}


@pytest.mark.parametrize("suffix", SURFACES)
def test_a_surface_is_read_where_it_is_drawn_and_only_as_a_target(tmp_path, suffix):
    SURFACES[suffix](path := tmp_path / f"a{suffix}")
    file = read_file(path)
    found, meant = (
        np.c_[points[faces].mean(axis=1), area_vectors(points, faces)]
        for points, faces in ((file.vertices, file.faces), (VERTICES + SHIFT, TRIANGLES))
    )
    assert len(found) == len(meant) and np.linalg.norm(found[:, None] - meant, axis=2).min(axis=0).max() < 1e-3
    assert len(file.paint().uv) == len(TRIANGLES)
    with pytest.raises(InputError, match="can only be a target. Export it"):
        read_source(path)


@pytest.mark.parametrize("suffix", SCANS)
def test_a_laser_scan_is_read_with_its_pose_and_colours(tmp_path, suffix):
    SCANS[suffix](path := tmp_path / f"a{suffix}")
    file = read_file(path)
    assert np.allclose(file.vertices, VERTICES + SHIFT, atol=1e-4) and np.array_equal(file.paint().colours, COLOURS)


@pytest.mark.parametrize("suffix", [*SURFACES, *SCANS])
def test_a_file_that_is_cut_off_is_refused(tmp_path, suffix):
    (SURFACES | SCANS)[suffix](path := tmp_path / f"a{suffix}")
    with pytest.raises(InputError, match=f"b{suffix}: "):
        read_file(write(tmp_path, f"b{suffix}", path.read_bytes()[: path.stat().st_size * 2 // 3]))


@pytest.mark.parametrize("name", [*MESHES, *CLOUDS])
def test_a_gzipped_file_reads_as_its_content(tmp_path, name):
    content = (plain := write(tmp_path, name, (MESHES | CLOUDS)[name])).read_bytes()
    packed = read_file(write(tmp_path, name + ".GZ", gzip.compress(content)))
    assert np.array_equal(packed.vertices, read_file(plain).vertices)
    with pytest.raises(InputError, match="cannot be read"):
        read_file(write(tmp_path, name + ".gz", gzip.compress(content)[:-20]))


def test_a_refusal_says_what_to_install_or_how_to_convert(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "laspy", None)
    for name, advice in (
        ("a.las", r"pip install 'fit-mesh\[formats\]'"),
        ("a.blend", "Export it"),
        ("a.nii.gz", "Segment"),
    ):
        with pytest.raises(InputError, match=advice):
            read_file(write(tmp_path, name, gzip.compress(b"content")))
