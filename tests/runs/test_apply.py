import shutil

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from fitmesh import InputError
from fitmesh.geometry.surface import unit
from fitmesh.io.landmarks import point_list
from fitmesh.io.meshes import read_file
from fitmesh.runs.apply import apply_file
from fitmesh.transfer.carrier import Carrier
from io_samples import (
    CLOUDS,
    LISTS,
    MESHES,
    NAMES,
    NORMALS,
    POINTS,
    VERTICES,
    bend,
    made_result,
    markups,
    obj,
    png,
    tree,
    tube,
    write,
)

FINE, _, FINE_FACES, FINE_NORMALS, _ = tube(48, 24)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A run folder that has moved, and whose input is gone."""
    folder = tmp_path_factory.mktemp("run")
    made_result(write(folder, "in/a.obj", obj(mesh=tube(48, 24)))).save(folder / "fit")
    shutil.rmtree(folder / "in")
    return (folder / "fit").rename(folder / "archived")


def test_points_on_the_source_keep_their_place_in_their_triangle():
    weights = np.random.default_rng(0).dirichlet([1, 1, 1], len(FINE_FACES))
    before, after = (np.einsum("qc,qcd->qd", weights, vertices[FINE_FACES]) for vertices in (FINE, bend(FINE)))
    moved = Carrier(FINE, FINE_FACES, bend(FINE)).move(np.vstack([before, FINE]))[0]
    assert np.abs(moved - np.vstack([after, bend(FINE)])).max() < 1e-6


@pytest.mark.parametrize("scale, offset", [(1000, 0), (0.001, 1e6)])
def test_a_change_of_frame_and_unit_is_carried_exactly_at_any_height(scale, offset):
    turn, random = Rotation.from_rotvec([1, 2, 0.5]).apply, np.random.default_rng(1)
    points = FINE + random.normal(size=FINE.shape) * 10.0 ** random.uniform(-5, 2, (len(FINE), 1))
    mixed = np.where(np.arange(len(FINE_FACES))[:, None] % 2, FINE_FACES, FINE_FACES[:, ::-1])
    moved, turned, _ = Carrier(FINE + offset, mixed, scale * turn(FINE) + 5).move(points + offset, FINE_NORMALS)
    assert np.abs(moved - (scale * turn(points) + 5)).max() < 1e-6 * scale
    assert np.allclose(turned, turn(unit(FINE_NORMALS)), atol=1e-6)


def test_clothes_keep_their_distance_in_the_targets_units():
    moved = Carrier(FINE, FINE_FACES, bend(FINE)).move(FINE + 0.05 * FINE_NORMALS)[0]
    heights = np.linalg.norm(moved - bend(FINE), axis=1)
    assert heights.min() > 0.095 and heights.max() < 0.11


def test_a_skirt_between_parting_legs_does_not_tear_and_a_sleeve_stays_with_its_limb():
    legs, faces = np.vstack([FINE, FINE + (2, 0, 0)]), np.vstack([FINE_FACES, FINE_FACES + len(FINE)])
    carrier = Carrier(legs, faces, np.vstack([FINE, FINE + (2, 1, 0)]))
    thread = np.linspace((0.7, 0.23, 1.3), (1.52, 0.23, 1.3), 2000)
    shift = (carrier.move(thread)[0] - thread)[:, 1]
    assert np.abs(np.diff(shift)).max() < 0.005  # The closest point alone would jump by 1.
    assert np.abs(shift[:250]).max() < 1e-6 and np.abs(shift[-250:] - 1).max() < 1e-6


@pytest.mark.parametrize("name", MESHES | CLOUDS)
def test_every_mesh_and_cloud_is_moved_in_its_own_format(tmp_path, run, name):
    before = read_file(write(tmp_path, name, (MESHES | CLOUDS)[name]))
    written, warnings = apply_file(run, before.path, tmp_path / "out")
    after = read_file(written)
    assert written == tmp_path / "out" / name.replace(".", "-moved.") and not warnings
    assert np.abs(after.vertices - bend(before.vertices)).max() < 1e-3 and np.array_equal(after.faces, before.faces)
    np.testing.assert_equal(after.paint().colours, before.paint().colours)
    if before.normals():
        assert (after.normals().values * unit(bend(VERTICES + 1e-3 * NORMALS) - bend(VERTICES))).sum(axis=1).min() > 0.8


@pytest.mark.parametrize("name", LISTS)
def test_every_landmark_list_is_moved_with_its_names(tmp_path, name):
    made_result(write(tmp_path, "a.obj", obj())).save(tmp_path / "fit")
    before = point_list(write(tmp_path, name, LISTS[name]), "")
    for out in None, tmp_path / "moved.csv", tmp_path / "moved.json":
        after = point_list(apply_file(tmp_path / "fit", tmp_path / name, out)[0], "")
        assert np.allclose(after.values, bend(POINTS), atol=1e-6) and after.kind == "position"
        assert after.labels() == before.labels()


def test_a_slicer_list_keeps_its_system_and_its_undefined_points(tmp_path, run):
    signs = np.array([-1, -1, 1])
    path = write(tmp_path, "a.mrk.json", markups(POINTS * signs, "RAS", undefined=["nose"]))
    for out in "b.mrk.json", "b.csv":
        moved = point_list(apply_file(run, path, tmp_path / out)[0], "")
        assert moved.system == "RAS" and moved.defined().tolist() == [False, True, True, True] and moved.names == NAMES
        assert np.allclose(moved.values[1:], bend(POINTS[1:]) * signs, atol=1e-3)


def test_a_name_cannot_become_a_formula(tmp_path, run):
    path = write(tmp_path, "a.mrk.json", markups().replace("nose", "=1+1"))
    assert "\n'=1+1," in apply_file(run, path, tmp_path / "b.csv")[0].read_text()


def test_a_moved_mesh_takes_its_textures_along(tmp_path, run):
    write(tmp_path, "look.mtl", "newmtl skin\nmap_Kd skin.png\n")
    write(tmp_path, "skin.png", png())
    apply_file(run, write(tmp_path, "coat.obj", obj("mtllib look.mtl\n")), tmp_path / "out/coat.obj")
    assert set(tree(tmp_path / "out")) == {"coat.obj", "look.mtl", "skin.png"}


def test_refusals_write_nothing(tmp_path, run):
    mesh, points = write(tmp_path, "a.obj", obj()), write(tmp_path, "a.pp", LISTS["points.pp"])
    before = tree(tmp_path), tree(run)
    for file, out, cause in [
        (mesh, tmp_path / "x/../a.obj", "this is an input"),
        (mesh, run / "fitted.obj", "belongs to the run"),
        (mesh, tmp_path / "b.ply", "must end in .obj"),
        (points, tmp_path / "b.obj", r"can be written as \.pp .*\.csv"),
    ]:
        with pytest.raises(InputError, match=cause):
            apply_file(run, file, out)
    assert (tree(tmp_path), tree(run)) == before


def test_the_runs_own_inputs_are_not_overwritten(tmp_path):
    made_result(write(tmp_path, "source.obj", obj())).save(tmp_path / "fit")
    with pytest.raises(InputError, match="source.obj: this is an input"):
        apply_file(tmp_path / "fit", write(tmp_path, "a.obj", obj()), tmp_path / "source.obj")


def test_values_come_back_as_they_went_in(tmp_path):
    result = made_result(write(tmp_path, "a.obj", obj()))
    assert np.allclose(result.apply(POINTS[0].tolist()), bend(POINTS[0]), atol=1e-6)
    assert result.apply(POINTS.astype(np.float32)).dtype == np.float32 and result.apply(POINTS[:0]).shape == (0, 3)
    assert np.allclose(result.apply({"chin": POINTS[3]})["chin"], bend(POINTS[3]), atol=1e-6)
    assert np.isnan(result.apply([[np.nan, 0, 0], POINTS[0]])).any(axis=1).tolist() == [True, False]
    assert np.allclose(result.apply(tmp_path / "a.obj"), result.vertices, atol=1e-6)
    assert np.allclose(read_file(result.apply(tmp_path / "a.obj", tmp_path / "b.obj")).vertices, result.vertices)
    with pytest.warns(UserWarning, match="in the source's frame"):
        result.apply(result.vertices)


def test_only_an_unchanged_earlier_output_is_replaced(tmp_path, run):
    shirt, sibling = write(tmp_path, "shirt.obj", obj()), write(tmp_path, "smile.obj", obj("# By hand.\n"))
    out = apply_file(run, shirt, tmp_path / "moved.obj")[0]
    assert b"# By hand." in apply_file(run, sibling, out)[0].read_bytes()
    out.write_bytes(out.read_bytes() + b"# Mended.\n")
    before = tree(tmp_path)
    for taken in out, sibling:
        with pytest.raises(InputError, match=f"{taken.name}: the result would overwrite it"):
            apply_file(run, shirt, taken)
    assert tree(tmp_path) == before


def test_a_mesh_in_another_coordinate_system_than_the_source_is_converted(tmp_path, run):
    header = f"ply\nformat ascii 1.0\ncomment SPACE=RAS\nelement vertex {len(POINTS)}\n"
    header += "property double x\nproperty double y\nproperty double z\nend_header\n"
    path = write(tmp_path, "a.ply", header + "".join(f"{-x} {-y} {z}\n" for x, y, z in POINTS))
    moved = read_file(apply_file(run, path, tmp_path)[0])
    assert moved.space == "LPS" and np.allclose(moved.vertices, bend(POINTS), atol=1e-3)


def test_the_inverse_brings_points_back_from_the_target(tmp_path, run):
    path = write(tmp_path, "a.mrk.json", markups(bend(POINTS) * [-1, -1, 1], "RAS"))
    back, warnings = apply_file(run, path, tmp_path, inverse=True)
    assert back.name == "a-moved-back.mrk.json" and not warnings
    assert np.allclose(point_list(back, "").values, POINTS * [-1, -1, 1], atol=1e-3)
    assert "in the target's frame" in apply_file(run, write(tmp_path, "a.obj", obj()), tmp_path, inverse=True)[1][0]
    with pytest.raises(InputError, match="lists vertex numbers"):
        apply_file(run, write(tmp_path, "a.txt", "1\n4\n9\n16\n"), tmp_path, inverse=True)
