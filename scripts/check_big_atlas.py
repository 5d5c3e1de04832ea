"""The peak memory of an atlas of 1,000 made-up fits of 100,000 vertices, with two tests. It needs 10 GB of disk.

python scripts/check_big_atlas.py [SPECIMENS]
"""

from __future__ import annotations

import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from examples import bust

import fitmesh
from fitmesh.runs.record import as_json, write_data

LIMIT = 2048  # MiB


def write_runs(folder: Path, count: int) -> None:
    """One real fit, changed at random for each specimen and stored without what an atlas does not read."""
    run = fitmesh.fit(bust.mesh(bust.HEAD, 100_000), bust.mesh(bust.HEAD, 2000)).run
    random, nothing = np.random.default_rng(0), np.zeros(0)
    for number in range(count):
        vertices = run.fit.vertices + 0.003 * np.sin(run.fit.vertices @ random.normal(0, 30, (3, 3)))
        unused = dict.fromkeys(("placed", "distances", "stretch", "frames", "doubt"), nothing)
        fit, config = replace(run.fit, vertices=vertices, **unused), {**run.config, "target": f"{number}.ply"}
        (folder / str(number)).mkdir()
        write_data(folder / f"{number}/run.npz", replace(run, fit=fit, config=config), folder / str(number), [])
        (folder / f"{number}/report.json").write_bytes(as_json(fit.report))
    (folder / "table.csv").write_text("specimen,group\n" + "".join(f"{k},{'ab'[k % 2]}\n" for k in range(count)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write_runs(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 1000)
        began = time.perf_counter()
        words = "atlas", scratch, "rounds=0", f"covariates={scratch}/table.csv"
        subprocess.run([sys.executable, "-m", "fitmesh", *words], check=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    print(f"{time.perf_counter() - began:.0f} s, at most {peak:.0f} MiB")
    sys.exit(peak > LIMIT)
