"""Times fitmesh.Deformer beside libigl and Open3D. Exits with 1 if it is slower, or disagrees with libigl.

python scripts/benchmark_deform.py      needs: pip install libigl open3d
"""

import sys
import time

import igl
import numpy as np
import open3d
import torch
from examples import fox

import fitmesh

VERTICES, STEPS, MANY_STEPS, ROUNDS = 13_000, 10, 500, 5
AGREEMENT = 1e-4  # Of the diagonal. libigl's SVD is single precision.


def with_libigl(vertices, faces, handles, positions, steps):
    data = igl.ARAPData()
    data.energy, data.max_iter = igl.ARAPEnergyType.ARAP_ENERGY_TYPE_SPOKES_AND_RIMS, steps
    igl.arap_precomputation(vertices, faces, 3, handles, data)
    return igl.arap_solve(positions, data, vertices)


def with_open3d(vertices, faces, handles, positions, steps):
    points, numbers = open3d.utility.Vector3dVector, open3d.utility.IntVector
    mesh = open3d.geometry.TriangleMesh(points(vertices), open3d.utility.Vector3iVector(faces.astype(np.int32)))
    return np.asarray(mesh.deform_as_rigid_as_possible(numbers(handles), points(positions), steps).vertices)


def with_fitmesh(vertices, faces, handles, positions, steps):
    start = None if steps is None else vertices  # The others start from the rest shape.
    return fitmesh.Deformer(vertices, faces, handles).solve(positions, start=start, iterations=steps)


def main():
    vertices, faces = fox.mesh(VERTICES)
    diagonal = np.linalg.norm(np.ptp(vertices, axis=0))
    handles = np.argsort(vertices[:, 1])[np.r_[:200, -200:0]].astype(np.int32)  # The soles and the ears
    positions = vertices[handles] + np.repeat([[0, 0, 0], [0.25, -0.1, 0.1]], 200, axis=0) * diagonal
    runs = [(solver, STEPS) for solver in (with_fitmesh, with_libigl, with_open3d)] * ROUNDS
    runs += [(with_fitmesh, None), (with_libigl, MANY_STEPS)] * 2

    seconds, results = {}, {}
    for run in runs:
        start = time.perf_counter()
        results[run] = run[0](vertices, faces.astype(np.int64), handles, positions, run[1])
        seconds[run] = min(seconds.get(run, np.inf), time.perf_counter() - start)

    rigidity = fitmesh.Rigidity(vertices, faces)
    energies = {run: rigidity(torch.tensor(result)).item() for run, result in results.items()}
    print(f"{len(vertices)} vertices, {torch.get_num_threads()} threads, factorisation included\n")
    print("| Solver | Steps | Time | Energy over the least |\n|---|---|---|---|")
    for (solver, steps), energy in energies.items():
        name, excess = solver.__name__.removeprefix("with_"), energy / min(energies.values())
        print(f"| {name} | {steps or 'until settled'} | {seconds[solver, steps]:.2f} s | {excess:.5f} |")
    gap = np.abs(results[with_fitmesh, STEPS] - results[with_libigl, STEPS]).max() / diagonal
    print(f"\nAfter {STEPS} steps, fitmesh and libigl differ by at most {gap:.1e} of the diagonal.")

    fastest = seconds[with_fitmesh, STEPS] < min(seconds[with_libigl, STEPS], seconds[with_open3d, STEPS])
    return int(not (fastest and gap < AGREEMENT and seconds[with_fitmesh, None] < seconds[with_libigl, MANY_STEPS]))


if __name__ == "__main__":
    sys.exit(main())
