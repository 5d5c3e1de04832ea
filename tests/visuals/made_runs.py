"""Runs made by hand, so that pictures can be tested on any outcome without fitting."""

from __future__ import annotations

import numpy as np
from examples import fox
from scipy.spatial import KDTree

from fitmesh.geometry.shape import Shape
from fitmesh.registration.records import Fit, Landmarks
from fitmesh.runs.run import Run

WHY_POOR = "A third of the target is not covered, so a limb probably went astray. Add landmarks."


def spread(values):
    return {"mean": float(values.mean()), "p95": float(np.percentile(values, 95)), "max": float(values.max())}


def made_run(source, target, fitted, placed=None, landmarks=None, warnings=(), status="ok"):
    """A run that went from `placed` to `fitted` in four even steps."""
    placed = source.vertices if placed is None else placed
    distances = KDTree(target.vertices).query(fitted)[0]
    stretch = 0.2 * np.linalg.norm(fitted - placed, axis=1) / np.ptp(placed, axis=0).max()
    misses = [] if landmarks is None else np.linalg.norm(landmarks.on(fitted) - landmarks.points, axis=1)
    stages = ["start", "coarse", "coarse", "fine"]
    report = {
        "version": 1,
        "status": status,
        "confidence": 0.9 if status == "ok" else 0.2,
        "mirrored": False,
        "left_out": {},
        "warnings": list(warnings),
        "repairs": [],
        "distance": spread(distances),
        "stretch": spread(stretch),
        "coverage": {"source": 1.0, "target": 0.99 if status == "ok" else 0.67},
        "flipped_faces": 0,
        "scale": 1.0,
        "start": "as given",
        "landmarks": {
            "count": len(misses),
            "pairs": [{"name": landmarks.names[k], "miss": float(miss)} for k, miss in enumerate(misses)],
        },
        "path": {"device": "cpu", "ops": "avx2", "threads": 1},
        "timings": {"total": 1.0},
        "history": [{"stage": stage, "data": 0.1**k, "rigidity": 1e-3 * k} for k, stage in enumerate(stages)],
        "frames": stages,
    }
    frames = np.stack([share * (fitted - placed) for share in (0.2, 0.4, 0.6, 0.8)]).astype(np.float32)
    config = {"source": source.name, "target": target.name, "landmarks": None, "rigidity": {"weight": 1.5}}
    unknown, defects = np.nan * stretch, np.zeros(len(fitted), np.uint8)
    fit = Fit(fitted, placed, distances, stretch, frames, report, unknown, defects, unknown)
    return Run(source, target, landmarks, fit, config)


def fox_run(poor=False, cloud=False, count=1500, target="waving.ply", names=("nose", "right paw", "tail tip")):
    """The fox fitted to its waving pose: exactly, or only half of the way."""
    vertices, faces = fox.mesh(count)
    truth = fox.posed(vertices, "waving")
    spots = [fox.landmarks()[name] for name in ("nose", "right paw", "tail tip")]
    corners = np.repeat(KDTree(vertices).query(spots)[1][:, None], 3, axis=1)
    return made_run(
        Shape(vertices, faces, "fox.obj"),
        Shape(truth, faces[:0] if cloud else faces, target),
        fox.posed(vertices, "waving", 0.5) if poor else truth,
        landmarks=Landmarks(tuple(names), corners, np.full((3, 3), 1 / 3), truth[corners[:, 0]]),
        warnings=[WHY_POOR] * poor,
        status="poor" if poor else "ok",
    )


def moved(run, source=lambda points: points, target=lambda points: points):
    """The same run with its source and its target in other frames."""
    return made_run(
        Shape(source(run.source.vertices), run.source.faces, run.source.name),
        Shape(target(run.target.vertices), run.target.faces, run.target.name),
        target(run.fit.vertices),
        placed=target(run.fit.placed),
    )


def sheet(side):
    """A flat square grid in the x-z plane."""
    x, z = np.meshgrid(*[np.linspace(0, 1, side)] * 2)
    corner = np.arange(side * side).reshape(side, side)[:-1, :-1].reshape(-1, 1)
    faces = np.vstack([corner + (0, side, 1), corner + (1, side, side + 1)])
    return Shape(np.column_stack([x.ravel(), 0 * x.ravel(), z.ravel()]), faces, "sheet.obj")


def share_of(picture, colour):
    """The share of an (H,W,3) picture that has the hue of a colour, in any light."""
    pixels, wanted = (np.asarray(rgb, np.float32) for rgb in (picture[..., :3], colour))
    pixels, wanted = pixels - pixels.mean(axis=-1, keepdims=True), wanted - wanted.mean()
    along, strength = pixels @ wanted / np.linalg.norm(wanted), np.linalg.norm(pixels, axis=-1)
    return float(np.mean((along > 0.985 * strength) & (strength > 0.3 * np.linalg.norm(wanted))))
