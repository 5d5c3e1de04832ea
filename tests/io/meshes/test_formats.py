"""What holds for every format."""

import json
import subprocess
import sys

import numpy as np
import pytest

from fitmesh import InputError
from fitmesh.geometry.samples import vertex_normals
from fitmesh.geometry.surface import area_vectors, unit
from fitmesh.io import reading
from fitmesh.io.bundle import Bundle
from fitmesh.io.meshes import moved_bytes, read_file
from fitmesh.io.shape_file import as_colours
from io_samples import (
    CLOUDS,
    COLOURS,
    MESHES,
    NORMALS,
    TRIANGLES,
    TURNED,
    VERTICES,
    WITHOUT_NORMALS,
    bend,
    gltf,
    gltf_parts,
    made_result,
    npy,
    obj,
    ply,
    write,
)

EVERYTHING = MESHES | CLOUDS
CORNERS = VERTICES[TRIANGLES]


@pytest.mark.parametrize("name", MESHES)
def test_a_mesh_is_read_in_its_own_order(tmp_path, name):
    file = read_file(write(tmp_path, name.upper(), MESHES[name]))
    assert np.allclose(file.vertices, CORNERS.reshape(-1, 3) if "stl" in name else VERTICES, atol=1e-6)
    assert np.allclose(file.vertices[file.faces], CORNERS, atol=1e-6)
    assert not file.warnings


@pytest.mark.parametrize("name", CLOUDS)
def test_a_cloud_is_read_with_its_colours(tmp_path, name):
    file = read_file(write(tmp_path, name, CLOUDS[name]))
    assert np.allclose(file.shape.vertices, VERTICES, atol=1e-6) and not len(file.faces) and not file.warnings
    assert np.array_equal(file.paint().colours, COLOURS)
    assert file.normals() is None if name in WITHOUT_NORMALS else np.allclose(file.normals().values, NORMALS)


@pytest.mark.parametrize("name", [name for name in EVERYTHING if "stl" not in name and "gl" not in name])
def test_new_positions_and_then_the_old_ones_give_the_same_file_back(tmp_path, name):
    original = write(tmp_path, name, EVERYTHING[name])
    before = read_file(original)
    bent = read_file(write(tmp_path, f"moved/{name}", before.encode(bend(VERTICES), None, Bundle(tmp_path, ()))))
    assert np.allclose(bent.vertices, bend(VERTICES), atol=1e-6)
    restored = bent.encode(before.vertices.astype(float), None, Bundle(tmp_path, ()))
    if name == "packed.pcd":  # The same data, in runs of another length.
        assert np.array_equal(read_file(write(tmp_path, name, restored)).paint().colours, COLOURS)
    else:
        assert restored == original.read_bytes()


@pytest.mark.parametrize("name", MESHES)
def test_the_fitted_file_has_the_fit_and_its_normals(tmp_path, name):
    result = made_result(write(tmp_path, name, MESHES[name]))
    fitted = read_file(result.save(tmp_path / "fit"))
    assert fitted.path.name == "fitted." + name.partition(".")[2]
    assert np.allclose(fitted.vertices, result.vertices, atol=1e-6) and np.array_equal(fitted.faces, result.faces)
    if name not in WITHOUT_NORMALS:
        assert np.allclose(fitted.normals().values, vertex_normals(result.vertices, result.faces), atol=1e-4)


def test_stl_keeps_its_encoding_and_gets_new_facet_normals(tmp_path):
    wanted = unit(area_vectors(bend(VERTICES), TRIANGLES))
    data = made_result(write(tmp_path, "a.stl", MESHES["binary.stl"])).save(tmp_path / "a").read_bytes()
    facets = np.frombuffer(data, [("normal", "<f4", 3), ("corners", "<f4", 9), ("attribute", "<u2")], offset=84)
    assert data[:84] == MESHES["binary.stl"][:84] and (facets["attribute"] == 9).all()
    assert np.allclose(facets["normal"], wanted, atol=1e-5)
    lines = made_result(write(tmp_path, "b.stl", MESHES["text.stl"])).save(tmp_path / "b").read_text().splitlines()
    assert np.allclose(np.array([line.split()[2:] for line in lines[1:-1:7]], float), wanted, atol=1e-5)
    assert (lines[0], lines[-1]) == ("solid vertex tube", "endsolid vertex tube")


FAR = np.array([500_000.0, 5_400_000.0, 300.0])


def moved(folder, name, content, vertices=None, **how):
    file = read_file(write(folder, name, content))
    vertices = file.vertices.astype(float) if vertices is None else vertices(file.vertices)
    return read_file(write(folder, f"moved/{name}", moved_bytes(file, vertices, Bundle(folder, ()), **how))), file


@pytest.mark.parametrize("name", [name for name in EVERYTHING if name != "binary.stl"])
@pytest.mark.parametrize("mirrored", [False, True])
def test_far_from_the_origin_nothing_is_lost(tmp_path, name, mirrored):
    far, near = moved(tmp_path, name, EVERYTHING[name], lambda points: bend(points) + FAR, mirrored=mirrored)
    found, meant = far.vertices, bend(near.vertices) + FAR
    if len(near.faces):
        found, meant = found[far.faces], meant[near.wound(near.faces, mirrored)]
    assert np.abs(found - meant).max() < (1e-6 if "gl" in name else 1e-8)
    assert np.array_equal(far.paint().colours, near.paint().colours) and not far.warnings


@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian", "binary_big_endian"])
def test_a_ply_far_from_the_origin_has_doubles_and_all_else_as_it_was(tmp_path, encoding):
    file = read_file(write(tmp_path, "a.ply", ply(encoding)))
    far, twin = (read_file(write(tmp_path, "b.ply", ply(encoding, kind))) for kind in ("float", "double"))
    assert far.encode(VERTICES + FAR, None, None) == twin.encode(VERTICES + FAR, None, None)
    assert b"double" not in file.encode(VERTICES + 100, None, None)


def test_whole_numbers_become_doubles(tmp_path):
    head = b"ply\nformat binary_little_endian 1.0\nelement vertex 3\n"
    head += b"property short x\nproperty short y\nproperty uchar z\nproperty char label\nend_header\n"
    bent, file = moved(tmp_path, "a.ply", head + bytes(range(18)), bend)
    assert np.array_equal(bent.vertices, bend(file.vertices)) and bent.path.read_bytes()[-1] == 17


def test_a_gltf_far_from_the_origin_hangs_under_a_translation_and_keeps_its_nodes(tmp_path):
    far, near = moved(tmp_path, "a.gltf", gltf(*gltf_parts(TURNED)), lambda points: points + FAR)
    *nodes, root = json.loads(far.path.read_text())["nodes"]
    assert nodes == TURNED and root["children"] == [0] and np.abs(root["translation"] - FAR).max() < 10
    assert np.abs(far.vertices - near.vertices - FAR).max() < 1e-6
    back = moved(tmp_path / "back", "a.gltf", far.path.read_bytes(), lambda points: points - FAR)[0]
    assert np.abs(back.vertices - near.vertices).max() < 1e-6


def test_a_binary_stl_refuses_what_it_cannot_hold(tmp_path):
    assert moved(tmp_path, "a.stl", MESHES["binary.stl"], lambda points: points + 1000)[0].vertices.min() > 999
    with pytest.raises(InputError, match="a.stl: a binary STL holds about 7 digits"):
        moved(tmp_path, "a.stl", MESHES["binary.stl"], lambda points: points + FAR)


@pytest.mark.parametrize("name", [name for name in MESHES if "gl" not in name] + ["wide.obj"])
def test_a_header_takes_the_space_of_the_new_positions(tmp_path, name):
    content = MESHES.get(name) or obj().encode("utf-16")
    for space in "RAS", "LPS", "RAS":
        new, old = moved(tmp_path, name, content, space=space)
        content = new.path.read_bytes()
        assert new.shape.space == space and content.replace(b"\0", b"").count(b"SPACE") == 1 and not new.warnings
        assert np.array_equal(new.vertices[new.faces], old.vertices[old.faces])
    assert b"SPACE" not in moved(tmp_path, "a.obj", obj(), space="LPS")[0].path.read_bytes()


RESPELLINGS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "tabs": lambda text: text.replace(" ", " \t").encode(),
    "blank rows": lambda text: text.replace("\n", " \n\n").encode(),
    "upper case": lambda text: text.upper().encode(),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ",").encode(),
}


@pytest.mark.parametrize("respelling", RESPELLINGS)
def test_respelled_text_files_give_the_same_shape(tmp_path, respelling):
    for name in "tube.obj", "text.ply", "text.stl", "tube.off", "text.pcd", "cloud.xyz", "cloud.pts", "cloud.csv":
        clean = read_file(write(tmp_path, name, EVERYTHING[name]))
        respelled = read_file(write(tmp_path, name, RESPELLINGS[respelling](clean.path.read_text())))
        assert np.array_equal(respelled.vertices, clean.vertices) and np.array_equal(respelled.faces, clean.faces), name
        assert not respelled.warnings


@pytest.mark.parametrize("name", [name for name in EVERYTHING if name not in ("tube.obj", "cloud.csv")])
def test_a_cut_off_file_is_refused(tmp_path, name):
    data = write(tmp_path, name, EVERYTHING[name]).read_bytes()
    with pytest.raises(InputError, match=f"{name}.*cut off"):
        read_file(write(tmp_path, name, data[: len(data) * 4 // 5 - 3]))


@pytest.mark.parametrize(
    "name, content, cause",
    [
        ("a.obj", b"", "empty"),
        ("a.ply", "version https://git-lfs.github.com/spec/v1\noid sha256:4d\n", "Git LFS"),
        ("a.x3d", "<X3D>", "format is unknown"),
        ("a.obj", "<html>Not found</html>\n", "no points"),
        ("a.obj", obj().encode() + bytes(4096), "null bytes"),
        ("a.ply", obj(), "not a PLY file"),
        ("a.ply", ply().replace(b"uchar label", b"byte label"), "line 17: the header line"),
        ("a.ply", ply().replace(b"\n4 1 2 8 7", b"\n4 1 2 18 7"), "line 39: .*vertex 18, which is out of range"),
        ("a.ply", ply().replace(b"\n1 0.381651", b"\n1 nan"), "line 20: vertex 1 is not finite"),
        ("a.ply", ply().replace(b"property uchar blue\n", b"property uchar blue\nproperty int more\n"), "header"),
        ("a.ply", ply("binary_little_endian").replace(b"vertex 18", b"vertex 2000000000"), "promises 2,000,000,000"),
        ("a.off", MESHES["tube.off"].replace("\n4 0 1 7 6", "\n4 0 1 7 -6"), "line 21: .*out of range"),
        ("a.off", "OFF\n2000000000 1 0\n0 0 0\n", "promises 2,000,000,000"),
        ("a.stl", bytes(80) + b"\xff" * 54, "promises 4,294,967,295"),
        ("a.stl", MESHES["text.stl"].replace("  vertex 0.61 0.23 0.37\n", "", 1), "line 2: .*3 vertices"),
        ("a.pcd", CLOUDS["binary.pcd"].replace(b"POINTS 18", b"POINTS 2000000000"), "promises 2,000,000,000"),
        ("a.npy", npy(VERTICES).replace(b"(18, 3), }       ", b"(2000000000, 3)} "), "promises"),
        ("a.npy", npy(np.array([{}])), "not plain numbers"),
        ("a.npy", npy(VERTICES[:, :2]), "shape"),
        ("a.xyz", "nan nan nan\n", "none of its points is finite"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_a_refusal_names_the_file_and_the_cause(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read_file(write(tmp_path, name, content))


def test_what_is_no_file_is_refused(tmp_path):
    (tmp_path / "folder.obj").mkdir()
    for name, cause in (
        ("folder.obj", "a folder"),
        ("missing.obj", "no such file"),
        ("x" * 300 + ".obj", "cannot be read"),
    ):
        with pytest.raises(InputError, match=cause):
            read_file(tmp_path / name)


@pytest.mark.parametrize("name", EVERYTHING)
def test_more_points_than_the_limit_are_refused(tmp_path, monkeypatch, name):
    monkeypatch.setattr(reading, "MOST_POINTS", 17)
    with pytest.raises(InputError, match="points, and the limit is 17"):
        read_file(write(tmp_path, name, EVERYTHING[name]))


UNDER_A_CAP = """
import resource, sys
from fitmesh.io.meshes import read_file
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**27, used + 2**27))
for path in sys.argv[1:]:
    try:
        read_file(path)
    except ValueError as refusal:
        print(refusal)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on memory")
def test_huge_files_are_refused_within_128_megabytes(tmp_path):
    cloud = "ply\nformat binary_little_endian 1.0\nelement vertex {}\n"
    cloud += "property float x\nproperty float y\nproperty float z\nend_header\n"
    files = {
        "a.ply": (cloud.format(50_000_001), 2**30, "50,000,001 points, and the limit is 50,000,000"),
        "b.ply": (cloud.format(40_000_000), 2**29, "not enough memory"),
        "c.npy": (npy(VERTICES).replace(b"(18, 3), }    ", b"(60000000, 3)}"), 2**31, "the limit is 50,000,000"),
        "d.pcd": ("FIELDS x y z\nPOINTS 60000000\nDATA binary\n", 2**30, "the limit is 50,000,000"),
        "e.stl": (bytes(80) + (20_000_000).to_bytes(4, "little"), 10**9 + 84, "the limit is 50,000,000"),
        "f.obj": ("v 0 0 0\n", 2**32, "the limit is 4,294,967,295"),
    }
    for name, (head, size, _) in files.items():
        with open(write(tmp_path, name, head), "ab") as sparse:
            sparse.truncate(size)
    done = subprocess.run([sys.executable, "-c", UNDER_A_CAP, *files], cwd=tmp_path, capture_output=True, text=True)
    messages = done.stdout.splitlines()
    assert [cause in message for (_, _, cause), message in zip(files.values(), messages)] == [True] * 6, done


@pytest.mark.parametrize("name", ["cloud.npy", "cloud.xyz", "cloud.csv"])
def test_points_that_are_not_finite_are_dropped_but_keep_their_numbers(tmp_path, name):
    holes = np.insert(VERTICES, [0, 5], [[np.nan] * 3, [1, np.inf, 3.4e38]], axis=0)
    text = "\n".join(" ,"["csv" in name].join(map(str, row)) for row in holes)
    file = read_file(write(tmp_path, name, npy(holes.reshape(4, 5, 3)) if "npy" in name else text))
    assert np.array_equal(file.shape.vertices, VERTICES) and np.array_equal(file.vertices[1], VERTICES[0])
    assert file.warnings == [f"{name}: 2 points with no finite position had to be dropped."]


def test_a_text_vtk_cloud_keeps_a_point_that_is_not_finite(tmp_path):
    head = "# vtk DataFile Version 4.2\ncloud\nASCII\nDATASET POLYDATA\nPOINTS 3 float\n"
    shifted = moved(tmp_path, "a.vtk", head + "0 0 0 nan nan nan 1 2 3\n", lambda points: points + 0.5)[0]
    assert shifted.path.read_text() == head + "0.5 0.5 0.5\nnan nan nan\n1.5 2.5 3.5\n"


def test_ply_strips_and_data_past_the_header(tmp_path):
    head = ply(polygons=[]).replace(
        b"end_header", b"element tristrips 1\nproperty list int int vertex_indices\nend_header"
    )
    assert read_file(write(tmp_path, "a.ply", head + b"8 0 1 2 3 -1 4 5 6\n")).faces.tolist() == [
        [0, 1, 2],
        [2, 1, 3],
        [4, 5, 6],
    ]
    assert "more data than its header" in read_file(write(tmp_path, "b.ply", ply() + b"3 0 1 2 7\n")).warnings[0]


@pytest.mark.parametrize("head", ["OFF 3 1 0", "OFF3 1 0", "# note\nNOFF\n\n3 1", "3 1 3"])
def test_off_headers(tmp_path, head):
    file = read_file(write(tmp_path, "a.off", f"{head}\n0 0 0 0 0 1\n1 0 0 0 0 1\n0 1 0 0 0 1\n3 0 1 2\n"))
    assert file.faces.tolist() == [[0, 1, 2]] and (file.normals() is not None) == ("NOFF" in head)


@pytest.mark.parametrize(
    "head, rest",
    [("NCSTOFF", "9 8 7 255 0 0 1 0.5 0.5"), ("NCOFF", "9 8 7 255 0 0 1"), ("CNOFF", "0 0 1 9 8 7 255")],
    ids=["MeshLab with a texture", "MeshLab", "Open3D"],
)
def test_off_colours_and_normals_in_either_order(tmp_path, head, rest):
    file = read_file(write(tmp_path, "a.off", f"{head}\n3 1 0\n0 0 0 {rest}\n1 0 0 {rest}\n0 1 0 {rest}\n3 0 1 2\n"))
    turned = read_file(write(tmp_path, "b.off", file.encode(file.vertices, np.tile([1.0, 0, 0], (3, 1)), None)))
    assert file.normals().values.tolist() == [[0, 0, 1]] * 3 and turned.normals().values.tolist() == [[1, 0, 0]] * 3
    assert np.array_equal(turned.paint().colours, as_colours(np.array([[9.0, 8, 7]] * 3)))
