"""Hands a registration over to the next finer deformation, and runs ICP on that."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import numpy as np

from fitmesh.deformation.device_graph import skinned_on
from fitmesh.deformation.graph import GraphDeformation
from fitmesh.deformation.vertices import FreeVertices, VertexSolver
from fitmesh.energies.arap import ARAP
from fitmesh.geometry.device_search import on_device
from fitmesh.geometry.devices import CPU, Device, on_host
from fitmesh.geometry.neighbourhoods import build_neighbourhoods
from fitmesh.geometry.search import Tree, floats
from fitmesh.geometry.similarity import Similarity, best_similarity
from fitmesh.geometry.surface import lengths
from fitmesh.native.lists import Fans
from fitmesh.registration.icp import Stage, nonrigid_icp
from fitmesh.registration.lids import with_eyeballs_behind
from fitmesh.registration.options import Options, SolverOptions
from fitmesh.registration.parameters import BENT, ICP, LARGE, SMALL, VERTEX_SAMPLES, Resolution
from fitmesh.registration.preprocess.pieces import members
from fitmesh.registration.preprocess.template import Template
from fitmesh.registration.stages import FINE, STIFF
from fitmesh.registration.state import Registration, Scene
from fitmesh.registration.terms import DEFAULTS, Settings
from fitmesh.registration.untangling import untangled
from fitmesh.solvers.local_global import LocalGlobal

TRACKED_STEPS = 4  # A track has the detail already, and further steps would undo its sliding.
MOMENTUM, SETTLING = 0.7, 2  # The default solver has this momentum, but for so many last steps.
ROUNDS = 40  # Of Adam or L-BFGS.


def on_graph(
    start: Registration, stage: Stage, settings: Settings = DEFAULTS, device: Device = CPU
) -> Iterator[Registration]:
    start = handed_over(start, stage.resolution)
    deformation = skinned_on(device, cast(GraphDeformation, start.deformation))
    return nonrigid_icp(start.with_(deformation), stage, settings, device)


def handed_over(start: Registration, resolution: Resolution) -> Registration:
    """To that graph, in a scene where the source has its own size again, since all lengths refer to that."""
    scene, template = start.scene, start.scene.pair.template
    resize = 1.0 if template.is_anchored else 1 / start.deformation.scale()
    deformation = template.graph(resolution).taking_over(start.deformation).resized(resize)
    return Registration(replace(scene, placement=Similarity(resize).after(scene.placement)), deformation, start.overlap)


def pulls_gradually(scene: Scene, settings: Settings) -> bool:
    """Whether there are colours or own terms. Their linearisation holds for a short way, so they need many steps."""
    return bool(scene.pair.painted or settings.own)


def posed_by_own_terms(start: Registration, settings: Settings) -> Registration:
    """Lets the user's terms move whole parts while the source is stiff, and has the later stages keep that pose.

    Against a soft source the target wins everywhere but where a term acts, so a floor would only flatten the sole.
    """
    if not settings.own:
        return start
    (*_, posed), (*_, plain) = (nonrigid_icp(start, STIFF, replace(DEFAULTS, own=own)) for own in (settings.own, {}))
    moves = posed.deformation.positions() - plain.deformation.positions()
    # A stiff source also gives way a little as a whole, which the later stages should undo.
    sizes = lengths(moves) + 1e-12
    moves *= (1 - ICP.outlying * np.median(sizes) / sizes).clip(0)[:, None]
    deformation = start.scene.pair.template.graph(STIFF.resolution).taking_over(start.deformation).shifted(moves)
    return Registration(replace(start.scene, departure=moves), deformation, start.overlap)


def on_vertices(
    start: Registration, positions: np.ndarray, prepared: tuple[VertexSolver, int], settings: Settings, device: Device
) -> Iterator[Registration]:
    """From these (N,3) positions. `prepared` comes from `vertex_solver`."""
    template, options, (solver, steps) = start.scene.pair.template, settings.options, prepared
    mesh, coarser = on_device(template.surface, device), start.deformation
    fans = Fans(*map(device.array, template.surface.fans))

    spare, momenta = 0, []  # Spare steps are taken only while the surface still moves.
    is_tracked, is_gradual = start.scene.track is not None, pulls_gradually(start.scene, settings)
    if options.solver == SolverOptions():
        steps = TRACKED_STEPS if is_tracked else _steps(template, is_gradual)
        spare = steps // 2
    if isinstance(solver, LocalGlobal):
        # A track knows how the surface has slid, and an own term's curvature is known only for short moves.
        solver = solver.sliding(_are_in_target(start.scene, positions) & (not (is_tracked or settings.own)))
        # Momentum makes up for few steps, or untwists what a pose has twisted. Else it would only magnify noise.
        is_far = steps < FINE.steps or coarser.strain() > BENT
        momenta = [MOMENTUM] * (steps - SETTLING) * (is_far and not is_tracked and not is_gradual)

    def free(vertices: np.ndarray) -> FreeVertices:
        return FreeVertices(device.array(floats(vertices)), mesh, fans, coarser, solver, device, tuple(momenta))

    start = start.with_(free(_with_regions_restored(template, positions)))
    for state in nonrigid_icp(start, replace(FINE, steps=steps - spare, patience=spare), settings, device):
        yield state
    state = state.with_(free(untangled(start.scene, on_host(state.deformation.positions()))))
    yield state
    if template.is_loose.any():
        scale = None if start.scene.track is None else 1.0  # Teeth keep their size throughout a take.
        carried = _with_loose_pieces_carried(template, on_host(state.deformation.positions()), scale)
        yield state.with_(free(with_eyeballs_behind(start.scene, carried)))


def vertex_solver(template: Template, options: Options, device: Device) -> tuple[VertexSolver, int]:
    """The solver, and how many steps of ICP it takes."""
    kind, solver, rest = options.rigidity, options.solver, template.surface
    cells = build_neighbourhoods(
        rest.points, rest.faces, kind.neighbourhood, kind.edge_weights, rings=kind.rings, neighbours=kind.neighbours
    )
    arap = ARAP(rest, cells, template.graph(SMALL).skinning, device, kind.neighbourhood == "one_ring")
    # The graph has placed the stiff regions. The skin is now too soft to keep one from sliding to a likelier spot.
    held = np.isin(rest.numbers, np.concatenate([template.fixed, *template.stiff]))
    if solver.name == "newton":
        return LocalGlobal(arap, template.graph(LARGE).skinning, held, device), solver.iterations or _steps(template)
    from fitmesh.solvers.descent import ROUND, Descent  # It imports torch.

    iterations = solver.iterations or ROUNDS * ROUND
    return Descent(arap, held, rest.areas, solver.name, iterations, solver.step), -(-iterations // ROUND)


def _steps(template: Template, is_gradual: bool = False) -> int:
    """Of the default solver. A step is cheap on few vertices, and gains little on many. With momentum, few will do."""
    vertices = VERTEX_SAMPLES if is_gradual else VERTEX_SAMPLES // 8
    return int(np.clip(FINE.steps * vertices // len(template.surface.points), FINE.steps // 3, FINE.steps))


def _are_in_target(scene: Scene, positions: np.ndarray) -> np.ndarray:
    """(N,) all vertices but those of a cavity that the target lacks. That hangs by its rim alone, and only the graph's
    struts know where it lies."""
    hidden, tree = scene.pair.template.hidden, scene.surface.tree
    found, inner = ~hidden, floats(positions[hidden])
    found[hidden] = scene.pair.target.hidden[tree.corners(tree.nearest(inner, inner, 0.0))].any(1)
    return found


def _with_regions_restored(template: Template, vertices: np.ndarray) -> np.ndarray:
    """Undoes what the graph's blending did to the rims of stiff and fixed regions."""
    rest, vertices = template.surface.points, vertices.copy()
    for piece in template.stiff:
        vertices[piece] = best_similarity(rest[piece], vertices[piece])(rest[piece])
    vertices[template.fixed] = rest[template.fixed]
    return vertices


def _with_loose_pieces_carried(template: Template, vertices: np.ndarray, scale: float | None) -> np.ndarray:
    """Each piece moves, unbent, as the fitted surface around it does."""
    rest, vertices = template.surface.points, vertices.copy()
    body = np.flatnonzero(~template.is_loose)
    tree = Tree(rest[body], 0 * rest[body])
    for piece in members(template.pieces.owners, template.pieces.is_loose):
        near = body[tree.corners(tree.nearest(rest[piece], 0 * rest[piece], 0.0))[:, 0]]
        # The graph has carried the piece itself, and the surface has moved on a little since.
        motion = best_similarity(rest[np.r_[piece, near]], vertices[np.r_[piece, near]], scale=scale)
        vertices[piece] = motion(rest[piece]) + (vertices[near] - motion(rest[near])).mean(0)
    return vertices
