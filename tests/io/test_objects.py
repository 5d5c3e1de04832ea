from types import SimpleNamespace

import numpy as np
import pytest
import torch
import trimesh
from PIL import Image

from fitmesh import InputError
from fitmesh.api import Result
from fitmesh.geometry.samples import vertex_normals
from fitmesh.io.inputs import read_source
from fitmesh.io.meshes import moved_bytes, read_file
from fitmesh.io.objects import read_object
from io_samples import COLOURS, NORMALS, QUADS, TRIANGLES, UV, VERTICES, bend, made_result, write

BENT = bend(VERTICES)
OUTWARDS = vertex_normals(BENT, TRIANGLES) * (-1, 1, 1)  # On the mirror image of BENT.


def mirrored_copies(source):
    """What `mesh` and `apply` give for a mirrored fit."""
    made = made_result(source, lambda points: bend(points) * (-1, 1, 1))
    made.report["mirrored"] = True
    result = Result(made.run, read_source(source), None, ())
    return result.mesh(), result.apply(source)


@pytest.fixture
def open3d():
    try:
        import open3d
    except (ImportError, OSError) as problem:
        pytest.skip(f"open3d cannot be imported: {problem}")
    return open3d


def test_pairs_take_polygons_lists_and_tensors():
    mixed = [*TRIANGLES[:2].tolist(), *QUADS[1:].tolist()]
    for pair in (
        (VERTICES, QUADS),
        [VERTICES.tolist(), mixed],
        (torch.tensor(VERTICES)[None], torch.tensor(TRIANGLES)[None]),
    ):
        shape = read_source(pair).shape
        assert np.array_equal(shape.vertices, VERTICES) and np.array_equal(shape.faces, TRIANGLES)


def test_tensors_come_back_as_tensors():
    vertices, faces = torch.tensor(VERTICES, dtype=torch.float32, requires_grad=True), torch.tensor(QUADS)
    result = made_result((vertices, faces))
    moved, same = result.mesh()
    assert moved.dtype == torch.float32 and same is faces and np.allclose(moved, BENT, atol=1e-5)
    assert torch.allclose(result.apply(vertices), moved, atol=1e-5) and result.apply(vertices[0]).shape == (3,)


def test_single_precision_becomes_double_far_from_the_origin():
    for vertices in VERTICES.astype(np.float32), torch.tensor(VERTICES, dtype=torch.float32):
        result = made_result((vertices, TRIANGLES), lambda points: bend(points) + 5e6)
        assert np.array_equal(result.mesh()[0], result.vertices)
        assert np.abs(np.asarray(result.apply(vertices)) - result.vertices).max() < 1e-5


def test_an_objects_file_says_the_targets_space(tmp_path):
    content = moved_bytes(read_source((VERTICES, TRIANGLES)), BENT, None, space="RAS")
    assert read_file(write(tmp_path, "a.ply", content)).space == "RAS"


def test_the_callers_arrays_are_not_shared():
    vertices = VERTICES.copy()
    source = read_source((vertices, TRIANGLES))
    vertices[:] = 0
    assert np.array_equal(source.vertices, VERTICES)


def test_trimesh_keeps_its_texture_and_is_not_changed(tmp_path):
    image = Image.new("RGB", (2, 2), "red")
    mesh = trimesh.Trimesh(VERTICES, TRIANGLES, process=False, visual=trimesh.visual.TextureVisuals(UV, image=image))
    assert (mesh.vertex_normals * NORMALS).sum(axis=1).min() > 0.9  # Now cached.
    result = made_result(mesh)
    for moved in result.mesh(), result.apply(mesh):
        assert np.allclose(moved.vertices, BENT, atol=1e-6) and np.array_equal(moved.visual.uv, UV)
        assert (moved.vertex_normals * vertex_normals(BENT, TRIANGLES)).sum(axis=1).min() > 0.9
    assert np.array_equal(mesh.vertices, VERTICES) and read_object(mesh, "it").paint().textures == [image]
    assert np.array_equal(read_file(result.save(tmp_path)).vertices, result.vertices)
    cloud = result.apply(trimesh.PointCloud(VERTICES, COLOURS))
    assert np.array_equal(read_object(cloud, "it").paint().colours, COLOURS) and np.allclose(cloud.vertices, BENT)


def test_open3d_objects_come_back_with_new_normals(open3d):
    vectors = open3d.utility.Vector3dVector
    mesh = open3d.geometry.TriangleMesh(vectors(VERTICES), open3d.utility.Vector3iVector(TRIANGLES))
    mesh.vertex_normals, mesh.vertex_colors = vectors(NORMALS), vectors(COLOURS / 255)
    cloud = open3d.geometry.PointCloud(mesh.vertices)
    cloud.normals, cloud.colors = mesh.vertex_normals, mesh.vertex_colors
    tensors = open3d.t.geometry.TriangleMesh.from_legacy(mesh), open3d.t.geometry.PointCloud.from_legacy(cloud)
    result = made_result(mesh)
    pairs = [(given, result.apply(given)) for given in (mesh, cloud, *tensors)]
    for given, moved in *pairs, (mesh, result.mesh()), (tensors[0], made_result(tensors[0]).mesh()):
        seen = read_object(moved, "it")
        assert type(moved) is type(given) and np.allclose(read_object(given, "it").vertices, VERTICES)
        assert np.allclose(seen.vertices, BENT, atol=1e-5) and np.array_equal(seen.paint().colours, COLOURS)
        assert np.allclose(seen.normals().values, vertex_normals(BENT, TRIANGLES), atol=0.1)


def test_pytorch3d_objects_come_back_with_their_textures():
    structures, renderer = (pytest.importorskip(f"pytorch3d.{name}") for name in ("structures", "renderer"))
    vertices, faces = torch.tensor(VERTICES, dtype=torch.float32), torch.tensor(TRIANGLES)
    colours = torch.tensor(COLOURS / 255, dtype=torch.float32)
    mesh = structures.Meshes([vertices], [faces], renderer.TexturesVertex([colours]))
    result = made_result(mesh)
    assert np.allclose(result.mesh().verts_packed(), BENT, atol=1e-5)
    assert np.array_equal(read_object(result.mesh(), "it").paint().colours, COLOURS)
    clouds = result.apply(structures.Pointclouds([vertices, vertices[:5]], features=[colours, colours[:5]]))
    assert np.allclose(clouds.points_list()[1], BENT[:5], atol=1e-5) and torch.equal(clouds.features_list()[0], colours)
    mesh.textures = renderer.TexturesUV([colours.reshape(3, 6, 3)], [faces], [torch.tensor(UV, dtype=torch.float32)])
    paint = read_object(mesh, "it").paint()
    assert np.allclose(paint.uv, UV[TRIANGLES]) and np.array_equal(paint.textures[0], COLOURS.reshape(3, 6, 3))
    with pytest.raises(InputError, match="a batch of 2"):
        read_source(mesh.extend(2))


def test_a_mirrored_pair_has_its_faces_reversed_in_the_same_form():
    for _, faces in mirrored_copies((VERTICES, QUADS.astype(np.int32))):
        assert faces.dtype == np.int32 and np.array_equal(faces, QUADS[:, [0, 3, 2, 1]])
    for _, faces in mirrored_copies((torch.tensor(VERTICES)[None], torch.tensor(TRIANGLES)[None])):
        assert torch.equal(faces, torch.tensor(TRIANGLES[None, :, [0, 2, 1]]))
    mixed = [(0, 1, 7), [0, 7, 6], *QUADS[1:]]
    for _, faces in mirrored_copies((VERTICES, mixed)):
        assert faces[:2] == [(0, 7, 1), [0, 6, 7]] and np.array_equal(faces[2:], QUADS[1:, [0, 3, 2, 1]])
    assert mixed[:2] == [(0, 1, 7), [0, 7, 6]]


def test_a_mirrored_trimesh_faces_outwards_with_its_attributes():
    colours = np.arange(4 * len(TRIANGLES), dtype=np.uint8).reshape(-1, 4)
    attributes = {"uv": UV[TRIANGLES], "direction": NORMALS[TRIANGLES[:, 0]]}
    mesh = trimesh.Trimesh(VERTICES, TRIANGLES, face_colors=colours, face_attributes=attributes, process=False)
    assert (mesh.vertex_normals * NORMALS).sum(axis=1).min() > 0.9  # Now cached.
    for moved in mirrored_copies(mesh):
        assert (moved.vertex_normals * OUTWARDS).sum(axis=1).min() > 0.9
        assert np.array_equal(moved.face_attributes["uv"], UV[moved.faces])
        assert np.array_equal(moved.face_attributes["direction"], attributes["direction"])
        assert np.array_equal(moved.visual.face_colors, colours)
    assert np.array_equal(mesh.faces, TRIANGLES) and np.array_equal(mesh.face_attributes["uv"], UV[TRIANGLES])


def test_mirrored_open3d_meshes_face_outwards_with_their_uvs(open3d):
    utility = open3d.utility
    mesh = open3d.geometry.TriangleMesh(utility.Vector3dVector(VERTICES), utility.Vector3iVector(TRIANGLES))
    mesh.compute_vertex_normals()
    mesh.triangle_uvs = utility.Vector2dVector(UV[TRIANGLES].reshape(-1, 2))
    tensors = open3d.t.geometry.TriangleMesh.from_legacy(mesh)
    for moved in *mirrored_copies(mesh), *(copy.to_legacy() for copy in mirrored_copies(tensors)):
        faces = np.asarray(moved.triangles)
        assert np.array_equal(faces, TRIANGLES[:, [0, 2, 1]])
        assert np.allclose(np.asarray(moved.triangle_uvs), UV[faces].reshape(-1, 2))
        assert np.allclose(moved.vertex_normals, OUTWARDS, atol=0.1)
        assert (np.asarray(moved.triangle_normals) * OUTWARDS[faces[:, 0]]).sum(axis=1).min() > 0.5
    assert np.array_equal(mesh.triangles, TRIANGLES) and np.array_equal(tensors.triangle.indices.numpy(), TRIANGLES)


@pytest.mark.parametrize("kind", ["vertex", "uv", "padded uv", "atlas"])
def test_a_mirrored_pytorch3d_mesh_faces_outwards_and_each_spot_keeps_its_colour(kind):
    structures, renderer = (pytest.importorskip(f"pytorch3d.{name}") for name in ("structures", "renderer"))
    vertices, faces = torch.tensor(VERTICES, dtype=torch.float32), torch.tensor(TRIANGLES)
    uv, random = torch.tensor(UV, dtype=torch.float32), torch.Generator().manual_seed(0)
    image = torch.rand(8, 8, 3, generator=random)
    textures = {
        "vertex": renderer.TexturesVertex([vertices]),
        "uv": renderer.TexturesUV([image], [faces.clone()], [uv]),
        "padded uv": renderer.TexturesUV(image[None], faces.clone()[None], uv[None]),
        "atlas": renderer.TexturesAtlas([torch.rand(len(faces), 4, 4, 3, generator=random)]),
    }
    mesh = structures.Meshes([vertices], [faces], textures[kind])
    weights = torch.rand(1, len(faces), 50, 1, 3, generator=random)
    weights /= weights.sum(-1, keepdim=True)
    numbers = torch.arange(len(faces)).reshape(1, -1, 1, 1).expand(1, -1, 50, 1)

    def colours(shape, weights):
        return shape.sample_textures(SimpleNamespace(pix_to_face=numbers, bary_coords=weights))

    before = colours(mesh, weights)
    for moved in mirrored_copies(mesh):
        assert np.allclose(moved.verts_normals_packed(), OUTWARDS, atol=1e-4)
        assert torch.allclose(colours(moved, weights[..., [0, 2, 1]]), before, atol=1e-5)
    assert torch.equal(colours(mesh, weights), before)


@pytest.mark.parametrize(
    "value, cause",
    [
        (VERTICES, "no faces"),
        ((VERTICES[:, :2], TRIANGLES), r"shape \(N,3\)"),
        ((VERTICES, TRIANGLES + 1), "vertex 18, which is out of range"),
        ((VERTICES, TRIANGLES / 2), "whole vertex numbers"),
        ((VERTICES, TRIANGLES.ravel()), "rows of 3 or more"),
        ((VERTICES * [1, np.nan, 1], TRIANGLES), "vertex 0 is not finite"),
        ((VERTICES * 0, TRIANGLES), "one spot"),
        (trimesh.Scene(), "Pass one mesh"),
        (object(), "neither a path nor an array"),
        (None, "missing"),
    ],
    ids=range(10),
)
def test_what_cannot_be_a_source_is_refused(value, cause):
    with pytest.raises(InputError, match=f"[Tt]he source.*{cause}"):
        read_source(value)
