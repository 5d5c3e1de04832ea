import numpy as np
import pytest

from fitmesh import InputError
from fitmesh.io.meshes import read_file
from io_samples import COLOURS, NORMALS, VERTICES, rows, write

COUNT = len(VERTICES)
COMMAS = rows(VERTICES, separator=",")
SPELLINGS = {
    "comma and space": rows(VERTICES, separator=", "),
    "title, header and units": "Scan 17 of 2024,,\n,,\nX (mm),Y (mm),Z (mm)\n[mm],[mm],[mm]\n" + COMMAS,
    "title with numbers": "Subject 17 pass 2\n" + rows(VERTICES),
    "Excel's hint": "sep=;\n" + rows(VERTICES, separator=";").replace(".", ","),
    "spaces and decimal commas": rows(VERTICES).replace(".", ","),
    "quoted decimal commas": rows([[f'"{x}"'.replace(".", ",") for x in row] for row in VERTICES], separator=","),
    "UTF-16 with tabs": ("x\ty\tz\n" + rows(VERTICES, separator="\t")).encode("utf-16"),
    "aligned with tabs": rows(VERTICES, separator="\t\t"),
    "columns in another order": "z,id,Y,pos_x\n" + rows(VERTICES[:, 2], [7] * COUNT, VERTICES[:, 1::-1], separator=","),
    "ParaView": '"Points:0","Points:1","Points:2"\n' + COMMAS,
    "ParaView with an array": "RGB_0,RGB_1,RGB_2,Points_0,Points_1,Points_2\n" + rows(COLOURS, VERTICES, separator=","),
    "pandas without names": "0,1,2\n" + COMMAS,
    "pandas with only an index": ",0,1,2\n" + rows(range(COUNT), VERTICES, separator=","),
    "CloudCompare": f"//X Y Z R G B\n{COUNT}\n" + rows(VERTICES, COLOURS),
    "pandas": ",x,y,z\n" + rows(range(COUNT), VERTICES, separator=","),
    "R": '"x" "y" "z"\n' + rows([f'"{k}"' for k in range(COUNT)], VERTICES),
    "numbered": rows(range(1, COUNT + 1), VERTICES),
    "intensity": rows(VERTICES, range(COUNT)),
    "normals after a tab": rows(rows(VERTICES).splitlines(), NORMALS, separator="\t"),
    "comments": "# x y z\n" + rows(VERTICES[:5]) + "# 1 2 3\n" + rows(VERTICES[5:]),
    "a total": rows(range(COUNT), VERTICES, separator=",") + "Total,1.98,4.14,24.66\n",
    "trailing separators": COMMAS.replace("\n", ",\n") + ",,,\n",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_points(tmp_path, spelling):
    file = read_file(write(tmp_path, "scan.txt", SPELLINGS[spelling]))
    assert np.array_equal(file.vertices, VERTICES) and not file.warnings


@pytest.mark.parametrize(
    "text, cause",
    [
        ("x,y,z\n" + COMMAS.replace(".", ","), "line 2: commas seem to be both"),
        (COMMAS.replace(".", ","), "line 1: commas seem to be both"),
        ("x;y;z\n1.220,5;2.460,0;3,5\n", "line 2: '1.220,5' .*thousands"),
        ("1.5;1,250;3.5\n", "line 1: '1,250' has a comma"),
        (COMMAS.replace("0.23", "about 0.23", 1), "line 1: 'about 0.23' is not a number"),
        (COMMAS + "#REF!,1,2\n", "line 19: '#REF!' is not a number"),
        (COMMAS + "1;2;3\n", "line 19: '1;2;3' is not a number"),
        (rows(VERTICES, COLOURS) + "1.0 2.0 255 255 255\n", "line 19: .*too few values"),
        (rows(VERTICES[:, :2]), "needs x, y and z"),
        ("Dear reader\n", "no row of numbers"),
        (bytes(range(256)), "binary data"),
    ],
    ids=range(11),
)
def test_what_could_be_misread_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_file(write(tmp_path, "scan.csv", text))


def test_a_pts_file_may_hold_several_scans(tmp_path):
    scans = f"5\n{rows(VERTICES[:5])}{COUNT - 5}\n{rows(VERTICES[5:])}"
    assert np.array_equal(read_file(write(tmp_path, "a.pts", scans)).vertices, VERTICES)
    with pytest.raises(InputError, match="promises 18 points"):
        read_file(write(tmp_path, "a.pts", "".join(scans.splitlines(keepends=True)[:-1])))


def test_a_first_point_that_counts_like_column_numbers_is_kept(tmp_path):
    assert len(read_file(write(tmp_path, "a.csv", "0,1,2\n0,1.5,2\n1,1,2\n")).vertices) == 3
