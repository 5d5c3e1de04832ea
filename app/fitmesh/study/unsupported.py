"""The landmarks that a good fit carried to where its scan does not bear them out."""

from __future__ import annotations

import numpy as np

from fitmesh.geometry.search import Tree
from fitmesh.io.heat import FAR_MISS, distance_top
from fitmesh.runs.carried import positions_in
from fitmesh.runs.run import Run


def unsupported(run: Run) -> list[tuple[str, str]]:
    """A cause and a name for each that lies far off the scan, or in a part that the fit warns of."""
    fit, used = run.fit, np.unique(run.source.faces)
    spots = {name: spot for name, spot in positions_in(fit.report).items() if np.isfinite(spot).all()}
    top, centre = distance_top(fit.vertices[used]), fit.vertices[used].mean(axis=0)
    points, queries = (fit.vertices[used] - centre) / top, (np.reshape([*spots.values()], (-1, 3)) - centre) / top
    tree = Tree(points, points)
    nearest = used[tree.corners(tree.nearest(queries, queries, 0.0))[:, 0]]
    is_off = fit.distances[nearest] > FAR_MISS * top
    causes = {
        "the scan has no surface at": is_off,
        "its fit is in doubt at": ~is_off & (fit.doubt[nearest] > 0.5) & bool(fit.report["warnings"]),
    }
    return [(cause, name) for cause, holds in causes.items() for name, one in zip(spots, holds) if one]
