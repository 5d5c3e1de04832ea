"""What keeps a scan's pose and a fit's errors out of a rig: a level frame, and like bones on the left and the right."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from fitmesh.geometry.procrustes import rotations_of, superimposition, transformed
from fitmesh.geometry.shape import Shape
from fitmesh.geometry.surface import area_vectors, lengths
from fitmesh.geometry.symmetry import Plane, Symmetry, mirrored_turns

LEAN = np.radians(20)  # A body may lean so far from a file's axes without any change of pose.
MIRROR_GAP = 0.005  # Twin joints lie within this share of the diagonal from each other's mirror image.
REAL_DIFFERENCE = 0.06  # Twin bones that differ by more than this share of the diagonal are unlike in the scan too.
_ROUNDS = 200
_SIDE = re.compile(r"(?i:left|right)|(?<![A-Za-z])[LRlr](?![a-z])|(?<=[a-z])[LR](?![A-Za-z])")


def level_placement(before: np.ndarray, faces: np.ndarray, after: np.ndarray, up: np.ndarray) -> np.ndarray:
    """(4,4) from the source's frame to the target's. `up` is an axis of the source's.

    A pose tilts and turns the best superimposition. Where that may be all that parts it from the target's axes, it is
    turned onto them. Its scale is that of the areas, which a pose leaves alone.
    """
    from scipy.spatial.transform import Rotation

    used = np.unique(faces)
    start, end = before[used], after[used]
    placement = superimposition(start, end)
    bend = np.linalg.norm(transformed(placement, start) - end) / np.linalg.norm(end - end.mean(axis=0))
    turn = Rotation.from_matrix(placement[:3, :3] / np.linalg.norm(placement[:3, 0]))
    for direction in up, np.roll(up, 1):
        now = turn.apply(direction)
        axis = np.eye(3)[np.abs(now).argmax()] * np.sign(now)
        normal = np.cross(now, axis)
        if (angle := np.arctan2(np.linalg.norm(normal), now @ axis)) > LEAN + bend:
            break
        turn = Rotation.from_rotvec(normal / np.sinc(angle / np.pi)) * turn
    areas = [lengths(area_vectors(side, faces)).sum() for side in (before, after)]
    placement[:3, :3] = np.sqrt(areas[1] / areas[0]) * turn.as_matrix()
    placement[:3, 3] = end.mean(axis=0) - placement[:3, :3] @ start.mean(axis=0)
    return placement


def with_like_sides(
    before: np.ndarray, after: np.ndarray, parents: np.ndarray, names: Sequence[str], diagonal: float
) -> np.ndarray:
    """(J,3) the joints `after`, moved a little so that left and right bones have grown alike.

    A bone leads from a joint's parent to the joint. A root's parent is -1.
    """
    old, new = (lengths(side - side[parents]) for side in (before, after))
    is_bone = (parents >= 0) & (np.minimum(old, new) > 1e-4 * diagonal)
    twins = _twins(before, parents, names, diagonal)
    twins = twins[is_bone[twins].all(axis=1)]
    twins = twins[np.abs((new - old)[twins] @ (1, -1)) < REAL_DIFFERENCE * diagonal]
    joints, tips, bases = after.copy(), twins.ravel(), parents[twins.ravel()]
    crowding = np.bincount(np.r_[tips, bases], minlength=len(joints)).clip(2)[:, None]
    for _ in range(_ROUNDS * bool(len(twins))):
        bones = joints[tips] - joints[bases]
        growth = (lengths(bones) / old[tips]).reshape(-1, 2)
        changes = bones * (growth.mean(axis=1, keepdims=True) / growth - 1).reshape(-1, 1)
        steps = np.zeros_like(joints)
        np.add.at(steps, np.r_[tips, bases], np.r_[changes, -changes])
        joints += steps / crowding
    return joints


def symmetric_joints(
    rest: np.ndarray, places: np.ndarray, turns: np.ndarray, parents: np.ndarray, source: Shape, after: Plane
) -> tuple[np.ndarray, np.ndarray]:
    """The (J,3) places and (J,3,3) turns of joints, made symmetric in the fit's plane.

    A joint is its own twin on the source's plane. One that has no twin stays as it is.
    """
    before = Symmetry.of(source).plane
    gaps = lengths(rest[:, None] - before(rest)) / lengths(np.ptp(source.vertices, axis=0))
    twins = np.arange(len(rest))
    for joint, parent in enumerate(parents):  # Parents come first. Of joints in one spot, take the twin parent's child.
        is_kin = parents == (twins[parent] if parent >= 0 else -1)
        if gaps[joint].min() < MIRROR_GAP:
            twins[joint] = (gaps[joint] + MIRROR_GAP * ((gaps[joint] >= MIRROR_GAP) + ~is_kin / 2)).argmin()
    has_twin = (twins[twins] == np.arange(len(rest))) & (gaps[np.arange(len(rest)), twins] < MIRROR_GAP)
    return (
        np.where(has_twin[:, None], (places + after(places[twins])) / 2, places),
        np.where(has_twin[:, None, None], rotations_of(turns + mirrored_turns(turns[twins], before, after)), turns),
    )


def _twins(joints: np.ndarray, parents: np.ndarray, names: Sequence[str], diagonal: float) -> np.ndarray:
    """(K,2) joints whose names differ in their side alone, or that are mirror images along an axis."""
    found = []
    for ending in "$", r"_\d+$":  # Some exporters end every name with a number of its own.
        sided: dict[str, list[int]] = {}
        for number, name in enumerate(names):
            if _SIDE.search(name):
                sided.setdefault(re.sub(ending, "", _SIDE.sub("|", name)), []).append(number)
        pairs = (pair for pair in sided.values() if len(pair) == 2)
        found.append(np.array([(a, b) for a, b in pairs if _side(names[a]) != _side(names[b])], int).reshape(-1, 2))
    numbers = np.arange(len(joints))
    for axis in np.eye(3):
        along = joints @ axis
        images = joints - np.outer(2 * along - along.min() - along.max(), axis)
        gaps = np.linalg.norm(joints[:, None] - images, axis=2)
        other = gaps.argmin(axis=1)
        is_twin = (other[other] == numbers) & (numbers < other) & (gaps.min(axis=1) < MIRROR_GAP * diagonal)
        # The two halves of a straight spine are mirror images too, but their parents are not.
        is_twin &= (parents[other] == parents) | (parents[other] == other[parents])
        found.append(np.c_[numbers, other][is_twin])
    return max(found, key=len)


def _side(name: str) -> list[str]:
    return [word.lower() for word in _SIDE.findall(name)]
