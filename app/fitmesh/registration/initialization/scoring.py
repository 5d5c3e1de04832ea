"""The one score by which candidates are compared. Lengths are shares of the source's diagonal."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fitmesh.geometry.samples import Samples, spread_evenly
from fitmesh.geometry.surface import dots, lengths, unit
from fitmesh.geometry.visibility import outer
from fitmesh.registration.correspondences import Nearest
from fitmesh.registration.parameters import Stage
from fitmesh.registration.preprocess.template import Template
from fitmesh.registration.state import Registration


@dataclass(frozen=True)
class Parameters:
    normals: float = 0.02  # The distance that a unit of difference in normals is worth.
    off: float = 0.04  # Beyond this distance a point is simply off the surface.
    aside: float = 0.1  # The weight of distance along the surface, most of which is the spacing of the samples.
    part: float = 0.25  # A small overlap fits somewhere more easily, so misfit grows as its share to minus this power.
    strain: float = 0.03  # The distance that a strain of 1 is worth, and that missing every landmark is worth.
    distortion: float = 0.8  # The distance that distorting every geodesic is worth.
    detour: float = 0.25  # In another pose a geodesic may be longer by this share. This much more counts in full.


SCORE = Parameters()


def cost(registration: Registration, stage: Stage) -> float:
    """Misfit within the overlap, plus strain, geodesic distortion and missed landmarks. Less is better."""
    scene, deformation = registration.scene, registration.deformation
    size, source = deformation.scale(), deformation.surface()
    target = scene.samples(stage, registration.overlap[1])
    misfits, shares = [], []
    for overlap, asking, asked in zip(registration.overlap, (source, target), (target, source)):
        weights = asking.areas * overlap.at(asking) + 1e-20
        misfits.append(float(weights @ squared_misfits(asking, asked, size) / weights.sum()) ** 0.5)
        shares.append(max(overlap.share, 1e-9))
    total = np.mean(misfits) / (np.prod(shares) * max(shares)) ** SCORE.part + SCORE.strain * deformation.strain()
    if not scene.pair.target.is_open:  # Holes lengthen geodesics, so this would count against right candidates too.
        total += SCORE.distortion * geodesic_distortion(registration)
    if scene.landmarks is not None:
        misses = (lengths(scene.landmarks.offsets(deformation)) / SCORE.off) ** 2
        total += SCORE.strain * scene.landmarks.weights @ (misses / (1 + misses))
    return float(total) if np.isfinite(total) else np.inf


def least_cost(template: Template, stage: Stage) -> float:
    """What a perfect fit costs: the misfit between the source's vertices and its faces. Rough surfaces cost more."""
    if stage.nodes not in template.least_costs:
        surface, one = outer(template.surface, template.hidden), template.graph(stage).samples
        faces = template.surface.tree.elements  # They are in spatial order.
        picks, shares = spread_evenly(np.arange(len(faces)), surface.areas[faces[:, 0]], stage.samples)
        points, normals = surface.points[faces[picks]].mean(1), unit(surface.normals[faces[picks]].sum(1))
        other = Samples.of(points, normals, shares, 0 * shares)
        misfits = [float(a.areas @ squared_misfits(a, b)) ** 0.5 for a, b in ((one, other), (other, one))]
        template.least_costs[stage.nodes] = float(np.mean(misfits))
    return template.least_costs[stage.nodes]


def squared_misfits(asking: Samples, asked: Samples, size: float = 1.0) -> np.ndarray:
    """For each point of `asking`, where the source has grown to `size`."""
    found = Nearest.of(asking, asked, SCORE.normals * size)
    heights = dots(found.hits.spots - asking.points, found.hits.normals)
    turns = 2 * (1 - found.cosines).clip(0)
    squares = (heights**2 + SCORE.aside * found.distances**2) / size**2 + SCORE.normals**2 * turns
    return squares / (1 + squares / SCORE.off**2)


def geodesic_distortion(registration: Registration) -> float:
    """The share of pairs of source cells that lie much further apart along the target than along the source.

    Where two limbs cross, the source can change from one to the other and still lie on the target everywhere. Shorter
    geodesics say nothing, since a scan fuses limbs that touch.
    """
    scene, deformation = registration.scene, registration.deformation
    (here, there), size = scene.pair.cells, deformation.scale()
    seeds = here.seeds[: len(here.seeds) // 2 + 1]
    normals = np.einsum("nab,nb->na", deformation.transforms(seeds), scene.pair.template.surface.normals[seeds]) / size
    # The seeds go to the target's own frame, since the target is far larger.
    asking = Samples.of(deformation.positions(seeds), normals, np.ones(len(seeds)), 0 * seeds)
    asking, to_source = asking.moved(scene.placement.inverse(), scene.side), np.float32(scene.placement.scale / size)
    found = Nearest.of(asking, scene.pair.target.surface, SCORE.normals / scene.placement.scale)
    cells = there.owners[found.corners[:, 0]]
    weights = found.asking.areas * (found.distances * to_source < SCORE.off / 3) * (found.cosines > 0.5)
    # Geodesics are known only between the cells' seeds, so the way to those is allowed for.
    slack = lengths(found.hits.spots - there.points[cells]) * to_source + np.float32(SCORE.off / 3)
    along = there.distances.take(cells, 0).take(cells, 1) * to_source - slack - slack[:, None]
    excess = along - (1 + SCORE.detour) * here.distances[: len(seeds), : len(seeds)]
    return float(weights @ (excess / SCORE.detour).clip(0, 1) @ weights)
