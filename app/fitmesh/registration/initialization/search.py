"""The search for a start: a beam search over coarse fits. docs/method.md says what each move earns.

Every seed is always tried, so that the verdict has rivals to weigh. Moves then vary the best candidates, for as long as
the best may have a part out of place. The best few that differ are promoted to a finer graph, and ranked again.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from typing import Callable, NamedTuple
from weakref import WeakKeyDictionary

from fitmesh.geometry.devices import Device
from fitmesh.registration.initialization.assembly import assembled_parts
from fitmesh.registration.initialization.crossover import crossover
from fitmesh.registration.initialization.extremities import exchanged_limbs, matched_extremities
from fitmesh.registration.initialization.fillings import without_fillings
from fitmesh.registration.initialization.given import given
from fitmesh.registration.initialization.hypothesis import (
    Candidate,
    Hypothesis,
    decluttered,
    promoted,
    promotion,
    ranked,
    trial,
)
from fitmesh.registration.initialization.intrinsic import (
    geodesic_maps,
    propagated_maps,
    spectrally_relaxed,
    symmetric_maps,
)
from fitmesh.registration.initialization.limbs import reaching_limbs
from fitmesh.registration.initialization.mirror import NEVER, handicap, is_plainly_symmetric
from fitmesh.registration.initialization.placements import parts, small_parts, wholes
from fitmesh.registration.initialization.rigid_ends import settled_ends
from fitmesh.registration.parameters import BENT
from fitmesh.registration.preprocess.pair import Pair
from fitmesh.registration.preprocess.template import Template
from fitmesh.registration.threads import thread_pool
from fitmesh.registration.trials.batching import side_by_side

Candidates = Sequence[Candidate]
Seed = Callable[[Pair], Iterable[Hypothesis]]

ROUNDS, GAIN = 3, 0.003  # Of all moves. A round in which the least cost falls by less is the last.
HOPELESS = 0.3  # A candidate that costs this much more than the best is neither varied nor promoted.
# After the best, each parent and each finalist differs from the earlier ones by this mean distance.
PARENTS, FINALISTS = (0.03, 0.1), (0.002, 0.006, 0.008, 0.012, 0.04)
SAME = 0.01  # Two trials of one hypothesis end about this far apart.
VIEWS = 4  # Costly moves serve this many pairs at most: both hands, each with and without cuts.
ASTRAY, UNLIKE = 0.002, 0.2  # A candidate is flawed from this share that misfits grossly, or this curvature measure.
MISFIT = 0.35  # The target may be in another pose from this misfit on, as from the strain BENT.
COVERED = 0.98  # From this overlap on, neither side goes on beyond the other.
CRUSHED = 0.3  # One side may be a fragment that was closed, from this curvature measure on.

_handicaps: WeakKeyDictionary[Template, float] = WeakKeyDictionary()  # A batch finds its template's once.


class Move(NamedTuple):
    propose: Callable[[Candidate, Candidates], Iterable[Hypothesis]]  # From a parent, and all candidates so far.
    parents: Callable[[Candidates], Candidates]  # Each is varied once by this move.
    applies: Callable[[Candidate], bool]  # Is asked of the best candidate.
    same: float = 0.0  # Parents this near each other would have the same children. Some moves give others each time.

    def repeats(self, parent: Candidate, earlier: Candidate) -> bool:
        return parent is earlier or (parent.pair is earlier.pair and parent.distance(earlier) < self.same)


class Outcome(NamedTuple):
    finalists: list[Candidate]  # The winner first.
    unguided: Candidate | None  # The best if landmarks did not count, where that is another,
    barred: Candidate | None  # and the best mirror image, where the options rule those out.


def is_flawed(best: Candidate) -> bool:
    return best.score.astray > ASTRAY or best.score.measures.curvature > UNLIKE or best.score.is_torn


def may_be_posed(best: Candidate) -> bool:
    is_bent = best.last.deformation.strain() > BENT or best.score.measures.misfit > MISFIT or best.score.is_torn
    return is_flawed(best) and (is_bent or (best.score.is_chance and not best.last.is_whole))


def may_be_crushed(best: Candidate) -> bool:
    """A whole that is pressed into a fragment is strained all over, and its features do not agree."""
    is_unlike = best.score.measures.curvature > CRUSHED and best.last.deformation.strain() > BENT
    return is_unlike and best.last.is_whole and not best.pair.is_cut and not best.pair.prealigned


def is_needlessly_cut(one: Candidate) -> bool:
    """Nothing lies beyond the cap, as with the sole of a foot. The closed pair has the same answer."""
    return one.pair.is_cut and min(overlap.share for overlap in one.last.overlap) > COVERED


def the_best(candidates: Candidates) -> Candidates:
    return ranked(candidates)[:1]


def best_few(candidates: Candidates) -> Candidates:
    return best_that_differ(candidates, PARENTS)


def first_of_each_pair(candidates: Candidates) -> Candidates:
    """For a move that starts afresh, and so is made once."""
    return [next(one for one in candidates if one.pair is best.pair) for best in best_of_each_pair(candidates)]


def best_of_each_pair(candidates: Candidates) -> Candidates:
    """Of the few ways to see the two shapes, by hand, cuts and subject, that are not hopeless."""
    bests = {one.pair: one for one in ranked(candidates)[::-1]}
    return best_that_differ(list(bests.values()), [0.0] * (VIEWS - 1))


SEEDS: list[Seed] = [given, wholes, parts, small_parts]
MOVES = [
    Move(geodesic_maps, first_of_each_pair, is_flawed),
    Move(assembled_parts, best_of_each_pair, may_be_posed),
    Move(symmetric_maps, the_best, may_be_posed, SAME),
    Move(propagated_maps, best_few, may_be_posed),
    Move(spectrally_relaxed, best_few, may_be_posed, SAME),
    Move(matched_extremities, best_few, may_be_posed, SAME),
    Move(exchanged_limbs, best_few, may_be_posed, SAME),
    Move(reaching_limbs, best_few, may_be_posed, SAME),
    Move(crossover, best_few, is_flawed),
]


def search(pair: Pair, mirror: bool | str) -> Outcome:
    with thread_pool(pair.threads) as pool:
        hands = _hands(pair, mirror, pool)
        candidates = explored(hands, SEEDS, MOVES, pool, ROUNDS)
        if may_be_crushed(best := ranked(candidates)[0]):
            alike = [one for one in hands if not one.is_cut and one.target.unmirrored is best.pair.target.unmirrored]
            if fragments := list(without_fillings(alike)):
                candidates += explored(fragments, SEEDS, MOVES, pool, ROUNDS)
        allowed = [one for one in candidates if mirror or not one.pair.is_mirrored]
        finalists = ranked(side_by_side(map(promotion, best_that_differ(allowed, FINALISTS)), pool, pair.device))
        finalists[0] = settled_ends(decluttered(finalists[0]))
        unguided, best = min(allowed, key=lambda one: one.score.shapes), ranked(candidates)[0]
        is_misled = pair.landmarks and unguided.score.shapes < ranked(allowed)[0].score.shapes
        barred = None if best in allowed else promoted(best)
        return Outcome(finalists, promoted(unguided) if is_misled else None, barred)


def explored(
    hands: Sequence[Pair], seeds: Sequence[Seed], moves: Sequence[Move], pool: Executor, rounds: int = 1
) -> list[Candidate]:
    first = _tried([propose(hand) for hand in hands for propose in seeds], pool, hands[0].device)
    candidates = [one for one in first if not is_needlessly_cut(one)] or first
    varied: dict[Move, list[Candidate]] = {move: [] for move in moves}
    for _ in range(rounds):
        before = ranked(candidates)[0]
        for move in (move for move in moves if move.applies(ranked(candidates)[0])):
            parents = [one for one in move.parents(candidates) if not any(move.repeats(one, o) for o in varied[move])]
            varied[move] += parents
            children = _tried([move.propose(parent, candidates) for parent in parents], pool, hands[0].device)
            allowed = (child for child in children if not (child.pair.prealigned and child.is_turned_round))
            candidates.extend(child for child in allowed if not is_needlessly_cut(child))
        if ranked(candidates)[0].cost > before.cost - GAIN:
            break
    return candidates


def best_that_differ(candidates: Candidates, gaps: Sequence[float]) -> list[Candidate]:
    best, *others = ranked(candidates)
    chosen = [best]
    for other in others:
        is_wanted = len(chosen) <= len(gaps) and other.cost < best.cost + HOPELESS
        if is_wanted and all(other.distance(one) >= gaps[len(chosen) - 1] for one in chosen):
            chosen.append(other)
    return chosen


def _tried(proposals: Iterable[Iterable[Hypothesis]], pool: Executor, device: Device) -> list[Candidate]:
    """Proposals are generators, so their work too is shared among the threads."""
    made: Iterable[list[Hypothesis]] = pool.map(list, proposals)
    return side_by_side((trial(hypothesis) for some in made for hypothesis in some), pool, device)


def _until_symmetric(move: Move) -> Move:
    """One sound fit that exchanges limbs proves the symmetry, so a better one would say no more."""
    return move._replace(applies=lambda best: handicap(best) != NEVER and move.applies(best))


def _hands(pair: Pair, mirror: bool | str, pool: Executor) -> list[Pair]:
    """A smaller search, of the source on its own reflection, says how much better a mirror image has to be."""
    pairs = pair.alternatives()
    if mirror is True or pair.template.is_anchored:
        return [one.mirrored() if mirror is True else one for one in pairs]
    if (cost := _handicaps.get(pair.template)) is None:
        own, moves = pair.onto_own_reflection(), list(map(_until_symmetric, MOVES))
        is_plain = is_plainly_symmetric(own.target)
        cost = NEVER if is_plain else handicap(ranked(explored([own], [wholes], moves, pool))[0])
        _handicaps[pair.template] = cost
    return pairs if cost == NEVER else pairs + [one.mirrored(cost) for one in pairs]
