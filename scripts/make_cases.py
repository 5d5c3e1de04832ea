"""Makes a folder of fitting cases with true answers out of any meshes, for benchmark_fit.py.

    python scripts/make_cases.py CASES [MESH ...] [--seed 0]

Without meshes it uses the example fox. Each mesh's limbs are found and bent at random, and the result is tessellated
anew or scanned. Limbs may pass through each other.
"""

from __future__ import annotations

import argparse
import csv
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import trimesh
from examples import fox
from scipy.spatial.transform import Rotation

from fitmesh.geometry.edges import Edges
from fitmesh.geometry.geodesics import Paths, bridged
from fitmesh.geometry.repair import clean
from fitmesh.geometry.samples import vertex_normals
from fitmesh.geometry.shape import Shape
from fitmesh.geometry.similarity import Similarity
from fitmesh.geometry.surface import lengths, spans, unit, vertex_areas
from fitmesh.io.meshes import read_shape

# Lengths are shares of the mesh's diagonal.
TIPS, THICKEST_LIMB, LANDMARKS = 7, 0.07, 10
NEAR, FAR, EXTREME = np.radians([20, 65, 100])  # The most that a joint bends.
TARGET_VERTICES, CLOUD_POINTS, NOISE, OUTLIERS = 9000, 30_000, 0.001, 0.03
NO_FACES = np.zeros((0, 3), int)


class Subject:
    """A source, and a much finer mesh of the same surface that begins with the source's vertices."""

    def __init__(self, shape: Shape, random: np.random.Generator) -> None:
        mesh, self.random = clean(shape), random
        self.source = Shape(mesh.vertices, mesh.faces)
        self.points, self.faces = mesh.vertices, mesh.faces
        while len(self.points) < 10 * TARGET_VERTICES:
            self.points, self.faces = trimesh.remesh.subdivide(self.points, self.faces)
        self.areas = vertex_areas(self.points, self.faces)
        paths = _paths(Shape(self.points, self.faces))
        self.cells = paths.farthest(TARGET_VERTICES, random.integers(len(self.points)))[:2]
        self.tips = paths.farthest(TIPS, lengths(self.points).argmax())[0]
        self.from_tips = paths.distances(self.tips)

    def posed(self, most: float) -> np.ndarray:
        points = self.points
        for from_tip in self.from_tips:
            for share in self.random.uniform((0.2, 0.38), (0.28, 0.46)):  # Of the way to the next tip.
                points = self._bent(points, from_tip, share * np.sort(from_tip[self.tips])[1], most)
        along = self.points[:, np.ptp(self.points, axis=0).argmax()]
        return _turned(points, self.random.normal(0, most / 3, 3), along.clip(-0.25, 0.25) * 2, points.mean(0))

    def _bent(self, points: np.ndarray, from_tip: np.ndarray, depth: float, most: float) -> np.ndarray:
        ring, beyond = (np.abs(from_tip - at) < 0.01 for at in (depth, 0.7 * depth))
        joint, outer = (np.average(points[part], 0, self.areas[part]) for part in (ring, beyond))
        radius = np.average(lengths(points[ring] - joint), 0, self.areas[ring])
        if radius > THICKEST_LIMB:
            return points
        axis = np.cross(unit((outer - joint)[None])[0], self.random.normal(size=3))
        turn = self.random.uniform(0.4, 1) * most * unit(axis[None])[0]
        return _turned(points, turn, 0.5 + 0.5 * np.tanh((depth - from_tip) / (radius + 0.005)), joint)

    def reshaped(self, points: np.ndarray) -> np.ndarray:
        waves, phases = self.random.normal(0, 5, (3, 3)), self.random.uniform(0, 2 * np.pi, 3)
        return (points + 0.018 * np.sin(points @ waves + phases)) * self.random.uniform(0.85, 1.2, 3)

    def meshed(self, points: np.ndarray, holes: int = 0) -> Shape:
        """A new tessellation: a triangle wherever the cells of three spread points meet."""
        seeds, owners = self.cells
        faces = owners[self.faces]
        faces = faces[(faces != np.roll(faces, 1, axis=1)).all(1)]
        for centre in self.random.choice(seeds, holes):
            faces = faces[(lengths(points[seeds] - points[centre]) > 0.04)[faces].all(1)]
        return Shape(points[seeds], faces)

    def cloud(self, points: np.ndarray, cameras: int = 0) -> Shape:
        """Noisy points of the whole surface, or of what some cameras see."""
        seen = np.full(len(points), cameras == 0)
        first = Rotation.random(random_state=self.random)
        for camera in range(cameras):
            view = Rotation.from_euler("y", 70 * camera, degrees=True) * first
            pixel = np.unique(np.floor(view.apply(points)[:, :2] / 0.008) @ (1, 1000), return_inverse=True)[1]
            depth, front = view.apply(points)[:, 2], np.full(len(points), -np.inf)
            np.maximum.at(front, pixel, depth)
            seen |= (depth > front[pixel] - 0.02) & (view.apply(vertex_normals(points, self.faces))[:, 2] > 0.15)
        surface = trimesh.Trimesh(points, self.faces[seen[self.faces].all(1)], process=False)
        cloud = trimesh.sample.sample_surface(surface, CLOUD_POINTS, seed=int(self.random.integers(2**31)))[0]
        noise = np.where(self.random.random((len(cloud), 1)) < OUTLIERS, 0.05, NOISE)
        return Shape(cloud + noise * self.random.normal(size=cloud.shape), NO_FACES)

    def anywhere(self, target: Shape, truth: np.ndarray) -> tuple[Shape, np.ndarray]:
        turn = Rotation.random(random_state=self.random).as_matrix()
        motion = Similarity(self.random.choice([0.01, 1, 1000]), turn).after(Similarity(shift=np.array([3.0, -2, 1])))
        return Shape(motion(target.vertices), target.faces), motion(truth)

    def cases(self) -> Iterator[tuple[str, Shape, np.ndarray]]:
        """Each tier's name, target and true fine mesh. The last three are meant to fail."""
        yield "near", self.meshed(points := self.posed(NEAR)), points
        yield "far", *self.anywhere(self.meshed(points := self.posed(FAR)), points)
        yield "reshaped", self.meshed(points := self.reshaped(self.posed(FAR / 2))), points
        yield "holes", *self.anywhere(self.meshed(points := self.posed(FAR), holes=12), points)
        yield "far-cloud", *self.anywhere(self.cloud(points := self.posed(FAR)), points)
        yield "scan", self.cloud(points := self.posed(NEAR), cameras=2), points
        yield "turned-scan", *self.anywhere(self.cloud(points := self.posed(NEAR), cameras=2), points)
        yield "far-scan", self.cloud(points := self.posed(FAR), cameras=2), points
        yield "extreme", *self.anywhere(self.meshed(points := self.reshaped(self.posed(EXTREME))), points)
        glimpse = self.anywhere(self.cloud(points := self.posed(FAR), cameras=1), points)
        yield "glimpse", *glimpse
        yield "guided-glimpse", *glimpse
        yield "misguided", *glimpse
        cloud = self.cloud(points := self.posed(FAR)).vertices
        nearest = np.argsort(lengths(cloud - cloud[0]))[: len(cloud) // 8]
        yield "scrap", *self.anywhere(Shape(cloud[nearest], NO_FACES), points)
        yield "squashed", self.meshed(points := points @ self.random.normal(0, 1, (3, 3))), points

    def landmarks(self, truth: np.ndarray) -> np.ndarray:
        """Rows of a source vertex and its true position, with noise."""
        picks = _paths(self.source).farthest(LANDMARKS, 0)[0]
        noise = self.random.normal(0, 3 * NOISE * np.linalg.norm(np.ptp(truth, axis=0)), (len(picks), 3))
        return np.column_stack([picks, truth[picks] + noise])


def _paths(shape: Shape) -> Paths:
    pairs = bridged(shape.vertices, Edges.of(shape.faces).with_diagonals(shape.faces))
    return Paths(pairs, spans(shape.vertices, pairs), len(shape.vertices))


def _turned(points: np.ndarray, turn: np.ndarray, shares: np.ndarray, pivot: np.ndarray) -> np.ndarray:
    moving, points = np.abs(shares) > 1e-5, points.copy()
    points[moving] = Rotation.from_rotvec(np.outer(shares[moving], turn)).apply(points[moving] - pivot) + pivot
    return points


def _write(path: Path, shape: Shape) -> str:
    is_mesh = len(shape.faces) > 0
    whole = (
        trimesh.Trimesh(shape.vertices, shape.faces, process=False) if is_mesh else trimesh.PointCloud(shape.vertices)
    )
    whole.export(path)
    return path.name


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suite", metavar="CASES", type=Path)
    parser.add_argument("meshes", nargs="*", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_intermixed_args()
    suite, random = arguments.suite, np.random.default_rng(arguments.seed)
    shapes = {path.stem: read_shape(path) for path in arguments.meshes} or {"fox": Shape(*fox.mesh(13_000))}
    suite.mkdir(parents=True, exist_ok=True)
    rows = [("name", "tier", "source", "target", "landmarks", "truth")]
    for stem, shape in shapes.items():
        subject = Subject(shape, random)
        source = _write(suite / f"{stem}.obj", subject.source)
        for tier, target, truth in subject.cases():
            name = f"{tier}-{stem}"
            np.save(suite / f"{name}.npy", truth[: len(subject.source.vertices)])
            landmarks = f"{name}.csv" if "guided" in tier else ""
            if landmarks:
                table = subject.landmarks(truth)
                table[:, 0] = np.roll(table[:, 0], 3 if tier == "misguided" else 0)
                np.savetxt(suite / landmarks, table, "%.9g", ",", header="source_vertex,x,y,z", comments="")
            rows.append((name, tier, source, _write(suite / f"{name}.ply", target), landmarks, f"{name}.npy"))
    with open(suite / "cases.csv", "w", newline="") as table:
        csv.writer(table).writerows(rows)


if __name__ == "__main__":
    main()
