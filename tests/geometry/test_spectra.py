from types import SimpleNamespace

import numpy as np
import pytest
from scipy.linalg import orthogonal_procrustes
from scipy.spatial.distance import cdist

from fitmesh.geometry.devices import CPU
from fitmesh.geometry.search import floats
from fitmesh.geometry.spectra import FUNCTIONS, Spectrum


@pytest.mark.parametrize(("count", "spacing"), [(16, 1.2), (256, 1.2), (256, 2.6), (256, 5.0)])
def test_the_spectrum_of_a_ring_is_pairs_of_waves(count, spacing):
    bits = count.bit_length() - 1
    steps = np.array([int(f"{n:0{bits}b}"[::-1], 2) for n in range(count)])  # In farthest-point order.
    gaps = abs(steps[:, None] - steps)
    spectrum = Spectrum.of(floats(np.minimum(gaps, count - gaps)), spacing)
    assert spectrum.functions.shape == (count, min(FUNCTIONS, count - 1))
    for wave in range(1, spectrum.functions.shape[1] // 2):
        shares = np.cos(2 * np.pi * wave * steps / count) @ spectrum.functions[:, 2 * wave - 2 : 2 * wave] / count
        assert 2 * shares @ shares == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("count", [0, 8, FUNCTIONS])
def test_pairs_in_the_product_space_are_those_of_procrustes_and_brute_force(count):
    rng = np.random.default_rng(0)
    sides = [tuple(floats(rng.normal(size=(size, width))) for width in (3, 3, 32)) for size in (101, 75)]
    spreads, found = floats(rng.uniform(size=(1, 32))), (np.empty(101, np.int32), np.empty(75, np.int32))
    cells = SimpleNamespace(**dict(zip(["points", "normals", "other", "forth", "back"], [*sides[1], *found])))
    vars(cells).update(seeds=found[0], own=sides[0][2], counts=np.array([count], np.int32), spreads=spreads, outlying=2)
    CPU.trials.run("spectral_pairs", cells=cells, points=sides[0][0], normals=sides[0][1], step=0, scale=0.5)
    weights = 0.5 * spreads[0, :count]
    gaps = cdist(*(np.hstack([points, 0.5 * normals]) for points, normals, _ in sides), "sqeuclidean")
    if count:
        here, there = (side[2][:, :count] for side in sides)
        turn = orthogonal_procrustes(np.r_[there[gaps.argmin(1)], there], np.r_[here, here[gaps.argmin(0)]])[0]
        gaps += cdist(here * weights, there @ turn * weights, "sqeuclidean")
    np.testing.assert_allclose(gaps[np.arange(101), found[0]], gaps.min(1), rtol=1e-3)
    np.testing.assert_allclose(gaps[found[1], np.arange(75)], gaps.min(0), rtol=1e-3)
