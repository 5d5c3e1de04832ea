"""A batch of fits that are given, not fitted."""

import copy
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.spatial.transform import Rotation

from fitmesh.runs.folder import load_run
from fitmesh.runs.record import as_json, write_data
from fitmesh.study.job_list import Entry, JobList, Outcome
from quick_fits import STORED


@cache
def stored_head():
    return load_run(STORED / "6b2cf5a/study/s1")


def bump():
    """(N,) from 1 at the head's nose to 0 on most of it."""
    vertices = stored_head().source.vertices
    reach = np.linalg.norm(vertices - vertices[vertices[:, 2].argmax()], axis=1) / np.ptp(vertices)
    return np.clip(1 - 4 * reach, 0, 1)


def heads(noses, seed=0):
    """(K,N,3) noisy heads, whose noses are so much longer."""
    vertices = stored_head().source.vertices
    noise = np.random.default_rng(seed).normal(size=(len(noses), *vertices.shape))
    return vertices + noise + np.multiply.outer(noses, np.outer(bump(), (0, 0, 1)))


def write_batch(folder, shapes, mirrored=(), **entries):
    """Runs called h0, h1 and so on, each in its own frame and with `entries` in its report. Returns their names."""
    run = stored_head()
    for number, shape in enumerate(shapes):
        (place := folder / f"h{number}").mkdir(parents=True)
        turn = Rotation.random(random_state=number).as_matrix() * (-1 if number in mirrored else 1)
        report = copy.deepcopy(run.fit.report) | {"mirrored": number in mirrored} | entries
        report["landmarks"].pop("carried")
        fit = replace(run.fit, vertices=shape @ turn + 100 * number, report=report)
        config = run.config | {"target": f"h{number}.ply"}
        write_data(place / "run.npz", replace(run, fit=fit, config=config), place, [])
        (place / "report.json").write_bytes(as_json(report))
    return [f"h{number}" for number in range(len(shapes))]


def write_take(folder, shapes, failed=(), mirrored=()):
    """The same runs as the frames of a sequence, at 10 a second."""
    names = write_batch(folder, shapes, mirrored)
    outcomes = [Outcome("failed", "It is empty.") if k in failed else Outcome("ok") for k in range(len(names))]
    JobList(folder).write(
        [Entry(name, "head.ply", f"{name}.ply", {}, end, 1, 10) for name, end in zip(names, outcomes)]
    )
    return names
