import numpy as np
import pytest

from fitmesh.errors import InputError
from fitmesh.io.heat import RAMP
from fitmesh.visuals.drawing import GOOD, POOR
from fitmesh.visuals.scene import FIT_COLOUR, LANDMARK_COLOUR, SOURCE_COLOUR, TARGET_COLOUR
from fitmesh.visuals.viewer.browsing import worst_first
from visuals.made_runs import fox_run, share_of


def shows(colour, least=0.002):
    return lambda _, shapes: share_of(shapes[::2, ::2], colour) > least


def lacks(colour):
    return lambda _, shapes: share_of(shapes[::2, ::2], colour) < 1e-4


def says(colour):
    return lambda panel, _: (panel[:45] == colour).all(axis=2).sum() > 1000


def same(picture):
    return lambda _, shapes: np.array_equal(shapes, picture)


def test_keys_switch_the_parts_and_the_heat_maps(start, save):
    desk = start("-m", "fitmesh", "view", save(fox_run(poor=True)))
    desk.see(says(POOR))
    desk.see(shows(RAMP[-1]))
    desk.see(shows(LANDMARK_COLOUR, 1e-4))
    for key, expected in [
        ("e", [lacks(RAMP[-1]), shows(RAMP[0])]),
        ("e", [shows(FIT_COLOUR), shows(TARGET_COLOUR)]),
        ("t", [lacks(TARGET_COLOUR)]),
        ("l", [lacks(LANDMARK_COLOUR)]),
        ("f", [lambda _, shapes: (shapes == 255).all()]),
        ("s", [shows(SOURCE_COLOUR)]),
        ("d", [shows(RAMP[-1])]),
    ]:
        desk.act(f"key {key}")
        for condition in expected:
            desk.see(condition)
    desk.act("key q")
    desk.ended()


def test_the_fit_plays_and_the_view_follows_the_mouse_and_the_window(start, save):
    desk = start("-m", "fitmesh", "view", save(fox_run()))
    home = desk.see(shows(RAMP[0]))
    desk.act("key Left Left Left Left Left")
    desk.see(shows(TARGET_COLOUR, 0.03))
    desk.act("key space")
    desk.see(same(home))
    for gesture in ("mousedown 1 mousemove_relative 150 0 mouseup 1", "mousedown 3 mousemove_relative 0 90 mouseup 3"):
        desk.act(gesture)
        desk.see(lambda _, shapes: np.mean(shapes != home) > 0.05)
        desk.act("key r")
        desk.see(same(home))
    desk.act("click 5 click 5")
    desk.see(lambda _, shapes: 0.5 < np.mean(shapes < 255) / np.mean(home < 255) < 0.65)
    desk.act("key r windowsize {} 900 400")
    desk.see(lambda panel, shapes: says(GOOD)(panel, shapes) and 0.2 < (shapes < 255).sum() / (home < 255).sum() < 0.3)
    desk.act("mousemove --window {} 500 100 key Escape")
    desk.ended()


def test_a_sweep_is_walked_worst_first_and_past_a_damaged_run(start, save, tmp_path):
    save(fox_run(), "a")
    save(fox_run(poor=True, cloud=True), "b")
    (save(fox_run(), "c") / "run.npz").write_bytes(b"cut off")
    desk = start("-m", "fitmesh", "view", tmp_path)
    desk.see(says(POOR))
    desk.act("key Down")
    desk.see(says(GOOD))
    desk.act("key Down space p")
    desk.see(lambda panel, shapes: (shapes == 255).all() and share_of(panel[:150], POOR) > 0.005)
    desk.act("key Up q")
    assert [line[:6] + line[-7:] for line in desk.ended().splitlines()] == ["1 of 3 (poor)", *["2 of 3/a (ok)"] * 2]


def test_runs_are_found_at_any_depth_and_sorted_by_verdict_then_distance(save, tmp_path):
    for name, status, mean in [("near", "ok", 1), ("x/far", "ok", 5), ("poor", "poor", 0.1), (".staging", "poor", 9)]:
        run = fox_run(target=f"{name}.ply")
        run.fit.report["status"], run.fit.report["distance"]["mean"] = status, mean
        save(run, name)
    assert [folder.name for folder in worst_first(tmp_path)] == ["poor", "far", "near"]


def test_in_a_sweep_a_close_but_distorted_fit_is_the_worse(save, tmp_path):
    for name, distance, stretch in ("soft", 1e-4, 0.3), ("stiff", 2e-4, 0.03):
        run = fox_run()
        run.fit.report["distance"]["mean"], run.fit.report["stretch"]["mean"] = distance, stretch
        save(run, name)
    assert [folder.name for folder in worst_first(tmp_path)] == ["soft", "stiff"]


@pytest.mark.parametrize("name, cause", [(".", "no finished run"), ("missing", "no such folder")])
def test_a_folder_without_runs_is_refused(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        worst_first(tmp_path / name)


def test_the_viewer_outlives_its_pipe(start, save, tmp_path):
    save(fox_run(), "a")
    save(fox_run(), "b")
    desk = start("-m", "fitmesh", "view", tmp_path)
    desk.program.stdout.close()
    desk.act("key Down q")
    assert desk.program.wait(90) == 0
