"""A run made ready to draw: light enough to turn, upright, centred and of unit size.

Every picture starts here, so none has to think about units, far origins, soups or a million vertices.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fitmesh.geometry.curves import gaps, partners
from fitmesh.geometry.shape import Shape
from fitmesh.geometry.surface import area_vectors, lengths, weld
from fitmesh.io.heat import distance_top
from fitmesh.runs.carried import positions_in
from fitmesh.runs.run import Run
from fitmesh.visuals.render import turn
from fitmesh.visuals.upright import carried, upright

MOST_FACES = 120_000  # Above this, faces are smaller than pixels and only slow the page and the viewer down.
MOST_POINTS = 40_000
MOST_POSITIONS = 250_000  # Vertices times steps. The page stores them all.
STRETCH_TOP = 0.5  # Full red: edges that are 1.65 times too long or too short.
REACH = 0.25  # The target is kept in view this far beyond the source's box; a floor may run out of the picture.

SOURCE_COLOUR = np.array([184, 194, 212])
FIT_COLOUR = np.array([116, 206, 190])
TARGET_COLOUR = np.array([250, 172, 70])
NEUTRAL_COLOUR = np.array([205, 203, 200])
LANDMARK_COLOUR = np.array([214, 40, 150])


@dataclass(frozen=True)
class Light:
    """A stand-in for a shape, made of some of its own vertices."""

    kept: np.ndarray  # (n,) their numbers in the shape
    faces: np.ndarray  # (m,3) int32 into `kept`
    stand_in: np.ndarray  # (N,) for each vertex of the shape, its place in `kept`, or -1

    def worst(self, values: np.ndarray) -> np.ndarray:
        """The largest of the (N,) values that each kept vertex stands for, so that no bad spot is thinned away."""
        largest = np.zeros(len(self.kept) + 1)
        with np.errstate(invalid="ignore"):  # A value that is not known stays NaN.
            np.maximum.at(largest, self.stand_in, values)
        return largest[:-1]


@dataclass(frozen=True)
class Placement:
    """From a file's frame to the picture's."""

    rotation: np.ndarray
    centre: np.ndarray
    diagonal: float

    @classmethod
    def around(cls, points: np.ndarray, rotation: np.ndarray) -> Placement:
        turned = rotation @ (points - points[0]).T
        low, high = turned.min(axis=1), turned.max(axis=1)
        return cls(rotation, points[0] + (low + high) / 2 @ rotation, float(np.linalg.norm(high - low)) or 1.0)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return ((points - self.centre) @ (self.rotation.T / self.diagonal)).astype(np.float32)


@dataclass(frozen=True)
class Scene:
    faces: np.ndarray  # (m,3)
    steps: np.ndarray  # (S,n,3) from the placed source to the fit
    stages: list[str]  # (S,)
    times: np.ndarray  # (S,) 0 to 1, for playing. A step that moves more takes longer, so nothing jumps.
    distances: np.ndarray  # (n,) in the target's units
    distance_top: float
    stretch: np.ndarray  # (n,)
    doubt: np.ndarray  # (n,) NaN where it is not known
    defects: np.ndarray  # (n,) as a Fit has them
    target: Shape
    spots: np.ndarray  # (S,K,3) the landmarks on each step
    goals: np.ndarray  # (K,3) and where they belong
    names: list[str]  # (K,)
    curves: np.ndarray  # (S,R,3) spots along the source's curves. Among the landmarks, each has its worst spot.
    curve_goals: np.ndarray  # (R,3)
    paired: int  # So many guided the fit. The rest were carried.
    outline: np.ndarray  # (P,3) what a camera must keep in view
    placement: Placement

    def step(self, time: float) -> float:
        return float(np.interp(time, self.times, np.arange(len(self.times))))

    def at(self, time: float) -> tuple[np.ndarray, np.ndarray]:
        """The vertices and the landmarks' spots, from the source at time 0 to the fit at 1."""
        return self.along(self.steps, time), self.along(self.spots, time)

    def along(self, path: np.ndarray, time: float) -> np.ndarray:
        step = self.step(time)
        whole = min(int(step), len(self.steps) - 2)
        return (1 - (step - whole)) * path[whole] + (step - whole) * path[whole + 1]


def build_scene(run: Run) -> Scene:
    fit, source, target = run.fit, lighten(run.source), lighten(run.target)
    rest, placed, fitted = (points[source.kept] for points in (run.source.vertices, fit.placed, fit.vertices))
    place = Placement.around(fitted, carried(upright(rest, source.faces), rest, placed))
    chosen = evenly(len(fit.frames), MOST_POSITIONS // len(rest) - 2)

    def path(vertices: np.ndarray) -> np.ndarray:
        start, end = place(fit.placed[vertices]), place(fit.vertices[vertices])
        offsets = fit.frames[chosen].take(vertices, axis=1) @ (place.rotation.T / place.diagonal).astype(np.float32)
        return np.concatenate([[start], start + offsets, [end]])

    steps, points = path(source.kept), place(run.target.vertices[target.kept])
    spots, goals = np.zeros((len(steps), 0, 3), np.float32), np.zeros((0, 3), np.float32)
    curves, curve_goals = spots, goals
    if marks := run.landmarks:
        spots, goals = np.einsum("kc,skcd->skd", marks.weights, path(marks.corners)), place(marks.points)
        misses, goals = gaps(spots[-1], goals, marks.curves), partners(spots[-1], goals, marks.curves)[0]
        count = len(marks.labels) - len(marks.curves)
        shown = [*range(count), *(curve.first + misses[curve.rows].argmax() for curve in marks.curves)]
        curves, curve_goals, spots, goals = spots[:, count:], goals[count:], spots[:, shown], goals[shown]
    names, manual = marks.labels if marks else [], positions_in(fit.report, "manual")
    carried_spots = {name: spot for name, spot in positions_in(fit.report).items() if np.isfinite(spot).all()}
    if carried_spots:
        ends, hints = (place(np.array([side[name] for name in carried_spots])) for side in (carried_spots, manual))
        nearest = [lengths(steps[-1] - end).argmin() for end in ends]
        spots = np.hstack([spots, steps[:, nearest] - steps[-1, nearest] + ends])
        goals = np.vstack([goals, np.where(np.isnan(hints), spots[-1, len(names) :], hints)])
    defects = np.zeros(len(source.kept) + 1, np.uint8)
    np.bitwise_or.at(defects, source.stand_in[fit.defects > 0], fit.defects[fit.defects > 0])
    times = np.cumsum([0, *(lengths(np.diff(steps[:, ::8], axis=0)).mean(axis=1) + 1e-6) ** 0.6])
    return Scene(
        faces=source.faces,
        steps=steps,
        stages=["source", *(fit.report["frames"][k] for k in chosen), "fit"],
        times=times / times[-1],
        distances=source.worst(fit.distances),
        distance_top=distance_top(fit.vertices[run.source.faces[:, 0]]),
        stretch=source.worst(fit.stretch),
        doubt=source.worst(fit.doubt),
        target=Shape(points, target.faces, run.target.name),
        spots=spots,
        goals=goals,
        names=[*names, *carried_spots],
        curves=curves,
        curve_goals=curve_goals,
        paired=len(names),
        defects=defects[:-1],
        outline=_outline(np.vstack([steps[0], steps[-1]]), points),
        placement=place,
    )


def main_view(points: np.ndarray) -> np.ndarray:
    """Nearly from the front, or more from the side for a long shape such as an animal on four legs."""
    _, height, depth = np.ptp(points, axis=0)
    return turn(55 if depth > 1.2 * height else 22, 10)


def framing(subject: np.ndarray, outline: np.ndarray) -> dict[str, list[float]]:
    """The first camera of a page."""
    view = main_view(subject)
    seen = view @ outline.T
    centre = (seen.min(axis=1) + seen.max(axis=1)) / 2 @ view
    return {"view": view.ravel().tolist(), "centre": centre.tolist(), "extent": np.ptp(seen, axis=1).tolist()}


def lighten(shape: Shape) -> Light:
    """Joins coincident vertices (close ones too, on a very fine mesh) and drops unused ones. Thins a cloud."""
    count = len(shape.vertices)
    stand_in = np.full(count, -1)
    if len(shape.faces):
        first, number = weld(shape.vertices) if len(shape.faces) <= MOST_FACES else _clusters(shape)
        faces = number[shape.faces]
        faces = faces[(faces[:, 0] != faces[:, 1]) & (faces[:, 1] != faces[:, 2]) & (faces[:, 2] != faces[:, 0])]
        if len(faces):
            used = np.bincount(faces.ravel(), minlength=len(first)) > 0
            place = np.where(used, np.cumsum(used) - 1, -1)
            return Light(first[used], place[faces].astype(np.int32), place[number])
    # At random, because even steps through a depth camera's rows would show as stripes.
    kept = np.sort(np.random.default_rng(0).choice(count, min(count, MOST_POINTS), replace=False))
    stand_in[kept] = np.arange(len(kept))
    return Light(kept, np.zeros((0, 3), np.int32), stand_in)


def evenly(count: int, most: int) -> np.ndarray:
    """At most `most` numbers below `count`, evenly spread."""
    chosen = max(min(count, most), 0)
    return ((np.arange(chosen) + 0.5) * count / max(chosen, 1)).astype(int)


def core(points: np.ndarray) -> np.ndarray:
    """A few thousand of the points, without strays: those that are nearly alone in their cell of a coarse grid."""
    points = points[evenly(len(points), 4000)]
    low, high = np.quantile(points, (0.05, 0.95), axis=0)
    cells = np.clip((points - low) * 8 / (np.linalg.norm(high - low) or 1.0), -500, 500).round() @ (1, 1e3, 1e6)
    _, cell, counts = np.unique(cells, return_inverse=True, return_counts=True)
    return points[counts[cell] > 0.1 * np.median(counts[cell])]


def _clusters(shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """Like `weld`, for all vertices in one cell of a grid that leaves fewer than about MOST_FACES faces."""
    sample = shape.faces[evenly(len(shape.faces), 20_000)]
    area = lengths(area_vectors(shape.vertices, sample)).mean() * len(shape.faces)
    side = np.sqrt(3 * area / MOST_FACES) or 1.0
    cells = np.floor(np.clip((shape.vertices - shape.vertices[sample[0, 0]]) / side, -1e6, 1e6)).astype(np.int64)
    _, first, number = np.unique(cells @ (1, 2**21, 2**42), return_index=True, return_inverse=True)
    return first, number


def _outline(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    target = core(target)
    near = (np.abs(target) < np.abs(source).max(axis=0) + REACH).all(axis=1)
    # A fit that missed most of its target is only understood with the whole target in view.
    return np.vstack([source, target[near] if near.mean() > 0.3 else target])
