"""Times the README's example beside a bare import of torch, in turns. Exits with 1 if the goal is missed.

python scripts/benchmark_command.py
"""

from __future__ import annotations

import compileall
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import fitmesh

DATA, ROUNDS = Path(__file__).parents[1] / "data", 15
AT_MOST = 1.0


def seconds(*words: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        subprocess.run([sys.executable, *words], cwd=folder, check=True, capture_output=True)
        return time.perf_counter() - began


if __name__ == "__main__":
    # pip has compiled torch's Python files, but not those of an editable install.
    compileall.compile_dir(Path(fitmesh.__file__).parent, quiet=1)
    example = "-m", "fitmesh", f"source={DATA / 'fox.obj'}", f"target={DATA / 'fox-waving.ply'}"
    rounds = [(seconds("-c", "import torch"), seconds(*example)) for _ in range(ROUNDS)]
    bare, whole = map(statistics.median, zip(*rounds))
    print(f"import torch {bare:.2f} s, the command {whole:.2f} s: {whole / bare:.2f} times")
    sys.exit(int(whole > AT_MOST * bare))
