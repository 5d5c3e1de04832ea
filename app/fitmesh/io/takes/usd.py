"""USD: one mesh whose points have a sample for each frame."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path

import numpy as np

from fitmesh.io.shape_file import needs_doubles
from fitmesh.io.takes.take import Take


def write_usd(path: Path, take: Take) -> None:
    """Raises ImportError without usd-core."""
    from pxr import Sdf, Usd, UsdGeom, Vt

    stage = Usd.Stage.CreateInMemory()
    stage.SetStartTimeCode(0)
    stage.SetEndTimeCode(len(take.names) - 1)
    stage.SetTimeCodesPerSecond(take.fps)
    stage.SetFramesPerSecond(take.fps)
    UsdGeom.SetStageUpAxis(stage, "Y")  # As in glTF, so that the two files arrive alike.
    UsdGeom.SetStageMetersPerUnit(stage, 1)
    mesh = UsdGeom.Mesh.Define(stage, "/take")
    stage.SetDefaultPrim(mesh.GetPrim())
    mesh.CreateSubdivisionSchemeAttr("none")
    mesh.CreateFaceVertexCountsAttr(Vt.IntArray.FromNumpy(np.full(len(take.faces), 3, np.int32)))
    mesh.CreateFaceVertexIndicesAttr(Vt.IntArray.FromNumpy(take.faces.astype(np.int32).ravel()))
    if take.paint.uv is not None and np.isfinite(take.paint.uv).any():
        uv = Vt.Vec2fArray.FromNumpy(np.nan_to_num(take.paint.uv).reshape(-1, 2).astype(np.float32))
        UsdGeom.PrimvarsAPI(mesh).CreatePrimvar("st", Sdf.ValueTypeNames.TexCoord2fArray, "faceVarying").Set(uv)
    origin = take.first.mean(axis=0) * needs_doubles(take.first, np.float32)
    if origin.any():
        mesh.AddTranslateOp().Set(tuple(origin.tolist()))
    for number, frame in enumerate(take.frames):
        points = (frame - origin).astype(np.float32)
        mesh.GetPointsAttr().Set(Vt.Vec3fArray.FromNumpy(points), number)
        mesh.GetExtentAttr().Set(Vt.Vec3fArray.FromNumpy(np.array([points.min(axis=0), points.max(axis=0)])), number)
    with tempfile.TemporaryDirectory() as folder:  # USD cannot write to every path that the system allows.
        stage.GetRootLayer().Export(draft := str(Path(folder, "take.usdc")))
        shutil.copyfile(draft, path)
