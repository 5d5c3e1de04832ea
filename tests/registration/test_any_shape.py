"""Whatever the shapes, a fit is finite, and only what cannot be fitted is refused."""

import json
from dataclasses import replace

import numpy as np
import pytest

from fit_samples import ball, joined, landmarks_at, run, sheet
from fitmesh.errors import InputError
from fitmesh.geometry.shape import Shape
from fitmesh.registration.records import Regions


def any_shape(random):
    count = random.choice([3, 4, 11, 60, 300])
    points = random.normal(size=(count, 3)) * random.choice([1, 1, 1, 1e-3, 0], 3)
    junk = Shape(points, random.integers(count, size=(random.choice([1, 5, 2 * count]), 3)))
    apart = Shape(1e-3 * ball(12).vertices + 50, ball(12).faces)
    shape = [junk, junk, Shape(points), ball(max(count, 4)), sheet(random.choice([1, 9])), joined(ball(60), apart)][
        random.integers(6)
    ]
    return Shape(shape.vertices * random.choice([1e-9, 1, 1, 1, 1, 1e9]), shape.faces)


def fault(shape, is_source):
    """The words of the refusal that this shape deserves, if any."""
    if not len(shape.faces):
        distinct = len(np.unique(shape.vertices, axis=0))
        return "no faces" if is_source else "one spot" if distinct == 1 else "too few" if distinct < 10 else None
    a, b, c = corners = shape.vertices[shape.faces.T]
    if not np.ptp(corners, axis=(0, 1)).any():
        return "one spot"
    return None if np.cross(b - a, c - a).any() else "any area"


def case(seed):
    random = np.random.default_rng(seed)
    source, target = (replace(any_shape(random), name=name) for name in ("source", "target"))
    picked = random.integers(len(source.vertices), size=random.choice([1, 2, 5]))
    extras = [
        {},
        {"align": "none"},
        {"landmarks": landmarks_at(picked, random.choice(target.vertices, len(picked)))},
        {"regions": Regions(**{random.choice(["fixed", "ignore", "stiff"]): picked})},
    ]
    faults = [f"^{shape.name}: .*{words}" for shape in (source, target) if (words := fault(shape, shape is source))]
    extra, sizes = (
        extras[random.integers(4)],
        sorted(np.ptp(shape.vertices, axis=0).max() for shape in (source, target)),
    )
    if ("align" in extra or len(extra.get("regions", Regions()).fixed)) and sizes[1] > 1e6 * sizes[0]:
        faults.append("^target: .*one frame and unit")
    return {"source": source, "target": target, **extra}, faults


CASES = {seed: case(seed) for seed in range(24)}
SOUND = [seed for seed, (_, faults) in CASES.items() if not faults]


def test_many_cases_are_sound_and_many_are_not():
    assert 10 <= len(SOUND) <= len(CASES) - 10


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", SOUND)
def test_any_two_sound_shapes_give_a_finite_fit(seed, monkeypatch):
    monkeypatch.setattr("fitmesh.registration.initialization.search.ROUNDS", 1)  # Every move runs in the first.
    given, _ = CASES[seed]
    fit = run(**given)
    assert fit.vertices.shape == given["source"].vertices.shape
    assert np.isfinite(fit.vertices).all() and np.isfinite(fit.distances).all()
    json.dumps(fit.report, allow_nan=False)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", sorted(CASES.keys() - SOUND))
def test_any_other_is_refused_for_its_own_fault(seed):
    given, faults = CASES[seed]
    with pytest.raises(InputError, match=faults[0]):
        run(**given)
