"""A shape model as a prior. Its best instance becomes the rest shape, and its posterior gives what the target lacks."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from fitmesh.deformation.interface import Residuals
from fitmesh.deformation.linear import LinearDeformation, LinearSpace, waves_on
from fitmesh.deformation.vertices import FreeVertices
from fitmesh.geometry.devices import Device, on_host
from fitmesh.geometry.search import floats
from fitmesh.geometry.similarity import best_similarity, closest_rotations
from fitmesh.geometry.surface import spans
from fitmesh.registration import terms
from fitmesh.registration.correspondences import Nearest
from fitmesh.registration.evaluation.cross_validation import departure, left_out
from fitmesh.registration.evaluation.uncertainty import beyond_the_scan, sliding
from fitmesh.registration.icp import Stage, nonrigid_icp
from fitmesh.registration.lids import closures_in
from fitmesh.registration.matchers import OnFrame, OnTriangles
from fitmesh.registration.parameters import CHOSEN, CLOSE, FINEST, LARGE, MIDDLE
from fitmesh.registration.preprocess.template import Template
from fitmesh.registration.records import ShapePrior
from fitmesh.registration.state import Registration

IN_THE_MODEL = Stage(
    LARGE, OnTriangles, (terms.surface, terms.borders, terms.landmarks, terms.fixed), (CHOSEN, CLOSE), 8, 12
)
FROM_A_TRACK = replace(IN_THE_MODEL, matcher=OnFrame, scales=(CLOSE, FINEST), steps=3, patience=1, noise=1.0)
POSED = 0.025  # The target is in another pose if a hundredth of it lies this far from the linear space's best,
OUTLYING = 5.0  # and this many times as far as the model's own specimens depart when they are left out.
# A model is wrong if the target departs from it this many times as far as its own specimens do when they are left out,
FOREIGN, TRIVIAL = 3.0, 0.001  # or as this distance, if that is more.
SEAM = 0.05  # Over this distance beyond the scan, the fit gives way to the posterior.
BLINK = 0.5  # A blendshape is a blink if it takes a lid this share of its way.


@dataclass(frozen=True)
class Posterior:
    """What the model makes of the target."""

    report: dict[str, Any]
    warnings: list[str]
    points: np.ndarray | None = None  # (N,3) in the target's own frame. None, unless the model is used.
    errors: np.ndarray | None = None  # (N,) of its specimens, when each is left out and seen as far as the target is
    name: str = ""

    def warnings_for(self, status: str) -> list[str]:
        """A very varied model departs little from anything that its mean can be pressed onto."""
        doubt = f"{self.name}: the fit with this model is poor. Check that it is a model of such shapes as the target."
        return self.warnings + [doubt] * (self.report["used"] and status == "poor")


def in_the_model(start: Registration, prior: ShapePrior | None) -> tuple[Registration, Posterior | None]:
    """From the search's winner, a registration of the model's best instance; or the same one, if the model is wrong."""
    if prior is None:
        return start, None
    template = start.scene.pair.template
    space = _space(template, prior)
    is_tracked = start.scene.track is not None  # Then the lids are in place, and all else is near.
    *_, last = nonrigid_icp(start.with_(_taking_over(space, start)), FROM_A_TRACK if is_tracked else IN_THE_MODEL)
    is_posed = (gap := _gap(last)) > max(POSED, 2 * _gap(start))
    if is_posed and space.is_bounded:
        *_, last = nonrigid_icp(start.with_(_taking_over(_posed(space, start), start)), IN_THE_MODEL)
    if space.is_bounded and not is_tracked and (switched := _switched(last)) is not last.deformation:
        *_, last = nonrigid_icp(last.with_(switched), IN_THE_MODEL)
    linear = cast(LinearDeformation, last.deformation)

    report: dict[str, Any] = {"weights": prior.named(linear.weights), "used": True}
    errors = None
    if prior.scores is not None:
        seen = template.even_surface.areas * last.overlap[0].at(template.surface) * ~template.ignored
        errors, usual = left_out(linear, prior.scores, seen)
        beyond = prior.beyond * template.mesh.frame.scale
        usual = max(float(np.hypot(usual, beyond / 3**0.5)), TRIVIAL)
        report["departure"] = ratio = departure(linear, seen) / usual
        if ratio > FOREIGN or (is_posed and gap > OUTLYING * usual):
            return start, Posterior(report | {"used": False}, [_refusal(prior, ratio)])
        # The specimens' own correspondences have slid, the more the further they are from the mean.
        shapes = space.mean, space.mean + space.modes @ linear.weights
        before, after = (spans(shape, template.mesh.edges.ends) + 1e-9 for shape in shapes)
        stretch = np.abs(np.log(after / before)).mean()
        errors = np.sqrt(errors**2 + beyond**2 + sliding(template, stretch) ** 2)

    instance = template.reshaped_as(prior.mean + np.tensordot(floats(linear.weights), prior.modes, 1))
    scene = replace(last.scene, pair=replace(last.scene.pair, template=instance))
    found = Registration(scene, instance.graph(MIDDLE).taking_over(linear), last.overlap)
    return found, Posterior(report, [], scene.placement.inverse()(linear.positions()), errors, prior.name)


def reweighted(
    posterior: Posterior | None, prior: ShapePrior | None, instance: Template, blinking: Template
) -> Posterior | None:
    """With the blinks' weights changed as far as the lids were moved from the model's instance."""
    if posterior is None or prior is None or prior.scores is not None:
        return posterior
    eyes, rest = instance.eyes, instance.mesh.vertices
    before, modes = closures_in(eyes, rest), instance.mesh.frame.scale * prior.modes[:, instance.members]
    rates = np.column_stack([closures_in(eyes, rest + mode) - before for mode in modes])
    changes = np.linalg.pinv(rates * (abs(rates) > BLINK)) @ (closures_in(eyes, blinking.mesh.vertices) - before)
    weights = np.array([*posterior.report["weights"].values()]) + changes
    return replace(posterior, report=posterior.report | {"weights": prior.named(weights.clip(0, 1))})


def completed(registration: Registration, posterior: Posterior | None, device: Device) -> Registration:
    """Where the scan ends, rigidity would carry on the slant of its last few triangles."""
    if posterior is None or posterior.errors is None or posterior.points is None:
        return registration
    free = cast(FreeVertices, registration.deformation)
    fitted, expected = on_host(free.positions()), registration.scene.placement(posterior.points)
    shares = 1 - np.exp(-((beyond_the_scan(registration) / SEAM) ** 2))
    return registration.with_(replace(free, _x=device.array(floats(fitted + shares[:, None] * (expected - fitted)))))


def _space(template: Template, prior: ShapePrior) -> LinearSpace:
    mesh, members = template.mesh, template.members
    mean, modes = mesh.frame(prior.mean[members]), mesh.frame.scale * prior.modes[:, members].transpose(1, 2, 0)
    return LinearSpace(
        template.surface, floats(mean), floats(modes), waves_on(template.graph(MIDDLE)), prior.scores is None
    )


def _posed(space: LinearSpace, start: Registration) -> LinearSpace:
    """Blendshapes also act on a body in another pose. That is the registration, less the strain that they explain."""
    deformation, graph = start.deformation, start.scene.pair.template.graph(MIDDLE)
    turns = closest_rotations(deformation.transforms(space.surface.numbers))
    points, ends = deformation.positions() / deformation.scale(), graph.seeds[graph.links]
    posed, rest, modes = (values[ends[:, 0]] - values[ends[:, 1]] for values in (points, space.mean, space.modes))
    strains = np.einsum("eab,ea->eb", turns[ends].mean(1), posed) - rest
    weights = np.linalg.lstsq(modes.reshape(strains.size, -1), strains.ravel(), rcond=None)[0].clip(0, 1)
    modes = floats(turns @ space.modes)
    return replace(space, mean=floats(points - modes @ weights), modes=modes, turns=turns)


def _taking_over(space: LinearSpace, start: Registration) -> LinearDeformation:
    """The nearest to a registration within its overlap, or to its track, which shows even the lids."""
    scene, track = start.scene, start.scene.track
    samples = scene.pair.source_samples if track is None else scene.pair.template.graph(MIDDLE).samples
    numbers, weights = samples.numbers, samples.areas * start.overlap[0].at(samples) + 1e-12
    goals = start.deformation.positions(numbers) if track is None else scene.placement(track[numbers])
    linear = LinearDeformation.at_mean(space, best_similarity(space.mean[numbers], goals, weights))
    for _ in range(4):
        offsets = linear.positions(numbers) - goals
        pull = Residuals(numbers[:, None], np.ones((len(numbers), 1)), offsets, offsets, 0 * weights, weights)
        linear = linear.stepped([pull], CHOSEN if track is None else CLOSE)
    is_weight = np.arange(len(linear.unknowns)) >= space.first_weight
    return linear if track is None else replace(linear, expected=linear.unknowns * is_weight)


def _gap(state: Registration) -> float:
    """The distance from the other surface within which all but a hundredth of either overlap lies."""
    samples, target = (
        state.scene.pair.template.patches(LARGE).samples,
        state.scene.samples(LARGE.samples, state.overlap[1]),
    )
    source, gaps = samples.at(*state.deformation.oriented(samples.numbers)), []
    for own, other, overlap in zip((source, target), (target, source), state.overlap):
        found = Nearest.of(own, other, 0.0)
        order = np.argsort(found.distances)
        shares = np.cumsum((own.areas * (overlap.at(own) > 0.5) * ~found.rejected + 1e-12)[order])
        gaps.append(np.interp(0.99 * shares[-1], shares, found.distances[order]))
    return float(max(gaps)) / state.deformation.scale()


def _switched(state: Registration) -> LinearDeformation:
    """With each blendshape at its other end, if that lies closer to the target. ICP alone would not close an eyelid,
    since the scan of a closed one lies nearest to the socket."""
    linear, target = cast(LinearDeformation, state.deformation), state.scene.samples(LARGE.samples, state.overlap[1])
    weights = target.areas * state.overlap[1].at(target)

    def misfit(one: LinearDeformation) -> float:
        return float(weights @ np.minimum(Nearest.of(target, one.surface(), 0.0).distances, CHOSEN) ** 2)

    least = misfit(linear)
    for place in range(linear.space.first_weight, len(linear.unknowns)):
        chosen, end = np.arange(len(linear.unknowns)) == place, float(linear.unknowns[place] < 0.5)
        # A lid slides along itself, so the prior has to hold it there.
        unknowns, expected = (np.where(chosen, end, values) for values in (linear.unknowns, linear.expected))
        if (value := misfit(other := replace(linear, unknowns=unknowns, expected=expected))) < least:
            linear, least = other, value
    return linear


def _refusal(prior: ShapePrior, ratio: float) -> str:
    cause = (
        f"departs from it {ratio:.1f} times as far as its own shapes do" if ratio > FOREIGN else "is in another pose"
    )
    return f"{prior.name}: this model was not used, since the target {cause}. Check that it is of such shapes."
