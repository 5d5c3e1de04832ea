import shlex

import numpy as np
import pytest
import trimesh
from examples import fox

from fitmesh.errors import InputError
from fitmesh.geometry.shape import Shape
from fitmesh.io.inputs import read_source, read_target
from fitmesh.visuals.drawing import POOR
from fitmesh.visuals.scene import SOURCE_COLOUR, TARGET_COLOUR
from fitmesh.visuals.viewer import pick
from fitmesh.visuals.viewer.pairs import Pair, read_pairs, write_pairs
from fitmesh.visuals.viewer.window import PANEL
from visuals.made_runs import fox_run, share_of


def paws_and_bellies(desk):
    """Where the right paw, which sticks out furthest, and the belly are in each half of the window."""
    shapes = desk.see(lambda _, shapes: min(share_of(shapes, SOURCE_COLOUR), share_of(shapes, TARGET_COLOUR)) > 0.01)
    found, half = [], shapes.shape[1] // 2
    for left in (0, half):
        rows, columns = np.nonzero((shapes[:, left : left + half] < 250).any(axis=2))
        paw, belly = columns < columns.min() + 25, rows == int(np.interp(0.66, (0, 1), (rows.min(), rows.max())))
        found.append([(PANEL + left + int(np.median(columns[on])), int(np.median(rows[on]))) for on in (paw, belly)])
    return list(zip(*found))


def saved_rows(desk, table, count):
    desk.until(lambda: table.exists() and len(table.read_text().splitlines()) == 1 + count)


@pytest.mark.parametrize("cloud", [False, True])
def test_clicks_on_the_same_spots_give_a_file_that_a_fit_reads(start, tmp_path, cloud):
    def far(points):
        return 1000 * points + 5e6

    vertices, faces = fox.mesh(1500)
    source, target, table = tmp_path / "fox.obj", tmp_path / ("scan.npy" if cloud else "scan.obj"), tmp_path / "é.csv"
    trimesh.Trimesh(vertices, faces, process=False).export(source)
    if cloud:
        np.save(target, far(trimesh.remesh.subdivide(*trimesh.remesh.subdivide(vertices, faces))[0]))
    else:
        trimesh.Trimesh(far(vertices[::-1]), len(vertices) - 1 - faces, process=False).export(target)
    desk = start("-m", "fitmesh", "pick", source, target, table)
    paws, bellies = paws_and_bellies(desk)
    desk.click(PANEL + 3, 3)  # Beside the shape.
    for x, y in (*paws, *bellies[::-1], *paws):
        desk.click(x, y)
    saved_rows(desk, table, 3)
    desk.act("key BackSpace")
    saved_rows(desk, table, 2)
    desk.act("key c")
    for x, y in (*bellies, *((x + 30, y) for x, y in bellies), bellies[1]):
        desk.click(x, y)
    saved_rows(desk, table, 5)
    desk.act("key BackSpace")
    saved_rows(desk, table, 4)
    desk.act("key c key Return")
    assert "3 pairs" in desk.ended()

    landmarks = read_target(target, read_source(source), False, table, None, None).landmarks
    paw, belly, *_ = spots = landmarks.on(vertices)
    assert landmarks.labels == ["pair 1", "pair 2", "curve 3"] and not landmarks.curves[0].closed
    assert np.linalg.norm(far(spots) - landmarks.points, axis=1).max() < 40
    assert paw[0] < -0.28 and belly[2] > 0.07  # The belly, and not the back behind it.


def test_a_poor_run_is_mended_from_its_own_landmarks(start, save):
    folder = save(fox_run(poor=True), "my run")
    desk = start("-m", "fitmesh", "view", folder)
    desk.act("key p")
    paws, bellies = paws_and_bellies(desk)
    for x, y in bellies:
        desk.click(x, y)
    saved_rows(desk, folder / "picked.csv", 4)
    desk.act("mousemove --window {{}} {} {} key x".format(*paws[0]))
    saved_rows(desk, folder / "picked.csv", 3)
    desk.act("key Return")
    desk.see(lambda panel, _: share_of(panel[:45], POOR) > 0.05)
    desk.act("key q")
    assert f"landmarks={folder / 'picked.csv'}" in shlex.split(desk.ended())
    assert [pair.name for pair in read_pairs(folder / "picked.csv", 1500)] == ["nose", "tail tip", "pair 4"]


def test_pairs_come_back_as_they_were_written(tmp_path):
    write_pairs(tmp_path / "new" / "a.csv", pairs := [Pair('鼻, "tip"\nof it', (7,), ((1e6 + 1e-7, -0.1, 3),))])
    assert read_pairs(tmp_path / "new" / "a.csv", 8) == pairs


@pytest.mark.parametrize(
    "content",
    [b"source_vertex,target_vertex\n1,2\n", b"name,source_vertex,x,y,z\na,9999,0,0,0\n", b"\xff\x00", b"a,b,c,d,e\n"],
)
def test_a_file_that_picking_would_damage_is_refused_and_kept(tmp_path, content):
    (tmp_path / "mine.csv").write_bytes(content)
    shape = Shape(np.eye(3), np.array([(0, 1, 2)]))
    with pytest.raises(InputError, match="mine.csv.*another file"):
        pick(shape, shape, tmp_path / "mine.csv")
    assert (tmp_path / "mine.csv").read_bytes() == content
