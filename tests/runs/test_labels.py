from dataclasses import replace

import numpy as np
import pytest

import fitmesh
from fitmesh import InputError
from fitmesh.api import Result
from fitmesh.cli.main import main
from fitmesh.geometry.shape import Shape
from fitmesh.io.meshes import read_file
from fitmesh.io.meshes.ply import new_ply
from fitmesh.io.values import read_values
from fitmesh.transfer.labels import counterparts
from io_samples import bend, made_result, obj, tree, tube, write

SOURCE, _, FACES, *_ = tube(24, 12)
OTHER, _, OTHER_FACES, *_ = tube(31, 17)


def parts(points):
    return np.where(points[:, 2] > 1.46, 7, 2)


def fitted(folder, name="scan", points=OTHER, faces=OTHER_FACES, kept=None):
    """A result whose target is another mesh of the fitted surface. The run may hold only a part of it."""
    result = made_result(write(folder, "source.obj", obj(mesh=tube(24, 12))))
    path = write(folder, f"scans/{name}.ply", new_ply(bend(points), faces, part=parts(points)))
    result.report["history"] = []
    target = Shape(bend(points), faces) if kept is None else Shape(bend(points[kept]))
    run = replace(result.run, target=target, target_count=len(points), config=result.run.config | {"target": str(path)})
    return Result(run, result._source, None, (*result.inputs, path))


@pytest.mark.parametrize(
    "faces", [OTHER_FACES, OTHER_FACES[:, ::-1], OTHER_FACES[:0]], ids=["mesh", "flipped", "cloud"]
)
def test_labels_are_never_blended_and_values_are_interpolated_both_ways(tmp_path, faces):
    result = fitted(tmp_path, faces=faces)
    clear = np.abs(OTHER[:, 2] - 1.46) > 0.1
    for labels in parts(SOURCE), parts(SOURCE).astype(float), parts(SOURCE).astype(str):
        carried = result.labels(labels)
        assert carried.dtype == labels.dtype and {*carried} == {*labels}
        assert np.array_equal(carried[clear].astype(float), parts(OTHER)[clear])
    assert np.abs(result.labels(SOURCE) - OTHER).max() < 0.01
    assert np.abs(result.labels(OTHER) - SOURCE).max() < (0.01 if len(faces) else 0.08)


def test_what_the_other_side_lacks_gets_no_label(tmp_path):
    result = fitted(tmp_path, points=np.vstack([OTHER, [[5, 5, 5]]]))
    for values, none in (parts(SOURCE).astype(np.uint8), -1), (SOURCE[:, 0], np.nan), (parts(SOURCE) > 2, False):
        with pytest.warns(UserWarning, match=f": 1 of the target's {len(OTHER) + 1} vertices"):
            np.testing.assert_equal(result.labels(values)[-1], none)


def test_a_thin_plate_keeps_its_sides_apart():
    sheet, faces = np.c_[np.indices((2, 2)).reshape(2, -1).T, np.zeros(4)], np.array([[0, 2, 1], [1, 2, 3]])
    plate = Shape(np.vstack([sheet + (0, 0, 0.004), sheet]), np.vstack([faces, faces[:, ::-1] + 4]))
    scan = replace(plate, vertices=plate.vertices + np.outer(np.arange(8) == 4, (0, 0, 0.003)))
    assert np.array_equal(counterparts(scan, plate, plate).carry(np.arange(8)), np.arange(8))


def test_a_run_that_holds_a_part_of_its_target_labels_the_whole_file(tmp_path):
    result = fitted(tmp_path, kept=slice(None, None, 3))
    result.save(tmp_path / "fit")
    np.save(tmp_path / "a.npy", SOURCE)
    assert np.abs(np.load(fitmesh.carry_labels(tmp_path / "fit", tmp_path / "a.npy")[0][0]) - OTHER).max() < 0.01
    write(tmp_path, "scans/scan.ply", new_ply(bend(OTHER) + 0.01, OTHER_FACES))
    with pytest.raises(InputError, match="scan.ply: it is not the target as it was fitted"):
        result.labels(SOURCE)
    (tmp_path / "scans/scan.ply").unlink()
    with pytest.raises(InputError, match="only a part of its vertices"):
        fitmesh.carry_labels(tmp_path / "fit", tmp_path / "a.npy")
    assert len(result.labels(SOURCE, target=bend(OTHER))) == len(OTHER)


def test_equal_counts_need_a_direction(tmp_path):
    result = fitted(tmp_path, points=np.roll(SOURCE, 1, axis=0), faces=(FACES + 1) % len(SOURCE))
    numbers = np.arange(len(SOURCE))
    with pytest.warns(UserWarning, match="taken to be the source's"):
        assert np.array_equal(result.labels(numbers), np.roll(numbers, 1))
    assert np.array_equal(result.labels(numbers, inverse=True), np.roll(numbers, -1))
    assert np.array_equal(result.labels(tmp_path / "scans/scan.ply"), parts(SOURCE))


@pytest.mark.parametrize(
    "name, text, written",
    [
        ("a.txt", "# made by hand\n1\n2\n3\n", "1\n2\n3\n"),
        ("a.txt", "1 2 3\n", "1\n2\n3\n"),
        ("a.txt", " 1  0.5\n 5  1.5\n 3  nan\n", "1 0.5\n5 1.5\n3 nan\n"),
        ("a.txt", "part\nleft ear\nnose\n=1+1\n", "part\nleft ear\nnose\n'=1+1\n"),
        ("a.txt", "nose 1\near 2\nchin 3\n", "nose 1\near 2\nchin 3\n"),
        (
            "a.csv",
            "vertex;part;depth\r\n2;a;0,5\r\n1;b;\r\n3;c;2\r\n",
            "vertex;part;depth\n1;b;nan\n2;a;0.5\n3;c;2.0\n",
        ),
        ("a.csv", ",0\n0,5\n1,6\n2,7\n", ",0\n0,5\n1,6\n2,7\n"),
    ],
)
def test_tables_are_read_as_people_save_them(tmp_path, name, text, written):
    values = read_values(write(tmp_path, name, text), [3])
    assert len(values) == 3 and values.encode(tmp_path / name, None).decode() == written


def test_the_command_writes_a_table_or_the_scan_and_replaces_only_its_own(tmp_path, capsys):
    fitted(tmp_path).save(run := tmp_path / "fit")
    table = write(tmp_path, "a.csv", "vertex,part\n" + "".join(f"{k},{p}\n" for k, p in enumerate(parts(SOURCE))))
    for out in [], [], [str(tmp_path / "a.ply")]:
        assert main(["labels", str(run), str(table), *out]) == 0
    numbers, labels = np.loadtxt(run / "a-on-target.csv", int, delimiter=",", skiprows=1).T
    assert np.array_equal(numbers, np.arange(len(OTHER))) and np.mean(labels == parts(OTHER)) > 0.9
    painted = read_values(tmp_path / "a.ply", ())
    assert painted.names == ["part"] and np.array_equal(painted.columns[0], labels)
    assert np.array_equal(read_file(tmp_path / "a.ply").faces, OTHER_FACES)
    mine, short = write(tmp_path, "mine.csv", "1\n"), write(tmp_path, "short.txt", "1\n2\n")
    before = tree(tmp_path)
    for words, cause in [
        ([table, mine], "would overwrite it"),
        ([table, tmp_path / "scans/scan.ply"], "this is an input"),
        ([table, run / "distance.ply"], "belongs to the run"),
        ([table, "inverse=true"], "each vertex of the target"),
        ([short], "short.txt: it has 2 rows. The source has 288 vertices and the target 527"),
    ]:
        assert main(["labels", str(run), *map(str, words)]) == 2 and cause in capsys.readouterr().err
    assert tree(tmp_path) == before


def test_a_batch_goes_to_each_specimens_own_mesh_and_back(tmp_path):
    batch, meshes = tmp_path / "batch", {"a": tube(31, 17), "b": tube(40, 9)}
    for name, (points, _, faces, *_) in meshes.items():
        fitted(tmp_path, name, points, faces).save(batch / name)
    np.save(tmp_path / "places.npy", SOURCE)
    assert main(["labels", str(batch), str(tmp_path / "places.npy")]) == 0
    back, warnings = fitmesh.carry_labels(batch, batch / "places-on-target")
    assert not warnings and main(["apply", str(batch), str(tmp_path / "scans"), "inverse=true"]) == 0
    for path, (name, (points, *_)) in zip(back, meshes.items()):
        assert np.abs(np.load(batch / f"places-on-target/{name}.npy") - points).max() < 0.01
        assert np.abs(np.load(path) - SOURCE).max() < 0.02
        assert np.abs(read_file(batch / f"scans-on-source/{name}.ply").vertices - points).max() < 0.01
    with pytest.raises(InputError, match="Name a folder or glob, or one run"):
        fitmesh.carry_back(batch, tmp_path / "scans/a.ply")
