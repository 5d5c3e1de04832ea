"""What real scanners and exporters write."""

import numpy as np
import pytest

from fitmesh import InputError
from fitmesh.geometry.surface import area_vectors
from fitmesh.io.inputs import read_source
from fitmesh.io.meshes import read_file
from io_samples import TRIANGLES, VERTICES, stl, tube, write


def as_obj(vertices, faces):
    return "".join(f"v {x} {y} {z}\n" for x, y, z in vertices) + "".join(
        "f " + " ".join(f"{k + 1}" for k in face) + "\n" for face in faces
    )


def test_a_scan_loses_a_vertex_that_is_not_finite_and_a_source_is_refused(tmp_path):
    path = write(tmp_path, "a.obj", as_obj(np.vstack([[np.nan] * 3, VERTICES[1:]]), TRIANGLES))
    scan = read_file(path, is_scan=True)
    assert np.allclose(scan.shape.vertices[scan.shape.faces], VERTICES[TRIANGLES[(TRIANGLES > 0).all(axis=1)]])
    assert "1 point with no finite position" in scan.warnings[0]
    with pytest.raises(InputError, match="line 1: vertex 0 is not finite"):
        read_source(path)


def test_a_depth_cameras_zeros_are_dropped_and_a_true_origin_is_kept(tmp_path):
    vertices, _, faces, *_ = tube(20, 20)
    spoiled = vertices + 50
    spoiled[::33] = 0
    scan = read_file(write(tmp_path, "a.obj", as_obj(spoiled, faces)), is_scan=True)
    assert scan.shape.vertices.min() > 40 and "at 0,0,0" in scan.warnings[0]
    soup = (VERTICES - VERTICES[7])[TRIANGLES].reshape(-1, 3)
    whole = read_file(write(tmp_path, "b.obj", as_obj(soup, np.arange(len(soup)).reshape(-1, 3))), is_scan=True)
    assert len(whole.shape.faces) == len(TRIANGLES) and not whole.warnings


@pytest.mark.parametrize("first", range(6))
def test_a_concave_polygon_has_no_flipped_triangle(tmp_path, first):
    corners = np.array([[0, 0, 0], [3, 0, 0], [3, 1, 0], [1, 1, 0], [1, 3, 0], [0, 3, 0]])
    file = read_file(write(tmp_path, "a.obj", as_obj(corners, [np.roll(np.arange(6), first)])))
    areas = area_vectors(file.vertices, file.faces)[:, 2]
    assert len(areas) == 4 and areas.min() >= 0 and areas.sum() == pytest.approx(5)
    assert (file.numbered_faces[:, 0] == np.roll(np.arange(6), first)[0]).all()


def test_an_stl_needs_no_endsolid_but_whole_facets(tmp_path):
    text = write(tmp_path, "a.stl", stl(binary=False)).read_text()
    text = text[: text.rindex("endsolid")]
    assert len(read_file(write(tmp_path, "a.stl", text)).faces) == len(TRIANGLES)
    with pytest.raises(InputError, match="within a facet"):
        read_file(write(tmp_path, "a.stl", text[:-30]))


@pytest.mark.parametrize("header", ["intensity,px,py,pz", "time,easting,northing,height", "label,a1,b1,c1"])
def test_position_columns_are_found_by_their_headings(tmp_path, header):
    text = "".join(f"0.{k + 1},{x},{y},{z}\n" for k, (x, y, z) in enumerate(VERTICES))
    file = read_file(write(tmp_path, "a.csv", f"{header}\n{text}"))
    assert np.allclose(file.vertices, VERTICES) and bool(file.warnings) == header.startswith("label")


def test_rows_of_a_text_ply_may_have_surplus_values(tmp_path):
    head = "ply\nformat ascii 1.0\nelement vertex 3\n" + "".join(f"property float {axis}\n" for axis in "xyz")
    head += "element face 1\nproperty list uchar int vertex_indices\nend_header\n"
    file = read_file(write(tmp_path, "a.ply", head + "1 0 0 9\n0 1 0 9\n0 0 1 9\n3 0 1 2 255 0 0\n"))
    assert np.array_equal(file.vertices, np.eye(3)) and file.faces.tolist() == [[0, 1, 2]]
