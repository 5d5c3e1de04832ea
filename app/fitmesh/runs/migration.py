"""What older releases stored, in today's form. Only this file knows their formats, and it writes nothing."""

from __future__ import annotations

import csv
import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any, Optional
from zipfile import BadZipFile

import numpy as np

from fitmesh.io.reading import stem_and_suffix

Record = dict[str, Optional[str]]  # Each file's SHA-256. None: we wrote the file, but cannot tell that it is unchanged.

_MANIFEST, _STAMPED = ".fit-mesh.json", 2**20
_SUMMARY = ("OUTDATED.txt", "summary.html", "stacked_vertices.npy", "mean_shape.ply", "summary.csv")
_TABLES = ("landmarks.csv", "landmarks.tps", "landmark_uncertainty.csv", "specimens.csv")
_ATLAS = ("OUTDATED.txt", "scores.csv", "specimens.csv", "atlas.html", "model.npz")
_STUDY = ("statistics.csv", "quality.csv", "semilandmarks.tps", "fits.npy", "fits.json")


def about_run(about: dict[str, Any]) -> dict[str, Any]:
    """The JSON in run.npz. Version 1 was written by methods 1 and 2, of which only the second had a confidence."""
    about = {"curves": []} | about
    if about["version"] > 1:
        return about
    report, config = about["report"], about["config"]
    added = {"manual_landmarks": None, "blendshapes": None, "texture_size": "auto", "rig": False, "mirror": False}
    features, regions = {"curvature": 1.0, "colour": 1.0}, {"target_ignore": None} | config["regions"]
    return about | {
        "inputs": {},
        "method": 2 if "confidence" in report else 1,
        "report": {"confidence": None, "self_intersections": None, "mirrored": False, "left_out": {}} | report,
        "config": {**added, "features": features, **config, "regions": regions},
    }


def run_arrays(arrays: dict[str, np.ndarray], method: int) -> None:
    count = len(arrays["fit_vertices"])
    arrays.setdefault("fit_uncertainty", np.full(count, np.nan))
    if method == 1:
        arrays["fit_doubt"], arrays["fit_defects"] = np.full(count, np.nan), np.zeros(count, np.uint8)


def atlas_runs(model: Any, stamp: str, methods: set[int]) -> str:
    """The stamp of the runs in a model.npz. Version 1 has none, and is taken to be of any runs as old as itself."""
    return str(model["runs"]) if model["version"] > 1 else stamp * (max(methods, default=0) <= 2)


def atlas_arrays(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Those of a model.npz. Version 1 counted every vertex, and version 2 the first of those that coincide."""
    if arrays["version"] > 2:
        return arrays
    mean = arrays["mean"]
    counted = np.arange(len(mean)) if arrays["version"] == 1 else np.unique(mean, axis=0, return_index=True)[1]
    added = {"runs": np.array(""), "keeps_size": np.array(False), "counted": counted, "semilandmarks": counted[:0]}
    return added | arrays


def atlas_scratch(batch: Path) -> list[Path]:
    """The folders that a killed atlas of version 1 left behind."""
    return [path.parent for path in batch.glob(".atlas-*/fits.npy")]


def record(folder: Path, kind: str) -> Record:
    """For a folder that has no record of today's. The file that shows the others comes last, so it is removed last."""
    with suppress(OSError, EOFError, LookupError, TypeError, ValueError, BadZipFile):
        if kind == "run":
            with np.load(folder / "run.npz") as arrays:
                names = json.loads(arrays["about"].tobytes())["files"]
            return dict.fromkeys(sorted(map(str, names), key=lambda name: name == "run.npz"))
        if kind == "jobs" and json.loads((folder / "jobs.json").read_bytes())["fit-mesh jobs"] == 1:
            return {"jobs.json": None}
        if kind in ("summary", "atlas") and (folder / _MANIFEST).exists():
            stamps = json.loads(manifest := (folder / _MANIFEST).read_bytes())["files"]
            if f"{kind}.html" in stamps:
                hashes = {name: _hash_if_stamped(folder / name, stamp) for name, stamp in stamps.items()}
                return hashes | {_MANIFEST: hashlib.sha256(manifest).hexdigest()}
        elif kind == "summary" and (folder / "jobs.json").exists() and (folder / "summary.csv").exists():
            return dict.fromkeys([*_landmark_files(folder), *_SUMMARY])
        elif kind == "atlas" and all((folder / name).exists() for name in _ATLAS[-2:]):
            return dict.fromkeys([*(path.name for path in folder.glob("mean.*")), *_study_files(folder), *_ATLAS])
    return {}


def _study_files(atlas: Path) -> list[str]:
    """What an atlas has had since version 3."""
    maps = [f"maps/{path.name}" for path in atlas.glob("maps/*.ply") if path.stem.isdigit()]
    marks = ("mean_landmarks.csv", *_TABLES[:2]) * (atlas / "mean_landmarks.csv").exists()
    with np.load(atlas / "model.npz") as model:
        return [*maps, *marks, *_STUDY] if model["version"] > 2 else []


def _landmark_files(batch: Path) -> list[str]:
    """Those of a batch that was copied without its hidden files, as far as its table of specimens names them."""
    with suppress(OSError, ValueError, csv.Error), open(batch / "specimens.csv", encoding="utf-8-sig") as table:
        names = {row["specimen"].removeprefix("'") for row in csv.DictReader(table) if "templates" in row}
        lists = (path for part in ("landmarks", "slicer") for path in batch.glob(f"{part}/*"))
        own = [path.relative_to(batch).as_posix() for path in lists if stem_and_suffix(path)[0] in names]
        return [*own, *_TABLES] if names else []
    return []


def _hash_if_stamped(path: Path, stamp: str) -> str | None:
    """Empty if the file has been changed. A stamp covers only the two ends of a large file, which proves nothing."""
    if not path.is_file() or path.stat().st_size > _STAMPED:
        return None
    data = path.read_bytes()
    return hashlib.sha256(data).hexdigest() * (stamp == f"{len(data)}:{hashlib.sha256(2 * data).hexdigest()[:16]}")
