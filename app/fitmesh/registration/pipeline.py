"""The whole method, on one screen. docs/method.md says why it works."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Callable, Union

import numpy as np

from fitmesh.geometry.devices import CPU, Device
from fitmesh.geometry.shape import Shape
from fitmesh.registration.ahead import working_ahead
from fitmesh.registration.editing.symmetric import symmetrised
from fitmesh.registration.evaluation.metrics import measure
from fitmesh.registration.evaluation.report import finished
from fitmesh.registration.initialization.search import Outcome, search
from fitmesh.registration.journal import Journal
from fitmesh.registration.lids import with_lids
from fitmesh.registration.options import Options
from fitmesh.registration.partly import blended
from fitmesh.registration.preprocess.markings import Colours
from fitmesh.registration.preprocess.pair import Pair, prepare_pair
from fitmesh.registration.preprocess.template import Template
from fitmesh.registration.prior import completed, in_the_model, reweighted
from fitmesh.registration.records import Fit, Landmarks, ShapePrior, Watcher
from fitmesh.registration.refinement import on_graph, on_vertices, posed_by_own_terms, pulls_gradually, vertex_solver
from fitmesh.registration.stages import ANCHORED, BLINKED, BRISK, COARSE
from fitmesh.registration.terms import Settings
from fitmesh.registration.threads import limited, thread_count, torch_limited
from fitmesh.registration.tracking import steadied

Finder = Callable[[Pair, Union[bool, str]], Outcome]  # The search, or one of the stand-ins in restarts.py.


def register(
    template: Template,
    target: Shape,
    landmarks: Landmarks | None,
    options: Options,
    *,
    start: np.ndarray | None = None,
    colours: Colours | None = None,
    watch: Watcher | None = None,
    prior: ShapePrior | None = None,
    find: Finder = search,
) -> Fit:
    """Fits the template to the target. `start` is an earlier fit, (N,3) in the target's frame, to begin from."""
    given = template, target, landmarks, options, start, colours, watch, prior, find
    with limited(thread_count(options)), torch_limited(options):
        device = Device.choose(options.device)
        with suppress(*device.out_of_memory):  # Leaving this frees what the GPU held.
            return _register(*given, device)
        fit = _register(*given, CPU)
    fit.report["warnings"].append(f"device={options.device} ran out of memory, so the CPU made this fit.")
    return fit


def _register(
    template: Template,
    target: Shape,
    landmarks: Landmarks | None,
    options: Options,
    start: np.ndarray | None,
    colours: Colours | None,
    watch: Watcher | None,
    prior: ShapePrior | None,
    find: Finder,
    device: Device,
) -> Fit:
    journal = Journal(watch, template.shape.vertices)
    symmetry = template.symmetry if options.symmetric else None  # A source that has none is refused at once.
    # Clean and sample the target.
    with journal.stage("prepare"):
        settings, pair = Settings.of(options), prepare_pair(template, target, landmarks, start, options, colours)

    with working_ahead(pair) as ahead:
        # Try many hypotheses by ICP on a small deformation graph, and keep the best.
        with journal.stage("start"):
            outcome = find(replace(pair, device=device), options.mirror)
            journal.follow(outcome.finalists[0].steps)
            # A shape model's best instance takes the template's place.
            registration, posterior = in_the_model(outcome.finalists[0].last, prior)
        rest = registration.scene.pair.template
        solver = ahead(lambda: vertex_solver(rest, options, device))

        # Bring a large graph onto the target's triangles, and again if that shows the eyelids to be elsewhere.
        with journal.stage("coarse"):
            posed = posed_by_own_terms(registration, settings)
            coarse = COARSE if pulls_gradually(posed.scene, settings) else BRISK
            posed, coarse = (posed, coarse) if posed.scene.track is None else (posed.outside_only(), ANCHORED)
            registration = journal.follow(on_graph(posed, coarse, settings, device))
            if blinking := with_lids(registration):
                posed, registration = blinking, journal.follow(on_graph(blinking, BLINKED, settings, device))
                solver = partial(vertex_solver, blinking.scene.pair.template, options, device)
                posterior = reweighted(posterior, prior, rest, blinking.scene.pair.template)

    # Free every vertex, and minimise ARAP against the template plus the same terms.
    with journal.stage("fine"):
        positions = steadied(registration, posterior is not None)
        registration = journal.follow(on_vertices(registration, positions, solver(), settings, device))
        registration = completed(registration, posterior, device)
        if template.weights.any():
            registration = journal.follow(blended(posed, registration, settings, posterior, device))

    # Judge the result.
    with journal.stage("measure"):
        metrics = measure(registration, outcome, posterior.errors if posterior else None)
    fit = finished(registration, metrics, landmarks, journal, device, posterior)
    return symmetrised(fit, registration.scene, landmarks) if symmetry else fit
