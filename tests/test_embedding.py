"""A fit inside someone else's program: its threads, forks, default types and warnings."""

import multiprocessing
import os
import pickle
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from examples import fox
from threadpoolctl import threadpool_info, threadpool_limits

import fitmesh
from fitmesh.api import Fitter
from fitmesh.geometry import neighbourhoods

VERTICES, FACES = fox.mesh(500)
SOURCE, TARGET = (VERTICES, FACES), (fox.posed(VERTICES, "waving", 0.2), FACES)


@pytest.fixture(scope="module")
def fitter():
    return Fitter(SOURCE, threads=2, visuals="none")


@pytest.fixture(scope="module")
def result(fitter):
    return fitter.fit(TARGET, source_landmarks={"nose": VERTICES[3]})


@pytest.mark.parametrize(
    "cast", [lambda m: m.type(torch.FloatTensor), lambda m: m.type(torch.DoubleTensor), lambda m: m.double()]
)
def test_a_model_that_holds_a_rigidity_survives_any_cast(cast):
    model, x = torch.nn.Sequential(fitmesh.Rigidity(*SOURCE)), torch.tensor(TARGET[0], dtype=torch.float32)
    before = model(x).item()
    assert cast(model)(x).item() == pytest.approx(before, rel=0.02)


def test_a_kernel_refuses_floats_for_indices():
    rigidity = fitmesh.Rigidity(*SOURCE)
    rigidity._ends = rigidity._ends.double()
    with pytest.raises(TypeError, match=r"rigidity\(\): incompatible function arguments"):
        rigidity(torch.tensor(VERTICES))


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_fits_after_its_parent_has(result):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        forked = pool.apply_async(fitmesh.fit, (SOURCE, TARGET), {"threads": 2}).get(60)
    assert np.allclose(forked.vertices, result.vertices)


def test_torchs_defaults_and_numpys_warnings_do_not_reach_a_fit(result):
    torch.set_default_dtype(torch.float64)
    try:
        with torch.device("meta"), np.errstate(all="raise"), warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)
            assert np.allclose(fitmesh.fit(SOURCE, TARGET, threads=2).vertices, result.vertices)
            assert fitmesh.fit(SOURCE, TARGET, solver="adam").report["status"] == "ok"
    finally:
        torch.set_default_dtype(torch.float32)


def test_a_used_fitter_and_its_result_can_be_pickled(fitter, result, tmp_path):
    moved, _ = result.apply(VERTICES[:5]), result.transfer(VERTICES + 0.1)
    fitter, copy = pickle.loads(pickle.dumps((fitter, result)))
    assert np.array_equal(fitter.fit(TARGET).vertices, result.vertices)
    assert np.array_equal(copy.apply(VERTICES[:5]), moved) and copy.save(tmp_path / "fit").exists()


def test_fits_in_threads_give_blas_its_threads_back():
    with threadpool_limits(2, "blas"):
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda size: fitmesh.fit(fox.mesh(size), TARGET), [400, 1500]))
        assert {entry["num_threads"] for entry in threadpool_info() if entry["user_api"] == "blas"} == {2}


def test_rings_stop_at_the_whole_mesh_or_at_a_limit(monkeypatch):
    whole = fitmesh.Rigidity(*SOURCE, neighbourhood="k_ring", rings=10**9).neighbourhoods
    assert len(whole.ends) == len(VERTICES) * (len(VERTICES) - 1)
    monkeypatch.setattr(neighbourhoods, "_MOST_PAIRS", 0)
    with pytest.raises(fitmesh.InputError, match="rings=1000000 joins more than .* Here the limit is"):
        fitmesh.Rigidity(*SOURCE, neighbourhood="k_ring", rings=10**6)


def test_a_complete_run_fails_on_a_skip_that_it_does_not_expect(tmp_path):
    (tmp_path / "conftest.py").write_text(Path(__file__).with_name("conftest.py").read_text())
    skips = "import pytest\ndef test_a(): pytest.skip('needs a GPU')\ndef test_b(): pytest.skip('needs Chromium')\n"
    (tmp_path / "test_skips.py").write_text(skips)
    settings = {**os.environ, "FITMESH_COMPLETE": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    ended = subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, env=settings, capture_output=True, text=True)
    assert ended.returncode == 1 and "test_b: " in ended.stdout and "test_a: " not in ended.stdout


def test_an_old_torch_beside_numpy_2_is_one_message(tmp_path):
    for name, version in ("torch", "2.1.2"), ("numpy", "2.0.0"):
        (tmp_path / f"{name}-{version}.dist-info").mkdir()
        (tmp_path / f"{name}-{version}.dist-info/METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
    fox_file = Path(__file__).parents[1] / "data/fox.obj"
    words = sys.executable, "-m", "fitmesh", f"source={fox_file}", f"target={fox_file}", "solver=adam"
    ended = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert ended.returncode == 2 and ended.stderr.startswith(
        "fit-mesh: torch 2.1.2 does not work with NumPy 2.0.0. Run"
    )
