"""run.npz: a whole run in one file, so that `apply` and the viewer need neither the inputs nor the other outputs."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fitmesh.errors import InputError
from fitmesh.geometry.curves import CurveRows
from fitmesh.geometry.shape import Shape
from fitmesh.io.keys import flatten
from fitmesh.io.reading import check_version, refusing_malformed
from fitmesh.registration.records import REPORT_VERSION, Fit, Landmarks
from fitmesh.runs import migration
from fitmesh.runs.run import Run

DATA, VERSION = "run.npz", 2
_FIT_ARRAYS = ("vertices", "placed", "distances", "stretch", "frames", "doubt", "defects", "uncertainty")
_LANDMARK_ARRAYS = ("corners", "weights", "points")


class About(NamedTuple):
    """A run without its arrays."""

    method: int
    report: dict[str, Any]
    config: dict[str, Any]


def write_data(path: Path, run: Run, folder: Path, files: list[str]) -> None:
    """`files` are all those of the run's `folder`."""
    folder, paths = folder.absolute(), [value for value in flatten(run.config).values() if isinstance(value, str)]
    about = {
        "version": VERSION,
        "method": run.method,
        "inputs": {path: os.path.relpath(path, folder) for path in paths if Path(path).anchor == folder.anchor},
        "files": files,
        "names": [run.source.name, run.target.name],
        "spaces": [run.source.space, run.target.space],
        "landmarks": run.landmarks and run.landmarks.names,
        "curves": [*zip(run.landmarks.curves, run.landmarks.controls)] if run.landmarks else [],
        "report": run.fit.report,
        "config": run.config,
    }
    arrays = {f"fit_{name}": getattr(run.fit, name) for name in _FIT_ARRAYS}
    arrays |= {f"landmark_{name}": getattr(run.landmarks, name) for name in _LANDMARK_ARRAYS if run.landmarks}
    arrays |= {} if run.fans is None else {"source_fans": run.fans.astype(np.int32)}
    arrays |= {} if run.target_count is None else {"target_count": np.array(run.target_count)}
    for side, shape in ("source", run.source), ("target", run.target):
        arrays |= {f"{side}_vertices": shape.vertices, f"{side}_faces": shape.faces.astype(np.int32)}
    np.savez(path, about=np.frombuffer(as_json(about), np.uint8), **arrays)


def read_data(folder: Path) -> Run:
    with _opened(folder / DATA) as (about, stored):
        migration.run_arrays(arrays := dict(stored), about["method"])
        source, target = (
            Shape(arrays[f"{side}_vertices"], arrays[f"{side}_faces"].astype(np.int64), name, space)
            for side, name, space in zip(("source", "target"), about["names"], about["spaces"])
        )
        landmarks = None
        if about["landmarks"]:
            corners, weights, points = (arrays[f"landmark_{name}"] for name in _LANDMARK_ARRAYS)
            curves = tuple(CurveRows(*rows) for rows, _ in about["curves"])
            controls = tuple(tuple(sides) for _, sides in about["curves"])
            landmarks = Landmarks(tuple(about["landmarks"]), corners, weights, points, curves, controls)
        fit = Fit(**{name: arrays[f"fit_{name}"] for name in _FIT_ARRAYS}, report=about["report"])
        if fit.vertices.shape != source.vertices.shape or source.faces.max() >= len(source.vertices):
            raise ValueError("its arrays do not belong together")
        config = _moved_along(about["config"], about, folder)
        count = int(arrays["target_count"]) if "target_count" in arrays else None
        return Run(source, target, landmarks, fit, config, arrays.get("source_fans"), about["method"], count)


def read_about(folder: Path) -> About:
    with _opened(folder / DATA) as (about, _):
        return About(about["method"], about["report"], _moved_along(about["config"], about, folder))


def target_space(folder: Path) -> str:
    with _opened(folder / DATA) as (about, _):
        return str(about["spaces"][1])


def with_moved_inputs(config: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A config that lies in a run's folder, with the paths of the inputs that have moved along with that."""
    with suppress(InputError), _opened(folder / DATA) as (about, _):
        config = _moved_along(config, about, folder)
    return config


def _moved_along(value: Any, about: dict[str, Any], folder: Path) -> Any:
    if isinstance(value, dict):
        return {key: _moved_along(entry, about, folder) for key, entry in value.items()}
    if isinstance(value, str) and value in about["inputs"] and not os.path.lexists(value):
        return there if os.path.lexists(there := os.path.abspath(folder / about["inputs"][value])) else value
    return value


def as_json(value: Any, indent: int | None = None) -> bytes:
    """Readable in any script. A byte of a file name that is no UTF-8 is escaped."""
    text = json.dumps(value, indent=indent, ensure_ascii=False, default=lambda number: number.tolist())
    return text.encode(errors="backslashreplace")


@contextmanager
def _opened(path: Path) -> Iterator[tuple[dict[str, Any], Any]]:
    with refusing_malformed(path, "as a run"), open(path, "rb") as file, np.lib.npyio.NpzFile(file) as arrays:
        about = json.loads(arrays["about"].tobytes())
        check_version(path, about["version"], VERSION)
        check_version(path, about["report"]["version"], REPORT_VERSION)
        yield migration.about_run(about), arrays
