"""The terms that a stage can name. Each function gives those of its kind that apply to this fit."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Callable

from fitmesh.energies.distances import PointConstraints, PointDistance, SurfaceDistance
from fitmesh.energies.interface import Term
from fitmesh.energies.normals import NormalAgreement
from fitmesh.energies.stillness import Stillness
from fitmesh.geometry.devices import Device
from fitmesh.registration.features import CurvatureAgreement
from fitmesh.registration.options import Options
from fitmesh.registration.parameters import ICP, LARGE, SMALL
from fitmesh.registration.photometric import ColourAgreement
from fitmesh.registration.product_space import ProductSpaceDistance
from fitmesh.registration.shared_borders import shared_borders
from fitmesh.registration.state import Registration


@dataclass(frozen=True)
class Settings:
    """The user's options for one fit, with each term of their own made once."""

    options: Options = field(default_factory=Options)
    own: dict[str, Callable[[Any], Any]] = field(default_factory=dict)

    @classmethod
    def of(cls, options: Options) -> Settings:
        terms = {name: term for name, term in options.own_terms.items() if term["weight"]}
        if not terms:
            return cls(options)
        from fitmesh.energies.own import own_function  # It imports torch.

        return cls(options, {name: own_function(name, term) for name, term in terms.items()})


DEFAULTS = Settings()  # The search for a start uses these, so no weight, not even the colours', changes the start.


TermMaker = Callable[[Registration, Settings, Device], Iterator[Term]]


def surface(start: Registration, settings: Settings, device: Device) -> Iterator[Term]:
    point, plane = (settings.options.terms[name] for name in ("point", "plane"))
    # Without the plane term, point-to-point distance has to do all of the fitting.
    alone = 0.0 if plane.weight else point.weight
    yield SurfaceDistance(plane.weight, alone, ICP.friction * point.weight, plane.robust, point.robust)


def outlines(start: Registration, settings: Settings, device: Device) -> Iterator[Term]:
    if start.scene.shares_outline:
        yield from shared_borders(start, ICP.outlines, ICP.along_border, device)


def borders(start: Registration, settings: Settings, device: Device, along: float = ICP.along_border) -> Iterator[Term]:
    if weight := settings.options.terms["point"].weight:
        yield from shared_borders(start, ICP.borders * weight, along, device)


def held_borders(start: Registration, settings: Settings, device: Device) -> Iterator[Term]:
    """Free vertices are too soft to stop the teeth of two borders from chasing each other."""
    return borders(start, settings, device, 1.0)


def curvature(start: Registration, settings: Settings, device: Device) -> Iterator[Term]:
    """A cloud's is mostly noise."""
    if (weight := settings.options.features.curvature) and not start.scene.pair.target.is_cloud:
        yield CurvatureAgreement(start, start.scene.pair.template.patches(LARGE), ICP.curvature * weight, device)


def colours(start: Registration, settings: Settings, device: Device, is_near: bool = False) -> Iterator[Term]:
    if (weight := settings.options.features.colour) and (painted := start.scene.pair.painted):
        yield ColourAgreement(start, painted[0].swatches, painted[1], weight, is_near, device)


def fine_colours(start: Registration, settings: Settings, device: Device) -> Iterator[Term]:
    return colours(start, settings, device, True)


def normals(start: Registration, settings: Settings, device: Device) -> Iterator[Term]:
    if (options := settings.options.terms["normal"]).weight:
        yield NormalAgreement(ICP.normals * options.weight, options.robust, device)


def landmarks(start: Registration, settings: Settings, device: Device) -> Iterator[Term]:
    points, options = start.scene.landmarks, settings.options.terms["landmark"]
    if points and points.weights.any():
        yield PointDistance(points.to(device), ICP.landmarks * options.weight, options.robust, device)


def guesses(start: Registration, settings: Settings, device: Device) -> Iterator[Term]:
    if points := start.scene.guesses:
        yield PointDistance(points.moved(start.scene.placement), ICP.guesses)


def stillness(start: Registration, settings: Settings, device: Device) -> Iterator[Term]:
    yield Stillness(start.scene.pair.template.graph(SMALL).samples, ICP.stillness, device)


def product_space(start: Registration, settings: Settings, device: Device) -> Iterator[Term]:
    yield ProductSpaceDistance(start.scene)


def fixed(start: Registration, settings: Settings, device: Device) -> Iterator[Term]:
    template = start.scene.pair.template
    if len(template.fixed):
        vertices = template.fixed[:: len(template.fixed) // LARGE.samples + 1]
        held = PointConstraints.at_vertices(vertices, template.surface.points[vertices])
        yield PointDistance(held.to(device), ICP.fixed, "none")


def own(start: Registration, settings: Settings, device: Device, most: float | None = None) -> Iterator[Term]:
    if settings.own:
        from fitmesh.registration.own_terms import own_terms  # It imports torch.

        yield from own_terms(start, settings.own, device, most)


def own_posing(start: Registration, settings: Settings, device: Device) -> Iterator[Term]:
    return own(start, settings, device, ICP.posing)
