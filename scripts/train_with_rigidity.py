"""Trains a small network to pose the fox from 60 tracked vertices, without and with the rigidity loss.

The network sees where the markers go and nothing else; rigidity tells it how the skin between them should move.

python scripts/train_with_rigidity.py [STEPS]
"""

import sys

import numpy as np
import torch
from examples import fox
from torch import nn

import fitmesh

MARKERS, BATCH = 60, 8
RIGIDITY_WEIGHT = 0.003  # Markers' squared distances and the energy are both areas, so it suits any unit.


class Poser(nn.Module):
    """From a rest position and how far the wave has gone, to the moved position."""

    def __init__(self, rest):
        super().__init__()
        self.register_buffer("rest", rest)
        self.layers = nn.Sequential(nn.Linear(4, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 3))

    def forward(self, amounts):
        rest, amounts = self.rest.expand(len(amounts), -1, 3), amounts[:, None, None].expand(-1, len(self.rest), 1)
        return rest + 0.1 * self.layers(torch.cat([20 * rest, amounts], -1))


def train(rigidity, weight, amounts, truth, steps):
    torch.manual_seed(0)
    markers = torch.randperm(truth.shape[1])[:MARKERS]
    network = Poser(rigidity.rest).to(truth.device)
    optimiser = torch.optim.Adam(network.parameters(), lr=0.01)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for _ in range(steps):
        x = network(amounts)
        loss = (x - truth)[:, markers].square().sum(-1).mean() + weight * rigidity(x).mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    return network(amounts).detach()


def main(steps=300):
    """Prints, and returns, the mean error over all vertices and the energy, without and with the loss."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    vertices, faces = fox.mesh(800)
    amounts = np.linspace(0, 1, BATCH)
    poses = np.stack([fox.posed(vertices, "waving", amount) for amount in amounts])
    poses = (poses - vertices.mean(0)) / np.linalg.norm(np.ptp(vertices, axis=0))
    amounts, truth = (torch.tensor(array, dtype=torch.float32, device=device) for array in (amounts, poses))

    rigidity = fitmesh.Rigidity(truth[0], faces)
    results = []
    for weight in (0, RIGIDITY_WEIGHT):
        x = train(rigidity, weight, amounts, truth, steps)
        error, energy = (x - truth).norm(dim=-1).mean().item(), rigidity(x).mean().item()
        print(f"rigidity weight {weight}: error {error:.2%} of the diagonal, energy {energy:.4f}")
        results.append((error, energy))
    return results


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
