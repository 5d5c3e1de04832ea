"""Files that VTK itself wrote are read, and VTK reads what is written."""

import numpy as np
import pytest

from fitmesh import InputError
from fitmesh.geometry.surface import area_vectors
from fitmesh.io.formats import read_file
from io_samples import COLOURS, TRIANGLES, VERTICES, made_result, write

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


def poly_data():
    data, points, cells = vtkCommonDataModel.vtkPolyData(), vtkCommonCore.vtkPoints(), vtkCommonDataModel.vtkCellArray()
    points.SetData(numpy_to_vtk(VERTICES, deep=True))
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


@pytest.mark.parametrize("name", FORMS)
def test_only_positions_and_normals_change(tmp_path, name):
    path = saved(tmp_path / name, poly_data(), **FORMS[name])
    source = read_file(path)
    assert np.allclose(source.vertices, VERTICES, atol=1e-5) and np.array_equal(source.faces, TRIANGLES)
    assert np.abs(source.paint().colours.astype(int) - COLOURS).max() <= 1
    result = made_result(path)
    reader = vtkIOLegacy.vtkPolyDataReader() if path.suffix == ".vtk" else vtkIOXML.vtkXMLPolyDataReader()
    reader.SetFileName(str(result.save(tmp_path / "fit")))
    reader.Update()
    fitted = reader.GetOutput()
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
    turned = [tuple(np.roll(face, -face.argmin())) for face in (*file.faces, *TRIANGLES)]
    assert sorted(turned[: len(file.faces)]) == sorted(turned[len(file.faces) :])


def test_an_unstructured_grid_is_read_if_it_is_a_surface(tmp_path):
    grid, writer = through(vtkFiltersCore.vtkAppendFilter(), poly_data()), vtkIOLegacy.vtkUnstructuredGridWriter()
    file = read_file(saved(tmp_path / "a.vtk", grid, writer, Header="3D Slicer output. SPACE=RAS"))
    assert np.array_equal(file.faces, TRIANGLES) and file.space == "RAS"
    grid.InsertNextCell(vtkCommonDataModel.VTK_TETRA, 4, [0, 1, 2, 7])
    grid.GetCellData().Initialize()
    with pytest.raises(InputError, match="volume cells.*Extract Surface"):
        read_file(saved(tmp_path / "a.vtk", grid, writer))
