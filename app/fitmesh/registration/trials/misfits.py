"""How each sample of the two surfaces misfits, as one job. The score adds these up."""

from __future__ import annotations

from types import SimpleNamespace
from typing import NamedTuple, cast

import numpy as np

from fitmesh.deformation.graph import GraphDeformation
from fitmesh.geometry.cells import Cells
from fitmesh.geometry.samples import Samples
from fitmesh.geometry.search import floats
from fitmesh.registration.contact import CONTACT
from fitmesh.registration.parameters import LARGE, TURN, Resolution
from fitmesh.registration.state import Registration
from fitmesh.registration.trials.batching import Job, Trial
from fitmesh.registration.trials.samples import NO_NUMBERS, sample_arrays

PLAIN = 0.01  # Curvatures that differ by less are no feature.
PICKS = 300  # Tearing is measured between at most this many samples,
REACH = 0.35  # up to this share of the mean geodesic distance apart. Other proportions change longer geodesics too.
GROWTH = 1.5  # A geodesic may grow by this factor without a tear.
APART = 2.3  # Two parts of the source claim one spot if they lie this many cells apart along it.
DOUBLED = 0.7  # The one that the spot did not choose has at least this misfit.


class Misfits(NamedTuple):
    """Of one surface's K samples."""

    numbers: np.ndarray  # (K,) their points
    weights: np.ndarray  # (K,) their shares of the overlap
    misfits: np.ndarray  # (K,) of normals and distances, in units of difference in normals
    tears: np.ndarray  # (K,) their parts of the tearing
    unlike: np.ndarray  # (K,) the difference in curvature, as a share of the contrast. It is 0 for the target.
    corners: np.ndarray  # (K,1) or (K,3) the other surface's points at the nearest spot,
    barycentric: np.ndarray  # and their weights.
    buried: float  # The share that lies within the other surface, under another part. It is 0 for the target.


def misfits(registration: Registration, resolution: Resolution) -> Trial[tuple[Misfits, Misfits]]:
    """The source's, measured to the target's own surface, and the target's, measured to dense samples of the source."""
    scene, deformation = registration.scene, cast(GraphDeformation, registration.deformation)
    (template, scan), (own, other) = (scene.pair.template, scene.pair.target), scene.pair.cells
    patches, dense = template.patches(resolution), template.patches(LARGE).samples
    source, target = patches.samples, scene.samples(resolution.samples, registration.overlap[1])
    placement, surface, scale = scene.placement, sample_arrays(scan.surface), registration.target_scale
    # A right fit parts limbs that a scan has fused.
    is_sound = scan.genus <= template.mesh.genus and not scan.is_cloud
    fields = SimpleNamespace(
        skin=deformation.graph.skin,
        poses=deformation.poses,
        source=sample_arrays(source),
        dense=(dense_arrays := sample_arrays(dense)),
        target=sample_arrays(target),
        surface=surface,
        nodes=scan.surface.tree.nodes,
        placement=floats(np.concatenate([placement.rotation.T.ravel(), placement.shift, [placement.scale]])),
        source_chances=floats(registration.overlap[0].at(source)),
        target_chances=floats(registration.overlap[1].at(target)),
        means=patches.weights,
        near=patches.near,
        at_rest=floats(patches.at_rest),
        tears=_tearing(source, own, other, scale),
        parted=_tearing(target, other, own, 1 / scale, is_sound),
        contact=CONTACT,
        side=scene.side,
        size=deformation.scale(),
        turn=TURN,
        width=patches.width,
        plain=PLAIN,
        apart=APART,
        doubled=DOUBLED,
        is_one_sided=bool(scan.is_cloud and scan.is_wide_open),
        of_source=np.empty((len(source.points), 4), np.float32),
        of_target=np.empty((len(target.points), 4), np.float32),
        pulled=np.empty((len(source.points), surface.corners), np.int32),
        landed=np.empty((len(target.points), dense_arrays.corners), np.int32),
        barycentric=np.empty((len(source.points), 3), np.float32),
        buried=np.empty(len(source.points), bool),
    )
    yield Job("score", fields)
    fields.of_source[:, 2] /= own.mean_distance
    fields.of_target[:, 2] /= other.mean_distance
    here, there = fields.of_source.T.astype(float, "C"), fields.of_target.T.astype(float, "C")
    buried = float(here[0] @ fields.buried / CONTACT.charged)
    return (
        Misfits._make([source.numbers, *here, fields.pulled, fields.barycentric[:, : surface.corners], buried]),
        Misfits._make([target.numbers, *there, dense.numbers[fields.landed], np.ones(fields.landed.shape), 0.0]),
    )


def _tearing(asking: Samples, own: Cells, other: Cells, scale: float, is_wanted: bool = True) -> SimpleNamespace:
    """Where two limbs touch, the source can change from one to the other and still lie on the target everywhere. Then
    its neighbours lie far apart along the other surface, which `scale` resizes."""
    return SimpleNamespace(
        own_cells=own.owners if is_wanted else NO_NUMBERS,
        other_cells=other.owners,
        own=own.distances,
        other=other.least_distances,
        own_count=len(own.seeds),
        other_count=len(other.seeds),
        stride=len(asking.points) // PICKS + 1,
        scale=scale,
        growth=GROWTH,
        slack=max(own.spacing, own.coarseness, scale * other.spacing, scale * other.coarseness),
        reach=REACH * own.mean_distance,
    )
