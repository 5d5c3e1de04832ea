"""What Abaqus and Gmsh share: elements that name their nodes by numbers of the user's choice."""

from __future__ import annotations

import numpy as np

from fitmesh.io.reading import refusal
from fitmesh.io.shape_file import ShapeFile
from fitmesh.transfer.elements import Block


class NumberedFile(ShapeFile):
    def set_mesh(self, vertices: np.ndarray, numbers: np.ndarray, blocks: list[Block]) -> None:
        self.vertices, order = vertices, np.argsort(numbers)
        if (np.diff(numbers[order]) == 0).any():
            raise refusal(self.path, "two of its nodes have the same number.")
        for kind in dict.fromkeys(kind for kind, _ in blocks if kind.is_solid):
            named = np.vstack([cells for own, cells in blocks if own == kind])
            rows = order.take(np.searchsorted(numbers[order], named), mode="clip")
            if len(lacking := named[numbers[rows] != named]):
                raise refusal(self.path, f"an element refers to node {lacking[0] % 2**32}, which it does not hold.")
            self.solids.append((kind, rows))
