import numpy as np

from fit_samples import sheet
from fitmesh.io.landmarks import point_list, specimens_in
from fitmesh.study.atlas_landmarks import atlas_landmarks
from fitmesh.study.landmark_tables import Placed
from fitmesh.visuals.summary_rows import Row
from io_samples import write

MEAN, POINTS = sheet(4), np.array([[0.1, 0, 0.2], [-0.2, 0, 0], [0.2, 0, -0.1]])


def test_landmarks_follow_a_corrected_fit_and_not_the_drift_that_all_fits_share(tmp_path):
    def row(name, status="ok", mirrored=False):
        return Row(name, "a.ply", f"{name}.ply", {}, status, "", {"mirrored": mirrored, "distance": {"mean": 0}})

    before = [*map(row, "abcd"), row("wrong", "poor"), row("lost", "poor")]
    placed = {one.name: Placed([one], point_list(POINTS + (one.status == "poor"), "")) for one in before}
    after, drifted = [*before[:4], row("wrong", mirrored=True)], MEAN.vertices + np.array([0.05, 0, 0])
    fits = {one.name: drifted * (-1 if one.mirrored else 1) for one in after}
    for name, data in atlas_landmarks(placed, after, MEAN, fits.__getitem__, True).items():
        write(tmp_path, name, data)
    table, tps = (specimens_in(tmp_path / name) for name in ("landmarks.csv", "landmarks.tps"))
    assert np.allclose(table["b"].values, POINTS, atol=1e-5) and np.allclose(table["lost"].values, POINTS + 1)
    assert np.allclose(table["wrong"].values, -POINTS, atol=1e-5) and tps["wrong"].mirrored and "lost" not in tps
    assert np.allclose(point_list(tmp_path / "mean_landmarks.csv", "").values, POINTS - (0.05, 0, 0), atol=1e-5)
