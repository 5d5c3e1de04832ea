"""report.html: one file that needs no network. assets/report.html lays it out, and stage.js draws its 3D view."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fitmesh.io.heat import FAR_MISS, RAMP, heat_colours
from fitmesh.io.keys import flatten
from fitmesh.io.terminal import command_line
from fitmesh.registration.records import CROSSING, FOLDED
from fitmesh.runs.config import can_be_repeated
from fitmesh.runs.folder import PICKED
from fitmesh.runs.run import Run
from fitmesh.visuals import words
from fitmesh.visuals.charts import Series, chart, histogram
from fitmesh.visuals.html import as_base64, document, packed_indices, packed_positions
from fitmesh.visuals.preview import CLOSE, GHOST, glance, target_layer
from fitmesh.visuals.scene import (
    FIT_COLOUR,
    LANDMARK_COLOUR,
    NEUTRAL_COLOUR,
    SOURCE_COLOUR,
    STRETCH_TOP,
    TARGET_COLOUR,
    Scene,
    evenly,
    framing,
)
from fitmesh.visuals.words import number

_COLOURS = {
    "source": SOURCE_COLOUR,
    "fit": FIT_COLOUR,
    "target": TARGET_COLOUR,
    "neutral": NEUTRAL_COLOUR,
    "landmark": LANDMARK_COLOUR,
    "carried": np.array([150, 40, 230]),
    "goal": np.array([255, 190, 225]),
    "place": np.array([255, 0, 255]),
    "folded": np.array([20, 20, 20]),
    "crossing": np.array([0, 130, 60]),
}


def page(run: Run, scene: Scene, folder: Path | None = None) -> str:
    """`folder` is where the run will be, for the commands to try next."""
    report, marks = run.fit.report, _marks(run.fit.report, scene)
    heading, verdict = words.title(run.source, run.target), words.verdict(report)
    distances = {label: report["distance"][key] for key, label in words.DISTANCES.items()}
    return document(
        "report.html",
        f"{verdict}: {heading}",
        ("gl.js", "orbit.js", "stage.js"),
        report=report,
        status="ok" if report["status"] == "ok" else "poor",
        verdict=verdict,
        heading=heading,
        batch=report.get("batch"),
        figures=words.figures(report),
        shares={label: value / scene.placement.diagonal for label, value in distances.items()},
        remark=words.remark(report),
        scene=_scene_data(scene) | {"places": _places(run, scene)},
        still=as_base64(glance(scene, 280)),
        ramp=RAMP,
        scales={
            "distance": words.distance_scale(scene.distance_top),
            "stretch": words.stretch_scale(),
            "doubt": words.doubt_scale(),
        },
        key=_key(scene),
        names=scene.names,
        marks=marks,
        is_ranked=all(mark["miss"] is not None for mark in marks),
        far=FAR_MISS * scene.distance_top,
        commands=list(_commands(run, folder.absolute())) if folder else [],
        energy=_energy(report["history"]),
        histogram=histogram(run.fit.distances, scene.distance_top),
        facts=_facts(run),
        config=_settings(run.config),
    )


def _marks(report: dict[str, Any], scene: Scene) -> list[dict[str, Any]]:
    """The landmarks in view, numbered as the scene has them. Those with a miss come first, the worst on top."""
    marks = [{**pair, "kind": ""} for pair in report["landmarks"]["pairs"]]
    for mark in marks:
        if "curve" in mark:
            mark["kind"] = f"at most, along a curve; {number(mark['mean_miss'])} on average"
    for entry in report["landmarks"].get("carried", []):
        if entry["position"]:
            kind = "carried" if entry.get("error") is None else "from the manual one"
            if uncertainty := entry.get("uncertainty"):
                kind += f"; uncertainty {number(uncertainty)}"
            marks.append({"name": entry["name"], "miss": entry.get("error"), "kind": kind})
    numbered = [{**mark, "number": place} for place, mark in enumerate(marks[: len(scene.names)])]
    return sorted(numbered, key=lambda mark: 1 if mark["miss"] is None else -mark["miss"])


def _key(scene: Scene) -> list[tuple[str, np.ndarray]]:
    labels = {"source": "Source", "fit": "Fit", "target": "Target", "neutral": "Target beside a heat map"}
    labels["landmark"] = "Landmark" * bool(scene.paired)
    labels["carried"] = "Carried landmark" * (len(scene.names) > scene.paired)
    labels["goal"] = "Where a landmark belongs" * bool(scene.paired or (scene.goals != scene.spots[-1]).any())
    labels["folded"] = "Folded" * bool((scene.defects & FOLDED).any())
    labels["crossing"] = "Crossing" * bool((scene.defects & CROSSING).any())
    return [(label, _COLOURS[name]) for name, label in labels.items() if label]


def _commands(run: Run, folder: Path) -> Iterator[tuple[str, str]]:
    config, warnings = run.config, " ".join(run.fit.report["warnings"])
    again = ["fit-mesh", f"config={folder}", f"output={folder}", *["refine=null"] * bool(config.get("refine"))]
    if can_be_repeated(config) and config.get("target"):
        for setting in "mirror=auto", "rig=true":
            if setting.partition("=")[0] + "=" in warnings and not config.get(setting.partition("=")[0]):
                yield f"Fit again with {setting}:", command_line([*again, setting])
        if run.fit.report["status"] != "ok" or "in doubt" in warnings:
            pick = ["fit-mesh", "pick", config["source"], config["target"], str(folder / PICKED)]
            pick += [] if config.get("label") is None else [f"label={config['label']!r}"]
            paired = [f"{side}_landmarks=null" for side in ("source", "target") if config.get("target_landmarks")]
            yield "Click a few pairs of landmarks where the fit is wrong:", command_line(pick)
            yield "Then fit again with them:", command_line([*again, f"landmarks={folder / PICKED}", *paired])
    yield "Look at it in the viewer:", command_line(["fit-mesh", "view", str(folder)])


def _energy(history: list[dict[str, Any]]) -> str:
    steps = range(len(history))
    # A stage that begins at rest has no rigidity energy but rounding, which would flatten all the rest of the chart.
    rigidity = [entry["rigidity"] * (entry["rigidity"] > 1e-5 * entry["data"]) for entry in history]
    series = [Series("rigidity", steps, rigidity), Series("data", steps, [entry["data"] for entry in history])]
    bands = [(k, history[k]["stage"]) for k in steps if k == 0 or history[k]["stage"] != history[k - 1]["stage"]]
    return chart(series, "Step", "Energy", log=True, bands=bands)


def _facts(run: Run) -> Iterator[tuple[str, object]]:
    report = run.fit.report
    yield "Source", f"{len(run.source.vertices):,} vertices, {len(run.source.faces):,} triangles"
    yield "Start", report["start"]
    if model := report.get("model"):
        yield "Model's weights", words.largest_weights(model) if model["used"] else "The model was not used"
    yield "Scale from source to target", number(report["scale"])
    yield "Source near the target", words.percent(report["coverage"]["source"])
    yield "Largest stretch", words.percent(report["stretch"]["max"])
    yield from ((name.capitalize(), value) for name, value in report["path"].items())
    yield from ((f"Time: {stage}", f"{seconds:.2f} s") for stage, seconds in report["timings"].items())


def _settings(config: dict[str, Any]) -> list[tuple[str, object]]:
    """The keys that are set, as the command line spells them."""
    values = ((key, value) for key, value in flatten(config).items() if value is not None and value != {})
    return [(key, str(value).lower() if isinstance(value, bool) else value) for key, value in values]


def _scene_data(scene: Scene) -> dict[str, Any]:
    return {
        "steps": packed_positions(scene.steps),
        "stages": scene.stages,
        "times": scene.times.tolist(),
        "faces": packed_indices(scene.faces),
        "distance": as_base64(heat_colours(scene.distances, scene.distance_top).tobytes()),
        "stretch": as_base64(heat_colours(scene.stretch, STRETCH_TOP).tobytes()),
        # The heat map's scale is a root, which would make a faint doubt look grave.
        "doubt": "" if np.isnan(scene.doubt).all() else as_base64(heat_colours(scene.doubt**2, 1.0).tobytes()),
        "target": packed_positions(scene.target.vertices),
        "targetFaces": packed_indices(scene.target.faces),
        "pointRadius": target_layer(scene.target).radius,
        "spots": scene.spots.reshape(len(scene.steps), -1).astype(float).round(5).tolist(),
        "goals": scene.goals.ravel().astype(float).round(5).tolist(),
        "curves": scene.curves.reshape(len(scene.steps), -1).astype(float).round(4).tolist(),
        "curveGoals": scene.curve_goals.ravel().astype(float).round(4).tolist(),
        "facing": [_facing(scene.steps[-1], spot) for spot in scene.spots[-1]],
        "paired": scene.paired,
        "folded": np.flatnonzero(scene.defects & FOLDED).tolist(),
        "crossing": np.flatnonzero(scene.defects & CROSSING).tolist(),
        **framing(scene.steps[-1], scene.outline),
        "ghost": GHOST,
        "close": CLOSE,
        "colours": {name: colour.tolist() for name, colour in _COLOURS.items()},
    }


def _places(run: Run, scene: Scene) -> dict[str, dict[str, list[float]]]:
    """The vertices that the warnings name."""
    named = {vertex for warning in run.fit.report["warnings"] for _, vertex in words.places(warning) if vertex}
    spots = {k: scene.placement(run.fit.vertices[int(k)]) for k in sorted(named) if int(k) < len(run.fit.vertices)}
    return {k: {"spot": spot.tolist(), "facing": _facing(scene.steps[-1], spot)} for k, spot in spots.items()}


def _facing(vertices: np.ndarray, spot: np.ndarray) -> list[float]:
    """The direction from which a landmark is seen: away from the bulk around it."""
    offsets = spot - vertices[evenly(len(vertices), 2000)]
    return (1 / (0.02 + (offsets**2).sum(axis=1)) ** 2 @ offsets).astype(float).round(3).tolist()
