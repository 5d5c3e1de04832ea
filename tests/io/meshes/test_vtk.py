"""Files that VTK itself wrote are read, and VTK reads what is written."""

import numpy as np
import pytest

from fitmesh import InputError
from fitmesh.geometry.surface import area_vectors
from fitmesh.io.meshes import moved_bytes, read_file
from io_samples import COLOURS, TRIANGLES, VERTICES, bend, made_result, write

pytest.importorskip("vtkmodules")

from vtkmodules import vtkCommonCore, vtkCommonDataModel, vtkFiltersCore, vtkIOLegacy, vtkIOXML  # noqa: E402
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy  # noqa: E402

FORMS = {
    "text.vtk": {"FileVersion": 42},
    "text5.vtk": {},
    "binary.vtk": {"FileVersion": 42, "FileType": 2},
    "binary5.vtk": {"FileType": 2},
    "text.vtp": {"DataMode": 0},
    "inline.vtp": {"DataMode": 1, "CompressorType": 0},
    "inline-zlib.vtp": {"DataMode": 1, "BlockSize": 64},
    "appended.vtp": {},
    "raw.vtp": {"EncodeAppendedData": 0, "CompressorType": 0, "HeaderType": 64, "ByteOrder": 0},
    "raw-lzma.vtp": {"EncodeAppendedData": 0, "CompressorType": 3},
}


def through(step, data):
    step.SetInputData(data)
    step.Update()
    return step.GetOutput()


def poly_data(kind=np.float64):
    data, points, cells = vtkCommonDataModel.vtkPolyData(), vtkCommonCore.vtkPoints(), vtkCommonDataModel.vtkCellArray()
    points.SetData(numpy_to_vtk(VERTICES.astype(kind), deep=True))
    for face in TRIANGLES.tolist():
        cells.InsertNextCell(3, face)
    data.SetPoints(points)
    data.SetPolys(cells)
    colours, depth = numpy_to_vtk(COLOURS, deep=True), numpy_to_vtk(np.arange(18.0), deep=True)
    colours.SetName("RGB")
    depth.SetName("points")
    data.GetPointData().SetScalars(colours)
    data.GetPointData().AddArray(depth)
    return with_normals(data)


def with_normals(data):
    normals = vtkFiltersCore.vtkPolyDataNormals()
    normals.SplittingOff()
    normals.ComputeCellNormalsOn()
    return through(normals, data)


def saved(path, data, writer=None, **settings):
    writer = writer or (vtkIOLegacy.vtkPolyDataWriter() if path.suffix == ".vtk" else vtkIOXML.vtkXMLPolyDataWriter())
    for key, value in {"FileName": str(path), "InputData": data, **settings}.items():
        getattr(writer, f"Set{key}")(value)
    writer.Write()
    return path


def loaded(path, reader=None):
    reader = reader or (vtkIOLegacy.vtkPolyDataReader() if path.suffix == ".vtk" else vtkIOXML.vtkXMLPolyDataReader())
    reader.SetFileName(str(path))
    reader.Update()
    return reader.GetOutput()


def mirrored(path):
    result = made_result(path, lambda points: -bend(points))
    result.report["mirrored"] = True
    return result.save(path.parent / "fit")


def oriented(faces):
    """The triangles that have an area, whichever corner each starts at."""
    return sorted(tuple(np.roll(face, -face.argmin())) for face in faces if len(set(face)) == 3)


def triangles_in(data):
    polygons = through(vtkFiltersCore.vtkTriangleFilter(), data).GetPolys()
    return vtk_to_numpy(polygons.GetConnectivityArray()).reshape(-1, 3)


@pytest.mark.parametrize("name", FORMS)
def test_only_positions_and_normals_change(tmp_path, name):
    path = saved(tmp_path / name, poly_data(), **FORMS[name])
    source = read_file(path)
    assert np.allclose(source.vertices, VERTICES, atol=1e-5) and np.array_equal(source.faces, TRIANGLES)
    assert np.abs(source.paint().colours.astype(int) - COLOURS).max() <= 1
    result = made_result(path)
    fitted = loaded(result.save(tmp_path / "fit"))
    assert np.allclose(vtk_to_numpy(fitted.GetPoints().GetData()), result.vertices, atol=1e-8)
    assert np.array_equal(vtk_to_numpy(fitted.GetPolys().GetConnectivityArray()), TRIANGLES.ravel())
    assert np.array_equal(vtk_to_numpy(fitted.GetPointData().GetArray("points")), np.arange(18))
    flat = area_vectors(result.vertices, TRIANGLES)
    flat /= np.linalg.norm(flat, axis=1, keepdims=True)
    assert np.allclose(vtk_to_numpy(fitted.GetCellData().GetNormals()), flat, atol=1e-4)
    assert (vtk_to_numpy(fitted.GetPointData().GetNormals())[TRIANGLES] * flat[:, None]).sum(axis=2).min() > 0.5


@pytest.mark.parametrize("name", FORMS)
def test_a_file_that_is_cut_off_is_refused(tmp_path, name):
    content = saved(tmp_path / name, poly_data(), **FORMS[name]).read_bytes()
    with pytest.raises(InputError, match=name):
        read_file(write(tmp_path, name, content[: 300 if name.endswith("vtk") else -200]))


@pytest.mark.parametrize("name", ["text.vtk", "binary5.vtk", "appended.vtp"])
def test_strips_keep_their_winding(tmp_path, name):
    file = read_file(saved(tmp_path / name, through(vtkFiltersCore.vtkStripper(), poly_data()), **FORMS[name]))
    assert oriented(file.faces) == oriented(TRIANGLES)


@pytest.mark.parametrize("name", FORMS)
def test_a_mirror_image_has_its_polygons_and_normals_outwards(tmp_path, name):
    fitted = loaded(mirrored(saved(tmp_path / name, poly_data(), **FORMS[name])))
    assert np.array_equal(triangles_in(fitted), TRIANGLES[:, [0, 2, 1]])
    outwards = -area_vectors(bend(VERTICES), TRIANGLES)
    outwards /= np.linalg.norm(outwards, axis=1, keepdims=True)
    assert np.allclose(vtk_to_numpy(fitted.GetCellData().GetNormals()), outwards, atol=1e-4)
    assert (vtk_to_numpy(fitted.GetPointData().GetNormals())[TRIANGLES] * outwards[:, None]).sum(axis=2).min() > 0.5


@pytest.mark.parametrize("name", FORMS)
def test_a_mirror_image_has_its_strips_reversed_and_keeps_its_lines_and_cell_data(tmp_path, name):
    data = vtkCommonDataModel.vtkPolyData()
    data.SetPoints(poly_data().GetPoints())
    cells = {"Lines": [[0, 6, 12]], "Polys": [[4, 5, 11, 10]], "Strips": [[6, 0, 7, 1, 8, 2], [12, 6, 13, 7, 14]]}
    for kind, rows in cells.items():
        array = vtkCommonDataModel.vtkCellArray()
        for row in rows:
            array.InsertNextCell(len(row), row)
        getattr(data, f"Set{kind}")(array)
    data.GetCellData().SetScalars(numpy_to_vtk(np.arange(4.0), deep=True))
    fitted = loaded(path := mirrored(saved(tmp_path / name, data, **FORMS[name])))
    assert oriented(read_file(path).faces) == oriented(read_file(tmp_path / name).faces[:, ::-1])
    assert vtk_to_numpy(fitted.GetLines().GetConnectivityArray()).tolist() == [0, 6, 12]
    assert vtk_to_numpy(fitted.GetPolys().GetConnectivityArray()).tolist() == [4, 10, 11, 5]
    assert vtk_to_numpy(fitted.GetCellData().GetScalars()).tolist() == [0, 1, 2, 3]
    assert oriented(triangles_in(fitted)[2:]) == oriented(triangles_in(data)[2:, ::-1])


@pytest.mark.parametrize("name", ["text.vtk", "binary5.vtk"])
def test_a_mirrored_grid_has_each_kind_of_cell_reversed(tmp_path, name):
    grid = vtkCommonDataModel.vtkUnstructuredGrid()
    grid.SetPoints(poly_data().GetPoints())
    cells = [
        ("QUAD", [0, 1, 7, 6], [0, 6, 7, 1]),
        ("TRIANGLE_STRIP", [7, 1, 8, 2], [7, 7, 1, 8, 2]),
        ("PIXEL", [2, 3, 8, 9], [2, 8, 3, 9]),
        ("POLY_LINE", [0, 6, 12], [0, 6, 12]),
        ("TRIANGLE", [3, 4, 10], [3, 10, 4]),
    ]
    for kind, corners, _ in cells:
        grid.InsertNextCell(getattr(vtkCommonDataModel, f"VTK_{kind}"), len(corners), corners)
    path = mirrored(saved(tmp_path / name, grid, vtkIOLegacy.vtkUnstructuredGridWriter(), **FORMS[name]))
    fitted = loaded(path, vtkIOLegacy.vtkUnstructuredGridReader())
    for number, (_, _, corners) in enumerate(cells):
        cell = fitted.GetCell(number)
        assert [cell.GetPointId(k) for k in range(cell.GetNumberOfPoints())] == corners


def test_an_unstructured_grid_is_read_if_it_is_a_surface(tmp_path):
    grid, writer = through(vtkFiltersCore.vtkAppendFilter(), poly_data()), vtkIOLegacy.vtkUnstructuredGridWriter()
    file = read_file(saved(tmp_path / "a.vtk", grid, writer, Header="3D Slicer output. SPACE=RAS"))
    assert np.array_equal(file.faces, TRIANGLES) and file.space == "RAS"
    grid.InsertNextCell(vtkCommonDataModel.VTK_TETRA, 4, [0, 1, 2, 7])
    grid.GetCellData().Initialize()
    with pytest.raises(InputError, match="volume cells.*Extract Surface"):
        read_file(saved(tmp_path / "a.vtk", grid, writer))


@pytest.mark.parametrize("name", FORMS)
def test_floats_far_from_the_origin_become_doubles_in_the_targets_space(tmp_path, name):
    path, far = saved(tmp_path / name, poly_data(np.float32), **FORMS[name]), bend(VERTICES) + 5e6
    for space in "RAS", "LPS":
        path.write_bytes(moved_bytes(read_file(path), far, None, space=space))
        reader = vtkIOLegacy.vtkPolyDataReader() if name.endswith("vtk") else None
        data = loaded(path, reader)
        assert np.abs(vtk_to_numpy(data.GetPoints().GetData()) - far).max() < 1e-8
        assert np.array_equal(vtk_to_numpy(data.GetPointData().GetArray("points")), np.arange(18))
        label = reader.GetHeader() if reader else "SPACE=" + data.GetFieldData().GetAbstractArray("SPACE").GetValue(0)
        assert label.startswith(f"SPACE={space}") and read_file(path).space == space


@pytest.mark.parametrize("name", ["text.vtk", "binary5.vtk"])
def test_an_array_whose_name_only_ends_in_normals_stays(tmp_path, name):
    data, walls = poly_data(), numpy_to_vtk(np.full((18, 3), 0.25), deep=True)
    walls.SetName("wall_normals")
    data.GetPointData().AddArray(walls)
    fitted = loaded(made_result(saved(tmp_path / name, data, **FORMS[name])).save(tmp_path / "fit"))
    assert (vtk_to_numpy(fitted.GetPointData().GetArray("wall_normals")) == 0.25).all()
