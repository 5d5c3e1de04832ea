import json

import numpy as np
import pytest

from fit_samples import joined, sheet
from fitmesh import Curve, InputError
from fitmesh.geometry.curves import gaps
from fitmesh.geometry.shape import Shape
from fitmesh.io.inputs import read_source, read_target
from fitmesh.visuals.viewer.pairs import pairs_of, read_pairs, write_pairs
from io_samples import write

SHEET, RAS = sheet(10), np.array([-1, -1, 1])


def ring(count, start=0.0, way=1):
    angles = start + way * np.arange(count) * 2 * np.pi / count
    return np.c_[0.1 + 0.3 * np.cos(angles), 0 * angles, 0.3 * np.sin(angles)]


def line(count):
    return np.linspace((-0.4, 0, 0.4), (0.2, 0, 0.45), count)


def markup(kind, label, points, system="LPS", **more):
    placed = points * (RAS if system == "RAS" else 1)
    controls = [{"label": f"{label}-{k}", "position": at} for k, at in enumerate(placed.tolist(), 1)]
    return {"type": kind, "coordinateSystem": system, "controlPoints": controls, **more}


def paired(folder, own, other, source=SHEET, pairs=None):
    files = [
        write(folder, name, json.dumps({"markups": side})) if isinstance(side, list) else side
        for name, side in (("a.mrk.json", own), ("b.mrk.json", other))
    ]
    mesh = source.vertices, source.faces
    scan = read_target(mesh, read_source(mesh), False, pairs, *files)
    return scan.landmarks, scan.warnings


def worst(marks):
    return gaps(marks.on(SHEET.vertices), marks.points, marks.curves).max()


def test_curves_pair_by_name_beside_points_whatever_their_counts_directions_and_systems(tmp_path):
    dot = markup("Fiducial", "F", line(2))
    own = [markup("ClosedCurve", "lid", ring(9)), dot, markup("Curve", "x", line(3), name="Lip")]
    other = [markup("Curve", "lip", line(5)[::-1], "RAS"), markup("Curve", "brow", line(2)), dot]
    marks, warnings = paired(tmp_path, own, [*other, markup("ClosedCurve", "lid", ring(14, 2, -1))])
    assert marks.labels == ["F-1", "F-2", "lid", "Lip"] and [curve.closed for curve in marks.curves] == [True, False]
    assert worst(marks) < 2e-3 and warnings == ["Left out, since only one list has them: the curves 'brow'."]


def test_curves_with_other_names_pair_by_order(tmp_path):
    marks, warnings = paired(tmp_path, [markup("Curve", "OC", line(3))], [markup("Curve", "OC_1", line(4))])
    assert marks.labels == ["OC"] and not warnings


def test_a_curve_beside_a_list_of_points_is_its_control_points(tmp_path):
    marks, _ = paired(tmp_path, [markup("ClosedCurve", "lid", ring(5))], ring(5))
    assert not marks.curves and np.allclose(marks.points, ring(5))


def test_undefined_and_repeated_control_points_are_skipped(tmp_path):
    points = np.vstack([ring(9)[[0, 0]], [[np.nan] * 3], ring(9)[1:], ring(9)[:1]])
    short = {"lip": Curve(line(1))}
    marks, warnings = paired(tmp_path, {"a": Curve(points, True)} | short, {"a": Curve(ring(12), True)} | short)
    assert worst(marks) < 2e-3 and marks.labels == ["a"] and "too few" in warnings[0]


@pytest.mark.parametrize(
    "other, cause",
    [
        ([markup("Curve", "lid", ring(5))], "a.mrk.json: its curve 'lid' is closed, and that of .*b.mrk.json is open"),
        ([markup("ClosedCurve", name, ring(5)) for name in "xy"], "cannot be paired: .* has lid and .* has x"),
        ([markup("ClosedCurve", "lid", ring(2))], "a closed one three"),
        ([markup("ClosedCurve", "lid", ring(5) + 9)], "lie far from"),
    ],
)
def test_curves_that_cannot_be_partners_are_refused(tmp_path, other, cause):
    with pytest.raises(InputError, match=cause):
        paired(tmp_path, [markup("ClosedCurve", "lid", ring(5))], other)


def test_a_curve_stays_on_its_own_piece_where_the_spline_is_nearer_to_another(tmp_path):
    lid = Shape(SHEET.vertices + np.outer(0.25 - SHEET.vertices[:, 0] ** 2, (0, 0.4, 0)), SHEET.faces)
    both = joined(lid, Shape(0.8 * SHEET.vertices - (0, 0.01, 0), SHEET.faces))
    marks, _ = paired(tmp_path, Curve([55, 65]), Curve([65, 55]), both)
    assert marks.corners.max() < len(lid.vertices) and marks.points[:, 1].max() > 0.09


def test_the_viewers_table_gives_the_same_curves_and_points_again(tmp_path):
    own = {"a": Curve([12, 15, 48, 45], True), "tip": 7, "b": Curve([70, 72, 75])}
    other = {"tip": (0.1, 0, 0), "a": Curve(ring(7), True), "b": Curve(line(2))}
    marks, _ = paired(tmp_path, own, other)
    write_pairs(table := tmp_path / "picked.csv", pairs_of(marks))
    again, warnings = paired(tmp_path, None, None, pairs=table)
    assert read_pairs(table, 121) == pairs_of(marks) and again.names == marks.names and not warnings
    assert np.allclose(again.points, marks.points) and np.allclose(again.on(SHEET.vertices), marks.on(SHEET.vertices))
