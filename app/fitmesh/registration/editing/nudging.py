"""Slides the skin around a few landmarks along the scan, and leaves all the rest exactly as it is.

The move is a biharmonic field that ends smoothly at the rim of a patch. Each vertex keeps its height above the scan, so
what asks for nothing does not move, and the scan's noise is not fitted twice.
"""

from __future__ import annotations

from typing import Callable, cast

import numpy as np
from scipy import sparse

from fitmesh.energies.distances import PointConstraints
from fitmesh.geometry.edges import vertex_means
from fitmesh.geometry.geodesics import Paths
from fitmesh.geometry.samples import vertex_normals
from fitmesh.geometry.search import Tree, floats, squared_distances
from fitmesh.geometry.similarity import best_similarity
from fitmesh.geometry.surface import area_vectors, dots, lengths, spans, vertex_areas
from fitmesh.geometry.symmetry import Plane
from fitmesh.registration.correspondences import Nearest
from fitmesh.registration.editing.edited import inner_points, inner_twins
from fitmesh.registration.evaluation.metrics import COVERED
from fitmesh.registration.preprocess.pieces import members
from fitmesh.registration.preprocess.template import Template
from fitmesh.registration.state import Scene

# Lengths are shares of the source's diagonal.
REACH = 3.0  # The patch reaches this many times as far as its landmark moves, which strains it by under a half,
MARGIN = 0.02, 4  # and further by this distance, or by this many edges.
DETAIL = 0.0015  # The move follows the scan down to bumps of this radius, or of its noise.
LEVELS, STEPS = 3, 4  # From stiff to soft, and at each.
PINNED = 300.0  # A landmark is this many times as firm as its patch. Firmer ones tear the skin where they disagree.
CROWD = 0.1  # Landmarks within this share of the patch's radius share that firmness, as the spots of a curve do.
UNMOVED = 0.0005  # A loose piece stays if the skin around it moves by less.

Pulls = Callable[[np.ndarray], np.ndarray]  # From (N,3) positions to the (K,3) ways that the landmarks have to go.


def nudged(scene: Scene, vertices: np.ndarray, pulls: Pulls, is_new: np.ndarray, plane: Plane | None) -> np.ndarray:
    """The file's vertices, drawn by those of the scene's landmarks that are new. With the plane of a symmetric fit,
    each acts on the other side too."""
    template, marks, back = scene.pair.template, cast(PointConstraints, scene.landmarks), scene.to_file
    points, (count, width) = inner_points(scene, vertices), marks.corners.shape
    rows = marks.barycentric.ravel().astype(float), marks.corners.ravel(), width * np.arange(count + 1)
    spots = sparse.csr_matrix(rows, (count, len(points)), copy=True)
    spots.eliminate_zeros()
    if plane:
        spots, pulls = _on_both_sides(template, points, spots, pulls, is_new, plane.normal @ back.rotation)
    moves = _moves(scene, points, spots, pulls, np.resize(is_new, spots.shape[0]))
    moves = (moves * (1 - template.weights[0, :, None]) @ (back.scale * back.rotation.T))[template.hosts]
    if plane:
        twins, is_fixed = template.symmetry.twins, np.isin(template.hosts, template.fixed)
        moves = (moves + plane.reflected(twins @ moves)) / 2 * (is_fixed + twins @ is_fixed == 0)[:, None]
    return np.where(moves.any(1, keepdims=True), vertices + moves, vertices)


def _on_both_sides(
    template: Template,
    points: np.ndarray,
    spots: sparse.csr_matrix,
    pulls: Pulls,
    is_new: np.ndarray,
    normal: np.ndarray,
) -> tuple[sparse.csr_matrix, Pulls]:
    """The landmarks and their mirror images. One that lies too near an image for both to be met meets it halfway."""
    twins, reflected = inner_twins(template), Plane(normal, np.zeros(3)).reflected
    here, there = spots @ template.mesh.vertices, spots @ twins @ template.mesh.vertices
    apart = lengths(here[:, None] - there) + ~is_new
    nearest, now = apart.argmin(1), pulls(points)
    shares = np.exp(-((apart.min(1) / (2 * lengths(now - reflected(now[nearest])) + 1e-9)) ** 2))[:, None] / 2

    def halfway(moves: np.ndarray) -> np.ndarray:
        ways = pulls(points + moves) + spots @ moves
        return ways + shares * (reflected(ways[nearest]) - ways) - spots @ moves

    def both(at: np.ndarray) -> np.ndarray:
        return np.vstack([halfway(at - points), reflected(halfway(reflected(twins @ (at - points))))])

    return sparse.vstack([spots, spots @ twins], "csr"), both


def _moves(scene: Scene, points: np.ndarray, spots: sparse.csr_matrix, pulls: Pulls, is_new: np.ndarray) -> np.ndarray:
    """The (N,3) moves. `spots` (K,N) picks the landmarks from the vertices. Those that are not new hold their place."""
    template, misses = scene.pair.template, lengths(pulls(points)) * is_new
    on_skin = spots @ template.is_loose < 0.5
    moves, asking = np.zeros_like(points), on_skin & (misses > 0)
    if asking.any() and (basis := _patch(template, points, spots[asking], misses[asking])).shape[1]:
        # An earlier landmark that lies in a new one's way would fold the skin.
        in_the_way = spots @ depths(template, points, *_radii(spots[asking], misses[asking])) > 0
        kept = on_skin & (is_new | ~in_the_way)

        def wanted(now: np.ndarray) -> np.ndarray:
            return (is_new[:, None] * (pulls(points + now) + spots @ now))[kept]

        moves = _slid(scene, points, basis, spots[kept], wanted, float(misses.max()))
    return _with_loose_pieces(template, points, moves, spots[is_new & ~on_skin], pulls(points)[is_new & ~on_skin])


def depths(template: Template, points: np.ndarray, seeds: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """(N,) how far each vertex lies within the geodesic discs around these vertices; 0 outside of them."""
    count, most = len(points), radii.max()
    # One more point, tied to all seeds, makes this a search from a single source.
    pairs = np.vstack([template.pairs, np.c_[seeds, np.full(len(seeds), count)]])
    paths = Paths(pairs, np.r_[spans(points, template.pairs), most - radii], count + 1)
    return (most - paths.distances(np.array([count]))[0, :count]).clip(0)


def _radii(spots: sparse.csr_matrix, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The corners of the spots, each with its spot's value."""
    return spots.indices, np.repeat(values, np.diff(spots.indptr))


def _patch(template: Template, points: np.ndarray, spots: sparse.csr_matrix, misses: np.ndarray) -> sparse.csr_matrix:
    """(N,U) from the unknowns to the vertices. A stiff region has one for all of it, or stays."""
    ends, count = template.mesh.edges.ends, len(points)
    margins = np.maximum(MARGIN[0], MARGIN[1] * (spots @ vertex_means(ends, spans(points, ends))))
    seeds, radii = _radii(spots, REACH * misses + margins)
    for piece in template.stiff:
        if (inside := np.isin(seeds, piece)).any():
            seeds, radii = np.r_[seeds, piece], np.r_[radii, np.full(len(piece), radii[inside].max())]
    is_free, owners = (depths(template, points, seeds, radii) > 0) & ~template.is_loose, np.arange(count)
    is_free[template.fixed] = False
    for piece in template.stiff:
        is_free[piece], owners[piece] = is_free[piece].all(), piece[0]
    unknowns, columns = np.unique(owners[is_free], return_inverse=True)
    return sparse.csr_matrix((np.ones(len(columns)), (np.flatnonzero(is_free), columns)), (count, len(unknowns)))


def _slid(
    scene: Scene, points: np.ndarray, basis: sparse.csr_matrix, spots: sparse.csr_matrix, wanted: Pulls, miss: float
) -> np.ndarray:
    """`wanted` gives the landmarks' moves from the vertices' moves so far."""
    from scipy.sparse.linalg import splu

    template, free = scene.pair.template, np.flatnonzero(np.diff(basis.indptr))
    areas = vertex_areas(points, template.mesh.faces)
    areas += 0.05 * areas[free].mean()
    laplacian, pins, own = _laplacian(template, points) @ basis, spots @ basis, basis[free]
    bending = laplacian.T @ sparse.diags(1 / areas) @ laplacian
    radius, places = REACH * miss + MARGIN[0], spots @ points
    crowds = np.exp(-squared_distances(places, places) / (CROWD * radius) ** 2).sum(1)
    drawn = pins.T @ sparse.diags(PINNED * 16 * np.pi / radius**2 / crowds)  # A clamped disc's stiffness at its centre.
    faces = template.mesh.faces[np.isin(template.mesh.faces, free).any(1)]

    def solver(weights: np.ndarray) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        """From the goals of the landmarks and of the free vertices to the values at all vertices."""
        system = bending + own.T @ sparse.diags(weights) @ own
        system = system + drawn @ pins + sparse.diags(1e-12 * system.diagonal() + 1e-12)
        factors = splu(system.tocsc(), "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
        return lambda marks, goals: basis @ factors.solve(drawn @ marks + own.T @ (weights[:, None] * goals))

    def heights(moves: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of the free vertices, with the scan's normals, and how far each is to be trusted."""
        now, asking = floats(points + moves), template.surface.part(free, areas[free])
        asking = asking.at(now[free], vertex_normals(now, faces)[free])
        found = Nearest.of(asking, scene.surface, reach, scene.pair.target.is_cloud)
        normals = found.hits.normals * np.sign(found.cosines)[:, None]
        cosines = np.abs(found.cosines) if scene.pair.target.is_cloud else found.cosines.clip(0)
        return dots(asking.points - found.hits.spots, normals), normals, cosines**2 * ~found.rejected

    still, spread = np.zeros((len(free), 3)), solver(np.zeros(len(free)))
    before, _, trust = heights(0 * points, DETAIL)
    trust = (
        trust
        * (~template.ignored * (1 - template.weights[1]))[free]
        / (1 + (before / (COVERED + 3 * scene.noise)) ** 2) ** 2
    )
    moves = spread(wanted(0 * points), still)
    moves = spread(wanted(moves), still)
    # A landmark may also lift the skin onto the scan, or off it, and takes its surroundings along.
    after = heights(moves, DETAIL)[0]
    rise, lifted = spread(spots[:, free] @ np.c_[after - before, after], still[:, :2])[free].T
    goal = (before + rise).clip(np.minimum(before, lifted).clip(max=0), np.maximum(before, lifted).clip(0))
    finest = DETAIL + scene.noise
    for length in np.geomspace(max(miss / 2, finest), finest, LEVELS):
        now, _, agreement = heights(moves, length)
        solve = solver(areas[free] * trust * agreement / (1 + ((now - goal) / (4 * length)) ** 2) / length**4)
        for _ in range(STEPS):
            now, normals, agreement = heights(moves, length)
            moves = solve(wanted(moves), moves[free] - ((now - goal) * agreement)[:, None] * normals)
    return moves


def _laplacian(template: Template, points: np.ndarray) -> sparse.csr_matrix:
    """By cotangents, which are bounded for slivers. Separate pieces of the skin are tied where they come closest."""
    faces, count, pairs = template.mesh.faces, len(points), template.pairs
    arms = [points[np.roll(faces, shift, 1)] - points[faces] for shift in (1, 2)]
    cotangents = dots(*arms) / (2 * lengths(area_vectors(points, faces))[:, None] + 1e-30)
    ties = pairs[np.not_equal(*template.pieces.owners[pairs].T) & ~template.is_loose[pairs].any(1)]
    ends = tuple(np.r_[np.roll(faces, shift, 1).ravel(), ties[:, shift - 1]] for shift in (1, 2))
    weights = sparse.csr_matrix((np.r_[cotangents.ravel() / 2, np.ones(len(ties))], ends), (count, count))
    weights = weights + weights.T
    weights.data = weights.data.clip(0.01, 20)
    return sparse.diags(weights @ np.ones(count)) - weights


def _with_loose_pieces(
    template: Template, points: np.ndarray, moves: np.ndarray, spots: sparse.csr_matrix, pulls: np.ndarray
) -> np.ndarray:
    """Each goes, unbent, with its own landmarks or else with the skin around it."""
    owners, (skin, loose) = template.pieces.owners, map(np.flatnonzero, (~template.is_loose, template.is_loose))
    if not len(loose):
        return moves
    tree, around = Tree(points[skin], 0 * points[skin]), np.zeros_like(moves)
    around[loose] = moves[skin[tree.corners(tree.nearest(points[loose], 0 * points[loose], 0.0))[:, 0]]]
    for piece in members(owners, np.bincount(owners, lengths(around) - UNMOVED) > 0):
        moves[piece] = (
            best_similarity(points[piece], points[piece] + around[piece], scale=1.0)(points[piece]) - points[piece]
        )
    marked = owners[spots.indices[spots.indptr[:-1]]]
    for number in np.unique(marked):
        moves[owners == number] = pulls[marked == number].mean(0)
    return moves
