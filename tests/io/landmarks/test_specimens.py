import numpy as np
import pytest

from fitmesh import InputError
from fitmesh.io.inputs import read_source, read_target
from fitmesh.io.landmarks import point_list, specimens_in
from io_samples import POINTS, obj, rows, write

NAMES = ["n", "zygion", "vertex", "apex"]  # Real landmarks, which look like a normal or hold an axis's letter.
BOTH = np.vstack([POINTS, 2 * POINTS])
LONG = rows(["a"] * 4 + ["b"] * 4, NAMES * 2, BOTH, separator=",")
MERGED = rows(["a", "", "", "", "b", "", "", ""], NAMES * 2, BOTH, separator=",")
WIDE = rows(["a", "b"], BOTH.reshape(2, -1), separator=",")


def header(form, names=(1, 2, 3, 4)):
    return ",".join(form.format(name=name, axis=axis, AXIS=axis.upper()) for name in names for axis in "xyz") + "\n"


NAMED = {
    "long": "specimen,name,x,y,z\n" + LONG,
    "Specimen ID": "Specimen ID,Landmark name,X,Y,Z\n" + LONG,
    "subject": "Subject,label,x,y,z\n" + LONG,
    "id": "id,landmark,x,y,z\n" + LONG,
    "name": "name,landmark,x,y,z\n" + LONG,
    "pandas": ",file,name,x,y,z\n" + rows(range(8), LONG.splitlines(), separator=","),
    "interleaved": "specimen,name,x,y,z\n" + rows([LONG.splitlines()[k] for k in (0, 4, 1, 5, 2, 6, 3, 7)]),
    "merged": "specimen,name,x,y,z\n" + MERGED,
    "merged, from Excel": ("Skulls,,,,\nIndividual,LM,x,y,z\n" + MERGED).replace(",", ";").replace(".", ","),
    "spaces": ("specimen,name,x,y,z\n" + LONG).replace(",", " "),
    "name_x": "specimen," + header("{name}_{axis}", NAMES) + WIDE,
    "x_name": "ID," + header("{AXIS} {name} (mm)", NAMES) + WIDE,
    "two header rows": "," + ",,,".join(NAMES) + ",,\nspecimen," + header("{axis}") + WIDE,
}
NUMBERED = {
    "x1": "specimen," + header("{axis}{name}") + WIDE,
    "geomorph": '"",' + header('"{name}.{AXIS}"') + WIDE,
    "R": (header('"{AXIS}{name}"') + WIDE).replace(",", " "),
    "pandas": ",id," + header("{axis}{name}", ["", ".1", ".2", ".3"]) + rows([0, 1], WIDE.splitlines(), separator=","),
    "a covariate": "sex,Specimen," + header("{axis}{name}") + rows(["f", "m"], WIDE.splitlines(), separator=","),
    "by axis": "id,x1,x2,x3,x4,y1,y2,y3,y4,z1,z2,z3,z4\n"
    + rows(["a", "b"], [POINTS.T.ravel(), 2 * POINTS.T.ravel()], separator=","),
    "out of order": "id,"
    + header("{axis}{name}", [4, 3, 2, 1])
    + rows(["a", "b"], [POINTS[::-1].ravel(), 2 * POINTS[::-1].ravel()], separator=","),
    "long without names": "specimen,x,y,z\n" + rows(["a"] * 4 + ["b"] * 4, BOTH, separator=","),
}


@pytest.mark.parametrize(
    "text, names",
    [pytest.param(text, NAMES, id=key) for key, text in NAMED.items()]
    + [pytest.param(text, [*"1234"], id=key) for key, text in NUMBERED.items()],
)
def test_every_table_of_many_gives_the_same_specimens(tmp_path, text, names):
    found = specimens_in(write(tmp_path, "all.csv", text))
    assert list(found) == ["a", "b"] and found["a"].labels() == found["b"].labels() == names
    assert np.array_equal(np.vstack([one.values for one in found.values()]), BOTH)


def test_a_first_specimen_may_lack_its_first_landmark(tmp_path):
    text = "id,x1,y1,z1,x2,y2,z2\na,NA,NA,NA,1,2,3\nb,4,5,6,,,\nc,1,1,1,2,2,2\nd,1,1,1,2,2,2\n"
    found = specimens_in(write(tmp_path, "all.csv", text))
    assert [found[name].defined().tolist() for name in "abc"] == [[False, True], [True, False], [True, True]]


@pytest.mark.parametrize("head", ["id,x,y,z,nx,ny,nz", "sample,px,py,pz,nx,ny,nz", "name,x,y,z,x_err,y_err,z_err"])
def test_one_list_is_not_taken_for_many(tmp_path, head):
    (points,) = specimens_in(
        write(tmp_path, "a.csv", f"{head}\n" + rows(NAMES, POINTS, -POINTS, separator=","))
    ).values()
    assert np.array_equal(points.values, POINTS) and points.names == NAMES


@pytest.mark.parametrize(
    "text, cause",
    [
        ("specimen,name,x,y,z\n,n,1,2,3\na,n,1,2,3\n", "line 2: this row names no specimen"),
        ("specimen,x,y,z,space\na,1,2,3,LPS\na,1,2,3,RAS\n", "all LPS or all RAS"),
        ("id," + header("{axis}{name}") + WIDE + WIDE, "the same name, 'a'"),
        (WIDE, "12 numbers. Head them"),
    ],
    ids=range(4),
)
def test_a_table_that_leaves_its_specimens_open_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        specimens_in(write(tmp_path, "all.csv", text))


def tps(*names):
    return "".join(f"LM3=4\n{rows(POINTS)}ID={name}\n" for name in names)


@pytest.mark.parametrize("name", ["s1", "S1", "s1.ply", r"C:\scans\s1.obj", "s1_landmarks", "day2_s1"])
def test_a_mesh_takes_the_record_that_names_it(tmp_path, name):
    assert point_list(write(tmp_path, "all.tps", tps("s10", name, "s1.5")), "", "day2/s1.ply").specimen == name


def test_a_lone_record_serves_only_the_specimen_that_it_names(tmp_path):
    for text, mesh in (tps("a"), "b.ply"), (tps("7"), "8.ply"):
        with pytest.raises(InputError, match=f"b.tps: it holds the landmarks of ., and none of {mesh[0]}"):
            point_list(write(tmp_path, "b.tps", text), "", mesh)
    with pytest.raises(InputError, match="none of b"):
        point_list(write(tmp_path, "b.csv", "subject,x,y,z\n" + rows(["a"] * 4, POINTS, separator=",")), "", "b.ply")
    for name in "", "0", "landmarks":
        assert np.array_equal(point_list(write(tmp_path, "b.tps", tps(name)), "", "b.ply").values, POINTS)


def test_a_scan_may_lack_a_record_of_manual_landmarks(tmp_path):
    a, b, manual = write(tmp_path, "a.obj", obj()), write(tmp_path, "b.obj", obj()), write(tmp_path, "m.tps", tps("a"))
    with_it, without = (read_target(scan, read_source(a), False, None, POINTS, None, manual) for scan in (a, b))
    assert np.array_equal(with_it.manual, POINTS) and without.manual is None and "none of b" in without.warnings[0]
