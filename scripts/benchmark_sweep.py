"""Times one sweep on one single-threaded worker and on two joblib workers. Exits with 1 below the goal.

python scripts/benchmark_sweep.py [--repeats N] [key=value ...]

A time is that of the whole command: starting up, every fit with its pictures, and the summary.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

GOAL = 1.6
DATA = Path(__file__).resolve().parents[1] / "data"
WEIGHTS = "0.25,0.35,0.5,0.7,1,1.4,2,2.8,4,5.6"
SWEEP = ["-m", f"source={DATA / 'fox.obj'}", f"target={DATA / 'poses'}", f"rigidity.weight={WEIGHTS}"]
WAYS = {
    "1 worker, 1 thread": (["threads=1"], {"OMP_NUM_THREADS": "1"}),
    "2 joblib workers": (["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"], {}),
}


def fits_a_minute(settings: list[str], environment: dict[str, str]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        words = [sys.executable, "-m", "fitmesh", *SWEEP, *settings, f"output={folder}"]
        began = time.perf_counter()
        subprocess.run(words, env=os.environ | environment, check=True, capture_output=True)
        return 60 / (time.perf_counter() - began) * len(list(Path(folder).glob("*/report.json")))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="the best of these counts")
    parser.add_argument("settings", nargs="*", help="further keys for both, such as visuals=none")
    arguments = parser.parse_args()
    best = dict.fromkeys(WAYS, 0.0)
    for _ in range(arguments.repeats):
        for name, (settings, environment) in WAYS.items():  # In turns, so that a busy moment costs both.
            best[name] = max(best[name], fits_a_minute([*settings, *arguments.settings], environment))
    for name, rate in best.items():
        print(f"{name:20}{rate:6.1f} fits a minute")
    alone, together = best.values()
    print(f"{together / alone:.2f} times the throughput; the goal is {GOAL}")
    return int(together / alone < GOAL)


if __name__ == "__main__":
    sys.exit(main())
