"""A mesh's mirror symmetry: its plane, and for each vertex the spot on the other side."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix

from fitmesh.errors import InputError
from fitmesh.geometry.edges import Edges, neighbour_means
from fitmesh.geometry.search import Tree, TriangleIndex
from fitmesh.geometry.shape import Shape
from fitmesh.geometry.surface import area_vectors, bounds, dots, lengths, spans, unit, vertex_areas, weld

# Lengths are shares of the diagonal.
USUAL = 0.002  # Half of a symmetric surface lies this near its mirror image,
FACETS = 0.25, 0.008  # and the rest within this share of its edges' length more, up to this distance,
ODD = 0.02  # but for this share of its area, such as an earring.
PAIRED = 0.2  # A vertex has a twin if most of those around it have one within this share of their edges' length.
CHANCE = 0.1  # Twins among a smaller share of the vertices are a coincidence.
ROUND = 0.9  # From this ratio of two principal moments on, the principal axes may miss the plane.
PROBES, TRIALS, STEPS = 600, 24, 12


@dataclass(frozen=True)
class Plane:
    normal: np.ndarray
    point: np.ndarray

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Their mirror images."""
        return self.point + self.reflected(points - self.point)

    def reflected(self, vectors: np.ndarray) -> np.ndarray:
        return vectors - 2 * dots(vectors, self.normal)[..., None] * self.normal

    def moved(self, matrix: np.ndarray) -> Plane:
        """By a (4,4) similarity."""
        return Plane(unit(matrix[:3, :3] @ self.normal), matrix[:3] @ np.r_[self.point, 1])

    @classmethod
    def between(cls, one: np.ndarray, other: np.ndarray, weights: np.ndarray | None = None) -> Plane:
        """The least-squares plane that takes each of (K,3) points onto its partner."""
        shares = np.full(len(one), 1 / len(one)) if weights is None else weights / weights.sum(dtype=np.float64)
        middles, across = (one + other) / 2, one - other
        arms = middles - (centre := shares @ middles)
        normal = np.linalg.eigh(4 * (arms.T * shares) @ arms - (across.T * shares) @ across)[1][:, 0]
        return cls(normal * np.sign(normal[np.abs(normal).argmax()]), centre)


def settled(plane: Plane, points: np.ndarray, surface: TriangleIndex, normals: np.ndarray) -> Plane:
    """By robust point-to-plane ICP of the points' mirror images on a surface of unit size, with its faces' normals."""
    for _ in range(STEPS):
        found = surface.closest(images := plane(points))
        theirs, arms = normals[found.faces], points - plane.point
        misses, facing = dots(images - found.points, theirs), dots(theirs, plane.normal)[:, None]
        weights = 1 / np.hypot(1, found.distances / (3 * np.median(found.distances) + 1e-9))
        across = np.linalg.svd(plane.normal[None])[2][1:]
        tilts = -2 * (facing * arms + dots(arms, plane.normal)[:, None] * theirs) @ across.T
        step = np.linalg.lstsq(np.c_[tilts, 2 * facing] * weights[:, None], -misses * weights, rcond=0.01)[0]
        plane = Plane(unit(plane.normal + step[:2] @ across), plane.point + step[2] * plane.normal)
        if lengths(step) < 1e-5:
            break
    return plane


def mirrored_turns(turns: np.ndarray, before: Plane, after: Plane) -> np.ndarray:
    """(K,3,3) what these linear maps are on the other side, between two shapes with these planes."""
    return after.reflected(before.reflected(turns).swapaxes(1, 2)).swapaxes(1, 2)


@dataclass(frozen=True)
class Symmetry:
    """Of a file's vertices, in its frame."""

    plane: Plane
    twins: csr_matrix  # (N,N) each row picks a vertex's twin or, where it has none, a spot on a triangle.
    gaps: np.ndarray  # (N,3) from that spot's mirror image to the vertex. Zero for a twin.

    @classmethod
    def of(cls, shape: Shape) -> Symmetry:
        """Refuses a mesh that has none. Of several planes it takes the one that pairs most vertices, then that nearest
        to being across the x axis."""
        first, number = weld(shape.vertices)
        low, high = bounds(shape.vertices[np.unique(shape.faces)])
        centre, size = (low + high) / 2, float(lengths(high - low))
        mesh = _Mesh((shape.vertices[first] - centre) / size, number[shape.faces])
        plane = min(map(mesh.plane_near, mesh.likely_normals()), key=mesh.rank)
        if mesh.asymmetry(plane) > 1:
            gaps = lengths(mesh.closest(plane, mesh.probes)[1])
            raise InputError(
                f"{shape.name}: symmetric=true needs a source with mirror symmetry. In its best plane, it lies "
                f"{size * gaps.mean():.2g} from its mirror image on average, and {size * gaps.max():.2g} around vertex "
                f"{first[mesh.probes[gaps.argmax()]]}. Leave out the key, or use a symmetric source."
            )
        nearest, is_paired = mesh.paired(plane)
        if is_paired.mean() > 0.5:
            plane = Plane.between(mesh.points[is_paired], mesh.points[nearest[is_paired]])
        corners, weights = np.repeat(nearest[:, None], 3, 1), np.tile([1.0, 0, 0], (len(first), 1))
        gaps, odd = np.zeros_like(mesh.points), np.flatnonzero(~is_paired)
        (corners[odd], weights[odd]), gaps[odd] = mesh.closest(plane, odd)
        rows = weights[number].ravel(), first[corners[number]].ravel(), 3 * np.arange(len(number) + 1)
        twins = csr_matrix(rows, (len(number),) * 2)
        twins.eliminate_zeros()
        return cls(Plane(plane.normal, centre + size * plane.point), twins, size * gaps[number])


class _Mesh:
    """Welded, and of unit size."""

    def __init__(self, points: np.ndarray, faces: np.ndarray) -> None:
        self.points, self._faces, self._index = points, faces, TriangleIndex(points, faces)
        self._ends, count = Edges.of(faces).ends, len(points)
        self._areas = vertex_areas(points, faces)
        self._areas /= self._areas.sum()
        self._centre, self._normals = self._areas @ points, unit(area_vectors(points, faces))
        uses = np.bincount(self._ends.ravel(), minlength=count)
        self._edges = np.bincount(self._ends.ravel(), np.repeat(spans(points, self._ends), 2), count) / uses.clip(1)
        self._tree = Tree(points.clip(-1e6, 1e6), 0 * points)
        self.probes = np.searchsorted(np.cumsum(self._areas), (np.arange(PROBES) + 0.5) / PROBES)

    def likely_normals(self) -> list[np.ndarray]:
        """A mirror plane is a principal plane. Where two moments are alike, any normal between their axes may do."""
        corners, areas = self.points[self._faces] - self._centre, lengths(area_vectors(self.points, self._faces))
        arms = np.concatenate([corners, corners.sum(1, keepdims=True)], 1)  # These give a triangle's exact moments.
        moments, axes = np.linalg.eigh(np.einsum("m,mca,mcb->ab", areas, arms, arms, optimize=True))
        normals, angles = [*axes.T, *np.eye(3)], np.pi * np.arange(TRIALS) / TRIALS
        is_alike = moments[:2] > ROUND * moments[1:]
        for k in np.flatnonzero(is_alike):
            normals += [*np.c_[np.cos(angles), np.sin(angles)] @ axes.T[k : k + 2]]
        return normals + [*unit(np.random.default_rng(0).normal(size=(2 * TRIALS * is_alike.all(), 3)))]

    def plane_near(self, normal: np.ndarray) -> Plane:
        return settled(Plane(normal, self._centre), self.points[self.probes[::2]], self._index, self._normals)

    def closest(self, plane: Plane, vertices: np.ndarray) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray]:
        """The corners and weights of the spots nearest to their mirror images, and the gaps that are left."""
        found = self._index.closest(plane(self.points[vertices]))
        return (self._faces[found.faces], found.weights), self.points[vertices] - plane(found.points)

    def asymmetry(self, plane: Plane) -> float:
        """Above 1 if the plane is no mirror plane."""
        gaps = lengths(self.closest(plane, self.probes)[1])
        allowed = USUAL + np.minimum(FACETS[0] * self._edges[self.probes], FACETS[1])
        return float(max(np.median(gaps) / USUAL, np.quantile(gaps / allowed, 1 - ODD)))

    def rank(self, plane: Plane) -> tuple[float, bool, float, float]:
        paired = np.mean(self._nearest(plane, self.probes)[1])
        asymmetry = self.asymmetry(plane)
        return max(asymmetry, 1), paired < 0.5, np.round(4 * asymmetry) - np.round(10 * paired), -abs(plane.normal[0])

    def paired(self, plane: Plane) -> tuple[np.ndarray, np.ndarray]:
        """The vertex nearest to each one's mirror image, and whether the two are twins. One alone may be by chance."""
        everyone, blur = np.arange(len(self.points)), neighbour_means(self._ends, len(self.points))
        nearest, is_close = self._nearest(plane, everyone)
        is_likely = np.where(self._edges > 0, blur @ (blur @ is_close) > 0.5, is_close)
        is_paired = (nearest[nearest] == everyone) & is_likely & is_likely[nearest]
        return nearest, is_paired & (is_paired.mean() > CHANCE)

    def _nearest(self, plane: Plane, vertices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        images = plane(self.points[vertices]).clip(-1e6, 1e6)
        nearest = self._tree.corners(self._tree.nearest(images, 0 * images, 0.0))[:, 0]
        gaps = lengths(self.points[nearest] - images)
        is_close = gaps < PAIRED * self._edges[vertices] + 1e-5
        # A file's rounding may be as large as its shortest edges.
        return nearest, is_close | (gaps < 2 * np.quantile(gaps, 0.95)) & (is_close.mean() > 0.95)
