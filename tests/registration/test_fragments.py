import numpy as np
import trimesh

from fit_samples import ball, far_away, part
from fitmesh.geometry.shape import Shape
from fitmesh.io.inputs import read_source
from fitmesh.registration import fragments
from fitmesh.registration.options import Options
from fitmesh.registration.preprocess.pair import prepare_pair
from fitmesh.registration.preprocess.template import prepare_template
from fitmesh.registration.records import Regions
from fitmesh.registration.restarts import followed
from fitmesh.study.prior import read_prior

BALL = ball(900)


def bone(length, girth):
    """A shaft with a broad end and a bent one."""
    x, y, z = BALL.vertices.T
    low, high = np.exp(-(((z + 0.8) / 0.25) ** 2)), np.exp(-(((z - 0.85) / 0.2) ** 2))
    radius = (1 + 0.1 * girth) * 0.16 * (1 + 2 * low + high) * (1 + 0.3 * low * x + 0.2 * low * y)
    return np.c_[radius * x * (1 + low), radius * y + 0.3 * z.clip(0) ** 3, z * (1 + 0.05 * length)]


def test_a_fragment_that_is_closed_by_a_blunt_cone_is_completed(monkeypatch):
    truth = bone(0.5, -0.5)
    piece = part(Shape(truth, BALL.faces), BALL.vertices[:, 2] < 0.1)[0]
    edges = trimesh.Trimesh(piece.vertices, piece.faces, process=False).edges
    rim = edges[trimesh.grouping.group_rows(np.sort(edges, 1), require_count=1)]
    vertices = np.vstack([piece.vertices, piece.vertices[rim[:, 0]].mean(0) + (0, 0, 0.06)])
    faces = np.vstack([piece.faces, np.c_[rim[:, ::-1], np.full(len(rim), len(piece.vertices))]])
    examples = [far_away(bone(*traits)) for traits in np.random.default_rng(0).normal(size=(6, 2))]
    source, options = Shape(bone(0, 0), BALL.faces), Options(threads=1)
    crushed = np.minimum(truth, (1, 1, 0.1))
    template = prepare_template(source, Regions(), options)
    pair = prepare_pair(template, Shape(vertices, faces), None, crushed, options)
    prior, wrong = read_prior(examples, read_source((source.vertices, source.faces))), followed(pair, False)
    right = prepare_pair(template, pair.target.shape, None, truth, options)  # It saves the second search its time.
    monkeypatch.setattr(fragments, "search", lambda cut, mirror: followed(right.onto(cut.target), mirror))
    _, found, posterior = fragments.with_prior(pair, wrong, prior, False)
    assert posterior.report["used"] and np.abs(found.vertices() - truth).max() < 0.1
    assert 0 < found.scene.pair.target.left_out[fragments.FILLING] < 0.1
