"""No command costs the user a file."""

from pathlib import Path

import pytest

from fitmesh.runs.folder import load_run
from io_samples import tree
from quick_fits import quick_fits  # noqa: F401

pytestmark = pytest.mark.usefixtures("studio", "in_process", "quick_fits")
BATCH = "source=fox.obj", "target=scans", "output=out", "visuals=none"


@pytest.mark.parametrize(
    "name", ["summary.html", "summary.csv", "mean_shape.ply", "stacked_vertices.npy", "landmarks.csv"]
)
def test_a_batch_refuses_before_it_fits(command, touch, name):
    touch(f"out/{name}")
    Path("marks.txt").write_text("0\n100\n200\n")
    ending = command(*BATCH, "source_landmarks=marks.txt")
    assert ending.status == 2 and name in ending.err and tree(Path("out")) == {name: b"1 2 3\n"}


def test_a_mesh_called_fitted_makes_no_folder_ours(command, touch):
    touch("out/fitted.obj", "out/config.yaml")
    before = tree(Path("out"))
    assert "fitted.obj: the result would overwrite it" in command(*BATCH, "target=scans/a.obj").err
    assert tree(Path("out")) == before


def test_apply_replaces_only_its_own_result(command):
    command(*BATCH, "target=scans/a.obj")
    for name, text in (
        ("a.csv", "nose,0,0.7,0.2"),
        ("b.csv", "nose,0,0.3,-0.3"),
        ("a.xyz", "0 0 1"),
        ("b.xyz", "0 1 0"),
    ):
        Path(name).write_text(text + "\n")
    for first, second in ("a.csv", "b.csv"), ("a.xyz", "b.xyz"), ("a.csv", "out/config.yaml"):
        before = Path(second).read_bytes()
        ending = command("apply", "out", first, second)
        assert ending.status == 2 and f"{Path(second)}: th" in ending.err and Path(second).read_bytes() == before
    assert [command("apply", "out", "a.csv", "moved.csv").status for _ in range(2)] == [0, 0]


@pytest.mark.parametrize(
    "target, folder, run", [("{}/scans/a.obj", "fox-to-a", "."), ("{}/scans", "fox-to-scans", "a")]
)
def test_the_fit_of_other_files_is_set_aside(command, write_fox, target, folder, run):
    for subject, scale in ("s01", 1), ("s02", 2):
        write_fox(f"{subject}/scans/a.obj", scale=scale)
    endings = [command("source=fox.obj", "target=" + target.format(s), "visuals=none") for s in ("s01", "s02", "s02")]
    newest, aside = sorted(Path("fits").iterdir())
    assert newest.name == folder and [f"set aside  {aside}" in ending.out for ending in endings] == [False, True, False]
    assert [Path(load_run(place / run).config["target"]).parts[-3] for place in (aside, newest)] == ["s01", "s02"]
