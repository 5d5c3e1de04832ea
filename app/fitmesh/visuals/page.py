"""report.html: one file that needs no network. assets/stage.js draws its 3D view."""

from __future__ import annotations

import base64
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from fitmesh.io.heat import RAMP, heat_colours
from fitmesh.io.run import Run
from fitmesh.visuals import words
from fitmesh.visuals.charts import Series, chart, histogram
from fitmesh.visuals.html import asset, document, number, text
from fitmesh.visuals.preview import CLOSE, GHOST, glance, target_layer
from fitmesh.visuals.scene import (
    FIT_COLOUR,
    LANDMARK_COLOUR,
    NEUTRAL_COLOUR,
    SOURCE_COLOUR,
    STRETCH_TOP,
    TARGET_COLOUR,
    Scene,
    main_view,
)

FAR_MISS = 2.0  # A landmark that misses by this many times the heat map's top is marked.


def page(run: Run, scene: Scene) -> str:
    report = run.fit.report
    body = f"""<main>
{_verdict(run)}
{_stage(scene)}
<div class="grid">
<section class="card" id="energy"><h2>Energy</h2>{_energy(report["history"])}</section>
<section class="card" id="histogram"><h2>Distance</h2>{histogram(run.fit.distances, scene.distance_top)}</section>
</div>
{_landmarks(report["landmarks"]["pairs"], scene.distance_top)}
<div class="grid">
<section class="card" id="run"><h2>Run</h2>{_table(_facts(run))}{_list("repairs", report["repairs"])}</section>
<section class="card" id="config"><h2>Config</h2>{_table(_flattened(run.config))}</section>
</div>
</main>
<script type="application/json" id="scene">{_scene_data(scene)}</script>"""
    return document(
        f"{words.verdict(report)}: {words.title(run.source, run.target)}", body, asset("gl.js") + asset("stage.js")
    )


def _verdict(run: Run) -> str:
    report = run.fit.report
    status = "ok" if report["status"] == "ok" else "poor"
    figures = "".join(f"<div><dt>{label}</dt><dd>{value}</dd></div>" for label, value in words.figures(report))
    return f"""<header class="{status}">
<h1><span class="badge {status}" id="verdict">{words.verdict(report)}</span>
{text(words.title(run.source, run.target))}</h1>
{_list("warnings", report["warnings"])}
<dl class="figures">{figures}</dl>
<p class="muted" id="remark">{words.remark(report)}</p>
</header>"""


def _stage(scene: Scene) -> str:
    stops = "".join(
        f'<stop offset="{index / (len(RAMP) - 1)}" stop-color="#{colour.tobytes().hex()}"/>'
        for index, colour in enumerate(RAMP)
    )
    marks = '<label><input type="checkbox" id="show-landmarks" checked> Landmarks</label>' * bool(len(scene.goals))
    doubt = '<label><input type="radio" name="colour" value="doubt"> Doubt</label>' * (scene.doubt is not None)
    return f"""<section class="card stage">
<div class="view">
<canvas id="canvas" tabindex="0" aria-label="The fit in 3D"></canvas>
<p id="still"><img alt="The fit, coloured by distance" src="data:image/jpeg;base64,{_base64(glance(scene, 280))}">
<br>The 3D view needs JavaScript and WebGL 2.</p>
<svg class="scale" viewBox="0 0 340 56"><linearGradient id="ramp">{stops}</linearGradient>
{_colour_bar("distance", words.distance_scale(scene.distance_top))}{_colour_bar("stretch", words.stretch_scale())}
{_colour_bar("doubt", words.doubt_scale())}</svg>
<p class="hint muted">Drag to turn, right-drag to move, click and scroll to zoom, double-click to reset</p>
</div>
<form class="controls" id="controls" autocomplete="off">
<span class="timeline"><button type="button" id="play">Play</button> Source
<input type="range" id="slider" min="0" max="1" step="any" value="1" aria-label="From the source to the fit">
Fit <output id="step" class="muted"></output></span>
<span class="choice">
<label><input type="radio" name="colour" value="distance" checked> Distance</label>
<label><input type="radio" name="colour" value="stretch"> Stretch</label>{doubt}
<label><input type="radio" name="colour" value="plain"> Plain</label></span>
<span class="choice"><label><input type="checkbox" id="show-mesh" checked> Mesh</label>
<label><input type="checkbox" id="show-target" checked> Target</label>{marks}</span>
</form>
</section>"""


def _colour_bar(name: str, scale: words.Scale) -> str:
    ticks = "".join(f'<text x="{40 + 260 * place:.0f}" y="50">{label}</text>' for place, label in scale.ticks)
    bar = '<rect x="40" y="22" width="260" height="11" fill="url(#ramp)"/>'
    return f'<g id="{name}-scale"><text x="170" y="13">{scale.title}</text>{bar}{ticks}</g>'


def _energy(history: list[dict[str, Any]]) -> str:
    steps = range(len(history))
    # A stage that begins at rest has no rigidity energy but rounding, which would flatten all the rest of the chart.
    rigidity = [entry["rigidity"] * (entry["rigidity"] > 1e-5 * entry["data"]) for entry in history]
    series = [Series("rigidity", steps, rigidity), Series("data", steps, [entry["data"] for entry in history])]
    bands = [(k, history[k]["stage"]) for k in steps if k == 0 or history[k]["stage"] != history[k - 1]["stage"]]
    return chart(series, "Step", "Energy", log=True, bands=bands)


def _landmarks(pairs: list[dict[str, Any]], top: float) -> str:
    if not pairs:
        return ""
    rows = "".join(
        f'<tr class="{"far" * (pair["miss"] > FAR_MISS * top)}"><td>{text(pair["name"])}</td>'
        f'<td class="number">{number(pair["miss"])}</td>'
        f'<td><meter max="{FAR_MISS * top}" value="{pair["miss"]}" high="{0.99 * FAR_MISS * top}"></meter></td></tr>'
        for pair in sorted(pairs, key=lambda pair: -pair["miss"])
    )
    return f"""<section class="card" id="landmarks"><h2>Landmarks, worst first</h2><div class="scroll"><table>
<thead><tr><th>Name</th><th class="number">Miss, in the target's units</th><th></th></tr></thead>
<tbody>{rows}</tbody></table></div></section>"""


def _facts(run: Run) -> Iterator[tuple[str, object]]:
    report = run.fit.report
    yield "Source", f"{len(run.source.vertices):,} vertices, {len(run.source.faces):,} triangles"
    yield "Start", report["start"]
    yield "Scale from source to target", number(report["scale"])
    yield "Source near the target", words.percent(report["coverage"]["source"])
    yield "Largest stretch", words.percent(report["stretch"]["max"])
    yield from ((name.capitalize(), value) for name, value in report["path"].items())
    yield from ((f"Time: {stage}", f"{seconds:.2f} s") for stage, seconds in report["timings"].items())


def _flattened(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    """The keys that are set, as the command line spells them."""
    for key, value in config.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        elif value is not None:
            yield f"{prefix}{key}", str(value).lower() if isinstance(value, bool) else value


def _table(rows: Iterable[tuple[str, object]]) -> str:
    return f"<table>{''.join(f'<tr><th>{text(key)}</th><td>{text(value)}</td></tr>' for key, value in rows)}</table>"


def _list(name: str, sentences: list[str]) -> str:
    return f'<ul id="{name}">{"".join(f"<li>{text(one)}</li>" for one in sentences)}</ul>' if sentences else ""


def _scene_data(scene: Scene) -> str:
    view = main_view(scene.steps[-1])
    seen = view @ scene.outline.T
    data = {
        "steps": _positions(scene.steps),
        "stages": scene.stages,
        "times": scene.times.tolist(),
        "faces": _indices(scene.faces),
        "distance": _base64(heat_colours(scene.distances, scene.distance_top).tobytes()),
        "stretch": _base64(heat_colours(scene.stretch, STRETCH_TOP).tobytes()),
        # The heat map's scale is a root, which would make a faint doubt look grave.
        "doubt": "" if scene.doubt is None else _base64(heat_colours(scene.doubt**2, 1.0).tobytes()),
        "target": _positions(scene.target.vertices),
        "targetFaces": _indices(scene.target.faces),
        "pointRadius": target_layer(scene.target).radius,
        "spots": scene.spots.reshape(len(scene.steps), -1).astype(float).round(5).tolist(),
        "goals": scene.goals.ravel().astype(float).round(5).tolist(),
        "view": view.ravel().tolist(),
        "centre": ((seen.min(axis=1) + seen.max(axis=1)) / 2 @ view).tolist(),
        "extent": np.ptp(seen, axis=1).tolist(),
        "ghost": GHOST,
        "close": CLOSE,
        "colours": np.stack([SOURCE_COLOUR, FIT_COLOUR, TARGET_COLOUR, NEUTRAL_COLOUR, LANDMARK_COLOUR]).tolist(),
    }
    return json.dumps(data).replace("<", "\\u003c")


def _positions(points: np.ndarray) -> dict[str, Any]:
    """Sixteen bits a coordinate. The few strays that would coarsen all the rest are pulled in."""
    reach = min(float(np.abs(points).max()), 4 * float(np.median(np.abs(points[..., ::16, :]))) + 2) or 1.0
    whole = (np.clip(points / reach, -1, 1) * 32767).round().astype("<i2")
    return {"unit": reach / 32767, "data": _base64(whole.tobytes())}


def _indices(faces: np.ndarray) -> dict[str, Any]:
    width = 2 if faces.max(initial=0) < 2**16 else 4
    return {"width": width, "data": _base64(faces.astype(f"<u{width}").tobytes())}


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
