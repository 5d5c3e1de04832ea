"""Colours, on a sheet whose middle slides, which its shape does not show."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh
from PIL import Image

import fitmesh
from fit_samples import sheet
from fitmesh.geometry.edges import Edges
from fitmesh.geometry.pyramid import pyramid
from fitmesh.io.colours import Palette
from fitmesh.io.inputs import read_source, read_target
from fitmesh.registration.options import Options
from fitmesh.registration.parameters import SMALL
from fitmesh.registration.preprocess import markings
from fitmesh.registration.preprocess.pair import prepare_pair
from fitmesh.registration.preprocess.source import prepare_template
from fitmesh.registration.records import Regions
from fitmesh.registration.refinement import on_graph
from fitmesh.registration.stages import COARSE
from fitmesh.registration.state import Registration, Scene


def slid(points):
    return points + np.outer(np.cos(np.pi * points[:, 0]) * np.cos(np.pi * points[:, 2]), (0.03, 0, 0.02))


def blotches(points, seed=0):
    random = np.random.default_rng(seed)
    waves = random.normal(size=(3, 40)) * np.geomspace(8, 40, 40)
    return 130 + 5 * np.sin(points @ waves + random.uniform(0, 7, 40)) @ random.normal(0.8, 0.6, (40, 3))


def unrelated(points):
    return blotches(points, 1)


def as_bytes(colours):
    return np.uint8(colours.clip(0, 255))


def painted(paint, cells=40, place=np.asarray):
    flat = sheet(cells)
    return trimesh.Trimesh(
        place(flat.vertices), flat.faces, vertex_colors=as_bytes(paint(flat.vertices)), process=False
    )


def textured(paint, cells=12, place=np.asarray):
    flat, texels = sheet(cells), sheet(63).vertices * 63 / 64
    image = Image.fromarray(as_bytes(paint(texels)).reshape(64, 64, 3)[::-1])
    visual = trimesh.visual.TextureVisuals(uv=flat.vertices[:, ::2] + 0.5, image=image)
    return trimesh.Trimesh(place(flat.vertices), flat.faces, visual=visual, process=False)


def cloud(paint, place=slid):
    points = np.random.default_rng(0).uniform(-0.5, 0.5, (8000, 3)) * (1, 0, 1)
    return trimesh.PointCloud(place(points), as_bytes(paint(points)))


def moves(source, target, with_colours=True):
    """Of the coarse stage alone, from where the two lie."""
    file, options = read_source(source), Options(threads=1)
    scan, template = read_target(target, file, True), prepare_template(file.shape, Regions(), options)
    colours = (markings.SourceColours(template, Palette(file)), scan.palette) if with_colours else None
    pair = prepare_pair(template, scan.shape, None, None, options, colours)
    start = Registration.of(Scene(pair, pair.as_given), template.graph(SMALL).at_rest())
    *_, last = on_graph(start, COARSE)
    return last.vertices() - source.vertices


def left(source, found):
    """The share of the slide that the fit misses."""
    slide = slid(source.vertices) - source.vertices
    return np.linalg.norm(found - slide, axis=1).mean() / np.linalg.norm(slide, axis=1).mean()


def test_a_fit_follows_colours_under_other_lighting_unless_they_are_switched_off():
    source = painted(blotches)
    target = painted(lambda at: 20 + blotches(at) * (0.5, 0.6, 0.8) * (1 + at[:, :1]), 51, slid)
    on, off = (fitmesh.fit(source, target, align="none", features={"colour": weight}).vertices for weight in (1, 0))
    assert left(source, on - source.vertices) < 0.2 and left(source, off - source.vertices) > 0.7


@pytest.mark.parametrize("target", [cloud(blotches), textured(blotches, 17, slid)], ids=["cloud", "texture"])
def test_a_texture_is_matched_between_the_vertices(target):
    source = textured(blotches)
    assert left(source, moves(source, target)) < 0.25


def test_a_source_with_more_vertices_than_swatches_follows_too(monkeypatch):
    monkeypatch.setattr(markings, "MARKINGS", replace(markings.MARKINGS, swatches=(1000, 1500)))
    source = painted(blotches, 60)
    assert left(source, moves(source, cloud(blotches))) < 0.25


def test_a_texture_on_itself_stays_put():
    assert np.abs(moves(textured(blotches), textured(blotches))).max() < 3e-4


def test_unrelated_colours_change_nothing():
    source, target = painted(blotches), cloud(unrelated)
    assert np.array_equal(moves(source, target), moves(source, target, with_colours=False))


def test_a_beard_draws_next_to_nothing():
    bearded = cloud(lambda at: np.where(at[:, :1] > 0.1, unrelated(at) - 70, blotches(at)), np.asarray)
    assert np.linalg.norm(moves(painted(blotches), bearded), axis=1).max() < 0.03  # Matching it moves by 0.1.


def test_stripes_draw_only_across_themselves():
    def stripes(points):
        return blotches(points * (1, 0, 0))

    source = painted(stripes)
    found, slide = moves(source, painted(stripes, 51, slid)), slid(source.vertices) - source.vertices
    assert np.abs(found - slide)[:, 0].mean() < 0.002 and np.abs(found[:, 2]).mean() < 0.003


def levels_of(points, faces):
    return pyramid(points, 0 * points + (0, 1, 0), np.ones(len(points), "f"), Edges.of(faces).ends)


def test_gradients_follow_a_stretch_on_every_level():
    flat = sheet(45)
    points = flat.vertices * (2, 1, 0.7)
    for level in levels_of(flat.vertices, flat.faces):
        points = level.pooling @ points
        assert np.abs(level.gradients(points @ [[3], [0], [1]], points) - (3, 0, 1)).mean() < 0.05


def test_no_level_blurs_across_a_gap():
    flat = sheet(30)
    count = len(flat.vertices)
    layers = np.vstack([flat.vertices, flat.vertices + (0, 0.001, 0)]), np.vstack([flat.faces, flat.faces + count])
    values, levels = np.repeat([0.0, 1.0], count), levels_of(*layers)
    for level in levels:
        values = level.blurred(level.pooling @ values, 2)
    assert len(levels) > 2 and np.allclose(values, values.round(), atol=1e-4)
