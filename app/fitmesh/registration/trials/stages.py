"""A whole stage of ICP on samples as one job. It does what `nonrigid_icp` does, which the tests hold it to."""

from __future__ import annotations

from types import SimpleNamespace
from typing import cast

import numpy as np

from fitmesh.deformation.graph import GraphDeformation
from fitmesh.energies.distances import PICKED_WITHIN, PointDistance, SurfaceDistance
from fitmesh.energies.interface import KERNELS, Term
from fitmesh.geometry.devices import CPU
from fitmesh.geometry.search import floats
from fitmesh.geometry.spectra import COLUMNS
from fitmesh.registration.contact import CONTACT
from fitmesh.registration.icp import Stage, nonrigid_icp
from fitmesh.registration.matchers import OnSamples
from fitmesh.registration.parameters import FINEST, ICP, NEAR
from fitmesh.registration.product_space import ProductSpaceDistance
from fitmesh.registration.shared_borders import BorderDistance
from fitmesh.registration.state import Registration
from fitmesh.registration.terms import DEFAULTS
from fitmesh.registration.trials.batching import Job, Trial
from fitmesh.registration.trials.samples import NO_FLOATS, NO_NUMBERS, NO_POINTS, NO_SAMPLES, sample_arrays

NO_CELLS = SimpleNamespace(
    **dict.fromkeys(["seeds", "counts", "forth", "back"], NO_NUMBERS),
    **dict.fromkeys(["points", "normals"], NO_POINTS),
    **dict.fromkeys(["own", "other", "spreads"], np.zeros((0, COLUMNS), np.float32)),
    outlying=0.0,
)


def staged(start: Registration, stage: Stage) -> Trial[list[Registration]]:
    """The state after each step. Only the last has the overlap of its own step.

    The kernel cannot slide along curves, so a stage that has those goes step by step.
    """
    terms = [term for make in stage.terms for term in make(start, DEFAULTS, CPU)]
    points = [term for term in terms if isinstance(term, PointDistance)]
    if any(term.constraints.curves for term in points):
        return list(nonrigid_icp(start, stage))
    planned, steps = np.array(stage.schedule), [start]
    scales = np.hypot(planned, stage.noise * start.scene.noise)
    schedule = floats(np.column_stack([planned, scales, np.minimum(planned / NEAR, 1) ** 2]))
    lacking = stage.matcher.lacking(start.scene) if issubclass(stage.matcher, OnSamples) else None
    while True:
        last, left = steps[-1], schedule[len(steps) - 1 :]
        deformation, surface = cast(GraphDeformation, last.deformation), _surface(last, stage, terms)
        own, other = last.overlap
        overlaps = own.arrays(surface.estimates, lacking), other.arrays(surface.estimates)
        poses = np.empty((len(left) + 1, *deformation.poses.shape), np.float32)
        poses[0], energies, ending = deformation.poses, np.empty((len(left), 2), np.float32), np.zeros(2, np.int32)
        fields = SimpleNamespace(
            graph=deformation.graph.arrays,
            own=overlaps[0],
            other=overlaps[1],
            surface=surface,
            points=_points(points),
            borders=_borders(terms),
            cells=next((term.arrays for term in terms if isinstance(term, ProductSpaceDistance)), NO_CELLS),
            schedule=left,
            steps=stage.steps - len(steps) + 1,
            at_rest=ICP.at_rest,
            stragglers=ICP.stragglers,
            least_share=last.overlap[1].share / 2,
            poses=poses,
            energies=energies,
            ending=ending,
        )
        yield Job("icp", fields)
        overlap = (own.updated(overlaps[0]), other.updated(overlaps[1])) if surface.estimates else last.overlap
        for after, (data, rigidity) in zip(poses[1 : ending[0] + 1], energies.tolist()):
            steps.append(Registration(start.scene, GraphDeformation(deformation.graph, after), overlap, data, rigidity))
        if not ending[1]:  # Else the overlap has shrunk, and the target is sampled anew within it.
            return steps[1:]


def _surface(start: Registration, stage: Stage, terms: list[Term]) -> SimpleNamespace:
    scene, template, resolution = start.scene, start.scene.pair.template, stage.resolution
    term = next((term for term in terms if isinstance(term, SurfaceDistance)), SurfaceDistance(0, 0, 0))
    source, target, certain = NO_SAMPLES, NO_SAMPLES, 1.0
    if issubclass(stage.matcher, OnSamples):
        sides = template.graph(resolution).samples, scene.samples(resolution.samples, start.overlap[1])
        (source, target), certain = map(sample_arrays, sides), stage.matcher.most_likely(scene)
    return SimpleNamespace(
        source=source,
        target=target,
        firmness=floats(template.firmness) if template.stiff else NO_FLOATS,
        contact=CONTACT,
        is_near=issubclass(stage.matcher, OnSamples) and stage.matcher.is_near,
        radius=OnSamples.radius(scene, resolution),
        certain=certain,
        outlying=ICP.outlying,
        finest=FINEST,
        area_ratio=scene.area_ratio,
        plane=term.plane,
        point=term.point,
        friction=term.friction,
        plane_kernel=list(KERNELS).index(term.plane_kernel),
        point_kernel=list(KERNELS).index(term.point_kernel),
        estimates=source is not NO_SAMPLES and scene.pair.may_lack_partners,
    )


def _points(terms: list[PointDistance]) -> SimpleNamespace:
    """One after the other, each with three corners."""
    stops = np.cumsum([0, *(len(term.constraints.goals) for term in terms)], dtype=np.int32)
    corners, (barycentric, goals) = np.zeros((stops[-1], 3), np.int32), np.zeros((2, stops[-1], 3), np.float32)
    weights = np.empty(stops[-1], np.float32)
    for term, rows in zip(terms, map(slice, stops, stops[1:])):
        given, width = term.constraints, term.constraints.corners.shape[1]
        corners[rows, :width], barycentric[rows, :width] = given.corners, given.barycentric
        goals[rows], weights[rows] = given.goals, term.weight * given.weights
    kernels = np.array([list(KERNELS).index(term.kernel) for term in terms], np.int32)
    return SimpleNamespace(
        corners=corners,
        barycentric=barycentric,
        goals=goals,
        weights=weights,
        stops=stops[1:],
        kernels=kernels,
        within=PICKED_WITHIN,
    )


def _borders(terms: list[Term]) -> SimpleNamespace:
    for term in (term for term in terms if isinstance(term, BorderDistance)):
        source, target = sample_arrays(term.source), sample_arrays(term.target)
        return SimpleNamespace(
            source=source, target=target, weight=term.weight, along=term.along, usual=ICP.same_border
        )
    return SimpleNamespace(source=NO_SAMPLES, target=NO_SAMPLES, weight=0.0, along=0.0, usual=0.0)
