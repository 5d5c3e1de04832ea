"""The folder that a run is saved in. It is finished once report.json is there."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from fitmesh.errors import InputError
from fitmesh.io.bundle import Bundle
from fitmesh.io.heat import distance_top, heat_colours
from fitmesh.io.maps import Maps
from fitmesh.io.meshes import MESH_SUFFIXES, moved_bytes
from fitmesh.io.meshes.ply import new_ply
from fitmesh.io.reading import as_path, refusal, same_file
from fitmesh.io.shape_file import ShapeFile
from fitmesh.registration.options import maps_of
from fitmesh.runs.carried import BLENDSHAPES, Carried
from fitmesh.runs.config import CONFIG, config_text, read_config
from fitmesh.runs.ownership import RUN, check_replaceable, own_files
from fitmesh.runs.publishing import REPORT, files_in, publishing, recover, write_files
from fitmesh.runs.record import DATA, as_json, read_data, write_data
from fitmesh.runs.run import Run

PICKED = "picked.csv"  # Landmarks from the viewer. They are the user's, so a new result leaves them.
VISUALS = {
    "none": (),
    "default": ("preview.png", "report.html"),
    "animation": ("preview.png", "report.html", "animation.gif"),
}
_ALWAYS = (REPORT, DATA, "distance.ply")
_COLOURED = ("coloured.ply", "textured.obj")
_FITTED = tuple(f"fitted{suffix}" for suffix in MESH_SUFFIXES)
RESERVED = frozenset((*_ALWAYS, CONFIG, *_COLOURED, *_FITTED, *VISUALS["animation"]))


def is_finished(folder: str | os.PathLike[str]) -> bool:
    return all(os.path.isfile(Path(folder, name)) for name in (REPORT, DATA))


def holds_pairs(file: Path) -> bool:
    try:
        return len(file.read_bytes().splitlines()) > 1
    except OSError:
        return False


def load_run(folder: str | os.PathLike[str]) -> Run:
    recover(folder := as_path(folder))
    if not os.path.isdir(folder):
        raise refusal(folder, "it is not a folder." if os.path.exists(folder) else "there is no such folder.")
    if not is_finished(folder):
        inside = next((report.parent for report in sorted(folder.glob(f"[!.]*/{REPORT}"))), None)
        hint = f" Name one of those in it, such as {inside}." if inside else ""
        raise refusal(folder, f"this is not the folder of a finished run, which holds {REPORT} and {DATA}.{hint}")
    return read_data(folder)


def check_output(
    folder: Path, source: ShapeFile, config: dict[str, Any], inputs: Iterable[Path], more: Iterable[str] = ()
) -> list[str]:
    """Refuses a folder where saving would fail or cost the user a file. Returns the earlier result's files."""
    recover(folder)
    earlier, inputs = own_files(folder, RUN), list(inputs)
    names = [f"fitted{source.suffix}", *_ALWAYS, *VISUALS[config["visuals"]]]
    if kinds := maps_of(config):
        names += _COLOURED if "colour" in kinds else ["textured.obj"]
    names += [*more, *RESERVED.intersection(earlier), *[CONFIG] * (not _describes(folder, config))]
    check_replaceable(folder, names, earlier, inputs)
    return [name for name in earlier if not any(same_file(folder / name, path) for path in inputs)]


def save_run(
    folder: Path,
    run: Run,
    source: ShapeFile,
    maps: Maps | None,
    inputs: Collection[Path],
    write_visuals: Callable[[Path], None],
    carried: Carried,
) -> Path:
    """Returns the fitted file."""
    earlier, space = check_output(folder, source, run.config, inputs, carried.names()), run.target.space
    fit, faces, fitted = run.fit, source.wound(run.source.faces, run.mirrored), f"fitted{source.suffix}"
    bundle = Bundle(folder, {*RESERVED, *carried.lists, *[BLENDSHAPES] * bool(carried.blendshapes)}, earlier)
    with publishing(folder, RUN, inputs) as stage:
        if maps:  # They come first, so that a texture of the source with the same name is the one that is renamed.
            write_files(stage, maps.files(fit.vertices, faces, bundle, space))
        how: dict[str, Any] = {"rig": bool(run.config["rig"]), "plane": fit.plane}
        (stage / fitted).write_bytes(moved_bytes(source, fit.vertices, bundle, run.mirrored, space, **how))
        for name, content in carried.files(run, folder, earlier):
            write_files(stage, {name: content})
        heat = heat_colours(fit.distances, distance_top(fit.vertices[faces[:, 0]]))
        (stage / "distance.ply").write_bytes(new_ply(fit.vertices, faces, heat, space, distance=fit.distances))
        if CONFIG in earlier or not _describes(folder, run.config):
            (stage / CONFIG).write_bytes(config_text(run.config))
        write_files(stage, bundle.files)
        write_visuals(stage)
        write_data(stage / DATA, run, folder, sorted([*files_in(stage), DATA, REPORT]))
        (stage / REPORT).write_bytes(as_json(fit.report, indent=2) + b"\n")
    return folder / fitted


def _describes(folder: Path, config: dict[str, Any]) -> bool:
    """Whether config.yaml holds just this config, as when the user edited it to fit again. It then stays."""
    with suppress(InputError):
        return read_config(folder / CONFIG) == config
    return False
