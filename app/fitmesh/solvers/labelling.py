"""Low-energy labellings of a pairwise Markov random field, in which a node may also stay without a label at no cost."""

from __future__ import annotations

import numpy as np

from fitmesh.geometry.native import kernels
from fitmesh.geometry.search import floats

STARTS = 150  # Each of this many of the cheapest labels starts a labelling.


def likeliest_labellings(firsts: np.ndarray, unary: np.ndarray, pairwise: np.ndarray) -> np.ndarray:
    """(K,P) each node's label, or -1; the best row first, and each row once.

    Node p has the labels from `firsts[p]` to `firsts[p + 1]`. Each labelling grows greedily, and is then improved by
    two sweeps of iterated conditional modes. The kernel is in csrc/fit/costs.cpp.
    """
    starts = np.argsort(unary)[:STARTS].astype(np.int32)
    labels, energies = np.empty((len(starts), len(firsts) - 1), np.int32), np.empty(len(starts), np.float32)
    kernels.labellings(firsts.astype(np.int32), floats(unary), floats(pairwise), starts, labels, energies)
    return np.array(list(dict.fromkeys(map(tuple, labels[np.argsort(energies)].tolist()))))
