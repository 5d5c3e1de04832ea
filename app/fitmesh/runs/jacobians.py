"""How sound a finite-element mesh is after it was moved, by the two files themselves."""

from __future__ import annotations

import os

import numpy as np

from fitmesh.io.meshes import read_file
from fitmesh.io.reading import refusal
from fitmesh.io.shape_file import ShapeFile
from fitmesh.transfer.elements import jacobian_ratios


def jacobians(before: str | os.PathLike[str], after: str | os.PathLike[str]) -> np.ndarray:
    """(E,) for each solid element, by kind, its least Jacobian as a share of what it was. Below 0 it is inverted.

    The median element counts as 1, so units, size and a mirror image make no difference.
    """
    return relative_jacobians(read_file(before, has_elements=True), read_file(after, has_elements=True))


def relative_jacobians(old: ShapeFile, new: ShapeFile) -> np.ndarray:
    if not old.solids:
        raise refusal(old.path, "it holds no solid elements.")
    sizes = [(len(file.vertices), [cells.shape for _, cells in file.solids]) for file in (old, new)]
    if sizes[0] != sizes[1]:
        raise refusal(new.path, f"it does not have the nodes and elements of {old.path}.")
    # A mirror image's nodes were reordered. The old mesh, reflected and in that order, has its old orientation.
    is_mirrored = any((one != other).any() for (_, one), (_, other) in zip(old.solids, new.solids))
    before = -old.vertices if is_mirrored else old.vertices
    ratios = np.hstack([jacobian_ratios(block, before, new.vertices) for block in new.solids])
    known = np.abs(ratios[np.isfinite(ratios)])
    return ratios / ((np.median(known) if len(known) else 0) or 1)
