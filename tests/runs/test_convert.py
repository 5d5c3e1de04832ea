import numpy as np
import pytest

from fitmesh import InputError
from fitmesh.io.landmarks import point_list, specimens_in
from fitmesh.study import convert
from io_samples import LISTS, NAMES, POINTS, markups, obj, rows, write

RAS = np.array([-1, -1, 1])
SUFFIXES = [".pp", ".mrk.json", ".fcsv", ".json", ".tps", ".npy", ".csv", ".txt"]
TPS = "LM3=2\r\n1 2 3\r\nNA NA NA\r\nCURVES=1\r\nPOINTS=1\r\n4,5 5 6\r\nIMAGE=C:\\a\\=m 1.ply\r\nSCALE=2\r\n"
TPS += "lm3=3\r\n0 0 0\r\n1 1 1\r\n2 2 2\r\nID=007\r\nCOMMENT=a=b\r\n"


@pytest.mark.parametrize("name", LISTS)
def test_every_format_converts_to_every_other(tmp_path, name):
    given, mesh = write(tmp_path, name, LISTS[name]), write(tmp_path, "mesh.obj", obj())
    for suffix in SUFFIXES:
        (written,) = convert(given, tmp_path / f"out{suffix}", mesh)
        points = point_list(written, "")
        assert np.allclose(points.values * points.signs("LPS"), POINTS, atol=1e-5)
        assert suffix == ".npy" or points.labels() == point_list(given, "").labels()


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_undefined_point_stays_so_and_ras_becomes_lps_outside_slicers_formats(tmp_path, suffix):
    given = write(tmp_path, "a.mrk.json", markups(POINTS * RAS, "RAS", undefined=[NAMES[1]]))
    points = point_list(convert(given, tmp_path / f"b{suffix}")[0], "")
    is_slicers = suffix in (".mrk.json", ".fcsv")
    assert points.defined().tolist() == [True, False, True, True] and (points.system == "RAS") == is_slicers
    assert np.allclose(points.values[2], POINTS[2] * RAS if is_slicers else POINTS[2])


@pytest.mark.parametrize("suffix", [".mrk.json", ".fcsv", ".json", ".tps", ".csv", ".txt"])
def test_a_converted_slicer_list_still_finds_its_place_on_a_ras_mesh(tmp_path, suffix):
    written = convert(write(tmp_path, "a.mrk.json", markups(POINTS * RAS, "LPS")), tmp_path / f"b{suffix}")[0]
    points = point_list(written, "")
    assert np.allclose(points.values * points.signs("RAS"), POINTS)


@pytest.mark.parametrize("out", ["b.tps", "b.csv", *(f"each/*{suffix}" for suffix in SUFFIXES if suffix != ".npy")])
def test_each_specimen_keeps_its_frame_its_system_and_its_side(tmp_path, out):
    blocks = [("a", -1, "RAS", "true"), ("b", 1, "LPS", "false")]
    text = "".join(rows([name] * 4, NAMES, POINTS * hand, [rest] * 4, separator=",") for name, hand, *rest in blocks)
    convert(write(tmp_path, "all.csv", "specimen,name,x,y,z,space,mirrored\n" + text), tmp_path / out)
    a, b = specimens_in(convert(tmp_path / out, tmp_path / "back.csv")[0]).values()
    assert np.allclose(a.values * a.signs("RAS"), -POINTS) and np.allclose(b.values * b.signs("LPS"), POINTS)
    assert (a.mirrored, b.mirrored) == (True, False)


def named(names, points):
    return "name,x,y,z\n" + rows(names, points, separator=",")


@pytest.mark.parametrize("out", ["all.tps", "all.csv", "each/*.npy", "each/*.tps"])
def test_lists_that_are_written_together_line_up_by_name(tmp_path, out):
    write(tmp_path, "lists/a.csv", named(NAMES[:3], POINTS[:3]))
    write(tmp_path, "lists/b.csv", named([name.upper() for name in NAMES[:0:-1]], POINTS[:0:-1]))
    with pytest.warns(UserWarning, match=rf"(?i)undefined: a \({NAMES[3]}\), b \({NAMES[0]}\)"):
        written = convert(tmp_path / "lists", tmp_path / out)
    a, b = (one.values for path in written for one in specimens_in(path).values())
    assert np.allclose(a[:3], POINTS[:3]) and np.allclose(b[1:], POINTS[1:]) and np.isnan([a[3], b[0]]).all()


def test_an_unmarked_mirror_image_among_tps_records_is_named(tmp_path):
    for name, signs in ("a", 1), ("b", RAS), ("c", -1):
        write(tmp_path, f"lists/{name}.csv", named(NAMES, POINTS * signs))
    with pytest.warns(UserWarning, match=r"mirror images of a, .*: c\. "):
        convert(tmp_path / "lists", tmp_path / "all.tps")


def test_slicers_own_labels_line_up_by_number_and_a_list_without_names_by_order(tmp_path):
    write(tmp_path, "lists/a.csv", named([f"skull a-{k}" for k in (1, 2, 3, 4)], POINTS))
    write(tmp_path, "lists/b.csv", named([f"skull b-{k}" for k in (4, 3, 2, 1)], POINTS[::-1]))
    write(tmp_path, "lists/c.txt", rows(POINTS))
    for given in "[ab].csv", "[ac].*":
        found = specimens_in(convert(tmp_path / "lists" / given, tmp_path / "all.tps")[0])
        assert np.allclose([one.values for one in found.values()], POINTS) and len(found) == 2
    with pytest.raises(InputError, match="c.txt: its points have no names"):
        convert(tmp_path / "lists", tmp_path / "all.tps")


@pytest.mark.parametrize(
    "text, cause",
    [
        (named([*"abcd"], POINTS), "shares no landmark's name"),
        (named(["chin", "nose", "nose"], POINTS[:3]), "a name is used twice"),
        (rows(POINTS[:3]), "it has 3 and .*a.csv has 4"),
    ],
    ids=range(3),
)
def test_lists_that_cannot_be_lined_up_are_refused(tmp_path, text, cause):
    write(tmp_path, "lists/a.csv", named(NAMES, POINTS))
    write(tmp_path, "lists/b.csv", text)
    with pytest.raises(InputError, match=f"b.csv: .*{cause}"):
        convert(tmp_path / "lists", tmp_path / "all.tps")
    assert len(convert(tmp_path / "lists", tmp_path / "each/*.pp")) == 2


def test_an_output_is_replaced_until_someone_changes_it(tmp_path):
    for points in POINTS, 2 * POINTS:
        (written,) = convert(write(tmp_path, "a.csv", named(NAMES, points)), tmp_path / "b.txt")
        assert np.allclose(point_list(written, "").values, points)
    written.write_text(mended := written.read_text().replace("nose", "snout"))
    with pytest.raises(InputError, match="b.txt: .*overwrite"):
        convert(tmp_path / "a.csv", written)
    assert written.read_text() == mended


def test_many_specimens_are_split_and_joined(tmp_path):
    convert(write(tmp_path, "all.tps", TPS), tmp_path / "all.csv")
    assert "'=m 1,1,2.0,4.0,6.0" in (tmp_path / "all.csv").read_text()
    assert sorted(path.name for path in convert(tmp_path / "all.csv", tmp_path / "each/*.pp")) == ["007.pp", "=m 1.pp"]
    found = specimens_in(convert(tmp_path / "each", tmp_path / "again.tps")[0])
    assert np.array_equal(found["=m 1"].values, [[2, 4, 6], [np.nan] * 3, [9, 10, 12]], equal_nan=True)
    assert np.array_equal(point_list(tmp_path / "again.tps", "", "007").values[2], [2, 2, 2])


@pytest.mark.parametrize(
    "text, out, cause",
    [
        ("LM=2\n1 2\n3 4\n", "b.csv", "line 1: .*two dimensions"),
        ("LM3=2\n1 2 3\nID=a\n", "b.csv", "promises 2 points and has 1"),
        ("LM3=1\n1 2\n", "b.csv", "line 2: '1 2' is not TPS"),
        ("LM3=1\n1 2 3\nID=a\n" * 2, "b.csv", "the same name"),
        ("LM3=1\n1 2 3\nID=../a\nLM3=1\n1 2 3\n", "*.pp", "cannot be the name of a file"),
        (TPS, "b.pp", r"one file each: 'folder/\*.pp'"),
        (TPS, "mine.csv", "mine.csv: .*overwrite"),
    ],
)
def test_refusals_write_nothing(tmp_path, text, out, cause):
    write(tmp_path, "mine.csv", ",".join(NAMES))
    with pytest.raises(InputError, match=cause):
        convert(write(tmp_path, "a.tps", text), tmp_path / out)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.tps", "mine.csv"]
