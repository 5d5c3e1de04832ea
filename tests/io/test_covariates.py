import numpy as np
import pytest

from fitmesh.errors import InputError
from fitmesh.io.tables.covariates import read_covariates

FILES = {"007": "scans/007.ply", "b": "scans/b.ply", "c c": "scans/c c.ply", "d": "scans/d.ply"}
PLAIN = "specimen,sex,mass\n007,f,1.5\nb,m,2\nc c,m,3.25\nd,f,\n"


def read(folder, data):
    (folder / "table.csv").write_bytes(data if isinstance(data, bytes) else data.encode())
    return read_covariates(folder / "table.csv", FILES)


@pytest.mark.parametrize(
    "data",
    [
        PLAIN,
        PLAIN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        "\ufeffMy study\n\nsex;file;mass\nf;d.ply;NA\nm;C:\\scans\\B.ply;2\nm;c c;3,25\nf;7;1,5\nm;other;9\n",
        '"","specimen","sex","mass"\n"1","007","f",1.5\n"2","b","m",2\n"3","c c","m",3.25\n"4","d","f",NA\n',
    ],
)
def test_a_table_is_read_as_spreadsheets_and_r_save_it(tmp_path, data):
    sex, mass = read(tmp_path, data).columns
    assert (sex.name, sex.groups, sex.values.tolist()) == ("sex", ("f", "m"), [0, 1, 1, 0])
    assert not mass.groups and np.array_equal(mass.values, [1.5, 2, 3.25, np.nan], equal_nan=True)


def test_codes_are_groups_and_individuals_are_no_covariate(tmp_path):
    table = read(tmp_path, "id,group,treated,side,donor\n007,1,0,L,x\nb,2,1,right,X\nc c,3,1,R,y\nd,3,0,l,\n")
    assert [column.groups for column in table.columns] == [("1", "2", "3"), ("0", "1"), ("left", "right")]
    assert table.individuals.tolist() == [0, 0, 2, 3]


@pytest.mark.parametrize(
    "data, cause",
    [
        (PLAIN.replace("3.25", "3.25 kg"), "is not a number"),
        (PLAIN.replace("b,m", "b,M"), "only in case"),
        (PLAIN + "b,f,2\n", "b has a row already"),
        (PLAIN.replace("1.5", "1,5"), "stands under no heading"),
        (PLAIN.replace("mass", "sex"), "two columns are called sex"),
        (PLAIN.partition("\n")[2], "no header row"),
        ("specimen,sex\nx,f\n", "no column names the specimens"),
        ("", "table.csv"),
        (b"PK\x03\x04", "Save it as CSV"),
    ],
)
def test_a_table_that_could_be_misread_is_refused(tmp_path, data, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        read(tmp_path, data)
    assert "table.csv" in str(refusal.value)
