"""The folder that a run is saved in. It is finished once report.json is there."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from fitmesh.io.bundle import Bundle
from fitmesh.io.colours import Colours
from fitmesh.io.heat import distance_top, heat_colours
from fitmesh.io.meshes import MESH_SUFFIXES
from fitmesh.io.meshes.ply import new_ply
from fitmesh.io.normals import carry_normals
from fitmesh.io.reading import as_path, refusal, same_file
from fitmesh.io.shape_file import ShapeFile
from fitmesh.runs.carried import BLENDSHAPES, Carried
from fitmesh.runs.config import config_text, parse_config
from fitmesh.runs.ownership import DATA, REPORT, check_replaceable, run_files
from fitmesh.runs.record import as_json, read_data, write_data
from fitmesh.runs.run import Run
from fitmesh.runs.staging import check_writable, files_in, recover, staged, write_files

CONFIG = "config.yaml"
PICKED = "picked.csv"  # Landmarks from the viewer. They are the user's, so a new result leaves them.
VISUALS = {
    "none": (),
    "default": ("preview.png", "report.html"),
    "animation": ("preview.png", "report.html", "animation.gif"),
}
_ALWAYS = (REPORT, DATA, CONFIG, "distance.ply")
_COLOURED = ("coloured.ply", "textured.obj")
_FITTED = tuple(f"fitted{suffix}" for suffix in MESH_SUFFIXES)
RESERVED = frozenset((*_ALWAYS, *_COLOURED, *_FITTED, *VISUALS["animation"]))


def is_finished(folder: str | os.PathLike[str]) -> bool:
    return all(os.path.isfile(Path(folder, name)) for name in (REPORT, DATA))


def load_run(folder: str | os.PathLike[str]) -> Run:
    folder = as_path(folder)
    if not is_finished(folder):
        recover(folder, REPORT)
    if not os.path.isdir(folder):
        raise refusal(folder, "it is not a folder." if os.path.exists(folder) else "there is no such folder.")
    if not is_finished(folder):
        inside = next((report.parent for report in sorted(folder.glob(f"[!.]*/{REPORT}"))), None)
        hint = f" Name one of those in it, such as {inside}." if inside else ""
        raise refusal(folder, f"this is not the folder of a finished run, which holds {REPORT} and {DATA}.{hint}")
    return read_data(folder / DATA)


def read_config(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The options of a run, from its folder or its config.yaml. `fit(**options)` repeats it."""
    path = as_path(path)
    return parse_config(path / CONFIG if os.path.isdir(path) else path)


def check_output(
    folder: Path, source: ShapeFile, config: dict[str, Any], inputs: Iterable[Path], more: Iterable[str] = ()
) -> list[str]:
    """Refuses a folder where saving would fail or cost the user a file. Returns the earlier result's files."""
    check_writable(folder)
    recover(folder, REPORT)
    names = [f"fitted{source.suffix}", *_ALWAYS, *VISUALS[config["visuals"]], *(_COLOURED if config["colours"] else ())]
    earlier, inputs = run_files(folder, names), list(inputs)
    check_replaceable(folder, [*names, *more, *RESERVED.intersection(earlier)], earlier, inputs)
    return [name for name in earlier if not any(same_file(folder / name, path) for path in inputs)]


def save_run(
    folder: Path,
    run: Run,
    source: ShapeFile,
    colours: Colours | None,
    inputs: Iterable[Path],
    write_visuals: Callable[[Path], None],
    carried: Carried,
) -> Path:
    """Returns the fitted file."""
    earlier = check_output(folder, source, run.config, inputs, carried.names())
    fit, faces, fitted = run.fit, source.wound(run.source.faces, run.mirrored), f"fitted{source.suffix}"
    bundle = Bundle(folder, {*RESERVED, *carried.lists, *[BLENDSHAPES] * bool(carried.blendshapes)}, earlier)
    with staged(folder, REPORT, earlier) as stage:
        if run.config.get("rig"):
            (stage / fitted).write_bytes(source.encode_rigged(fit.vertices, run.mirrored, bundle))
        else:
            normals = carry_normals(source, fit.vertices, run.mirrored)
            (stage / fitted).write_bytes(source.encode(fit.vertices, normals, bundle, run.mirrored))
        for name, content in carried.files(run, folder, earlier):
            write_files(stage, {name: content})
        heat = heat_colours(fit.distances, distance_top(fit.vertices[faces[:, 0]]))
        (stage / "distance.ply").write_bytes(new_ply(fit.vertices, faces, heat, distance=fit.distances))
        if colours:
            write_files(stage, colours.files(fit.vertices, faces, bundle))
        write_files(stage, {**bundle.files, CONFIG: config_text(run.config)})
        write_visuals(stage)
        write_data(stage / DATA, run, sorted([*files_in(stage), DATA, REPORT]))
        (stage / REPORT).write_bytes(as_json(fit.report, indent=2) + b"\n")
    return folder / fitted
