import numpy as np
import pytest
import trimesh
from PIL import Image

from fitmesh import InputError, fit
from fitmesh.io.meshes import read_file
from fitmesh.io.regions import read_region, read_regions
from io_samples import TRIANGLES, VERTICES, npy, write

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
        "\n".join(["selected", *(str(flag).upper() for flag in MASK)]),
        "\n".join(f"{k} {flag:d}" for k, flag in enumerate(MASK.tolist())),
        "\n".join(["vertex;weight", *(f"{k};{flag:d},0" for k, flag in enumerate(MASK.tolist()))]),
        "\n".join(["keep,vertex", *(f"{flag},{k}" for k, flag in enumerate(MASK.tolist()))]),
        "\n".join([",0", *(f"{k},{flag}" for k, flag in enumerate(MASK.tolist()))]),
        "\n".join(['"","x"', *(f'"{k}",{str(flag).upper()}' for k, flag in enumerate(MASK.tolist(), 1))]),
        '"x"\n"1"\t3\n"2"\t4\n"3"\t17\n',
        ",0\n3,True\n4,True\n17,True\n",
        "3,1\n4,1\n5,0\n17,1\n",
        "vertex,x,y,z\n3,0,1,2\n4,0.5,1,2\n17,9,9,9\n",
        "3 4\n17 3\n",
        "Left ear\n3 4\n17\n",
        "1,3\n1,4\n0,5\n1,17\n",
        "keep,nr\n1,3\n1,4\n0,5\n1,17\n",
        ",vertex,flag\n0,3,1\n1,4,1\n2,5,0\n3,17,1\n",
        "\n".join(str(255 * flag) for flag in MASK.tolist()),
        "\n".join(["x,y,z,flag", *(f"0.5,1.5,{k}.5,{flag}" for k, flag in enumerate(MASK.tolist()))]),
        "\n".join(" ".join(map(str, row)) for row in MASK.astype(int).reshape(4, 5)),
        "3,4\n17,",
        "[3,\n4, 17]",
        "3,1,\r\n4,1,\r\n5,0,\r\n17,1,\r\n",
        "vertex,x,y,z\n3,0,1,2\n4,,,\n17,9,9,9\n",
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
        ("1\n0\n0\n1\n", "each of the 20 vertices, and has 4"),
        ([1, 0, 0], "each of the 20 vertices, and has 3"),
        ("0.5\n" * 19, "each of the 20 vertices, and has 19"),
        (np.linspace(0, 1.5, 20), "weights beyond 0 to 1"),
        ({3: 1.5}, "weights from 0 to 1"),
        (np.linspace((0, 0, 1), (1, 0, 0), 20), "its colours are no weights"),
        ("vertex,group\n3,2\n4,7\n", "at most one column of flags"),
        ("vertex,side\n3,in\n4,out\n", "line 2: 'in' is not a number"),
        ("vertex,flag\n3,1\n4,?\n5,0", "line 3"),
        ("vertex,flag\n3,1\n4,\n5,1", "line 3: this row lacks a number"),
        ("3;\n4;1\n5;\n6;1", "lacks a number"),
        ("0\n1\n2\n3\n" * 5, "holds labels"),
        ("0\n2\n" * 9, "each of the 20 vertices, and has 18"),
        ("node,weight\n3,2\n5,0\n", "at most one column of flags"),
        ("3,5\n4,5\n17,5\n", "at most one column of flags"),
        ("3,1,0\n4,1,0\n5,0,1\n", "at most one column of flags"),
        ("1,0\n0,0\n" * 10, "at most one column of flags"),
        ("vertex,flag\n1,0\n4,1\n20,0\n", "line 4: there is no vertex '20'"),
        ("vertex,flag\nabout 3,1\n4,1\n", "line 2: 'about' is not a number"),
        ("vertex,flag\n#N/A,1\n4,1\n", "line 2: 'N/A' is not a number"),
        ("vertex,flag\n3,\n4,\n", "line 2: this row lacks a number"),
        (MASK[:19], "a mask needs one entry for each of the 20"),
    ],
)
def test_what_is_no_list_of_vertices_is_refused(tmp_path, value, cause):
    with pytest.raises(InputError, match=cause):
        read_regions({"fixed": write(tmp_path, "a.txt", value) if isinstance(value, str) else value}, 20)


def test_weights_come_from_columns_tables_colours_and_python(tmp_path):
    weights = np.bincount([3, 4, 17], [0.2, 1, 0.6], 20)
    grey = np.outer(255 * weights, [1, 1, 1]).round().astype(np.uint8)
    trimesh.PointCloud(np.arange(60).reshape(20, 3), grey).export(tmp_path / "a.ply")
    texts = "\n".join(map(str, weights)), "vertex;weight\n3;0,2\n4;1\n17;0,6\n", "3,0.2\n4,1\n17,0.6\n"
    files = [write(tmp_path, f"{k}.csv", text) for k, text in enumerate(texts)]
    for value in weights, {3: 0.2, 4: 1, 17: 0.6}, grey, np.outer(weights, [1, 0, 0]), tmp_path / "a.ply", *files:
        regions, warnings = read_regions({"stiff": value}, 20)
        assert regions.stiff.tolist() == [4] and regions.weights["stiff"] == pytest.approx(weights) and not warnings
    with pytest.raises(InputError, match="a.ply: .* each of the 21 vertices, and has 20"):
        read_regions({"stiff": tmp_path / "a.ply"}, 21)
    with pytest.raises(InputError, match="regions.target_ignore takes only flags"):
        read_region(weights, "regions.target_ignore", 20)


@pytest.mark.parametrize("kind", [np.uint8, np.uint16])
def test_an_image_is_a_mask_in_the_uv_layout(tmp_path, kind):
    corners = "v 0 0 0\nv 1 0 0\nv 0 1 0\n"
    source = read_file(write(tmp_path, "a.obj", corners + "vt 0 0\nvt 1 0\nvt 0 1\nf 1/1 2/2 3/3\n"))
    Image.fromarray((np.iinfo(kind).max * np.array([[1, 0], [0, 0.4]])).astype(kind)).save(mask := tmp_path / "a.png")
    assert read_regions({"fixed": mask}, 3, source)[0].weights["fixed"] == pytest.approx([0, 0.4, 1])
    with pytest.raises(InputError, match="a.png: .* has no UVs"):
        read_regions({"fixed": mask}, 3, read_file(write(tmp_path, "b.obj", corners + "f 1 2 3\n")))


def test_a_table_of_one_row_is_no_list(tmp_path):
    for flag, chosen in (1, [3]), (0, []):
        path = write(tmp_path, "a.txt", f"vertex,flag\n3,{flag}\n")
        assert read_regions({"fixed": path}, 20)[0].fixed.tolist() == chosen


def test_a_mistyped_kind_gets_the_nearest():
    with pytest.raises(InputError, match="Did you mean 'regions.ignore'"):
        fit((VERTICES, TRIANGLES), VERTICES, regions={"ignored": [1]})


@pytest.mark.parametrize(
    "names, vertices",
    [("lid", [0, 1, 2]), ("eye*", [0, 1, 2, 3]), ("lid, wet glass", [0, 1, 2, 3, 4]), (["Eye.R"], [1, 2, 3])],
)
def test_a_region_may_name_groups_objects_and_materials(tmp_path, names, vertices):
    text = "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 1 1 0\nv 2 2 0\no Eye.L\ng lid left\nf 1 2 3\no Eye.R\ng ball\nf 2 4 3\n"
    source = read_file(write(tmp_path, "a.obj", text + "o other\nusemtl wet glass\nf 4 5 3\n"))
    assert read_regions({"stiff": names}, 5, source)[0].stiff.tolist() == vertices
    with pytest.raises(InputError, match="regions.stiff: 'lids': there is no such file, .* It has 'lid', "):
        read_regions({"stiff": "lids"}, 5, source)
