import numpy as np
import pytest
import trimesh
from examples import fox

from fitmesh import InputError
from fitmesh.io.meshes import read_file
from fitmesh.io.regions import read_weights
from fitmesh.visuals.scene import LANDMARK_COLOUR, SOURCE_COLOUR
from fitmesh.visuals.viewer import paint
from fitmesh.visuals.viewer.window import PANEL
from visuals.made_runs import share_of


@pytest.mark.parametrize("cloud", [False, True])
def test_a_stroke_is_saved_as_a_region_in_the_files_own_numbers(start, tmp_path, cloud):
    vertices, faces = fox.mesh(3000)
    scan, region = tmp_path / ("scan.npy" if cloud else "scan.ply"), tmp_path / "head.txt"
    if cloud:
        np.save(scan, vertices := np.vstack([np.full((500, 3), np.nan), vertices]))
    else:
        trimesh.Trimesh(vertices, faces, process=False).export(scan)
    desk = start("-m", "fitmesh", "paint", scan, region)
    rows, columns = np.nonzero((desk.see(lambda _, shapes: share_of(shapes, SOURCE_COLOUR) > 0.01) < 250).any(axis=2))
    y = int(np.interp(0.28, (0, 1), (rows.min(), rows.max())))
    x = PANEL + int(np.median(columns[rows == y]))

    def weights():
        return read_weights(region, "", len(vertices)) if region.exists() else np.zeros(0)

    def painted():
        return np.flatnonzero(weights() == 1)

    desk.act(f"mousemove --window {{}} {x - 60} {y} mousedown 1 mousemove --window {{}} {x + 60} {y} mouseup 1")
    desk.see(lambda _, shapes: share_of(shapes, LANDMARK_COLOUR) > 0.003)
    stroke = painted()
    assert vertices[stroke, 1].min() > 0.6 and np.ptp(vertices[stroke, 0]) > 0.15
    desk.act("key e")
    desk.click(x, y)
    desk.until(lambda: 0 < len(painted()) < len(stroke))
    desk.act("key BackSpace")
    desk.until(lambda: len(painted()) == len(stroke))
    desk.act("key b key s key Down key Down")
    desk.click(x, y)
    desk.until(lambda: len(painted()) < len(stroke))
    assert 0.8 in weights() and ((weights() > 0.8) & (weights() < 1)).any()
    desk.act("key Return")
    assert f"Saved {np.count_nonzero(weights())} vertices" in desk.ended()


def test_another_file_is_not_painted_over(tmp_path):
    np.save(tmp_path / "a.npy", np.eye(3))
    (tmp_path / "mine.txt").write_text("# My notes\n1\n")
    with pytest.raises(InputError, match="mine.txt: it exists"):
        paint(read_file(tmp_path / "a.npy"), tmp_path / "mine.txt")
