"""Times the ops beside their fastest peers, on the CPU and on a GPU if there is one. Exits with 1 if a goal is missed.

python scripts/benchmark_ops.py [--threads N] [--rounds N] [--path avx2]
"""

from __future__ import annotations

import argparse
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import eager_ops
import torch
from examples import fox

import fitmesh
from fitmesh import ops
from fitmesh.native import library

try:
    import roma
except ImportError:  # A GPU host may be unable to install it. Its row then shows only the eager peer.
    roma = None

MATRICES, MESHES, VERTICES = 100_000, 8, 13_000
SECONDS_A_TURN = 0.15


class Race(NamedTuple):
    name: str
    goal: int
    ours: Callable
    peers: dict[str, Callable]
    moved: list[torch.Tensor]  # Its inputs and outputs


def there_and_back(function, x, grad):
    def run():
        output = function(x)
        return output, *torch.autograd.grad(output, x, grad)

    return run


def races(device):
    torch.manual_seed(0)
    A, grad_R = torch.randn(2, MATRICES, 3, 3).to(device)
    leaf = A.clone().requires_grad_()
    vertices, faces = fox.mesh(VERTICES)
    rest, faces = torch.tensor(vertices, device=device).float(), torch.tensor(faces, device=device).long()
    poses = [torch.tensor(fox.posed(vertices, "waving", amount=(k + 1) / MESHES)) for k in range(MESHES)]
    x = torch.stack(poses).to(rest).requires_grad_()
    grad_normals, ones = torch.randn_like(x), x.new_ones(MESHES)
    rigidity = fitmesh.Rigidity(rest, faces)

    def normals(function):
        return there_and_back(lambda xyz: function(xyz, faces), x, grad_normals)

    procrustes = {"roma.special_procrustes": roma and roma.special_procrustes, "eager": eager_ops.closest_rotation}
    yield Race("svd3", 80, lambda: ops.svd3(A), {"torch.linalg.svd": lambda: torch.linalg.svd(A)}, [A, A, A[:, 0], A])
    yield Race(
        "closest_rotation",
        40,
        there_and_back(ops.closest_rotation, leaf, grad_R),
        {name: there_and_back(function, leaf, grad_R) for name, function in procrustes.items() if function},
        [A] * 4,
    )
    eager = {"eager, by coordinate": eager_ops.normals_by_coordinate, "eager, by corner": eager_ops.normals_by_corner}
    peers = {name: normals(function) for name, function in eager.items()}
    yield Race("vertex_normals", 10, normals(ops.vertex_normals), peers, [x, x, x, x, faces])
    peer = there_and_back(eager_ops.Rigidity(rest, faces), x, ones)
    moved = [x, x, rest, torch.tensor(rigidity.neighbourhoods.ends, device=device)]
    yield Race("Rigidity", 60, there_and_back(rigidity, x, ones), {"eager, torch.linalg.svd": peer}, moved)


def check_agreement(race):
    """A race means nothing unless both compute the same. The second result is S for svd3, else the gradient."""
    ours = race.ours()[1]
    for name, peer in race.peers.items():
        error = (peer()[1] - ours).abs().median() / ours.abs().mean()
        if not error < 1e-3:
            sys.exit(f"{race.name} and {name} disagree by {error:.1e}.")


def best_times(runners, rounds, device):
    """The best time of each. They take turns, so that a busy moment slows them alike."""
    wait = torch.cuda.synchronize if device == "cuda" else lambda: None
    best = dict.fromkeys(runners, float("inf"))
    for _ in range(rounds):
        for name, run in runners.items():
            turn_ends = time.perf_counter() + SECONDS_A_TURN
            while (start := time.perf_counter()) < turn_ends:
                run()
                wait()
                best[name] = min(best[name], time.perf_counter() - start)
    return best


def report(device, rounds):
    hardware = torch.cuda.get_device_name() if device == "cuda" else f"{torch.get_num_threads()} threads"
    print(f"\n{device}: {hardware}, path {ops.path(device)}, torch {torch.__version__}, float32\n")
    print("| Op | Ours | Fastest peer | Its time | Speed-up | Goal | Memory copy | Ours over the copy |")
    print("|---" * 8 + "|")
    all_met = True
    for race in races(device):
        check_agreement(race)
        source = torch.ones(sum(t.numel() * t.element_size() for t in race.moved) // 4, device=device)
        target = torch.empty_like(source)
        runners = {"ours": race.ours, "copy": lambda a=target, b=source: a.copy_(b), **race.peers}
        best = {name: 1e3 * seconds for name, seconds in best_times(runners, rounds, device).items()}
        peer = min(race.peers, key=best.get)
        ratio = best[peer] / best["ours"]
        all_met &= ratio >= race.goal
        print(
            f"| `{race.name}` | {best['ours']:.2f} ms | {peer} | {best[peer]:.1f} ms | {ratio:.1f}× "
            f"| {race.goal}×{'' if ratio >= race.goal else ' MISSED'} | {best['copy']:.2f} ms "
            f"| {best['ours'] / best['copy']:.1f}× |"
        )
    return all_met


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--path", choices=library.cpu_levels(), help="the instruction set; by default the best")
    arguments = parser.parse_args()
    if arguments.path:
        library.cpu_library = lambda: library.load("ops", arguments.path)
    torch.set_num_threads(arguments.threads)
    met = report("cpu", arguments.rounds)
    if torch.cuda.is_available():
        met &= report("cuda", arguments.rounds)
    else:
        print("\ncuda: SKIPPED, torch sees no GPU")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
