"""Starts from a finished fit, and moves only what new landmarks ask for."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Callable, cast

import numpy as np

from fitmesh.deformation.interface import Deformation
from fitmesh.energies.distances import PointConstraints
from fitmesh.errors import InputError
from fitmesh.geometry.edges import components
from fitmesh.geometry.shape import Shape
from fitmesh.geometry.similarity import best_similarity
from fitmesh.geometry.surface import area_vectors, dots, lengths
from fitmesh.registration.editing.edited import Still, inner_points, on_the_scan, remeasured
from fitmesh.registration.editing.nudging import depths, nudged
from fitmesh.registration.editing.symmetric import symmetrised
from fitmesh.registration.evaluation.verdict import with_sign
from fitmesh.registration.journal import Journal
from fitmesh.registration.options import Options
from fitmesh.registration.parameters import MISSED, OUTLIER
from fitmesh.registration.preprocess.pair import Pair, prepare_pair
from fitmesh.registration.preprocess.pieces import members
from fitmesh.registration.preprocess.template import Template
from fitmesh.registration.records import Fit, Landmarks, Watcher
from fitmesh.registration.state import Scene
from fitmesh.registration.threads import limited, thread_count

# Lengths are shares of the source's diagonal.
MET = 1e-5, 0.002  # A landmark this near asks for nothing, and one that ends further than that is named.
ELSEWHERE = 0.01  # Two fits differ from this distance on, and a target is another if the fit lies so much further off.
SEAM = 0.05  # Over this distance, a part that was fitted anew gives way to the earlier fit.
PROBES = 2000
FOLDED = 0.03  # The share of the faces that a refinement may fold over before it is poor.
OURS = "The refinement"  # Begins the warnings that the next one works out anew.


def refined(
    template: Template,
    target: Shape,
    landmarks: Landmarks | None,
    options: Options,
    earlier: Fit,
    is_new: np.ndarray,
    fit_anew: Callable[[Options], Fit],
    watch: Watcher | None = None,
) -> Fit:
    """`is_new` (K,) says which landmarks the earlier fit did not have."""
    journal, symmetry = Journal(watch, earlier.vertices), template.symmetry if options.symmetric else None
    warnings, has_news = [one for one in earlier.report["warnings"] if not one.startswith(OURS)], is_new.any()
    fit = replace(earlier, report=earlier.report | {"warnings": warnings}) if has_news else earlier
    with limited(thread_count(options)):
        with journal.stage("prepare"):
            scene = _scene(pair := prepare_pair(template, target, landmarks, None, options), fit)
            _check_target(scene, fit)
            is_new = is_new & (_misses(scene, fit.vertices) > MET[0]) & (options.terms["landmark"].weight > 0)

        # Skin cannot slide far. A part that is in the wrong place takes the search.
        if (is_far := is_new & (_misses(scene, fit.vertices) > OUTLIER)).any():
            with journal.stage("start"):
                anew = fit_anew(replace(options, mirror=fit.report["mirrored"]))
                fit = anew if symmetry else _grafted(scene, fit, anew, is_far)
                scene = _scene(pair, fit)

        with journal.stage("fine"):
            if symmetry and not fit.plane:
                fit = symmetrised(fit, scene, landmarks)
            vertices = fit.vertices
            if (asking := is_new & (_misses(scene, vertices) <= OUTLIER)).any():
                vertices = nudged(scene, vertices, partial(_pulls, scene), asking, fit.plane if symmetry else None)

        with journal.stage("measure"):
            moved = int((vertices != earlier.vertices).any(1).sum())
            fit = _judged(remeasured(fit, scene, vertices, landmarks), fit.vertices, scene, is_new)
            is_on_another = np.abs(fit.distances - earlier.distances).max() > MET[1] * scene.to_file.scale
            fit = fit if moved or has_news or is_on_another else earlier
    report = {key: value for key, value in fit.report.items() if key != "symmetry" or symmetry or not moved}
    timings = journal.timings | {"total": sum(journal.timings.values())}
    return replace(fit, report=report | {"refined": {"moved": moved}, "timings": timings})


def _scene(pair: Pair, fit: Fit) -> Scene:
    """As the fit saw the target: of its hand, from its side, and with the same clutter left out."""
    template, left_out = pair.template, fit.report["left_out"]

    def unlikeness(one: Pair) -> float:
        theirs = one.target.left_out
        return sum(abs(left_out.get(what, 0) - theirs.get(what, 0)) for what in left_out | theirs)

    if unlikeness(pair) > 1e-6:
        pair = pair.onto(min(pair.alternatives(), key=unlikeness).target)
    pair = pair.mirrored() if fit.report["mirrored"] else pair
    there, areas = pair.target.frame(fit.vertices[template.members]), template.surface.areas
    placement = pair.as_given if template.is_anchored else best_similarity(there, template.mesh.vertices, areas)
    found = on_the_scan(scene := Scene(pair, placement, heeded=True), placement(there), PROBES)
    is_inside_out = np.median(found.cosines[found.distances <= np.quantile(found.distances, 0.25)]) < 0
    return replace(scene, side=-1.0) if is_inside_out else scene


def _check_target(scene: Scene, fit: Fit) -> None:
    found, target = on_the_scan(scene, inner_points(scene, fit.vertices), PROBES), scene.pair.target
    earlier = fit.distances[scene.pair.template.members[found.asking.numbers]] / scene.to_file.scale
    spacing = target.is_cloud * (target.area / len(target.hidden)) ** 0.5 * scene.placement.scale
    if not np.median(found.distances - earlier) < ELSEWHERE + min(spacing, MISSED):
        raise InputError(f"{target.shape.name}: the fit that refine names was not made on this target.")


def _pulls(scene: Scene, points: np.ndarray) -> np.ndarray:
    still = cast(Deformation, Still(scene.pair.template, points))
    return -scene.landmarks.offsets(still) if scene.landmarks else np.zeros((0, 3))


def _misses(scene: Scene, vertices: np.ndarray) -> np.ndarray:
    """For each row of the landmarks. Those of a curve all have its largest, so it is followed whole or not at all."""
    misses, marks = lengths(_pulls(scene, inner_points(scene, vertices))), scene.landmarks
    return np.repeat(np.maximum.reduceat(misses, marks.firsts), marks.sizes) if marks else misses


def _grafted(scene: Scene, earlier: Fit, anew: Fit, is_far: np.ndarray) -> Fit:
    """The earlier fit, with those parts from the new one that lie elsewhere there and hold one of these landmarks."""
    template, marks = scene.pair.template, cast(PointConstraints, scene.landmarks)
    before, after = (inner_points(scene, fit.vertices) for fit in (earlier, anew))
    gaps, pairs = lengths(after - before), template.pairs
    parts = components(pairs[(gaps > ELSEWHERE)[pairs].all(1)], len(gaps))
    taken = np.flatnonzero(np.isin(parts, parts[marks.corners[is_far]]) & (gaps > ELSEWHERE))
    if not len(taken):
        return earlier
    shares = depths(template, after, taken, np.full(len(taken), SEAM)).astype(float) / SEAM
    for piece in (*template.stiff, *members(template.pieces.owners, template.pieces.is_loose)):
        shares[piece] = shares[piece].mean()  # So it stays unbent.
    # The new verdict holds if what is left of the earlier fit agrees with the new one.
    is_alike = template.even_surface.areas @ (gaps * (1 - shares) > MISSED) < 0.01
    judge = anew if is_alike or earlier.report["status"] != "poor" else earlier
    shares = (shares**2 * (3 - 2 * shares))[template.hosts, None]
    vertices = np.where(shares > 0, earlier.vertices + shares * (anew.vertices - earlier.vertices), earlier.vertices)
    return replace(judge, vertices=vertices)


def _judged(fit: Fit, before: np.ndarray, scene: Scene, is_new: np.ndarray) -> Fit:
    """Adds what went wrong in this step. A small move cannot make a wrong fit right, so the verdict never rises."""
    faces, warnings = scene.pair.template.shape.faces, []
    folded = (dots(area_vectors(fit.vertices, faces), area_vectors(before, faces)) < 0) & fit.defects[faces].all(1)
    asked = compress(fit.report["landmarks"]["pairs"], is_new[scene.landmarks.firsts] if scene.landmarks else ())
    if missed := [(pair["miss"], pair["name"]) for pair in asked if pair["miss"] > MET[1] * scene.to_file.scale]:
        (miss, name), more = max(missed), f", and {len(missed) - 1} more by less" * (len(missed) > 1)
        warnings.append(
            f"{OURS} misses landmark '{name}' by {miss:.3g}{more}. Check that no other landmark, no region and no "
            "symmetry holds that spot."
        )
    where = f"around source vertex {faces[folded.argmax(), 0]}"
    sentence = f"{OURS} folded faces over ({folded.sum():,}), {where}. Check the landmarks there."
    report = with_sign(fit.report, sign := folded.mean() / FOLDED, sentence)
    return replace(fit, report=report | {"warnings": report["warnings"] + warnings + [sentence] * bool(0 < sign <= 1)})
