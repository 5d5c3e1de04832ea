"""The list of terms, which serves every stage."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Callable

from torch import Tensor

from fitmesh.energies.distances import PointConstraints, PointDistance, SurfaceDistance
from fitmesh.energies.interface import Term
from fitmesh.energies.normals import NormalAgreement
from fitmesh.energies.own import OwnTerm, State, own_function
from fitmesh.geometry.devices import Device
from fitmesh.geometry.search import floats
from fitmesh.registration.features import shared_features
from fitmesh.registration.options import Options
from fitmesh.registration.parameters import ICP, Stage
from fitmesh.registration.shared_borders import shared_borders
from fitmesh.registration.state import Registration


@dataclass(frozen=True)
class Settings:
    """The user's options for one fit, with each term of their own made once."""

    options: Options = field(default_factory=Options)
    own: dict[str, Callable[[State], Tensor]] = field(default_factory=dict)

    @classmethod
    def of(cls, options: Options) -> Settings:
        return cls(
            options, {name: own_function(name, term) for name, term in options.own_terms.items() if term["weight"]}
        )

    def without_curvature(self) -> Settings:
        """For shapes so alike that their features already lie on each other."""
        features = replace(self.options.features, curvature=0.0)
        return replace(self, options=replace(self.options, features=features))


DEFAULTS = Settings()  # The search for a start uses these, so that no option changes which start wins.


def terms_of(start: Registration, stage: Stage, settings: Settings, device: Device) -> Iterator[Term]:
    template, landmarks = start.scene.pair.template, start.scene.landmarks
    point, plane, normal, landmark = (settings.options.terms[name] for name in ("point", "plane", "normal", "landmark"))
    # Without the plane term, point-to-point distance has to do all of the fitting.
    alone = 0.0 if plane.weight else point.weight
    yield SurfaceDistance(plane.weight, alone, ICP.friction * point.weight, plane.robust, point.robust)
    if point.weight and stage.exact:
        yield from shared_borders(start, ICP.borders * point.weight, device)
    if stage.exact:
        yield from shared_features(start, stage, settings.options.features, device)
    if normal.weight and not stage.nodes:
        yield NormalAgreement(ICP.normals * normal.weight, normal.robust, device)
    if landmarks:
        yield PointDistance(landmarks.to(device), ICP.landmarks * landmark.weight, landmark.robust)
    if len(template.fixed) and stage.nodes:  # The per-vertex solvers hold them exactly.
        fixed = template.fixed[:: len(template.fixed) // template.graph(stage).samples.areas.size + 1]
        held = PointConstraints.at_vertices(fixed, template.surface.points[fixed])
        yield PointDistance(held.to(device), ICP.fixed, "none")
    for name, function in settings.own.items():
        yield OwnTerm(name, function, _state_maker(start, device), None if stage.exact else ICP.friction)


def _state_maker(start: Registration, device: Device) -> Callable[[Tensor], State]:
    template, target, back = start.scene.pair.template, start.scene.surface, start.scene.to_file
    hosts, offsets = start.in_file_order()
    turn, shift, hosts_there, faces = map(
        device.tensor, (back.scale * back.rotation.T, back.shift, hosts, template.shape.faces)
    )
    arrays = offsets, template.mesh.frame(template.shape.vertices), target.points, target.normals
    moves, rest, points, normals = (device.tensor(floats(array)) for array in arrays)
    return lambda x: State(
        x.index_select(0, hosts_there) + moves, faces, rest, points, normals, lambda at: at.double() @ turn + shift
    )
