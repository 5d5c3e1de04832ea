import numpy as np
import pytest

from fitmesh import InputError
from fitmesh.io.landmarks import point_list, specimens_in
from fitmesh.study import convert
from io_samples import LISTS, NAMES, POINTS, markups, obj, write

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
        assert suffix in (".tps", ".npy") or points.labels() == point_list(given, "").labels()


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_undefined_point_stays_so_and_ras_becomes_the_meshs_system(tmp_path, suffix):
    given = write(tmp_path, "a.mrk.json", markups(POINTS * (-1, -1, 1), "RAS", undefined=[NAMES[1]]))
    points = point_list(convert(given, tmp_path / f"b{suffix}")[0], "")
    assert points.defined().tolist() == [True, False, True, True] and np.allclose(points.values[2], POINTS[2])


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
        (TPS, "mine.csv", "mine.csv: it exists"),
    ],
)
def test_refusals_write_nothing(tmp_path, text, out, cause):
    write(tmp_path, "mine.csv", ",".join(NAMES))
    with pytest.raises(InputError, match=cause):
        convert(write(tmp_path, "a.tps", text), tmp_path / out)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.tps", "mine.csv"]
