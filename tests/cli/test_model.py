"""An atlas as the model of a batch."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest

from fitmesh.api import Fitter
from fitmesh.io.landmarks import point_list, specimens_in
from fitmesh.study import build_atlas, load_model
from quick_fits import STORED

BATCH = "model=study/atlas", "target=heads/s1*", "output=out", "visuals=none", "threads=1"


@pytest.fixture(autouse=True)
def stored(scratch, in_process):
    shutil.copytree(STORED / "6b2cf5a", ".", dirs_exist_ok=True)


def table(path):
    with open(path, encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_an_atlas_brings_its_mean_and_its_landmarks_and_the_batch_gathers_the_weights(command, plan):
    model = build_atlas("study", rounds=0).model
    assert table("study/atlas/landmarks.csv")[0].keys() == table("study/landmarks.csv")[0].keys()
    assert command(*BATCH).status == 0
    (row,), own = table("out/weights.csv"), model.scores[0] / np.sqrt(model.variances)
    assert list(row) == ["run", "PC1", "PC2", "PC3"] and float(row["PC1"]) == pytest.approx(own[0], abs=0.2)
    found, before = point_list("out/landmarks.csv", ""), specimens_in(Path("study/landmarks.csv"))["s1"]
    assert found.names == before.names and np.linalg.norm(found.values - before.values, axis=1).mean() < 4
    assert all(0 < float(line["uncertainty"]) < 15 for line in table("out/landmark_uncertainty.csv"))
    assert "1 done before" in command(*BATCH).out
    assert plan(*BATCH, "source=head.ply").jobs[0].values["source_landmarks"] is None  # They lie on the mean.


def test_an_older_atlas_serves_and_one_of_another_template_is_refused(command):
    Fitter(model="study"), Fitter("head.ply", model=load_model("study"))
    ending = command(*BATCH, "source=fox.obj")
    assert ending.status == 2 and "study/atlas: this atlas was not made with the vertices of fox.obj" in ending.err
    assert "nowhere" in command(*BATCH, "source=head.ply", "model=nowhere").err
    assert "nowhere" in command(*BATCH, "model=nowhere").err


def test_a_table_may_name_the_source_of_a_model_that_is_no_atlas(plan):
    Path("jobs.csv").write_text("source,target\nhead.ply,heads/s1.ply\n")
    assert not plan("jobs=jobs.csv", "model=heads").jobs[0].refusal
