"""Fitting cases whose true answer is known."""

import functools

import numpy as np
from examples import fox
from scipy.spatial.transform import Rotation

from fitmesh.geometry.shape import Shape
from fitmesh.registration.initialization.limbs import limbs_of
from fitmesh.registration.options import parse_options
from fitmesh.registration.parameters import SMALL
from fitmesh.registration.pipeline import register
from fitmesh.registration.preprocess.pair import prepare_pair
from fitmesh.registration.preprocess.source import prepare_template
from fitmesh.registration.records import Landmarks, Regions
from fitmesh.registration.state import Registration, Scene

SOURCE = Shape(*fox.mesh(2500))
OTHER_MESH = Shape(*fox.mesh(4000, seed=1))


def posed(pose="waving", amount=1.0):
    """Another tessellation in the pose, and where the source's vertices belong."""
    target = Shape(fox.posed(OTHER_MESH.vertices, pose, amount), OTHER_MESH.faces)
    return target, fox.posed(SOURCE.vertices, pose, amount)


def far_away(points, scale=1000.0, seed=0):
    return scale * (Rotation.random(random_state=seed).apply(points) + (40, -7, 13))


_templates = {}  # As in a batch, a source is prepared once.


def plain_template(source):
    if id(source) not in _templates:
        _templates[id(source)] = prepare_template(source, Regions(), parse_options({}))
    return _templates[id(source)]


def run(target, source=SOURCE, landmarks=None, regions=None, start=None, watch=None, **options):
    options = parse_options(options)
    template = prepare_template(source, regions, options) if regions else plain_template(source)
    return register(template, target, landmarks, options, start=start, watch=watch)


def pair_of(target, source=SOURCE, landmarks=None, regions=None, **options):
    options = parse_options({"threads": 1, **options})
    return prepare_pair(prepare_template(source, regions or Regions(), options), target, landmarks, None, options)


def as_given(pair, resolution=SMALL):
    """The registration before any step, with the two shapes as their files place them."""
    return Registration.of(Scene(pair, pair.as_given), pair.template.graph(resolution).at_rest())


@functools.cache
def plain_fit():
    return run(posed()[0])


def error(vertices, truth):
    """The mean distance from the true places, in % of the diagonal."""
    return 100 * np.linalg.norm(vertices - truth, axis=1).mean() / np.linalg.norm(np.ptp(truth, axis=0))


def spread(points, count):
    picked = [0]
    while len(picked) < count:
        picked.append(np.linalg.norm(points[:, None] - points[picked], axis=2).min(1).argmax())
    return np.array(picked)


def landmarks_at(vertices, points):
    names = tuple(f"mark{number}" for number in range(len(vertices)))
    return Landmarks(names, np.repeat(vertices[:, None], 3, axis=1), np.tile([1.0, 0, 0], (len(vertices), 1)), points)


def joined(*shapes):
    firsts = np.cumsum([0] + [len(shape.vertices) for shape in shapes])
    faces = [shape.faces + first for shape, first in zip(shapes, firsts)]
    return Shape(np.vstack([shape.vertices for shape in shapes]), np.vstack(faces))


def part(shape, keep):
    """The faces whose corners are all kept, and the numbers of their vertices."""
    used, faces = np.unique(shape.faces[keep[shape.faces].all(1)], return_inverse=True)
    return Shape(shape.vertices[used], faces.reshape(-1, 3)), used


def sheet(cells):
    """A flat square of side 1 in the plane y = 0."""
    x, z = (grid.ravel() for grid in np.meshgrid(*[np.linspace(-0.5, 0.5, cells + 1)] * 2))
    a = np.array([row * (cells + 1) + column for row in range(cells) for column in range(cells)])
    faces = np.vstack([np.c_[a, a + cells + 1, a + 1], np.c_[a + 1, a + cells + 1, a + cells + 2]])
    return Shape(np.c_[x, 0 * x, z], faces)


def ball(count=400):
    from scipy.spatial import ConvexHull

    height, angle = np.linspace(-1, 1, count + 2)[1:-1], np.arange(count) * np.pi * (3 - 5**0.5)
    points = np.c_[np.sqrt(1 - height**2) * np.cos(angle), np.sqrt(1 - height**2) * np.sin(angle), height]
    faces = ConvexHull(points).simplices.astype(np.int64)
    return Shape(points, np.where(np.linalg.det(points[faces])[:, None] > 0, faces, faces[:, ::-1]))


def with_ends_twisted(pair, angle):
    """The pair's source samples, with the outer half of each limb turned about its axis."""
    points = pair.source_samples.points.copy()
    for limb in limbs_of(pair):
        depths = limb.from_tip / min(0.22, limb.length)
        inside = depths < 1
        tip, root = points[depths < 0.25].mean(0), points[inside & (depths > 0.25) & (depths < 0.75)].mean(0)
        turns = (tip - root) / np.linalg.norm(tip - root) * angle * (2 - 2 * depths[inside, None]).clip(0, 1)
        points[inside] = root + Rotation.from_rotvec(turns).apply(points[inside] - root)
    return points
