import numpy as np
import pytest
from examples import skirt
from scipy.spatial import KDTree

import fitmesh
from fit_samples import ball, far_away
from fitmesh.geometry.shape import Shape
from fitmesh.registration.initialization import search
from fitmesh.registration.initialization.given import given
from fitmesh.registration.options import parse_options
from fitmesh.registration.partly import layers
from fitmesh.registration.pipeline import register
from fitmesh.registration.preprocess.source import prepare_template
from fitmesh.registration.records import Regions
from fitmesh.registration.restarts import followed
from fitmesh.runs.folder import load_run
from fitmesh.visuals.scene import build_scene


def test_a_hem_that_the_surface_does_not_show_lands_on_its_curve_in_order_and_is_stored(tmp_path, monkeypatch):
    monkeypatch.setattr(search, "SEEDS", [given])  # So only the curve says where the skirt is.
    monkeypatch.setattr(search, "MOVES", [])
    (points, faces), around = skirt.scan(60, 20), 40
    curves = [{"hem": fitmesh.Curve(at, True)} for at in (skirt.controls(False), far_away(skirt.controls(True)))]
    source, target = skirt.template(around, 12), (far_away(points), faces)
    result = fitmesh.fit(source, target, tuple(curves), output=tmp_path / "run", visuals="none", mirror=False)
    misses, places = KDTree(far_away(skirt.hem(np.arange(3600) * np.pi / 1800))).query(result.vertices[-around:])
    steps = (np.diff(places, append=places[0]) + 1800) % 3600 - 1800
    assert misses.max() < 5 and abs(steps.sum()) == 3600 and abs(steps - steps.mean()).max() < 45
    (pair,) = result.report["landmarks"]["pairs"]
    assert (pair["name"], pair["curve"]) == ("hem", "closed") and 0 < pair["mean_miss"] < pair["miss"] < 5

    run = load_run(tmp_path / "run")
    scene = build_scene(run)
    assert run.landmarks.curves == result.run.landmarks.curves and scene.names == ["hem"]
    assert abs(scene.curves[-1] - scene.curve_goals).max() < 0.01 < abs(scene.curves[0] - scene.curve_goals).max()


def test_a_weight_goes_that_share_of_the_way_to_the_whole_region():
    source, options = Shape(ball().vertices * (1, 0.8, 0.6), ball().faces), parse_options({"align": "none"})
    caps = dict(zip(("fixed", "ignore", "stiff"), ball().vertices.T > 0.75))
    bumps = 0.02 + 0.15 * ((ball().vertices.max(1, keepdims=True) - 0.8).clip(0) / 0.2) ** 2
    target = Shape(source.vertices * (1 + bumps), source.faces)

    def fit(regions):
        template = prepare_template(source, regions, options)
        return register(template, target, None, options, start=source.vertices, find=followed)

    free, whole = (fit(Regions(**{kind: np.flatnonzero(on * cap) for kind, cap in caps.items()})) for on in (0, 1))
    part = fit(Regions(weights={kind: 0.3 * cap for kind, cap in caps.items()}))
    for cap in caps.values():
        way, gone = ((one.vertices - free.vertices)[cap] for one in (whole, part))
        assert np.linalg.norm(way) > 0.1 and np.linalg.norm(gone - 0.3 * way) < 0.1 * np.linalg.norm(way)
    assert part.report["status"] == "ok" and part.distances.max() > 2 * free.distances.max()


@pytest.mark.parametrize("values", [[0, 0.2, 0.2, 0.9], np.r_[0, np.linspace(0.25, 0.99, 50)]])
def test_the_layers_that_hold_a_vertex_add_up_to_its_weight(values):
    found = layers(np.outer([0, 1, 0], values))
    assert sum(layer.shares * layer.regions[1] for layer in found) == pytest.approx(values)
    assert len(found) <= 5 and sum(layer.shares for layer in found) == pytest.approx(max(values))


def test_noise_on_a_black_mask_makes_no_region():
    assert not any(layer.regions[0, :3].any() for layer in layers(np.outer([1, 0, 0], [0.004, 0.008, 0.012, 0.5, 0.9])))
