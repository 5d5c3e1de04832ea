"""A user's term that is far from quadratic, under the default solver."""

import pytest
import torch
import trimesh

import fitmesh
from fitmesh.registration.initialization import search
from ops_samples import blob, noise


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(4))
def test_a_strong_term_on_normals_smooths_a_rough_fit(seed, monkeypatch):
    monkeypatch.setattr(search, "MOVES", [])  # The blob is in place, and seeking other poses takes most of the time.
    vertices, faces = blob(400)
    one, other = torch.tensor(trimesh.Trimesh(vertices.numpy(), faces.numpy(), process=False).face_adjacency).T

    def roughness(points):
        a, b, c = points[faces].unbind(1)
        normals = torch.cross(b - a, c - a, dim=1)
        return (1 - torch.cosine_similarity(normals[one], normals[other])).mean()

    rough = vertices * (1 + 0.03 * noise(400, 1, seed=seed))
    smooth = {"_target_": lambda state: roughness(state.vertices), "weight": 10.0}
    plain, smoothed = (
        roughness(torch.tensor(fitmesh.fit((vertices, faces), (rough, faces), align="none", terms=terms).vertices))
        for terms in ({}, {"smooth": smooth})
    )
    assert smoothed < 0.5 * plain
