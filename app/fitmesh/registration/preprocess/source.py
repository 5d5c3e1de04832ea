"""Cleans the source, and gives its pieces and regions their parts."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fitmesh.errors import InputError
from fitmesh.geometry.borders import Borders
from fitmesh.geometry.geodesics import bridged
from fitmesh.geometry.repair import CleanMesh
from fitmesh.geometry.samples import Samples, vertex_normals
from fitmesh.geometry.search import floats
from fitmesh.geometry.shape import Shape
from fitmesh.geometry.surface import vertex_areas
from fitmesh.registration.options import Options
from fitmesh.registration.preprocess.levels import EVENNESS
from fitmesh.registration.preprocess.pieces import Pieces, stiff_pieces, without_riders
from fitmesh.registration.preprocess.template import TEMPLATE, Template
from fitmesh.registration.records import Regions
from fitmesh.registration.threads import thread_count


def prepare_template(source: Shape, regions: Regions, options: Options) -> Template:
    if not len(source.faces):
        raise InputError(f"{source.name}: the source has no faces. Only the target may be a point cloud.")
    if options.mirror is True and (len(regions.fixed) or "fixed" in regions.weights):
        raise InputError(
            f"{source.name}: its mirror image cannot keep regions.fixed in place. Leave out one of the two keys."
        )
    template = _prepared(source, regions, options)
    if (template.mesh.number[regions.ignore] < 0).any() and template.eyes:
        # An ignored eyeball is kept as a loose piece, which draws nothing either, but stays whole and behind its lids.
        whole = _prepared(source, replace(regions, ignore=regions.ignore[:0]), options)
        is_ball = np.isin(whole.mesh.number[regions.ignore], [vertex for eye in whole.eyes for vertex in eye.ball])
        if is_ball.all():
            return whole
        if is_ball.any():
            return _prepared(source, replace(regions, ignore=regions.ignore[~is_ball]), options)
    return template


def _prepared(source: Shape, regions: Regions, options: Options) -> Template:
    mesh, piece = without_riders(source, regions)
    points = floats(mesh.vertices)
    areas, borders = vertex_areas(points, mesh.faces), Borders.of(mesh.edges.border)
    fixed, absent, stiff = map(mesh.mask, (regions.fixed, regions.ignore, regions.stiff))
    even = Samples.of(points, vertex_normals(points, mesh.faces), areas, fixed, mesh.faces)
    pieces = Pieces.of(even, piece, fixed)
    ignored = absent | fixed | pieces.is_loose[piece]
    if ignored.all():
        raise InputError(f"{source.name}: every vertex is fixed or ignored, so there is nothing to fit.")
    rejected = borders.mask(len(points)) | ignored
    surface = Samples.of(points, even.normals, areas**EVENNESS, rejected, mesh.faces)
    pairs = mesh.edges.with_diagonals(mesh.faces)
    template = Template(
        shape=source,
        mesh=mesh,
        surface=surface,
        borders=borders.openings(points),
        pairs=bridged(points, pairs) if piece.any() else pairs,
        firmness=np.where(stiff, TEMPLATE.stiff, 1.0),
        fixed=np.flatnonzero(fixed).astype(np.int32),
        fixed_in_file=regions.fixed,
        ignored=ignored,
        absent=absent & ~fixed,
        stiff=stiff_pieces(mesh, stiff & ~fixed),
        weights=_inner_weights(regions, mesh),
        pieces=pieces,
        threads=max(thread_count(options) // 2, 1),
    )
    return _with_eyeballs_loose(template) if (~pieces.is_loose).sum() > 1 else template


def _with_eyeballs_loose(template: Template) -> Template:
    """However large they are beside a face alone. The scan shows so little of them that they would turn and flatten."""
    pieces, is_ball = template.pieces, np.zeros(len(template.pieces.shares), bool)
    for eye in template.eyes:
        is_ball[pieces.owners[eye.ball]] = True
    is_ball[pieces.owners[template.fixed]] = False
    return template.with_loose(is_ball) if (is_ball & ~pieces.is_loose).any() else template


def _inner_weights(regions: Regions, mesh: CleanMesh) -> np.ndarray:
    """The copies of a vertex on a seam give it their largest."""
    inner, kept = np.zeros((3, len(mesh.vertices))), mesh.number >= 0
    for weights, kind in zip(inner, ("fixed", "ignore", "stiff")):
        if kind in regions.weights:
            np.maximum.at(weights, mesh.number[kept], regions.weights[kind][kept])
    return inner % 1
