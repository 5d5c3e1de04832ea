import io
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from fitmesh.geometry.shape import Shape
from fitmesh.io.heat import RAMP
from fitmesh.visuals.drawing import GOOD, POOR
from fitmesh.visuals.preview import thumbnail
from fitmesh.visuals.scene import FIT_COLOUR, TARGET_COLOUR
from fitmesh.visuals.write import write_visuals
from visuals.made_runs import fox_run, made_run, moved, share_of, sheet


@pytest.fixture
def preview(tmp_path):
    def written(run):
        write_visuals(run, tmp_path, "default")
        assert sorted(path.name for path in tmp_path.iterdir()) == ["preview.png", "report.html"]
        Image.open(tmp_path / "preview.png").verify()
        return np.asarray(Image.open(tmp_path / "preview.png"))

    return written


def columns(picture):
    """Before, after, distance and stretch, without the text above and the keys below."""
    return np.array_split(picture[190:-100], 4, axis=1)


def test_a_good_fit_looks_good(preview):
    picture = preview(fox_run())
    before, after, distance, _ = columns(picture)
    assert (picture[:70] == GOOD).all(axis=2).sum() > 2000
    assert share_of(before, TARGET_COLOUR) > 0.02
    assert share_of(after, FIT_COLOUR) > 0.1 and share_of(after, TARGET_COLOUR) < 0.002
    assert share_of(distance, RAMP[0]) > 0.1 and share_of(distance, RAMP[-1]) == 0


def test_a_poor_fit_looks_poor(preview):
    picture = preview(fox_run(poor=True))
    _, after, distance, _ = columns(picture)
    assert (picture[:70] == POOR).all(axis=2).sum() > 2000
    assert share_of(picture[70:100], POOR) > 0.005  # The reason.
    assert share_of(after, TARGET_COLOUR) > 0.01
    assert share_of(distance, RAMP[-1]) > 0.05


def test_a_cloud_shows_as_points_on_the_fit(preview):
    _, after, _, _ = columns(preview(fox_run(cloud=True)))
    assert share_of(after, TARGET_COLOUR) > 0.005 and share_of(after, FIT_COLOUR) > 0.1


Z_UP, ANY_WAY = Rotation.from_euler("x", 90, degrees=True), Rotation.from_rotvec((2, -1, 0.7))


@pytest.mark.parametrize(
    "source, target",
    [
        (lambda points: 1e-3 * points, lambda points: 1e3 * points + 1e9),
        (Z_UP.apply, Z_UP.apply),
        (lambda points: points + 1e6, lambda points: 1e-4 * ANY_WAY.apply(points)),
    ],
    ids=["units and a far origin", "z up", "a turned target"],
)
def test_the_pictures_are_the_same_in_any_frame(preview, source, target):
    run = fox_run(poor=True)
    plain, other = (columns(preview(one)) for one in (moved(run), moved(run, source, target)))
    for first, second in zip(plain, other):
        assert np.mean(np.abs(first.astype(int) - second) > 20) < 1e-3


@pytest.mark.parametrize("side", [2, 20])
def test_a_flat_sheet_fills_its_picture(preview, side):
    flat = sheet(side)
    _, after, _, _ = columns(preview(made_run(flat, flat, flat.vertices)))
    assert share_of(after, FIT_COLOUR) > 0.3


def test_a_collapsed_fit_with_endless_warnings_and_odd_names_still_gives_a_picture(preview):
    flat, name = sheet(3), "扫描 \udcff\n" + "é" * 300
    run = made_run(flat, Shape(flat.vertices, name=name), 0 * flat.vertices + 1e-30, warnings=[name] * 50)
    assert len(preview(run)) < 1200


def test_the_animation_goes_from_the_source_to_the_verdict(tmp_path):
    write_visuals(fox_run(), tmp_path, "animation")
    with Image.open(tmp_path / "animation.gif") as animation:
        first = np.asarray(animation.convert("RGB"))
        animation.seek(animation.n_frames - 1)
        last = np.asarray(animation.convert("RGB"))
        assert animation.n_frames > 20
    assert share_of(first, TARGET_COLOUR) > 10 * share_of(last, TARGET_COLOUR)
    assert share_of(last[:44], GOOD) > 0.03 > share_of(first[:44], GOOD)


def test_a_thumbnail_tells_a_poor_fit_from_a_good_one():
    good, poor = (np.asarray(Image.open(io.BytesIO(thumbnail(fox_run(poor), 96)))) for poor in (False, True))
    assert good.shape == (96, 96, 3)
    assert share_of(poor, RAMP[-1]) > 0.02 and share_of(good, RAMP[-1]) == 0


def test_pictures_need_no_heavy_library():
    check = "import sys, fitmesh.visuals.write, fitmesh.visuals.viewer; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", check], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "open3d", "matplotlib", "trimesh", "hydra"} & set(loaded)
