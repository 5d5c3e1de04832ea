"""Low-energy labellings of a pairwise Markov random field, in which a node may also stay without a label at no cost."""

from __future__ import annotations

import numpy as np

STARTS = 150  # Each of this many of the cheapest labels starts a labelling.


def likeliest_labellings(nodes: np.ndarray, unary: np.ndarray, pairwise: np.ndarray) -> np.ndarray:
    """(K,P) a label for each node, or -1; the best row first. Rows may repeat.

    `nodes` (L,) gives each label's node, in ascending order. Each labelling grows greedily, and is then improved by
    iterated conditional modes.
    """
    count, picks = nodes[-1] + 1, np.argsort(unary)[:STARTS]
    firsts, rows = np.searchsorted(nodes, np.arange(count + 1)), np.arange(len(picks))
    links = np.vstack([pairwise * (nodes[:, None] != nodes), 0 * unary], dtype=np.float32)  # The last row is for -1.
    labels, costs = np.full((len(picks), count), -1), np.tile(unary.astype(np.float32), (len(picks), 1))
    for _ in range(count):
        labels[rows[picks >= 0], nodes[picks[picks >= 0]]] = picks[picks >= 0]
        costs += links[picks]
        free = np.where(labels[:, nodes] < 0, costs, 0)
        picks = np.where(free.min(1) < 0, free.argmin(1), -1)
    for node in 2 * list(range(count)):
        own = costs[:, firsts[node] : firsts[node + 1]]
        picks = np.where(own.min(1) < 0, firsts[node] + own.argmin(1), -1)
        costs += links[picks] - links[labels[:, node]]
        labels[:, node] = picks
    energies = ((np.take_along_axis(costs, labels, 1) + unary[labels]) * (labels >= 0)).sum(1)
    return labels[np.argsort(energies)]
