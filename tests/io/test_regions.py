import numpy as np
import pytest

from fitmesh import InputError
from fitmesh.io.regions import read_regions
from io_samples import npy, write

MASK = np.isin(np.arange(20), [3, 4, 17])


@pytest.mark.parametrize(
    "text",
    [
        "3,4,17",
        "\ufeff17\r\n3\r\n\r\n4\t3,\r\n",
        "Region 2\nvertex\n3;4 # ear\n17.0",
        "[3, 4, 17]",
        ",0\n0,3\n1,4\n2,17\n",
        '"","x"\r\n"1",3\r\n"2",4\r\n"3",17\r\n',
        "\n".join(f"{flag:d}" for flag in MASK.tolist()),
    ],
)
def test_every_spelling_gives_the_same_region(tmp_path, text):
    regions, warnings = read_regions({"stiff": write(tmp_path, "a.txt", text), "fixed": None}, 20)
    assert regions.stiff.tolist() == [3, 4, 17] and not len(regions.fixed) and not warnings


def test_python_values_and_arrays(tmp_path):
    for value in [17, 3, 4], {3, 4, 17}, MASK, MASK.astype(float), write(tmp_path, "a.npy", npy(MASK)):
        assert read_regions({"ignore": value}, 20)[0].ignore.tolist() == [3, 4, 17]
    assert read_regions({"fixed": []}, 20)[1] == ["regions.fixed lists no vertices."]


@pytest.mark.parametrize(
    "value, cause",
    [
        ("3\n20\n", "a.txt, line 2: there is no vertex '20': the source has 20, numbered from 0"),
        ("3 -1", "no vertex '-1'"),
        ("3 4-9", "'4-9' is not a number"),
        ("3\n1.000", "thousands"),
        ('3\n"1,002"', "line 2: .*thousands"),
        ("ear: 1 2 3\n4", "'ear:' is not a number"),
        ([2.5], "regions.fixed: there is no vertex 2.5"),
        (MASK[:19], "a mask needs one entry for each of the 20"),
    ],
)
def test_what_is_no_list_of_vertices_is_refused(tmp_path, value, cause):
    with pytest.raises(InputError, match=cause):
        read_regions({"fixed": write(tmp_path, "a.txt", value) if isinstance(value, str) else value}, 20)


def test_a_mistyped_kind_gets_the_nearest():
    with pytest.raises(InputError, match="Did you mean 'regions.ignore'"):
        read_regions({"ignored": [1]}, 20)
