"""Fits of a batch's mean to its targets, until the template has left no trace."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fitmesh.geometry.surface import area_vectors, dots, sum_by, unit
from fitmesh.io.reading import counted
from fitmesh.study.shape_model import Stack, aligned, procrustes_mean
from fitmesh.study.workshop import Workshop

KEPT = "kept"
_AT_REST = 0.05  # The mean is at rest once a round moves its surface by this share of the specimens' distance from it.


def unbias(work: Workshop, numbers: Sequence[int], rounds: int) -> str:
    """Replaces these specimens' fits by those of their mean. Returns how that came to rest."""
    from fitmesh.registration.restarts import followed

    with tempfile.TemporaryFile(dir=work.batch) as file:
        stack = Stack(file, len(numbers), len(work.firsts))
        for place, number in enumerate(numbers):
            stack[place] = work[number].unmirrored[work.firsts]
        if not (state := work.stored("mean")):
            state = {"done": 0, "mean": procrustes_mean(stack, work.source.vertices[work.firsts]), "moved": np.inf}
            work.store("mean", **state)
        done, mean, moved = int(state["done"]), state["mean"], float(state["moved"])
        while done < rounds and moved >= _AT_REST:
            done, fit = done + 1, work.fitter(mean)
            for place, number in enumerate(numbers):
                if (own := work[number]).round < done:
                    found = fit(number, own, False, start=own.unmirrored, find=followed)
                    if found.status != "ok" and own.status == "ok":
                        found = replace(own, finding=own.finding or KEPT)
                    # A fit that had no rivals cannot clear a poor one.
                    work[number] = replace(found, status=own.status, round=done)
                    stack[place] = found.unmirrored[work.firsts]
            before, mean = mean, procrustes_mean(stack, mean)
            spread = np.sqrt(np.mean([((aligned(shape, mean) - mean) ** 2).sum() for shape in stack]))
            moved = _across(mean - before, mean, work.places[work.source.faces]) / max(spread, 1e-3)
            work.store("mean", done=done, mean=mean, moved=moved)
    ending = "came to rest" if moved < _AT_REST else "was not yet at rest"
    return f"The mean {ending} after {counted(done, 'round')}: the last moved it by {moved:.1%} of the spread."


def _across(moves: np.ndarray, vertices: np.ndarray, faces: np.ndarray) -> float:
    """The length of the moves' normal part. Along the surface, the vertices of a smooth mean would drift for ever."""
    normals = unit(sum_by(faces.ravel(), np.repeat(area_vectors(vertices, faces), 3, axis=0), len(vertices)))
    return float(np.linalg.norm(dots(moves, normals)))
