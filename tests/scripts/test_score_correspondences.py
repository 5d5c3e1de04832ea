import numpy as np
import pytest
import trimesh
from examples import fox
from score_correspondences import collection, geodesic_error, main

from fit_samples import sheet


def write_collection(folder, first=1):
    """Two poses, the second with its vertices in another order."""
    (vertices, faces), marks = fox.mesh(1500), np.arange(0, 1400, 7)
    for part in "off", "corres":
        (folder / part).mkdir()
    for name, amount, order in ("a", 0, np.arange(len(vertices))), ("b", 0.5, np.arange(len(vertices))[::-1]):
        mesh = trimesh.Trimesh(fox.posed(vertices, "walking", amount)[order], order[faces], process=False)
        mesh.export(folder / "off" / f"{name}.off")
        np.savetxt(folder / "corres" / f"{name}.vts", order[marks] + first, "%d")


def test_the_error_is_a_distance_along_the_surface_over_the_root_of_the_area():
    square = trimesh.Trimesh(5 * sheet(10).vertices, sheet(10).faces, process=False)
    assert geodesic_error(square, np.array([0, 11]), square.vertices[[2, 11]] + 0.01) == pytest.approx(10)


def test_a_collection_is_scored(tmp_path, capsys):
    write_collection(tmp_path)
    main([str(tmp_path), "--pairs", "1", "--turn"])
    lines = capsys.readouterr().out.splitlines()
    assert float(lines[1].split()[1].rstrip(",")) < 0.7 and lines[-1] == "poor on 0 of 1 right fits"


def test_vertices_that_are_counted_from_0_are_refused(tmp_path):
    write_collection(tmp_path, first=0)
    with pytest.raises(SystemExit, match=r"a\.vts: its numbers must lie from 1"):
        collection(tmp_path, "")
