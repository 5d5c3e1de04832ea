"""A toy fox about one unit tall: y is up, it faces +z and its left is +x.

vertices, faces = fox.mesh(13_000)
truth = fox.posed(vertices, "waving")  # Where a perfect fit puts each vertex.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from examples.meshing import scatter, tessellate
from examples.solids import Point, Solid, ball, blend, carve, egg, limb, mirrored, pair, project, tube

SHOULDER, ELBOW, WRIST = (0.085, 0.505, 0.0), (0.185, 0.44, -0.005), (0.265, 0.385, 0.02)
HIP, KNEE, ANKLE = (0.062, 0.27, 0.0), (0.083, 0.155, 0.015), (0.092, 0.05, -0.005)
TAIL = (0, 0.285, -0.08), (0, 0.265, -0.19), (0, 0.33, -0.305), (0, 0.44, -0.355), (0, 0.57, -0.345)


def _ear(points: np.ndarray) -> np.ndarray:
    """A flattened cone, scooped out at the front."""
    cone = tube([(0.084, 0.78, 0), (0.122, 0.875, 0), (0.158, 0.97, 0)], [0.074, 0.06, 0.017], pieces=4)
    scoop = limb((0.112, 0.85, 0.064), (0.148, 0.945, 0.034), 0.054, 0.018)
    return 0.8 * carve(0.016, cone, scoop)(points * (1, 1, 1.45))


EYE = egg((0.064, 0.728, 0.116), (0.022, 0.029, 0.02), (0, 25, 0))
NOSE = egg((0, 0.677, 0.228), (0.025, 0.018, 0.02))
SMILE = blend(
    0.002,
    limb((0, 0.634, 0.208), (0.038, 0.629, 0.175), 0.008, 0.009),
    limb((0.038, 0.629, 0.175), (0.068, 0.648, 0.138), 0.009, 0.007),
)
SKULL = blend(
    0.04,
    egg((0, 0.715, 0.01), (0.15, 0.13, 0.128)),
    pair(limb((0.085, 0.675, 0.025), (0.19, 0.645, 0.0), 0.072, 0.015)),
    limb((0, 0.668, 0.09), (0, 0.66, 0.198), 0.064, 0.032),
)
SOCKETS = pair(egg((0.069, 0.73, 0.137), (0.034, 0.04, 0.024), (0, 25, 0)))
HEAD = blend(0.008, carve(0.018, carve(0.008, SKULL, pair(SMILE)), SOCKETS), pair(EYE), NOSE)
BELLY = egg((0, 0.335, 0.012), (0.118, 0.125, 0.108))
CHEST = blend(0.03, egg((0, 0.465, 0.005), (0.094, 0.11, 0.085)), limb((0, 0.5, 0), (0, 0.6, 0), 0.055, 0.05))
UPPER_ARM, FOREARM = limb(SHOULDER, ELBOW, 0.04, 0.034), limb(ELBOW, WRIST, 0.034, 0.03)
PAW = blend(
    0.012,
    egg((0.293, 0.366, 0.028), (0.047, 0.036, 0.027), (0, -15, -33)),
    limb((0.28, 0.385, 0.03), (0.305, 0.418, 0.042), 0.018, 0.014),
)
THIGH, SHIN = limb(HIP, KNEE, 0.06, 0.041), limb(KNEE, ANKLE, 0.041, 0.033)
FOOT = egg((0.1, 0.032, 0.038), (0.047, 0.032, 0.082), (0, 12, 0))
TAIL_RADII = 0.03, 0.052, 0.08, 0.07, 0.015
TAIL_PARTS = [limb(*TAIL[k : k + 2], *TAIL_RADII[k : k + 2]) for k in range(4)]
BODY = blend(
    0.028,
    blend(0.05, BELLY, CHEST),
    blend(0.02, HEAD, pair(_ear)),
    pair(blend(0.012, blend(0.004, UPPER_ARM, FOREARM), PAW)),
    pair(blend(0.02, blend(0.004, THIGH, SHIN), FOOT)),
    tube(TAIL, TAIL_RADII, pieces=14),
)


class Bone(NamedTuple):
    parent: str
    joint: Point
    flesh: Solid


def _both_sides(name: str, parent: str, joint: Point, flesh: Solid) -> dict[str, Bone]:
    return {
        f"left {name}": Bone(parent.format("left"), joint, flesh),
        f"right {name}": Bone(parent.format("right"), np.multiply(joint, (-1, 1, 1)), mirrored(flesh)),
    }


BONES = {  # Parents come first.
    "hips": Bone("", (0, 0.3, 0), BELLY),
    "chest": Bone("hips", (0, 0.4, 0), CHEST),
    "head": Bone("chest", (0, 0.59, 0), SKULL),
    **_both_sides("ear", "head", (0.1, 0.82, 0), _ear),
    **_both_sides("arm", "chest", SHOULDER, UPPER_ARM),
    **_both_sides("elbow", "{} arm", ELBOW, blend(0.01, FOREARM, PAW)),
    **_both_sides("leg", "hips", HIP, THIGH),
    **_both_sides("knee", "{} leg", KNEE, SHIN),
    **_both_sides("foot", "{} knee", ANKLE, FOOT),
    **{f"tail {k}": Bone(f"tail {k - 1}" if k else "hips", TAIL[k], TAIL_PARTS[k]) for k in range(4)},
}
SKIN_SOFTNESS = 0.011  # A bone's pull falls by 1/e over this distance from its flesh.

# Degrees about x, y and z at each joint.
# fmt: off
POSES: dict[str, dict[str, Point]] = {
    "waving": {
        "hips": (0, 0, -4), "chest": (0, -6, -5), "head": (-4, 10, -12), "left ear": (10, 0, -22),
        "right arm": (0, 18, -38), "right elbow": (0, 10, -48), "left arm": (0, 0, -4), "left elbow": (0, -36, -8),
        "left leg": (-22, 0, 18), "left knee": (14, 0, 0), "left foot": (-12, 0, 0), "right leg": (0, 0, 3),
        "tail 0": (0, -32, 0), "tail 1": (0, -20, 0), "tail 2": (0, 0, -14), "tail 3": (0, 0, -12),
    },
    "walking": {
        "chest": (4, 10, 0), "head": (0, -8, 0), "left arm": (24, 0, -16), "right arm": (-22, 10, 16),
        "right elbow": (0, 30, 0), "left leg": (-26, 0, 0), "left knee": (10, 0, 0), "right leg": (16, 0, 0),
        "right knee": (20, 0, 0), "tail 0": (-8, 16, 0), "tail 2": (-10, 0, 8),
    },
    "running": {
        "hips": (14, 0, 0), "chest": (4, -14, 0), "head": (-16, 12, 0), "left ear": (-28, 0, 0),
        "right ear": (-28, 0, 0), "left arm": (0, -42, -10), "left elbow": (-20, -55, 0), "right arm": (0, -42, 8),
        "right elbow": (0, 35, 30), "left leg": (26, 0, 2), "left knee": (52, 0, 0), "right leg": (-58, 0, -4),
        "right knee": (42, 0, 0), "tail 1": (-16, 0, 0), "tail 2": (-26, 0, 0), "tail 3": (-20, 0, 0),
    },
    "dancing": {
        "hips": (0, 14, 8), "chest": (0, 8, 6), "head": (-8, -18, 8), "right ear": (0, 0, 24), "left arm": (0, -14, 40),
        "left elbow": (0, 0, 24), "right arm": (0, 10, -18), "right elbow": (0, 48, 0), "left leg": (-14, 0, 42),
        "left knee": (42, 0, 0), "right leg": (0, 0, -8), "tail 0": (0, 34, 0), "tail 1": (0, 18, 0),
        "tail 3": (0, 0, 20),
    },
    "sitting": {
        "hips": (-10, 0, 0), "chest": (10, 0, 0), "head": (6, -14, 8), "left ear": (14, 0, -18),
        "right ear": (14, 0, 18), "left arm": (0, -24, 4), "left elbow": (0, -34, 0), "right arm": (0, 24, -4),
        "right elbow": (0, 34, 0), "left leg": (-66, 20, 0), "left knee": (10, 0, 0), "right leg": (-66, -20, 0),
        "right knee": (10, 0, 0), "tail 0": (12, -28, 0), "tail 1": (0, -22, 0), "tail 2": (-8, 0, -18),
    },
}
# fmt: on

LANDMARKS = {
    "nose": (0, 0.68, 0.25),
    "left ear": (0.164, 0.986, 0),
    "right ear": (-0.164, 0.986, 0),
    "left paw": (0.331, 0.341, 0.04),
    "right paw": (-0.331, 0.341, 0.04),
    "left toe": (0.117, 0.032, 0.118),
    "right toe": (-0.117, 0.032, 0.118),
    "belly": (0, 0.335, 0.12),
    "tail tip": (0, 0.583, -0.344),
}


def mesh(count: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """The standing fox as a closed mesh of about `count` vertices (500 or more), finer on the face and ears."""
    vertices, faces = _mesh(count, seed)
    return vertices.copy(), faces.copy()


def posed(points: np.ndarray, pose: str | dict[str, Point], amount: float = 1.0) -> np.ndarray:
    """Where (N,3) points of the standing fox go in a pose: a name in POSES, or joint angles like those there."""
    angles = POSES[pose] if isinstance(pose, str) else pose
    pulls = {name: np.exp(-bone.flesh(points) / SKIN_SOFTNESS) for name, bone in BONES.items()}
    total = sum(pulls.values())
    # Each joint turns the skin by a share of its angle. Unlike blending matrices, that keeps a bent limb's girth.
    for name, bone in reversed(BONES.items()):
        if name in angles:
            turn = amount * Rotation.from_euler("xyz", angles[name], degrees=True).as_rotvec()
            points = Rotation.from_rotvec(np.outer(pulls[name] / total, turn)).apply(points - bone.joint) + bone.joint
        if bone.parent:
            pulls[bone.parent] = pulls[bone.parent] + pulls[name]
    return points


def coat(points: np.ndarray) -> np.ndarray:
    """The (N,3) uint8 colours of points on the standing fox."""
    cream, brown, black = (250, 240, 222), (84, 54, 44), (30, 26, 28)
    patches = [
        (egg((0, 0.39, 0.09), (0.08, 0.17, 0.08)), cream),
        (egg((0, 0.61, 0.1), (0.24, 0.068, 0.17)), cream),
        (ball(TAIL[-1], 0.11), cream),
        (pair(ball((0.17, 1.0, 0), 0.08)), brown),
        (pair(ball((0.31, 0.36, 0.03), 0.08)), brown),
        (lambda at: at[:, 1] - 0.1, brown),
        (lambda at: blend(0.001, pair(EYE), NOSE)(at) - 0.003, black),
    ]
    colours = np.tile([232.0, 122.0, 48.0], (len(points), 1))
    for patch, colour in patches:
        colours += np.clip(0.5 - patch(points) / 0.004, 0, 1)[:, None] * (colour - colours)
    return colours.round().astype(np.uint8)


def scan(pose: str | dict[str, Point], count: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """`count` points and their colours as two depth cameras see a pose: noisy, with strays, and blind to the back."""
    random = np.random.default_rng(seed)
    standing = scatter(BODY, 3 * count, random)
    points = posed(standing, pose)
    seen = np.zeros(len(points), bool)
    for yaw in (-35, 55):
        view = Rotation.from_euler("yx", (-yaw, 12), degrees=True).apply(points)
        cells = ((view[:, :2] - view[:, :2].min(axis=0)) * np.sqrt(count) / 1.6).astype(int)
        front = np.full(cells.max(axis=0) + 1, -np.inf)
        np.maximum.at(front, tuple(cells.T), view[:, 2])
        seen |= view[:, 2] > front[tuple(cells.T)] - 2.5 / np.sqrt(count)
    kept = np.flatnonzero(seen)[:count]
    noise = np.where(random.random((len(kept), 1)) < 0.01, 0.05, 0.001)
    return points[kept] + noise * random.normal(size=(len(kept), 3)), coat(standing[kept])


def landmarks() -> dict[str, np.ndarray]:
    """Named spots on the standing fox."""
    return dict(zip(LANDMARKS, project(BODY, np.array(list(LANDMARKS.values())), steps=4)))


@functools.lru_cache(maxsize=8)
def _mesh(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    return tessellate(BODY, _spacing, count, seed)


def _spacing(points: np.ndarray) -> np.ndarray:
    details = blend(0.001, pair(blend(0.001, EYE, SMILE)), NOSE, lambda at: pair(blend(0.001, _ear, PAW))(at) + 0.03)
    return np.clip(0.42 + 9 * details(points), 0.42, 1)
