"""run.npz: a whole run in one file, so that `apply` and the viewer need neither the inputs nor the other outputs."""

from __future__ import annotations

import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from fitmesh.errors import InputError
from fitmesh.geometry.shape import Shape
from fitmesh.io.reading import check_version, refusal
from fitmesh.registration.records import REPORT_VERSION, Fit, Landmarks
from fitmesh.runs.run import Run

VERSION = 1
_FIT_ARRAYS = ("vertices", "placed", "distances", "stretch", "frames")
_LATER_ARRAYS = ("doubt", "defects")  # Older runs lack them.
_LANDMARK_ARRAYS = ("corners", "weights", "points")


def write_data(path: Path, run: Run, files: list[str]) -> None:
    """`files` are all those of the run folder, which tells them from the user's own."""
    about = {
        "version": VERSION,
        "files": files,
        "names": [run.source.name, run.target.name],
        "spaces": run.spaces,
        "landmarks": run.landmarks and run.landmarks.names,
        "report": run.fit.report,
        "config": run.config,
    }
    arrays = {f"fit_{name}": getattr(run.fit, name) for name in _FIT_ARRAYS}
    arrays |= {f"fit_{name}": value for name in _LATER_ARRAYS if (value := getattr(run.fit, name)) is not None}
    arrays |= {f"landmark_{name}": getattr(run.landmarks, name) for name in _LANDMARK_ARRAYS if run.landmarks}
    arrays |= {} if run.fans is None else {"source_fans": run.fans.astype(np.int32)}
    for side, shape in ("source", run.source), ("target", run.target):
        arrays |= {f"{side}_vertices": shape.vertices, f"{side}_faces": shape.faces.astype(np.int32)}
    np.savez(path, about=np.frombuffer(as_json(about), np.uint8), **arrays)


def read_data(path: Path) -> Run:
    with _opened(path) as (about, arrays):
        source, target = (
            Shape(arrays[f"{side}_vertices"], arrays[f"{side}_faces"].astype(np.int64), name)
            for side, name in zip(("source", "target"), about["names"])
        )
        landmarks = None
        if about["landmarks"]:
            landmarks = Landmarks(tuple(about["landmarks"]), *(arrays[f"landmark_{n}"] for n in _LANDMARK_ARRAYS))
        check_version(path, about["report"]["version"], REPORT_VERSION)
        parts = {name: arrays[f"fit_{name}"] for name in _FIT_ARRAYS}
        fit = Fit(**parts, report=about["report"], **{name: arrays.get(f"fit_{name}") for name in _LATER_ARRAYS})
        if fit.vertices.shape != source.vertices.shape or source.faces.max() >= len(source.vertices):
            raise ValueError("its arrays do not belong together")
        return Run(source, target, landmarks, fit, about["config"], tuple(about["spaces"]), arrays.get("source_fans"))


def read_about(path: Path) -> dict[str, Any]:
    """The run's files and config, without its arrays."""
    with _opened(path) as (about, _):
        return {"files": list(about["files"]), "config": dict(about["config"])}


def as_json(value: Any, indent: int | None = None) -> bytes:
    """Readable in any script. A byte of a file name that is no UTF-8 is escaped."""
    text = json.dumps(value, indent=indent, ensure_ascii=False, default=lambda number: number.tolist())
    return text.encode(errors="backslashreplace")


@contextmanager
def _opened(path: Path) -> Iterator[tuple[dict[str, Any], Any]]:
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            about = json.loads(arrays["about"].tobytes())
            check_version(path, about["version"], VERSION)
            yield about, arrays
    except InputError:
        raise
    except (
        OSError,
        EOFError,
        LookupError,
        MemoryError,
        RuntimeError,
        TypeError,
        ValueError,
        zipfile.BadZipFile,
        zlib.error,
    ) as problem:
        raise refusal(path, f"it is damaged, or was not written by fit-mesh ({problem}).") from None
