"""A stand-in for the method, for tests of what is done with its results."""

import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from fitmesh import api
from fitmesh.registration import pipeline
from fitmesh.registration.preprocess import source as sources
from fitmesh.runs.folder import load_run

STORED = Path(__file__).parent / "stored"


@pytest.fixture
def quick_fits(monkeypatch):
    """Each fit is a smooth change of the source, drawn by the target's points and the stiffness. Lists the fits."""
    done = []

    def register(source, target, landmarks, options, start=None, find=None, **_):
        random = np.random.default_rng([zlib.crc32(target.vertices.tobytes()), int(10 * options.rigidity.weight)])
        size, zeros = np.ptp(source.vertices), np.zeros(len(source.vertices))
        vertices = source.vertices + 0.02 * size * np.sin(source.vertices @ random.normal(0, 5 / size, (3, 3)))
        fit = load_run(STORED / "6b2cf5a/rigged").fit
        fit.report["distance"]["mean"], fit.report["frames"] = random.random(), ["fine"]
        # A take's reference is fitted twice, which counts as once.
        if start is None or find or done[-1:] != [Path(target.name).stem]:
            done.append(Path(target.name).stem)
        values = dict.fromkeys(("distances", "stretch", "doubt", "uncertainty"), zeros) | {
            "defects": zeros.astype(np.uint8)
        }
        return replace(fit, vertices=vertices, placed=source.vertices, frames=0 * vertices[None], **values)

    monkeypatch.setattr(sources, "prepare_template", lambda shape, *_: shape)
    monkeypatch.setattr(pipeline, "register", register)
    monkeypatch.setattr(api, "anchored", lambda *_: None)
    return done
