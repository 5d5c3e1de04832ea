"""Targets that other libraries read. Each sample is written by its format's own library, where there is one."""

import gzip
import sys

import numpy as np
import pytest
import trimesh

from fitmesh import InputError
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
    ".glb": draco,
}
SCANS = {".las": las, ".laz": las, ".e57": e57}


def assert_draws(file, corners):
    """The same triangles, facing the same way, in any order."""
    found, meant = (
        np.c_[points.mean(axis=1), np.cross(points[:, 1] - points[:, 0], points[:, 2] - points[:, 0])]
        for points in (file.vertices[file.faces], corners)
    )
    assert len(found) == len(meant) and np.linalg.norm(found[:, None] - meant, axis=2).min(axis=0).max() < 1e-3


@pytest.mark.parametrize("suffix", SURFACES)
def test_a_surface_is_read_where_it_is_drawn_and_only_as_a_target(tmp_path, suffix):
    SURFACES[suffix](path := tmp_path / f"a{suffix}")
    file = read_file(path)
    assert_draws(file, (VERTICES + SHIFT)[TRIANGLES])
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
        ("a.dcm", "Segment"),
    ):
        with pytest.raises(InputError, match=advice):
            read_file(write(tmp_path, name, gzip.compress(b"content")))


@pytest.mark.parametrize("holder", ["def Scope", "over"])
def test_usd_instances_are_drawn_where_they_are_placed_and_left_handed_faces_point_outwards(tmp_path, holder):
    pytest.importorskip("pxr")
    text = f"""#usda 1.0
        def Mesh "part" {{
            uniform token orientation = "leftHanded"
            point3f[] points = {[*map(tuple, VERTICES.tolist())]}
            int[] faceVertexIndices = {TRIANGLES[:, ::-1].ravel().tolist()}
            int[] faceVertexCounts = {[3] * len(TRIANGLES)}
        }}
        def PointInstancer "row" {{
            double3 xformOp:translate = (0, 0, 100)
            uniform token[] xformOpOrder = ["xformOp:translate"]
            rel prototypes = </row/all/one>
            int[] protoIndices = [0, 0, 0]
            int64[] invisibleIds = [1]
            point3f[] positions = [(10, 0, 0), (20, 0, 0), (30, 0, 0)]
            float3[] scales = [(1, 1, 1), (1, 1, 1), (2, 2, 2)]
            {holder} "all" {{
                def Xform "one" {{
                    double3 xformOp:translate = (0, 5, 0)
                    uniform token[] xformOpOrder = ["xformOp:translate"]
                    def "copy" (references = </part>) {{
                    }}
                }}
            }}
        }}
    """
    copies = VERTICES, VERTICES + (10, 5, 100), 2 * VERTICES + (30, 10, 100)
    assert_draws(read_file(write(tmp_path, "a.usda", text)), np.vstack([copy[TRIANGLES] for copy in copies]))


@pytest.mark.parametrize("top, darker", [(65535, 2), (65535, 255), (4095, 2)])
def test_e57_colours_are_read_within_their_limits(tmp_path, top, darker):
    library = pytest.importorskip("pye57")
    nodes, colours = library.libe57, COLOURS // darker + 1
    with library.E57(str(tmp_path / "a.e57"), mode="w") as file:
        image = file.image_file
        scan, record, limits = (nodes.StructureNode(image) for _ in range(3))
        columns = {f"cartesian{axis}": values.copy() for axis, values in zip("XYZ", VERTICES.T)}
        for name in columns:
            record.set(name, nodes.FloatNode(image, 0.0))
        for name, values in zip(("colorRed", "colorGreen", "colorBlue"), colours.T):
            record.set(name, nodes.IntegerNode(image, 0, 0, top))
            limits.set(f"{name}Maximum", nodes.IntegerNode(image, top))
            columns[name] = np.rint(values / 255 * top)
        points = nodes.CompressedVectorNode(image, record, nodes.VectorNode(image, True))
        scan.set("colorLimits", limits)
        scan.set("points", points)
        file.data3d.append(scan)
        buffers = nodes.VectorSourceDestBuffer()
        for name, values in columns.items():
            buffers.append(nodes.SourceDestBuffer(image, name, values, len(values), True, True))
        writer = points.writer(buffers)
        writer.write(len(VERTICES))
        writer.close()
    cloud = read_file(tmp_path / "a.e57")
    assert np.allclose(cloud.vertices, VERTICES) and np.array_equal(cloud.paint().colours, colours)
