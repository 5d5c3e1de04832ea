import re

import numpy as np
import pytest

from fitmesh import InputError
from fitmesh.io.meshes import read_file
from io_samples import made_result, obj, png, tree, write

ODD = (
    "\ufeffv\t0 0 0 1.0\r\nv 1E0 0 \\\r\n 0 # créé\r\nv 0 1 0 0.5 0.25 1\r\nv 9 9 9\r\nvn 0 0 1\r\nvn 1 0 0\r\n"
    "f -4//-2 -3//1 \\\n -2//1\r\nl 1 2\r\np 4\r\nv 1 1 0\r\nf 2 -1 3\r\n"
)


def test_rare_statements_are_understood_and_kept(tmp_path):
    source = write(tmp_path, "odd.obj", ODD.encode().replace("é".encode(), b"\xe9"))
    result = made_result(source, lambda points: points[:, [0, 2, 1]] * (1, -1, 1) + 0.5)
    assert result.faces.tolist() == [[0, 1, 2], [1, 4, 2]]
    assert result.save(tmp_path / "fit").read_bytes() == (
        b"\xef\xbb\xbfv\t0.5 0.5 0.5 1.0\r\nv 1.5 0.5 \\\r\n 0.5 # cr\xe9\xe9\r\nv 0.5 0.5 1.5 0.5 0.25 1\r\n"
        b"v 9.5 -8.5 9.5\r\nvn 0 -1 0\r\nvn 1 0 0\r\nf -4//-2 -3//1 \\\n -2//1\r\nl 1 2\r\np 4\r\nv 1.5 0.5 1.5\r\n"
        b"f 2 -1 3\r\n"
    )


def test_utf16_stays_utf16(tmp_path):
    wide = made_result(write(tmp_path, "a.obj", obj().encode("utf-16"))).save(tmp_path / "a")
    assert wide.read_text("utf-16") == made_result(write(tmp_path, "b.obj", obj())).save(tmp_path / "b").read_text()


@pytest.mark.parametrize(
    "line, cause",
    [
        ("f 1 2 4", "out of range"),
        ("f 0 1 2", "out of range"),
        ("f 1 2 -4", "out of range"),
        ("f 1/1 2/2 3/1", "'vt' in '2/2', which is out of range"),
        ("f 1 2 x", "'x' is not a number"),
        ("v 1 2", "needs 3 numbers"),
        ("v 1 2 1.#QNAN", "not finite"),
        ("v 1 2 1e30", "absurdly large"),
    ],
)
def test_a_bad_statement_is_refused_with_its_line(tmp_path, line, cause):
    with pytest.raises(InputError, match=f"line 6: .*{cause}"):
        read_file(write(tmp_path, "a.obj", f"v 0 0 0\nv 1 0 \\\n0\nv 0 1 0\nvt 0 0\n{line}\nf 1 2 3\n"))


def test_a_cut_off_file_is_refused_or_warned_of(tmp_path):
    for ending in "\nf 1/1/1 2/2/2", "\nf 1/1/1 2/2/2 8/8":
        with pytest.raises(InputError, match="cut off"):
            read_file(write(tmp_path, "a.obj", obj().partition("\nf")[0] + ending))
    halved = obj().partition("\nf")[0] + "\nf 1/1/1 2/2/2 8/8/8"
    assert "may be cut off" in read_file(write(tmp_path, "a.obj", halved)).warnings[0]
    assert not read_file(write(tmp_path, "a.obj", obj().rstrip())).warnings


def textures_of(fitted):
    """The images that a viewer reaches from the file."""
    library = fitted.parent / re.search("mtllib (.*)", fitted.read_text())[1]
    paths = [library.parent / name for name in re.findall(r"map_\w+ (?:-bm 0.5 )?(.*)", library.read_text())]
    assert all(fitted.parent in path.resolve().parents for path in (library, *paths))
    return [path.read_bytes() for path in paths]


def test_materials_are_copied_as_they_are_where_they_can_be(tmp_path):
    material = "newmtl skin\nmap_Kd maps/my skin.png\nmap_bump -bm 0.5 maps/my skin.png\n"
    write(tmp_path, "my look.mtl", material)
    write(tmp_path, "maps/my skin.png", png())
    fitted = made_result(write(tmp_path, "a.obj", obj("mtllib my look.mtl\n"))).save(tmp_path / "fit")
    assert (tmp_path / "fit/my look.mtl").read_text() == material and textures_of(fitted) == [png(), png()]


@pytest.mark.parametrize(
    "library, reference, place",
    [
        ("look.mtl", "../maps/skin.png", "maps/skin.png"),
        ("../shared/look.mtl", "skin.png", "shared/skin.png"),
        ("sub/look.mtl", "../skin.png", "models/skin.png"),
        ("look.mtl", "{root}/maps/skin.png", "maps/skin.png"),
        ("look.mtl", "C:\\Users\\me\\Skin.PNG", "models/skin.png"),
        ("look.mtl", "maps\\skin.png", "models/maps/skin.png"),
        ("look.mtl", "preview.png", "models/preview.png"),
    ],
)
def test_a_texture_anywhere_ends_up_inside_the_run_folder(tmp_path, library, reference, place):
    write(tmp_path, place, png())
    (tmp_path / "models").mkdir(exist_ok=True)
    write(tmp_path / "models", library, f"newmtl skin\nmap_Kd {reference.format(root=tmp_path)}\n")
    result = made_result(write(tmp_path, "models/a.obj", obj(f"mtllib {library}\n")))
    before = tree(tmp_path)
    assert textures_of(result.save(tmp_path / "runs/fit")) == [png()] and not result.report["warnings"]
    assert {name: data for name, data in tree(tmp_path).items() if not name.startswith("runs/fit/")} == before
    assert not (tmp_path / "runs/fit/preview.png").exists()


def test_textures_of_the_same_name_stay_apart_and_spare_the_users_files(tmp_path):
    images = [png(np.full((2, 2, 3), shade, np.uint8)) for shade in (1, 2)]
    for folder, image in zip("ab", images):
        write(tmp_path, f"{folder}/skin.png", image)
    write(tmp_path, "models/look.mtl", "newmtl skin\nmap_Kd ../a/skin.png\nmap_Ks ../b/skin.png\n")
    theirs = [write(tmp_path, f"fit/{name}", "mine") for name in ("skin.png", "look.mtl")]
    result = made_result(write(tmp_path, "models/a.obj", obj("mtllib look.mtl\n")))
    assert textures_of(result.save(tmp_path / "fit")) == images
    first = tree(tmp_path / "fit")
    result.save(tmp_path / "fit")
    assert tree(tmp_path / "fit") == first and [path.read_text() for path in theirs] == ["mine", "mine"]


def test_a_link_in_the_output_folder_is_not_written_through(tmp_path):
    write(tmp_path, "models/look.mtl", "newmtl skin\nmap_Kd maps/skin.png\n")
    write(tmp_path, "models/maps/skin.png", png())
    for name in "fit", "elsewhere":
        (tmp_path / name).mkdir()
    (tmp_path / "fit/maps").symlink_to(tmp_path / "elsewhere")
    fitted = made_result(write(tmp_path, "models/a.obj", obj("mtllib look.mtl\n"))).save(tmp_path / "fit")
    assert textures_of(fitted) == [png()] and not tree(tmp_path / "elsewhere")


def test_saving_beside_the_source_never_claims_its_materials(tmp_path):
    write(tmp_path, "look.mtl", "newmtl skin\nmap_Kd skin.png\n")
    write(tmp_path, "skin.png", png())
    source = write(tmp_path, "a.obj", obj("mtllib look.mtl\n"))
    before = tree(tmp_path)
    assert textures_of(made_result(source).save(tmp_path)) == [png()]
    made_result(write(tmp_path, "b.obj", obj())).save(tmp_path)
    assert before.items() <= tree(tmp_path).items()


def test_what_is_missing_or_no_image_is_a_warning_and_is_not_copied(tmp_path):
    write(tmp_path, "notes.txt", "private")
    write(tmp_path, "look.mtl", "newmtl skin\nmap_Kd notes.txt\nmap_Ks gone.png\n")
    result = made_result(write(tmp_path, "a.obj", obj("mtllib lost.mtl look.mtl\nmtllib notes.txt\n")))
    assert [re.search("'(.*)'", warning)[1] for warning in result.report["warnings"]] == [
        "lost.mtl",
        "notes.txt",
        "gone.png",
        "notes.txt",
    ]
    result.save(tmp_path / "fit")
    assert b"private" not in tree(tmp_path / "fit").values()
