"""The file of a region that is painted in the viewer."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np

from fitmesh.io.reading import read_bytes, refusal
from fitmesh.io.regions import read_weights
from fitmesh.io.text import as_utf8
from fitmesh.runs.publishing import rewrite

_PAINTED = "# A region painted in fit-mesh, version 1, of {} vertices numbered from 0"


def read_painted(path: Path, count: int) -> np.ndarray:
    """(N,) weights. Any file but an earlier painting of this shape is refused, since it is about to be rewritten."""
    if not os.path.lexists(path):
        return np.zeros(count)
    if as_utf8(read_bytes(path))[0].splitlines()[:1] != [_PAINTED.format(count).encode()]:
        raise refusal(path, "it exists, and is not a region that was painted on this shape. Paint into another file.")
    return read_weights(path, "", count)


def write_painted(path: Path, weights: np.ndarray) -> None:
    """Vertex numbers, with a column of weights if any is below 1."""
    vertices = np.flatnonzero(weights).tolist()
    rows = (
        ["vertex,weight", *map("{},{:.3g}".format, vertices, weights[vertices])]
        if (weights % 1).any()
        else map(str, vertices)
    )
    lines = [_PAINTED.format(len(weights)), *rows, ""]
    rewrite(path, "\n".join(lines).encode())
