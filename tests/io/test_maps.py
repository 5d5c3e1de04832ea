import numpy as np
import pytest
import trimesh
from PIL import Image

from fitmesh import InputError
from fitmesh.api import Fitter
from fitmesh.geometry.shape import Shape
from fitmesh.geometry.surface import dots, unit
from fitmesh.io.bundle import Bundle
from fitmesh.io.inputs import read_source
from fitmesh.io.maps import bake_maps
from fitmesh.io.meshes import moved_bytes, read_file
from fitmesh.runs.publishing import write_files
from io_samples import glb, gltf_parts, grid, layout_obj, write

RELIEF, SIDE = ["normal", "displacement"], 32
VERTICES, FACES = grid(5)
CENTRES = (np.arange(SIDE) + 0.5) / SIDE
U, V = np.meshgrid(CENTRES, CENTRES[::-1])


def waves(x, y):
    """Heights, and unit normals."""
    slopes = 0.12 * np.cos(6 * x) * np.cos(5 * y), -0.1 * np.sin(6 * x) * np.sin(5 * y)
    return 0.02 * np.sin(6 * x) * np.cos(5 * y), unit(np.stack([-slopes[0], -slopes[1], 1 + 0 * x], axis=-1))


def wavy(kind="mesh"):
    points, faces = grid(70)
    points = 1.4 * points - (0.2, 0.2, 0)
    points[:, 2] = waves(points[:, 0], points[:, 1])[0]
    if kind == "mixed winding":
        faces[::3] = faces[::3, ::-1]
    return Shape(points) if kind == "cloud" else Shape(points, faces)


def baked(tmp_path, text, scan, fitted=None, mirrored=False, name="a.obj"):
    source = read_source(write(tmp_path, name, text))
    fitted = source.vertices if fitted is None else fitted
    maps, warnings = bake_maps(RELIEF, source, source.paint(), fitted, mirrored, scan, None, SIDE)
    bundle = Bundle(tmp_path / "fit", ())
    files = maps.files(fitted, source.wound(source.faces, mirrored), bundle)
    files[f"fitted{source.suffix}"] = moved_bytes(source, fitted, bundle, mirrored, "LPS", rig=False)
    write_files(tmp_path / "fit", files | bundle.files)
    return maps.images, warnings


@pytest.mark.parametrize("kind", ["mesh", "mixed winding", "cloud"])
@pytest.mark.parametrize(("mirrored_island", "mirrored_fit"), [(False, False), (True, False), (False, True)])
def test_red_follows_u_green_follows_v_and_heights_have_the_scans_unit(tmp_path, kind, mirrored_island, mirrored_fit):
    uv = VERTICES[:, :2] * (-1, 1) + (1, 0) if mirrored_island else VERTICES[:, :2]
    fitted = VERTICES * (-1, 1, 1) + (1, 0, 0) if mirrored_fit else VERTICES
    scan, far = wavy(kind), lambda points: 1000 * points + 1e9
    baked(
        tmp_path,
        layout_obj(VERTICES, FACES, uv[FACES]),
        Shape(far(scan.vertices), scan.faces),
        far(fitted),
        mirrored_fit,
    )
    hand = -1 if mirrored_island or mirrored_fit else 1
    heights, normals = waves(0.5 + hand * (U - 0.5), V)
    assert (
        np.abs(np.asarray(Image.open(tmp_path / "fit/normal.png")) / 127.5 - 1 - normals * (hand, 1, 1)).max() < 0.015
    )
    assert np.abs(np.asarray(Image.open(tmp_path / "fit/displacement.tif")) - 1000 * heights).max() < 0.5


def test_the_maps_are_relative_to_the_files_own_normals(tmp_path):
    tilted = unit(np.array([0.5, 0, 1]))
    mesh = VERTICES, None, FACES, np.tile(tilted, (len(VERTICES), 1)), VERTICES[:, :2] * (1, -1) + (0, 1)
    document, data = gltf_parts(mesh=mesh)
    document["materials"][0]["name"] = "Old skin"
    images = baked(tmp_path, glb(document, data), wavy(), name="a.glb")[0]
    ends = np.dstack([U, V, 0 * U]) + images["displacement"][..., None] * tilted
    heights, normals = waves(ends[..., 0], ends[..., 1])
    assert np.abs(ends[..., 2] - heights).max() < 1e-4
    frame = np.array([np.cross((0, 1, 0), tilted), (0, 1, 0), tilted])
    assert np.abs((images["normal"] / 127.5 - 1) @ frame - normals).max() < 0.01
    assert np.allclose(read_file(tmp_path / "fit/textured.obj").normals().values, tilted, atol=1e-5)
    assert "newmtl Old skin\n" in (tmp_path / "fit/textured.mtl").read_text()


def test_the_textured_mesh_has_the_fitted_files_normals_where_a_shared_one_was_parted(tmp_path):
    text = layout_obj(VERTICES, FACES, VERTICES[FACES, :2], normal="vn 0 0 1\n")
    baked(tmp_path, text, wavy(), VERTICES + (0, 0, 1) * VERTICES[:, :1] ** 2)
    fitted, textured = (read_file(tmp_path / "fit" / name).normals() for name in ("fitted.obj", "textured.obj"))
    assert len(fitted.values) > 1
    assert np.allclose(fitted.values[fitted.corners], textured.values[textured.corners], atol=1e-5)


def test_what_the_scan_lacks_is_flat(tmp_path):
    scan = wavy()
    half = Shape(scan.vertices, scan.faces[scan.vertices[scan.faces, 0].max(axis=1) < 0.5])
    images = baked(tmp_path, layout_obj(VERTICES, FACES, VERTICES[FACES, :2]), half)[0]
    assert (images["normal"][U > 0.52] == (128, 128, 255)).all() and not images["displacement"][U > 0.52].any()
    assert np.abs(images["displacement"] - waves(U, V)[0])[U < 0.47].max() < 1e-4


def test_only_the_materials_that_the_scan_shows_are_baked_and_all_keep_their_names(tmp_path):
    left = VERTICES * (0.5, 1, 1)
    parts = {"Teeth": VERTICES - (0, 0, 0.02), "Left skin": left, "../Öhr": left + (0.5, 0, 0), "Hat": left + (0, 0, 1)}
    faces = np.vstack([FACES + part * len(VERTICES) for part in range(4)])
    uv, names = np.tile(VERTICES[FACES, :2], (4, 1, 1)), np.repeat(list(parts), len(FACES))
    text = layout_obj(np.vstack([*parts.values()]), faces, uv, names)
    images, warnings = baked(tmp_path, text, Shape(VERTICES + (0, 0, 0.005), FACES))
    assert set(images) == {f"{kind}-{name}" for kind in RELIEF for name in ("Left_skin", ".._Öhr")} and not warnings
    assert all(np.allclose(images[f"displacement-{name}"], 0.005, atol=1e-6) for name in ("Left_skin", ".._Öhr"))
    library = (tmp_path / "fit/textured.mtl").read_text(encoding="utf-8").split("newmtl ")[1:]
    has_map = {entry.splitlines()[0]: "norm normal-" in entry for entry in library}
    assert has_map == {"Teeth": False, "Left skin": True, "../Öhr": True, "Hat": False}
    assert read_file(tmp_path / "fit/textured.obj").groups().keys() == parts.keys()


def test_of_two_halves_that_share_texels_the_one_that_the_scan_shows_is_baked(tmp_path):
    vertices, faces = np.vstack([VERTICES, VERTICES + (2, 0, 0)]), np.vstack([FACES, FACES + len(VERTICES)])
    images, warnings = baked(tmp_path, layout_obj(vertices, faces, np.tile(VERTICES[FACES, :2], (2, 1, 1))), wavy())
    assert np.abs(images["displacement"] - waves(U, V)[0]).max() < 1e-4 and "overlap" in warnings[0]


def test_a_scans_sharp_edges_stay_sharp(tmp_path):
    box = trimesh.creation.box(bounds=[(0, 0, -1), (1, 1, 0)])
    images = baked(tmp_path, layout_obj(VERTICES, FACES, VERTICES[FACES, :2]), Shape(box.vertices, box.faces))[0]
    assert dots(unit(images["normal"] - 127.5), np.array([0, 0, 1])).min() > 0.9999


def test_a_source_without_a_layout_and_an_unknown_map_are_refused_before_the_fit():
    with pytest.raises(InputError, match="a normal map needs texture coordinates"):
        Fitter((VERTICES, FACES), bake=["colour", "normal"])
    with pytest.raises(InputError, match="bake must be a list of colour, normal and displacement"):
        Fitter((VERTICES, FACES), bake=["bump"])
