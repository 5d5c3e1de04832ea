"""The reference frame of a take, whose fit the other frames start from."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fitmesh.geometry.shape import Shape
from fitmesh.io.reading import as_path, refusal
from fitmesh.registration.records import Fit, ShapePrior
from fitmesh.runs.folder import load_run
from fitmesh.runs.run import Run
from fitmesh.transfer.blendshapes import DeformationTransfer

if TYPE_CHECKING:
    from fitmesh.registration.preprocess.template import Template
    from fitmesh.registration.tracking import Reference

OWN_LOOKS = 0.35  # A smaller weight in the reference frame is put down to how the actor looks at rest.


def read_reference(given: Any, source: Shape) -> Fit:
    """From a run's folder or a result."""
    is_folder = isinstance(given, (str, os.PathLike))
    if not isinstance(run := load_run(given) if is_folder else getattr(given, "run", None), Run):
        raise refusal("reference", "give the result of a fit, or a run's folder.")
    if not np.array_equal(run.source.vertices, source.vertices):
        raise refusal(as_path(given) if is_folder else "reference", "it is a fit of another source.")
    return run.fit


def anchored(template: Template, prior: ShapePrior | None, fit: Fit) -> tuple[Reference, ShapePrior | None] | None:
    """With the blendshapes transferred to it. None where each frame has to be fitted from the source itself: a
    population's model says more than another frame does, and a region's weight would act twice."""
    from fitmesh.registration.tracking import Reference

    if template.weights.any() or (prior and prior.scores is not None):
        return None
    reference, weights = Reference.of(template, fit), fit.report.get("model", {}).get("weights", {})
    return reference, prior and _transferred(prior, template.shape.faces, reference.in_file, weights)


def _transferred(prior: ShapePrior, faces: np.ndarray, actor: np.ndarray, weights: Mapping[str, float]) -> ShapePrior:
    """The actor's (N,3) vertices show these weights of the blendshapes."""
    shown = np.array([weights.get(name, 0.0) for name in prior.names])
    shown *= shown > OWN_LOOKS
    neutral = actor - np.tensordot(shown, prior.modes, 1)
    transfer = DeformationTransfer(prior.mean, faces, neutral)
    modes = np.array([transfer(prior.mean + mode) - neutral for mode in prior.modes], np.float32)
    return replace(prior, mean=actor - np.tensordot(shown, modes, 1), modes=modes)
