"""Finds where the source lies on the target and in which pose: tries many starts on the smallest graph."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from fitmesh.fitting.intrinsic import Matcher
from fitmesh.fitting.limbs import swaps, untwist
from fitmesh.fitting.misfit import OFF, covered, misfit
from fitmesh.fitting.options import Options
from fitmesh.fitting.pins import Pins
from fitmesh.fitting.rigid import part_onto_whole, whole_onto_whole
from fitmesh.fitting.settle import PART, Goal, Schedule, Step, follow, settle
from fitmesh.fitting.target import Target
from fitmesh.fitting.template import SAMPLES, Level, Template
from fitmesh.geometry.similarity import Similarity, best_similarity
from fitmesh.geometry.surface import dots, lengths

# Lengths are shares of the source's diagonal.
FROM_AFAR = Schedule(stiffness=(0.12, 0.025), steps=10, patience=0, at_rest=0.0, reach=0.05, slide=0.1, landmarks=0.3)
FROM_NEAR = Schedule(stiffness=(0.05, 0.025), steps=7, patience=0, at_rest=0.0, reach=0.05, slide=0.1, landmarks=0.3)
FINAL = Schedule(stiffness=(0.03, 0.012), steps=5, patience=10, at_rest=1.5e-3, reach=0.025, slide=0.02, landmarks=0.02)
FINALISTS = 3  # Outcomes that go on to the middle graph, if they differ and cost at most CLOSE times the least.
CLOSE = 1.3
DIFFERENT = 0.006
COST_STRAIN = 0.03  # In a start's cost, the distance that a strain of 1 is worth,
COST_LANDMARKS = 0.03  # and that missing every landmark is worth.
WHOLLY = 0.93  # A surface that is covered to this share is no mere part.
CLEARLY_GOOD = 0.0105  # A start below this cost ends the search.
TIE = 1.12  # Within this factor of the least cost, the user's own placement wins over one that lies elsewhere.
ELSEWHERE = 0.06  # The mean distance between outcomes that are different answers, not one answer twice.
FLAT = 0.04  # A flat surface bulges by less than this share of the root of its area; a half sphere by 0.3.
RIGID_STARTS, INTRINSIC_STARTS = 4, 8
UNITS = (1.0, 10.0, 100.0, 1000.0, 0.1, 0.01, 0.001, 25.4, 1 / 25.4)  # Likely ratios of two files' units.


@dataclass(frozen=True)
class Start:
    name: str
    placement: Similarity  # Takes the target into the source's frame.
    side: float = 1.0  # -1 turns the target inside out.
    guide: Pins | None = None  # Bends the source before any matching; its goals are in the target's frame.
    is_given: bool = False  # The user placed the source so, or gave landmarks.


@dataclass(frozen=True, eq=False)
class Outcome:
    start: Start
    extent: float  # As in Goal.
    steps: list[Step]
    cost: float
    places: np.ndarray  # Where the source's samples ended, in the target's frame.

    def apart(self, other: Outcome) -> float:
        return float(lengths(self.places - other.places).mean()) * self.start.placement.scale


class Search:
    def __init__(
        self, template: Template, target: Target, landmarks: Pins | None, trusting: bool, threads: int
    ) -> None:
        """`trusting` keeps the source where it is, instead of looking for a better place."""
        self.template, self.target, self.landmarks, self.trusting, self.threads = (
            template,
            target,
            landmarks,
            trusting,
            threads,
        )
        self.source, self.samples = template.levels[0].samples, target.samples(SAMPLES[0])
        self.as_given = template.mesh.frame.after(target.frame.inverse())
        self.whole_scale = (template.area / target.area) ** 0.5
        self.source_is_open = template.borders.spans(template.surface.points).sum() > 0.5 * template.area**0.5
        # Which side of a flat surface is its outside can only be guessed.
        is_flat = _is_flat(self.source, template.area) or _is_flat(self.samples, target.area)
        self.sides = (1.0, -1.0) if is_flat and target.is_open else (1.0,)

    def run(self, previous: Pins | None) -> list[Outcome]:
        """Best first. `previous` is an earlier fit to begin from."""
        outcomes: list[Outcome] = []
        with ThreadPoolExecutor(self.threads) as pool:
            for starts in self._rounds(previous):
                outcomes = sorted([*outcomes, *pool.map(self._try, starts)], key=lambda outcome: outcome.cost)
                if outcomes and outcomes[0].cost < CLEARLY_GOOD:
                    break
            else:
                outcomes = sorted([*outcomes, *pool.map(self._try, self._swapped(outcomes[0]))], key=lambda o: o.cost)
            finalists = sorted(pool.map(self._advance, _finalists(outcomes)), key=lambda outcome: outcome.cost)
            given = next((outcome for outcome in finalists if outcome.start.is_given), finalists[0])
            is_tie = given.cost < TIE * finalists[0].cost and given.apart(finalists[0]) > ELSEWHERE
            winner = given if is_tie else finalists[0]
            goal = self.goal(winner.start, winner.extent, SAMPLES[1])
            steps = untwist(self.template.levels[1], winner.steps[-1].poses, goal, pool)
        return [replace(winner, steps=winner.steps + steps), *(other for other in finalists if other is not winner)]

    def _rounds(self, previous: Pins | None) -> Iterator[list[Start]]:
        """From cheap and likely to costly."""
        yield [replace(start, side=side) for start in self._given(previous) for side in self.sides]
        if not self.trusting:
            yield list(self._rigid())
        if len(self.template.fixed) == 0:
            yield list(self._intrinsic())

    def _given(self, previous: Pins | None) -> Iterator[Start]:
        for name, pins in (("the previous fit", previous), ("landmarks", self.landmarks)):
            if pins is not None:
                yield from (Start(name, placement, guide=pins, is_given=True) for placement in self._by_pins(pins))
        offset = lengths(
            self.as_given(self.samples.shares @ self.samples.points) - self.source.shares @ self.source.points
        )
        ratio = self.as_given.scale / self.whole_scale
        in_place = self.trusting or (0.3 < ratio < 3 and offset < 0.5 * max(ratio, 1))
        if in_place:
            yield Start("as given", self.as_given, is_given=True)
        if not self.trusting and not (in_place and 0.95 < ratio < 1.05 and offset < 0.05):
            yield Start("centred", self._centred(), is_given=True)

    def _centred(self) -> Similarity:
        centres = [surface.shares @ surface.points for surface in (self.source, self.samples)]
        return Similarity(self.whole_scale, shift=centres[0] - self.whole_scale * centres[1])

    def _by_pins(self, pins: Pins) -> Iterator[Similarity]:
        if self.trusting:
            yield self.as_given
            return
        spots = pins.on(self.template.surface.points)
        if len(spots) >= 3:
            yield best_similarity(pins.goals, spots, pins.shares, self.whole_scale)
            if self.target.is_open or self.source_is_open:  # The areas may say nothing of the size.
                own = best_similarity(pins.goals, spots, pins.shares)
                unit = min((self.as_given.scale * unit for unit in UNITS), key=lambda s: abs(np.log(s / own.scale)))
                scale = unit if abs(np.log(unit / own.scale)) < 0.25 else own.scale
                if abs(np.log(scale / self.whole_scale)) > 0.05:
                    yield best_similarity(pins.goals, spots, pins.shares, scale)

    def _likely_extents(self) -> list[float]:
        return [(self.as_given.scale * unit / self.whole_scale) ** 2 for unit in UNITS]

    def _rigid(self) -> Iterator[Start]:
        likely = self._likely_extents()
        for side in self.sides:
            samples = self.samples.moved(Similarity(), side)
            for placement in whole_onto_whole(samples, self.source, self.whole_scale, RIGID_STARTS):
                yield Start("turned", placement, side)
            if self.target.is_open:
                extents = _spaced([*(e for e in likely if 0.03 < e < PART), 0.55, 0.3])
                scales = [self.whole_scale * extent**0.5 for extent in extents]
                for placement in part_onto_whole(samples, self.source, scales, RIGID_STARTS, self.threads):
                    yield Start("placed as a part of the source", placement, side)
            if self.source_is_open:
                extents = _spaced([*(e for e in likely if 1 / PART < e < 40), 2.5, 6.0])
                scales = [1 / self.whole_scale / extent**0.5 for extent in extents]
                dense = self.target.samples(SAMPLES[-1]).moved(Similarity(), side)
                for motion in part_onto_whole(self.source, dense, scales, RIGID_STARTS, self.threads):
                    yield Start("placed as a part of the target", motion.inverse(), side)

    def _intrinsic(self) -> Iterator[Start]:
        matcher = Matcher(self.template.cells, self.target.cells)
        guides = matcher.guesses(INTRINSIC_STARTS)
        if self.landmarks is not None and len(self.landmarks.goals) >= 4:
            guides.append(matcher.through(self.landmarks.corners[:, 0], self.landmarks.goals))
        seen = [extent for extent in self._likely_extents() if 0.3 < extent < PART and self.target.is_open]
        for rank, guide in enumerate(guides):
            placement = best_similarity(
                guide.goals, guide.on(self.template.surface.points), guide.shares, self.whole_scale
            )
            if not self.trusting:
                yield Start("matched along the surface", placement, guide=guide)
                if seen and rank < INTRINSIC_STARTS // 2:
                    yield Start("matched along the surface", Similarity(seen[0] ** 0.5).after(placement), guide=guide)
            elif np.trace(placement.rotation) > 2:  # Turned by less than 60 degrees.
                yield Start("matched along the surface", self.as_given, guide=guide)

    def _swapped(self, outcome: Outcome) -> Iterator[Start]:
        back = outcome.start.placement.inverse()
        for guide in swaps(self.template.levels[0], outcome.steps[-1].poses):
            yield replace(outcome.start, name=f"{outcome.start.name}, then two limbs swapped", guide=guide.moved(back))

    def extent(self, scale: float) -> float:
        extent = (scale / self.whole_scale) ** 2
        is_part = (extent < PART and self.target.is_open) or (extent > 1 / PART and self.source_is_open)
        return float(extent) if is_part else 1.0

    def goal(self, start: Start, extent: float, count: int) -> Goal:
        samples = self.target.samples(count if extent <= 1 else min(int(count * extent), 4 * count))
        landmarks = self.landmarks and self.landmarks.moved(start.placement)
        fixed = self.template.fixed[:: len(self.template.fixed) // 3000 + 1]
        held = Pins.at_vertices(fixed, self.template.surface.points[fixed]) if len(fixed) else None
        return Goal(samples.moved(start.placement, start.side), extent, landmarks, held)

    def _try(self, start: Start) -> Outcome:
        level, extent = self.template.levels[0], self.extent(start.placement.scale)
        goal = self.goal(start, extent, SAMPLES[0])
        poses, schedule = level.graph.posed(Similarity()), FROM_AFAR
        if start.guide is not None:
            poses, schedule = (
                follow(level.graph, start.guide.moved(start.placement), goal, 0.03, not goal.fixed),
                FROM_NEAR,
            )
        return self._judge(start, goal, level, list(settle(level, poses, goal, schedule, Options())))

    def _advance(self, outcome: Outcome) -> Outcome:
        small, middle = self.template.levels[:2]
        poses = outcome.steps[-1].poses
        extent = self._measured_extent(outcome)
        goal = self.goal(outcome.start, extent, SAMPLES[1])
        steps = settle(middle, middle.graph.inherit(small.graph, poses), goal, FINAL, Options())
        return self._judge(outcome.start, goal, middle, [*outcome.steps, *steps])

    def _measured_extent(self, outcome: Outcome) -> float:
        """Areas only suggest that one surface is a part of the other. Once they lie on each other, it shows."""
        level, poses, start = self.template.levels[0], outcome.steps[-1].poses, outcome.start
        extent, source = self.extent(start.placement.scale / level.graph.scale(poses)), level.posed(poses)
        target = self.samples.moved(start.placement, start.side)
        if extent > 1:
            return 1.0 if covered(target, source) > WHOLLY else extent
        seen = covered(source, target) if self.target.is_open else 1.0
        return 1.0 if seen > WHOLLY else extent if extent < 1 or seen > PART else max(seen, 0.1)

    def _judge(self, start: Start, goal: Goal, level: Level, steps: list[Step]) -> Outcome:
        poses, extent = steps[-1].poses, goal.extent
        source, size = level.posed(poses), level.graph.scale(poses)
        misfits = [] if goal.has_more else [misfit(goal.samples, source, size) / min(extent, 1) ** 0.25]
        misfits += [] if goal.is_partial else [misfit(source, goal.samples, size) * max(extent, 1) ** 0.25]
        cost = np.mean(misfits) + COST_STRAIN * level.graph.strain(poses)
        if goal.landmarks is not None:
            misses = (goal.landmarks.matches(level.graph, poses).distances / OFF) ** 2
            cost += COST_LANDMARKS * goal.landmarks.shares @ (misses / (1 + misses))
        places = level.graph.move(poses, self.template.levels[0].vertices)[0]
        return Outcome(start, extent, steps, float(cost), start.placement.inverse()(places))


def _finalists(outcomes: list[Outcome]) -> list[Outcome]:
    """The best few that differ, and with them the best that lies elsewhere and the user's own."""
    close = [outcome for outcome in outcomes if outcome.cost <= CLOSE * outcomes[0].cost]
    chosen: list[Outcome] = []
    for outcome in close:
        if len(chosen) < FINALISTS and all(outcome.apart(other) > DIFFERENT for other in chosen):
            chosen.append(outcome)
    for outcome in close:
        rival = outcome.apart(close[0]) > ELSEWHERE
        if rival and all(other.apart(close[0]) <= ELSEWHERE for other in chosen):
            chosen.append(outcome)
    given = next((outcome for outcome in close if outcome.start.is_given), chosen[0])
    twin = min(range(len(chosen)), key=lambda i: given.apart(chosen[i]))
    if given.apart(chosen[twin]) > ELSEWHERE:
        chosen.append(given)
    elif given.start.is_given:
        chosen[twin] = replace(chosen[twin], start=replace(chosen[twin].start, is_given=True))
    return chosen


def _is_flat(surface: Patch, area: float) -> bool:
    bulge = surface.shares @ dots(surface.points - surface.shares @ surface.points, surface.normals)
    return bool(bulge < FLAT * area**0.5)


def _spaced(extents: list[float]) -> list[float]:
    """Without those that an earlier one stands for."""
    kept: list[float] = []
    for extent in extents:
        if all(abs(np.log(extent / other)) > 0.35 for other in kept):
            kept.append(extent)
    return kept[:3]
