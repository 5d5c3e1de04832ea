"""The finished fit, and the content of report.json."""

from __future__ import annotations

from typing import Any

import numpy as np

from fitmesh.geometry.devices import Device
from fitmesh.registration.evaluation.metrics import Metrics
from fitmesh.registration.evaluation.verdict import judged
from fitmesh.registration.journal import Journal
from fitmesh.registration.prior import Posterior
from fitmesh.registration.records import REPORT_VERSION, Fit, Landmarks
from fitmesh.registration.state import Registration


def finished(
    registration: Registration,
    metrics: Metrics,
    landmarks: Landmarks | None,
    journal: Journal,
    device: Device,
    posterior: Posterior | None = None,
) -> Fit:
    pair, unit = registration.scene.pair, registration.scene.to_file.scale
    template, names = pair.template, landmarks.labels if landmarks else ()
    vertices, motion, hosts = registration.vertices(), registration.similarity(), template.hosts
    placed, verdict = motion(template.shape.vertices), judged(metrics, names)
    frames, frame_stages = journal.frames(placed, vertices)
    outliers = [
        f"Landmark '{names[number]}' contradicts the others and was not used. "
        "Check that it is not swapped or misplaced."
        for number in np.flatnonzero(~metrics.used_landmarks)
    ]
    repairs = [f"Source: {repair}." for repair in template.mesh.repairs]
    if loose := template.pieces.is_loose.sum():
        repairs.append(f"Source: small loose pieces ride along unfitted ({loose:,}).")
    repairs += [f"Target: {repair}." for repair in pair.target.repairs]
    repairs += [f"Target: left out {what}, {share:.1%} of its area." for what, share in pair.target.left_out.items()]
    pairs = _pairs(landmarks, unit * metrics.landmark_misses) if landmarks else []
    report = {
        "version": REPORT_VERSION,
        "status": verdict.status,
        "confidence": verdict.confidence,
        "warnings": verdict.warnings + outliers + (posterior.warnings_for(verdict.status) if posterior else []),
        "repairs": repairs,
        "left_out": pair.target.left_out,
        "distance": _spread(unit * metrics.distances[metrics.in_faces]),
        "stretch": _spread(metrics.stretch),
        "coverage": {"source": metrics.source_covered, "target": metrics.target_covered},
        "flipped_faces": metrics.flipped,
        "self_intersections": metrics.self_intersections,
        "landmarks": {"count": len(pairs), "pairs": pairs},
        **({"model": posterior.report} if posterior else {}),
        "scale": motion.scale,
        "mirrored": motion.reflects,
        "start": metrics.start,
        "path": {"device": str(device.place), "ops": device.ops.variant, "threads": pair.threads},
        "timings": journal.timings | {"total": sum(journal.timings.values())},
        "history": journal.history,
        "frames": frame_stages,
    }
    stretch, doubt, defects = (values[hosts] for values in (metrics.stretch, metrics.doubt, metrics.defects))
    uncertainty = unit * metrics.uncertainty[hosts]
    return Fit(vertices, placed, unit * metrics.distances, stretch, frames, report, doubt, defects, uncertainty)


def _pairs(landmarks: Landmarks, misses: np.ndarray) -> list[dict[str, Any]]:
    count = len(landmarks.labels) - len(landmarks.curves)
    return [{"name": name, "miss": float(miss)} for name, miss in zip(landmarks.names[:count], misses)] + [
        {
            "name": landmarks.names[curve.first],
            "miss": float(misses[curve.rows].max()),
            "mean_miss": float(misses[curve.rows].mean()),
            "curve": "closed" if curve.closed else "open",
        }
        for curve in landmarks.curves
    ]


def _spread(values: np.ndarray) -> dict[str, float]:
    return {
        "mean": float(values.mean(dtype=np.float64)),
        "p95": float(np.quantile(values, 0.95)),
        "max": float(values.max()),
    }
