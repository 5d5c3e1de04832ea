"""Fitted files as other programs see them. Open3D and PyMeshLab are optional."""

import numpy as np
import pytest
import trimesh
from scipy.spatial import KDTree

from fitmesh.io.meshes import read_file
from io_samples import COLOURS, MESHES, TRIANGLES, VERTICES, bend, made_result, obj, ply, png, tube, write

# Forms that all three can read in the first place: trimesh cannot read mixed polygons in a binary PLY or "vertex" in
# an STL's name, Open3D drops the quads of an OBJ, and MeshLab misreads big-endian doubles.
SOURCES = MESHES | {
    "tube.obj": obj("mtllib look.mtl\n", (VERTICES, TRIANGLES, *tube()[2:])),
    "little.ply": ply("binary_little_endian", "double", TRIANGLES.tolist()),
    "big.ply": ply("binary_big_endian", "float", TRIANGLES.tolist()),
    "text.stl": MESHES["text.stl"].replace("vertex tube", "tube"),
}
TEXTURED = ("tube.obj", "tube.glb", "tube.gltf")


def optional(name):
    try:
        return __import__(name)
    except (ImportError, OSError) as problem:
        pytest.skip(f"{name} cannot be imported: {problem}")


def with_trimesh(path):
    mesh = trimesh.load(path, force="mesh", process=False)
    material = getattr(mesh.visual, "material", None)
    image = getattr(material, "image", None) or getattr(material, "baseColorTexture", None)
    return mesh.vertices[mesh.faces], image and np.asarray(image.convert("RGB"))


def with_open3d(path):
    model = optional("open3d").io
    mesh = model.read_triangle_mesh(str(path))
    images = [np.asarray(image)[::-1, :, :3] for image in mesh.textures if not image.is_empty()]
    return np.asarray(mesh.vertices)[np.asarray(mesh.triangles)], images[0] if images else None


def with_meshlab(path):
    meshes = optional("pymeshlab").MeshSet()
    meshes.load_new_mesh(str(path))
    mesh, image = meshes.current_mesh(), None
    if mesh.texture_number():
        mesh.texture(0).save(str(path.with_name("seen.png")))
        image = np.asarray(optional("PIL.Image").Image.open(path.with_name("seen.png")).convert("RGB"))
    return mesh.vertex_matrix()[mesh.face_matrix()], image


@pytest.mark.parametrize("name", SOURCES)
@pytest.mark.parametrize("read", [with_trimesh, with_open3d, with_meshlab])
def test_a_fitted_file_opens_with_its_texture(tmp_path, read, name):
    write(tmp_path, "maps/skin.png", png())
    write(tmp_path, "models/look.mtl", "newmtl skin\nKd 1 1 1\nmap_Kd ../maps/skin.png\n")
    source = write(tmp_path, f"models/{name}", SOURCES[name])
    corners, image = read(made_result(source).save(tmp_path / "fit"))
    assert corners.shape == (len(TRIANGLES), 3, 3)
    distances, seen = KDTree(bend(VERTICES)).query(corners.reshape(-1, 3))
    assert distances.max() < 1e-5 and len(set(seen)) == len(VERTICES)
    if name in TEXTURED:
        assert np.array_equal(image, COLOURS[:16].reshape(4, 4, 3))


@pytest.mark.parametrize("read", [with_trimesh, with_open3d, with_meshlab])
def test_distance_ply_opens(tmp_path, read):
    made_result(write(tmp_path, "tube.off", MESHES["tube.off"])).save(tmp_path)
    assert np.allclose(read(tmp_path / "distance.ply")[0], bend(VERTICES)[TRIANGLES])


@pytest.mark.parametrize(
    "name, how",
    [
        ("a.pcd", {}),
        ("a.pcd", {"compressed": True}),
        ("a.pcd", {"write_ascii": True}),
        ("a.pts", {}),
        ("a.xyzrgb", {}),
        ("a.ply", {}),
    ],
)
def test_clouds_that_open3d_wrote_are_read(tmp_path, name, how):
    open3d = optional("open3d")
    points, colours = np.tile(VERTICES, (40, 1)), np.tile(COLOURS, (40, 1))  # Repeats, for LZF to compress.
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))
    cloud.colors = open3d.utility.Vector3dVector(colours / 255)
    open3d.io.write_point_cloud(str(tmp_path / name), cloud, **how)
    file = read_file(tmp_path / name)
    assert np.allclose(file.vertices, points, atol=1e-6) and np.array_equal(file.paint().colours, colours)
