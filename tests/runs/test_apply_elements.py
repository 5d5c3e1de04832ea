"""Finite-element meshes come back with new positions, and are otherwise as they were."""

import contextlib
import re
import struct

import numpy as np
import pytest

import fitmesh
from fitmesh import InputError
from fitmesh.cli.main import main
from fitmesh.io.meshes import read_file
from fitmesh.transfer.elements import HEX, TET, TET10, WEDGE
from io_samples import made_result, obj, write

NODES = TET10.nodes / 10 + (0.1, 0.2, 1)
GMSH_ORDER = [0, 1, 2, 3, 4, 5, 6, 7, 9, 8]
TRAILING_ZEROS = re.compile(rb"(?:\.|(\.\d*?[1-9]))0+\b")


@pytest.fixture(autouse=True)
def coarse_and_quick(monkeypatch):
    monkeypatch.setattr("fitmesh.transfer.spreading._SAMPLES", 600)


def grown(points):
    return 3 * points + 1


def reflected(points):
    return grown(points) * (-1, 1, 1)


def result_of(folder, motion):
    result = made_result(write(folder, "source.obj", obj()), motion)
    result.report["mirrored"] = motion is reflected
    return type(result)(result.run, result._source, None, result.inputs)


def abaqus(nodes=NODES, kind="C3D10", more=""):
    rows = "".join(f" {101 + k}, {x:.3f}, {y:.3f}, {z:.3f}\n" for k, (x, y, z) in enumerate(nodes))
    numbers = [str(101 + k) for k in range(len(nodes))]
    element = f"7, {', '.join(numbers[:3])},\n{', '.join(numbers[3:])}\n"
    return (
        f"*Heading\n** a, b\n*Part, name=Bone\n*Node\n{rows}\n*Element,\n type={kind}, elset=all\n** c\n{element}"
        "*Element, type=T3D2\n8, 101, 102\n*Nset, nset=top\n104,\n*End Part\n*Instance, part=Bone\n*End Instance\n"
        f"{more}*Material, name=bone\n*Elastic\n17000., 0.3\n*Node Output\nU\n"
    )


def gmsh(version, is_binary):
    def row(form, *values):
        return struct.pack("<" + form, *values) if is_binary else " ".join(map(str, values)).encode() + b"\n"

    numbers, points = range(101, 111), NODES[GMSH_ORDER].round(3).tolist()
    if version == "4.1":
        nodes = row("4q", 1, 10, 101, 110) + row("3iq", 3, 1, 0, 10) + row("10q", *numbers)
        nodes += b"".join(row("3d", *point) for point in points)
        cells = row("4q", 2, 2, 6, 7) + row("3iq", 0, 1, 15, 1) + row("2q", 6, 101)
        cells += row("3iq", 3, 1, 11, 1) + row("11q", 7, *numbers)
    else:
        nodes = b"10\n" + b"".join(row("i3d", number, *point) for number, point in zip(numbers, points))
        cells = b"1\n" + row(*(("16i", 11, 1, 2, 7) if is_binary else ("", 7, 11, 2)), 5, 1, *numbers)
    head = f"$MeshFormat\n{version} {is_binary} 8\n".encode() + b"\1\0\0\0\n" * is_binary + b"$EndMeshFormat\n"
    head += b'$PhysicalNames\n1\n3 5 "hard bone"\n$EndPhysicalNames\n'
    return (
        head + b"$Nodes\n" + nodes + b"\n$EndNodes\n$Elements\n" + cells + b"\n$EndElements\n$NodeData\n$EndNodeData\n"
    )


FILES = {"a.inp": abaqus().encode(), "windows.inp": abaqus().upper().replace("\n", "\r\n").encode()}
FILES |= {f"{version}-{binary}.msh": gmsh(version, binary) for version in ("2.2", "4.1") for binary in (0, 1)}


@pytest.mark.parametrize("motion", [grown, reflected])
@pytest.mark.parametrize("name", FILES)
def test_abaqus_and_gmsh_keep_all_but_positions_and_stay_right_handed(tmp_path, name, motion):
    result, path = result_of(tmp_path, motion), write(tmp_path, name, FILES[name])
    before, after = (read_file(file, has_elements=True) for file in (path, result.apply(path, tmp_path / "out")))
    assert np.allclose(after.vertices, motion(before.vertices), atol=1e-6)
    ((kind, cells),) = after.solids
    assert np.allclose(np.linalg.det(kind.frames(after.vertices[cells])), 0.3**3)
    assert np.allclose(fitmesh.jacobians(path, after.path), 1)
    back = read_file(result.apply(after.path, tmp_path / "back", inverse=True), has_elements=True)
    restored = back.encode(before.vertices, None, None)
    assert np.allclose(back.vertices, before.vertices, atol=1e-6)
    assert TRAILING_ZEROS.sub(rb"\1", restored) == TRAILING_ZEROS.sub(rb"\1", FILES[name])


@pytest.mark.parametrize(
    "kind, faces",
    [(TET, "123 142 243 341"), (WEDGE, "123 456 1254 2365 3146"), (HEX, "1234 5876 1562 2673 3784 4851")],
)
def test_a_mirrored_abaqus_surface_keeps_its_nodes(tmp_path, kind, faces):
    corners = [[int(corner) - 1 for corner in face] for face in faces.split()]
    surface = "*Surface, name=S2\n" + "".join(f"all, S{k + 1}\n" for k in range(len(corners)))
    path = write(tmp_path, "a.inp", abaqus(kind.nodes / 10 + NODES[0], f"C3D{len(kind.nodes)}", surface))
    out = result_of(tmp_path, reflected).apply(path, tmp_path / "b.inp")
    nodes, labels = read_file(out, has_elements=True).solids[0][1][0], re.findall(r"all, S(\d)", out.read_text())
    assert [{*nodes[corners[int(label) - 1]]} for label in labels] == [*map(set, corners)]
    assert "name=S2" in out.read_text()


@pytest.mark.parametrize("motion", [grown, reflected])
@pytest.mark.parametrize("name", ["text.vtk", "binary.vtk", "text.vtu", "appended.vtu"])
def test_vtk_reads_its_grid_back_with_its_data(tmp_path, name, motion):
    pytest.importorskip("vtkmodules")
    from vtkmodules import vtkCommonCore, vtkCommonDataModel, vtkIOLegacy, vtkIOXML
    from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy

    grid, points = vtkCommonDataModel.vtkUnstructuredGrid(), vtkCommonCore.vtkPoints()
    points.SetData(numpy_to_vtk(NODES))
    grid.SetPoints(points)
    for code, count in (24, 10), (5, 3), (10, 4):
        grid.InsertNextCell(code, count, range(count))
    for data, count in (grid.GetPointData(), 10), (grid.GetCellData(), 3), (grid.GetFieldData(), 2):
        (array := numpy_to_vtk(np.arange(count) / 4, deep=True)).SetName("modulus")
        data.AddArray(array)
    module, stem = (vtkIOXML, "vtkXML") if name.endswith("u") else (vtkIOLegacy, "vtk")
    writer, reader = (getattr(module, f"{stem}UnstructuredGrid{role}")() for role in ("Writer", "Reader"))
    forms = {"binary.vtk": "SetFileTypeToBinary", "text.vtu": "SetDataModeToAscii"}
    getattr(writer, forms.get(name, "Modified"))()
    writer.SetInputData(grid)
    writer.SetFileName(str(tmp_path / name))
    writer.Write()
    reader.SetFileName(str(result_of(tmp_path, motion).apply(tmp_path / name, tmp_path / "out")))
    reader.Update()
    moved = reader.GetOutput()
    assert np.allclose(vtk_to_numpy(moved.GetPoints().GetData()), motion(NODES), atol=1e-6)
    for data, count in (moved.GetPointData(), 10), (moved.GetCellData(), 3), (moved.GetFieldData(), 2):
        assert np.array_equal(vtk_to_numpy(data.GetArray("modulus")), np.arange(count) / 4)
    for number in 0, 2:
        nodes = vtk_to_numpy(moved.GetCell(number).GetPoints().GetData())
        assert vtkCommonDataModel.vtkTetra.ComputeVolume(*nodes[:4]) == pytest.approx(0.6**3 / 6, 1e-4)
        assert number or np.allclose(nodes[[5, 8]], (nodes[1] + nodes[[2, 3]]) / 2, atol=1e-6)


def test_the_command_reports_the_least_jacobian_and_what_it_cannot_mend(tmp_path, capsys, monkeypatch):
    result_of(tmp_path, grown).save(tmp_path / "fit")
    words = ["apply", str(tmp_path / "fit"), str(write(tmp_path, "a.inp", abaqus()))]
    assert main(words) == 0 and "Least Jacobian: 1.00" in capsys.readouterr().out
    monkeypatch.setattr("fitmesh.transfer.untangling._PASSES", ())
    made_result(tmp_path / "source.obj", reflected).save(tmp_path / "fit")
    write(tmp_path, "a.inp", abaqus(TET.nodes * 0.2 + (0.11, 0.23, 1), "C3D4"))
    assert main(words) == 0
    said = capsys.readouterr()
    assert "Least Jacobian: -1.00" in said.out and "1 of its 1 elements are inverted" in said.err


@pytest.mark.parametrize(
    "name, content, cause",
    [
        ("a.inp", abaqus(more="*Instance, part=Bone\n0, 0, 5\n"), r"line \d+: \*INSTANCE places nodes"),
        ("a.inp", abaqus().replace(" 110,", " 111,"), "refers to node 110"),
        ("a.inp", abaqus().replace(" 110,", " 109,"), "the same number"),
        ("a.inp", abaqus(kind="C3D27"), "type C3D27"),
        ("a.inp", abaqus(kind="C3D8"), "have 8 nodes"),
        ("a.inp", "*Include, input=mesh.inp\n", r"no \*NODE"),
        ("a.msh", gmsh("4.0", 0), "version 2.2 or 4.1"),
        ("a.msh", gmsh("4.1", 1)[:200], "cut off"),
    ],
    ids=range(8),
)
def test_what_would_be_misplaced_is_refused(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read_file(write(tmp_path, name, content), has_elements=True)


@pytest.mark.parametrize("name", FILES)
def test_a_damaged_file_is_read_or_refused(tmp_path, name):
    data, random = FILES[name], np.random.default_rng(0)
    for place in random.integers(len(data), size=25):
        filler = [b"", b"-1", b"\n", b"\xff", b"99999999999", b"nan"][random.integers(6)]
        with contextlib.suppress(InputError):
            path = write(tmp_path, name, data[:place] + filler + data[place + random.choice([1, 1, 1, 9999]) :])
            file = read_file(path, has_elements=True)
            assert file.encode(file.vertices + 1, None, None, True)
