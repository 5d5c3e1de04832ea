"""The one score by which candidates are compared. Lengths are shares of the source's diagonal."""

from __future__ import annotations

from dataclasses import dataclass
from typing import cast

import numpy as np

from fitmesh.deformation.graph import GraphDeformation
from fitmesh.geometry.cells import Cells
from fitmesh.geometry.samples import Samples, spread_evenly
from fitmesh.geometry.surface import dots, lengths, unit
from fitmesh.geometry.visibility import outer
from fitmesh.registration.correspondences import Nearest
from fitmesh.registration.overlap import posterior
from fitmesh.registration.parameters import Stage
from fitmesh.registration.preprocess.template import Template
from fitmesh.registration.state import Registration


@dataclass(frozen=True)
class Parameters:
    normals: float = 0.02  # The distance that a unit of difference in normals is worth.
    off: float = 0.04  # Beyond this distance a point is simply off the surface.
    aside: float = 0.1  # The weight of distance along the surface, most of which is the spacing of the samples.
    part: float = 0.25  # A small overlap fits somewhere more easily, so misfit grows as its share to minus this power.
    little: float = 0.2  # Misfit is measured on the source, so less of the target than this makes it no smaller.
    strain: float = 0.03  # The distance that a strain of 1 is worth, and that missing every landmark is worth.
    tearing: float = 0.5  # The distance that tearing is worth.
    neighbours: float = 0.35  # Points are neighbours within this share of the mean geodesic distance,
    detour: float = 1.5  # and torn apart when they come to lie this many times further from each other.
    probes: int = 300  # Tearing is measured between so many points.


SCORE = Parameters()


def cost(registration: Registration, stage: Stage) -> float:
    """Misfit within the overlap, plus strain, tearing and missed landmarks. Less is better."""
    scene, deformation = registration.scene, registration.deformation
    size, source = deformation.scale(), deformation.surface()
    target = scene.samples(stage, registration.overlap[1])
    both = [Nearest.of(asking, asked, SCORE.normals * size) for asking, asked in ((source, target), (target, source))]
    misfits = []
    for overlap, found in zip(registration.overlap, both):
        # The overlap's cells are coarse. On its rim, a point's own distance says which side it is on.
        weights = (
            found.asking.areas * posterior(overlap.at(found.asking), found.distances / (SCORE.normals * size)) + 1e-20
        )
        misfits.append(float(weights @ squared_misfits(found, size) / weights.sum()) ** 0.5)
    total = np.mean(misfits) * partiality(registration)
    total += SCORE.strain * cast(GraphDeformation, deformation).node_strains().sum()
    if not scene.pair.target.is_open:  # Holes lengthen geodesics, so this would count against right candidates too.
        (here, there), scale = scene.pair.cells, scene.placement.scale / size
        total += SCORE.tearing * tearing(both[0], here, there, scale)
        if scene.pair.target.genus <= scene.pair.template.mesh.genus:  # A right fit parts limbs that a scan has fused.
            total += SCORE.tearing * tearing(both[1], there, here, 1 / scale)
    if scene.landmarks is not None:
        misses = (lengths(scene.landmarks.offsets(deformation)) / SCORE.off) ** 2
        total += SCORE.strain * scene.landmarks.weights @ (misses / (1 + misses))
    return float(total) if np.isfinite(total) else np.inf


def partiality(registration: Registration) -> float:
    """The factor on the misfit of a partial overlap."""
    shares = [max(overlap.share, least) for overlap, least in zip(registration.overlap, (1e-9, SCORE.little))]
    return float(np.prod(shares) * max(shares)) ** -SCORE.part


def least_cost(template: Template, stage: Stage) -> float:
    """What a perfect fit costs: the misfit between the source's vertices and its faces. Rough surfaces cost more."""
    if stage.nodes not in template.least_costs:
        surface, one = outer(template.surface, template.hidden), template.graph(stage).samples
        faces = template.surface.tree.elements  # They are in spatial order.
        picks, shares = spread_evenly(np.arange(len(faces)), surface.areas[faces[:, 0]], stage.samples)
        points, normals = surface.points[faces[picks]].mean(1), unit(surface.normals[faces[picks]].sum(1))
        other = Samples.of(points, normals, shares, 0 * shares)
        template.least_costs[stage.nodes] = (misfit(one, other) + misfit(other, one)) / 2
    return template.least_costs[stage.nodes]


def misfit(asking: Samples, asked: Samples) -> float:
    return float(asking.areas @ squared_misfits(Nearest.of(asking, asked, SCORE.normals))) ** 0.5


def squared_misfits(found: Nearest, size: float = 1.0) -> np.ndarray:
    """For each point that asked, where the source has grown to `size`."""
    heights = dots(found.hits.spots - found.asking.points, found.hits.normals)
    turns = 2 * (1 - found.cosines).clip(0)
    squares = (heights**2 + SCORE.aside * found.distances**2) / size**2 + SCORE.normals**2 * turns
    return squares / (1 + squares / SCORE.off**2)


def tearing(found: Nearest, own: Cells, other: Cells, scale: float) -> float:
    """By how much neighbours on one surface lie further apart along the other. `scale` takes both to one unit.

    Where two limbs touch, the source can change from one to the other and still lie on the target everywhere. Distant
    pairs are left out, since other proportions change their geodesics too.
    """
    picks = slice(None, None, len(found.distances) // SCORE.probes + 1)
    here, there = own.owners[found.asking.numbers[picks]], other.owners[found.asked.numbers[found.corners[picks, 0]]]
    near, far = (cells.distances.take(at, 0).take(at, 1) for cells, at in ((own, here), (other, there)))
    excess = (far * np.float32(scale) - SCORE.detour * near - max(own.spacing, other.spacing * scale)).clip(0) * (
        near < SCORE.neighbours * own.mean_distance
    )
    weights = found.asking.areas[picks] / (found.asking.areas[picks].sum() + 1e-20)
    return float(weights @ excess @ weights) / own.mean_distance
