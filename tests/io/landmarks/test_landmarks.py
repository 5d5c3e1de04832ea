import json

import numpy as np
import pytest

from fitmesh import InputError
from fitmesh.io.inputs import check_template_landmarks, read_source, read_target
from fitmesh.io.landmarks import list_bytes, point_list
from io_samples import LISTS, NAMES, PAIRS, POINTS, TRIANGLES, VERTICES, fcsv, markups, meshlab, obj, rows, write

MESH, RAS = (VERTICES, TRIANGLES), np.array([-1, -1, 1])


def paired(landmarks=None, on_source=None, on_target=None, source=MESH, target=MESH):
    scan = read_target(target, read_source(source), False, landmarks, on_source, on_target)
    return scan.landmarks, scan.warnings


def assert_pairs(landmarks, points=POINTS):
    assert np.allclose(landmarks.on(VERTICES), points, atol=1e-6) and np.allclose(landmarks.points, points, atol=1e-6)


@pytest.mark.parametrize("name", LISTS)
def test_every_tools_list_gives_the_same_spots(tmp_path, name):
    path = write(tmp_path, name, LISTS[name])
    landmarks, warnings = paired(None, path, path)
    assert_pairs(landmarks)
    stand_ins = {"points.npy": ["#1", "#2", "#3", "#4"], "vertices.txt": [f"vertex {k}" for k in (1, 4, 9, 16)]}
    assert not warnings and list(landmarks.names) == stand_ins.get(name, NAMES)


@pytest.mark.parametrize(
    "text",
    [
        *PAIRS.values(),
        "\ufeffMy pairs;;;\r\n\r\nSource Vertex;X;Y;Z\r\n"
        + rows([1, 4, 9, 16], POINTS, separator=";").replace(".", ","),
        "target_vertex,source_vertex,remark\n1.0,1.0,ok\n4.0,4.0,ok\n9.0,9.0,ok\n16.0,16.0,ok\n4.0,4.0,ok\n",
        rows([1, 4, 9, 16], POINTS),
    ],
    ids=range(5),
)
def test_files_of_pairs(tmp_path, text):
    landmarks, warnings = paired(write(tmp_path, "pairs.csv", text))
    assert_pairs(landmarks)
    assert not warnings and landmarks.names[0] == ("nose" if "name" in text else "vertex 1")


def test_python_values():
    numbers = [1, 4, 9, 16]
    for pairs in (
        dict(zip(numbers, POINTS)),
        list(zip(numbers, POINTS)),
        np.c_[numbers, POINTS],
        np.c_[numbers, numbers],
    ):
        assert_pairs(paired(pairs)[0])
    landmarks, _ = paired(None, dict(zip(NAMES, numbers)), dict(zip(NAMES[::-1], POINTS[::-1].tolist())))
    assert_pairs(landmarks)
    assert list(landmarks.names) == NAMES


def test_lists_pair_by_name_when_they_can_and_else_by_order(tmp_path):
    ours = write(tmp_path, "a.pp", meshlab())
    shouted = write(tmp_path, "b.pp", meshlab([name.upper() for name in NAMES[::-1]], POINTS[::-1]))
    assert_pairs(paired(None, ours, shouted)[0])
    accents = dict(zip("äéîo", POINTS)), dict(zip(["o", "i\u0302", "e\u0301", "a\u0308"], POINTS[::-1]))
    assert_pairs(paired(None, *accents)[0])
    landmarks, warnings = paired(None, ours, write(tmp_path, "c.txt", rows([7, 3, 5, 1], POINTS, separator=",")))
    assert_pairs(landmarks)
    assert not warnings
    misspelt = write(tmp_path, "d.pp", meshlab(["chin", "left ear", "right ear", "noze"]))
    assert "paired by order" in paired(None, ours, misspelt)[1][0]


@pytest.mark.parametrize(
    "name, text",
    [
        ("a.pp", meshlab(inactive=["left ear"])),
        ("a.mrk.json", markups(undefined=["left ear"])),
        ("a.fcsv", fcsv(undefined=["left ear"])),
        (
            "a.csv",
            "name,x,y,z\n" + rows(NAMES, POINTS, separator=",").replace(rows(POINTS[1:2], separator=","), ",,\n"),
        ),
        ("c.csv", "name,x,y,z\n" + rows(NAMES, np.where([[1], [0], [1], [1]], POINTS, 9999), separator=",")),
        ("d.pp", meshlab(points=np.where([[1], [0], [1], [1]], POINTS, [-9999, 0, 0]))),
        ("b.csv", "label,l,p,s,defined\n" + rows(NAMES, POINTS, [1, 0, 1, 1], separator=",")),
    ],
    ids=range(7),
)
def test_an_undefined_point_drops_its_pair_on_either_side(tmp_path, name, text):
    path = write(tmp_path, name, text)
    for sides in (path, POINTS), (POINTS, path):
        landmarks, warnings = paired(None, *sides)
        assert_pairs(landmarks, POINTS[[0, 2, 3]])
        assert "'left ear'" in warnings[0]


@pytest.mark.parametrize(
    "name, text",
    [
        ("a.mrk.json", markups(POINTS * RAS, "RAS")),
        ("a.fcsv", fcsv(POINTS * RAS, "0")),
        ("a.csv", "label,r,a,s\n" + rows(NAMES, POINTS * RAS, separator=",")),
    ],
    ids=range(3),
)
def test_slicer_points_are_converted_to_their_meshs_system(tmp_path, name, text):
    path = write(tmp_path, name, text)
    assert_pairs(paired(None, path, path)[0])
    in_ras, in_lps = (
        write(tmp_path, "a.obj", obj("# SPACE=RAS\n")),
        write(tmp_path, "b.mrk.json", markups(POINTS * RAS)),
    )
    assert_pairs(paired(None, in_lps, in_lps, in_ras, in_ras)[0])


def test_a_source_point_is_attached_to_the_nearest_spot_on_the_surface(tmp_path):
    a, b, c = VERTICES[TRIANGLES[3]]
    spot, normal = 0.2 * a + 0.3 * b + 0.5 * c, np.cross(b - a, c - a)
    wrap = write(tmp_path, "a.json", json.dumps([[3, 0.2, 0.3]]))
    landmarks, warnings = paired(None, [spot + 0.05 * normal], wrap)
    assert_pairs(landmarks, [spot])
    assert not warnings


@pytest.mark.parametrize(
    "points", [POINTS / 1000, POINTS * 10, POINTS * RAS, POINTS + 5], ids=["metres", "larger", "turned", "shifted"]
)
def test_a_list_that_plainly_lies_elsewhere_is_refused(tmp_path, points):
    source, marks = write(tmp_path, "a.obj", obj()), write(tmp_path, "marks.txt", rows(points))
    with pytest.raises(InputError, match="marks.txt: its points do not lie on a.obj"):
        check_template_landmarks(source, marks)
    with pytest.raises(InputError, match="do not lie on"):
        paired(None, marks, POINTS)


def test_a_stray_point_is_named_and_points_within_the_source_are_carried():
    stray = np.vstack([POINTS[:3], POINTS[3] + 50])
    assert "'4' lie far from the source" in paired(None, stray, POINTS)[1][0]
    assert "'4' lie far from the target" in paired(None, POINTS, stray)[1][0]
    with pytest.raises(InputError, match="target_landmarks: all its points lie far"):
        paired(None, POINTS, POINTS + 50)
    axis = np.c_[np.zeros((3, 2)), [0.5, 1.5, 2.3]]
    assert np.array_equal(read_target(MESH, read_source(MESH), False, None, axis).to_carry.values, axis)


def test_a_target_vertex_counts_the_points_that_were_dropped():
    assert_pairs(paired([(1, 2)], target=np.vstack([[np.nan] * 3, VERTICES]))[0], POINTS[:1])


@pytest.mark.parametrize(
    "name, text, cause",
    [
        ("a.txt", rows(POINTS[:3]), r"a.txt has 3 points and target_landmarks has 4"),
        ("a.txt", "1\n2\n3\n18\n", "no vertex 18: the source has 18, numbered from 0"),
        ("a.txt", "1\n2\n3\n1.000\n", "line 4: .*thousands separator"),
        ("a.txt", "1\n2\n3\n4.5\n", "line 4: .*whole"),
        ("a.csv", 'name,x,y,z\n"left ear,1,2,3\nchin,1,2,3\n', "line 2: .*not closed"),
        ("a.json", json.dumps(POINTS.round().tolist()), "within a triangle"),
        ("a.json", "[[1, 2]]", "not valid landmark JSON"),
        ("a.mrk.json", markups()[:-9], "cut off"),
        ("a.fcsv", fcsv(system="2"), "only LPS and RAS"),
        ("a.pp", meshlab()[:-9], "cut off"),
        ("a.pp", meshlab(inactive=NAMES), "no landmark is defined"),
        ("a.pp", '<!DOCTYPE a [<!ENTITY b "1">]><a><point x="&b;" y="0" z="0"/></a>', "never expanded"),
        ("a.xlsx", "PK", "format is unknown"),
    ],
    ids=range(13),
)
def test_a_list_that_cannot_be_used_is_refused(tmp_path, name, text, cause):
    with pytest.raises(InputError, match=cause):
        paired(None, write(tmp_path, name, text), POINTS)


def test_the_wrong_key_is_refused_with_the_right_one(tmp_path):
    for name in "named.csv", "points.pp":
        with pytest.raises(InputError, match="[Uu]se source_landmarks and target_landmarks"):
            paired(write(tmp_path, name, LISTS[name]))
    with pytest.raises(InputError, match="For pairs, use landmarks"):
        paired(None, write(tmp_path, "pairs.csv", "1,2\n3,4\n"), POINTS)
    with pytest.raises(InputError, match="target_landmarks needs source_landmarks"):
        paired(None, None, POINTS)
    with pytest.raises(InputError, match="not both"):
        paired([(1, 1)], POINTS, POINTS)


def test_json_triples_with_fractions_are_positions(tmp_path):
    points = point_list(write(tmp_path, "a.json", '{"nose": [0.5, 0.25, 0.25], "ear": [-1.5, 2, 3]}'), "")
    assert (points.kind, points.names, points.values[1].tolist()) == ("position", ["nose", "ear"], [-1.5, 2, 3])


def test_9999_is_undefined_before_a_scale_and_a_coordinate_among_its_like(tmp_path):
    path = write(tmp_path, "a.tps", "LM3=3\n9999 9999 9999\n9999 8000 1\n-9999 -9999 -9999\nSCALE=0.5\n")
    assert point_list(path, "").defined().tolist() == [False, True, False]
    assert point_list([9999, -9999], "").defined().tolist() == [True, False]


def test_scalismos_list_is_read_and_keeps_its_form(tmp_path):
    entries = [
        {"id": n, "coordinates": p, "uncertainty": {"stddevs": [1, 1, 1]}} for n, p in zip(NAMES, POINTS.tolist())
    ]
    points = point_list(path := write(tmp_path, "a.json", json.dumps(entries)), "")
    assert points.names == NAMES and np.array_equal(points.values, POINTS)
    moved = json.loads(list_bytes(path, points, 2 * POINTS, "LPS", ".json"))
    assert moved == [{**entry, "coordinates": point} for entry, point in zip(entries, (2 * POINTS).tolist())]


def test_every_markup_counts_in_its_own_system(tmp_path):
    both = [json.loads(markups(POINTS * signs, system))["markups"][0] for signs, system in [(1, "LPS"), (RAS, "RAS")]]
    points = point_list(path := write(tmp_path, "a.mrk.json", json.dumps({"markups": both})), "")
    assert np.array_equal(points.values, np.vstack([POINTS, POINTS]))
    second = json.loads(list_bytes(path, points, 2 * points.values, "LPS", ".mrk.json"))["markups"][1]
    assert np.array_equal([control["position"] for control in second["controlPoints"]], 2 * POINTS * RAS)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8-sig", "utf-16"])
def test_meshlabs_list_keeps_every_byte_but_the_positions(tmp_path, encoding):
    text = '\r\n<PickedPoints><!-- <point x="9"/> --><point name="Schädel" x="{}" y="2.0" z="3.0"/></PickedPoints>'
    points = point_list(path := write(tmp_path, "a.pp", text.format(1).encode(encoding)), "")
    assert points.names == ["Schädel"]
    assert list_bytes(path, points, np.array([[1.5, 2, 3]]), "LPS", ".pp") == text.format(1.5).encode(encoding)
