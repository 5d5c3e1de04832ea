"""Fits a batch of 200 with 5 broken targets, kills it midway, runs it again, and checks how it ends. Linux only.

python scripts/check_big_batch.py [--keep FOLDER] [key=value ...]
"""

from __future__ import annotations

import argparse
import csv
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from examples import fox

from fitmesh.io.meshes.ply import new_ply

JOBS, VERTICES = 200, 1000
MOST_GROWTH = 0.05  # Of resident memory, from the second tenth of a run to its last.
BREAKAGES = {
    "scan007": lambda data: b"",
    "scan051": lambda data: data[: len(data) // 2],
    "scan099": lambda data: b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n",
    "scan142": lambda data: data[:-4] + (10**6).to_bytes(4, "little"),  # An index out of range.
    "scan199": lambda data: bytes(reversed(data)),
}


def make_inputs(folder: Path) -> None:
    (folder / "scans").mkdir(parents=True)
    (folder / "fox.ply").write_bytes(new_ply(*fox.mesh(VERTICES)))
    vertices, faces = fox.mesh(2 * VERTICES, seed=1)
    poses, random = list(fox.POSES), np.random.default_rng(0)
    for number in range(JOBS):
        name = f"scan{number:03}"
        data = new_ply(fox.posed(vertices, poses[number % len(poses)], random.uniform(0.1, 0.7)), faces)
        (folder / "scans" / f"{name}.ply").write_bytes(BREAKAGES[name](data) if name in BREAKAGES else data)


def finished(folder: Path) -> dict[str, tuple[int, int]]:
    """Each result, with what would change if it were written again."""
    states = {path.parent.name: path.stat() for path in folder.glob("out/scan*/report.json")}
    return {name: (state.st_ino, state.st_mtime_ns) for name, state in states.items()}


def megabytes(process: int) -> float:
    """Resident in a process and all below it."""
    try:
        pages = int(Path(f"/proc/{process}/statm").read_text().split()[1])
        lists = [path.read_text() for path in Path(f"/proc/{process}/task").glob("*/children")]
    except OSError:
        return 0.0
    return pages * 4096 / 1e6 + sum(megabytes(int(child)) for child in " ".join(lists).split())


def run(folder: Path, settings: list[str], kill_at: int = JOBS) -> tuple[int, str, list[float]]:
    """The exit status, what was said, and the memory after each result."""
    words = [sys.executable, "-m", "fitmesh", "source=fox.ply", "target=scans", "output=out", *settings]
    memory, count = [], len(finished(folder))
    with tempfile.TemporaryFile("w+") as said:
        command = subprocess.Popen(words, cwd=folder, stdout=said, stderr=said)
        while command.poll() is None:
            time.sleep(0.2)
            before, count = count, len(finished(folder))
            if before < count < JOBS - len(BREAKAGES):  # After the last, the worker is gone.
                memory.append(megabytes(command.pid))
            if count >= kill_at:
                command.kill()
        said.seek(0)
        return command.returncode, said.read(), memory


def check(folder: Path, settings: list[str]) -> bool:
    make_inputs(folder)
    killed, _, first_memory = run(folder, settings, kill_at=JOBS // 2)
    time.sleep(1)  # The worker notices that the command is gone.
    before = finished(folder)
    status, said, second_memory = run(folder, settings)
    after = finished(folder)
    with open(folder / "out" / "summary.csv", newline="") as file:
        failed = {row["run"]: row["message"] for row in csv.DictReader(file) if row["status"] == "failed"}
    named = [name for name, cause in failed.items() if f"{name}.ply" in cause and f"Failed: {name}: {cause}" in said]
    twice = [name for name in before if after.get(name) != before[name]]
    hidden = list((folder / "out").glob(".*"))
    stacked = len(np.load(folder / "out" / "stacked_vertices.npy"))

    print("\n".join(line for line in said.splitlines() if not line.startswith("[")), end="\n\n")
    findings = {
        f"killed with {len(before)} results": killed == -9 and JOBS // 2 <= len(before) < JOBS - len(BREAKAGES),
        f"the second run exits with {status}": status == 1,
        f"{len(after)} results, {stacked} in the stack": len(after) == stacked == JOBS - len(BREAKAGES),
        f"{len(named)} failures named with their cause": set(named) == set(failed) == set(BREAKAGES),
        f"{len(twice)} finished fits done twice": not twice,
        f"{len(hidden)} leftovers": not hidden,
    }
    for which, memory in ("first", first_memory), ("second", second_memory):
        tenth = len(memory) // 10
        early, late = statistics.median(memory[tenth : 2 * tenth]), statistics.median(memory[-tenth:])
        findings[f"memory of the {which} run: {early:.0f} MB early, {late:.0f} MB late"] = late < early * (
            1 + MOST_GROWTH
        )
    for finding, holds in findings.items():
        print("ok  " if holds else "FAIL", finding)
    return all(findings.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="work in this new folder, and leave it")
    parser.add_argument("settings", nargs="*", help="further keys, such as hydra/launcher=joblib")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        return int(not check(arguments.keep or Path(scratch), arguments.settings))


if __name__ == "__main__":
    sys.exit(main())
