"""source=auto"""

from pathlib import Path

import pytest
from examples import bust

from fitmesh import InputError
from fitmesh.io.meshes.ply import new_ply
from fitmesh.study import most_typical
from fitmesh.study.job_list import Entry, JobList

AUTO = "source=auto", "target=scans", "output=out"


@pytest.fixture(autouse=True)
def scans(scratch, touch, monkeypatch):
    monkeypatch.setattr("fitmesh.geometry.likeness.POINTS", 200)
    touch("scans/broken.ply")
    vertices, faces = bust.mesh(bust.HEAD, 300)
    for name, length in ("a", 1), ("b", 2.2), ("c", 1.6):
        Path(f"scans/{name}.ply").write_bytes(new_ply(vertices * (1, length, 1), faces))


def test_the_most_typical_scan_is_fitted_to_all_and_stays_when_the_batch_resumes(plan):
    assert most_typical("scans") == Path("scans/c.ply")
    assert [Path(job.values["source"]).stem for job in plan(*AUTO).jobs] == ["c"] * 4
    JobList(Path("out")).write([Entry("b", "scans/a.ply", "scans/b.ply", {}, None)])
    assert Path(plan(*AUTO).jobs[0].values["source"]).stem == "a"


def test_only_a_scan_with_landmarks_of_its_own_can_carry_them(plan, touch):
    touch("marks/b.csv", "loose.csv")
    for given in "marks", "marks/b.csv":
        values = plan(*AUTO, f"source_landmarks={given}").jobs[0].values
        assert Path(values["source"]).stem == Path(values["source_landmarks"]).stem == "b"
    with pytest.raises(InputError, match="none has a list named like it"):
        plan(*AUTO, "source_landmarks=loose.csv")
    with pytest.raises(InputError, match="several scans"):
        plan(*AUTO, "target=scans/a.ply")
