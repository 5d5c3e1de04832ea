"""`label` chooses the target from the command, in batches and from Python."""

from pathlib import Path

import pytest

from fitmesh import InputError
from fitmesh.api import Fitter
from fitmesh.cli import subcommands
from fitmesh.runs.folder import load_run
from label_maps import ball, off_the_ball, two_balls, write_nifti, write_nrrd, write_segments
from quick_fits import quick_fits  # noqa: F401

for library in "nibabel", "nrrd", "skimage":
    pytest.importorskip(library)

FIT = "source=fox.obj", "visuals=none"


@pytest.fixture(autouse=True)
def maps(scratch, write_fox, quick_fits, in_process):  # noqa: F811
    write_fox("fox.obj")
    Path("ct").mkdir()
    write_segments(Path("ct/a.seg.nrrd"), two_balls(), [("Fémur, left (2)", 0, 1), ("Patella", 0, 2)])
    write_nifti(Path("ct/b.nii.gz"), two_balls())


def label_in(run):
    target = load_run(Path(run)).target
    vertices = target.vertices * ([-1, -1, 1] if target.space == "RAS" else 1)
    return next(label for label in (1, 2) if off_the_ball(vertices, label).max() < 0.7)


def test_each_label_has_its_own_default_folder_and_a_run_repeats_with_its_label(command):
    for label in "Fémur, left (2)", "2":
        assert command(*FIT, "target=ct/a.seg.nrrd", f"label={label}").status == 0
    assert command("config=fits/fox-to-a-Fémur-left-2", "output=again").status == 0
    assert [*map(label_in, ("fits/fox-to-a-Fémur-left-2", "fits/fox-to-a-2", "again"))] == [1, 2, 1]


def test_a_batch_leaves_out_the_segmented_image_and_fits_again_for_another_label(command, quick_fits):  # noqa: F811
    write_nrrd("ct/a.nrrd", ball(1) * 1000.5)
    for label in 1, 1, 2:
        assert command(*FIT, "target=ct", f"label={label}", "output=out").status == 0
        assert label_in("out/a") == label_in("out/b") == label
    assert len(quick_fits) == 4
    assert ["SPACE=RAS" in Path(f"out/{name}/fitted.obj").read_text() for name in "ab"] == [False, True]


def test_a_mesh_is_the_scan_where_its_images_lie_beside_it(plan, touch):
    touch("ct/a.ply", "ct/a.nii.gz", "ct/b.csv")
    assert [Path(job.values["target"]).name for job in plan(*FIT, "target=ct").jobs] == ["a.ply", "b.nii.gz"]


def test_labels_can_be_swept_or_stand_in_a_table(command):
    assert command("-m", *FIT, "target=ct/b.nii.gz", "label=1,2").status == 0
    assert [label_in(f"fits/fox-to-b-sweep/b_label={label}") for label in (1, 2)] == [1, 2]
    Path("jobs.csv").write_text("target,label,output\nct/a.seg.nrrd,Patella,x\nct/b.nii.gz,1,y\nct/b.nii.gz,7,z\n")
    ending = command(*FIT, "jobs=jobs.csv", "output=out")
    assert ending.status == 1 and "no voxel has the label 7" in ending.out + ending.err
    assert [label_in("out/x"), label_in("out/y")] == [2, 1]


def test_python_takes_a_label_for_all_fits_or_for_one():
    fitter = Fitter("fox.obj", label=2, visuals="none")
    fitter.fit("ct/b.nii.gz", output="x")
    fitter.fit("ct/b.nii.gz", label=1, output="y")
    assert [label_in("x"), label_in("y"), load_run(Path("y")).config["label"]] == [2, 1, 1]
    assert "label was not used" in fitter.fit("fox.obj").report["warnings"][-1]
    for label in 1.5, True, [], "":
        with pytest.raises(InputError, match="label"):
            fitter.fit("ct/b.nii.gz", label=label)


def test_landmarks_are_picked_on_the_chosen_label(command, monkeypatch):
    shown = []
    monkeypatch.setattr(subcommands, "pick", lambda source, target, csv: shown.append(target))
    assert command("pick", "fox.obj", "ct/a.seg.nrrd", "label=Patella").status == 0
    assert off_the_ball(shown[0].vertices, 2).max() < 0.7
