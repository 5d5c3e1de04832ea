import csv

import numpy as np

from fitmesh.io.landmarks import point_list, specimens_in
from fitmesh.runs.carried import described
from fitmesh.study.landmark_tables import landmark_files
from fitmesh.visuals.summary_rows import Row
from io_samples import NAMES, POINTS, write

MIRROR = np.array([1, 1, -1])


def row(target, points=POINTS, names=NAMES, source="t", status="ok", mirrored=False, space="LPS"):
    marks = point_list(dict(zip(names, points)) if names else points, "")
    report = {"mirrored": mirrored, "landmarks": described(marks, marks.values, None, space)}
    return Row(f"{source}-{target}", f"{source}.ply", f"{target}.ply", {"source": source}, status, "", report)


def written(folder, *rows):
    files, notes, _ = landmark_files(folder, rows, {})
    for name, data in files.items():
        write(folder, name, data)
    return notes


def as_geomorph_reads(path):
    records = (record.splitlines() for record in path.read_text().split("LM3=")[1:])
    return {lines[5].removeprefix("ID="): np.loadtxt(lines[1:5]) for lines in records}


def hand(points):
    return np.sign(np.linalg.det(points[1:] - points[0]))


def test_the_tps_file_is_ready_for_procrustes_analysis_and_reads_back_as_it_was(tmp_path):
    notes = written(tmp_path, row("a"), row("b", POINTS * MIRROR, mirrored=True, space="RAS"), row("c", status="poor"))
    records = as_geomorph_reads(tmp_path / "landmarks.tps")
    assert list(records) == ["a", "b"] and hand(records["a"]) == hand(records["b"]) == hand(POINTS) != 0
    assert "Left out of landmarks.tps, since their fits are poor: c." in notes
    assert list(specimens_in(tmp_path / "landmarks.csv")) == ["a", "b", "c"]
    for name in "landmarks.tps", "landmarks.csv", "landmarks/b.csv", "slicer/b.mrk.json":
        b = point_list(tmp_path / name, "", "b.ply")
        assert np.allclose(b.values, POINTS * MIRROR) and b.system == "RAS" and b.mirrored and b.names == NAMES


def test_an_ordinary_study_has_no_further_columns(tmp_path):
    written(tmp_path, row("a"), row("b"))
    assert (tmp_path / "landmarks.csv").read_text().startswith("specimen,name,x,y,z\n")


def test_templates_of_both_sides_agree_on_each_specimens_side(tmp_path):
    fits = [
        row(target, POINTS * MIRROR**is_right, source=source, mirrored=is_right != (source == "right"), status=status)
        for source, statuses in [("left", ["ok", "ok", "poor"]), ("right", ["ok", "ok", "ok"])]
        for target, is_right, status in zip("abc", [False, True, False], statuses)
    ]
    written(tmp_path, *fits)
    assert [hand(points) for points in as_geomorph_reads(tmp_path / "landmarks.tps").values()] == [hand(POINTS)] * 3
    with open(tmp_path / "specimens.csv") as file:
        assert [line["mirrored"] for line in csv.DictReader(file)] == ["false", "true", "false"]


def test_templates_line_up_by_name_and_else_by_order(tmp_path):
    others = [
        ("u", NAMES[:0:-1], POINTS[:0:-1]),
        ("v", [*"abc"], POINTS[:3]),
        ("w", None, POINTS[:3]),
        ("x", None, POINTS),
    ]
    notes = written(tmp_path, row("a", POINTS[:3], NAMES[:3]), *(row("a", p, n, source) for source, n, p in others))
    found = point_list(tmp_path / "landmarks.csv", "")
    assert found.names == NAMES and np.allclose(found.values, POINTS)
    assert len(notes) == 1 and notes[0].startswith("The list of x.ply") and notes[0].endswith("Its runs are left out.")
