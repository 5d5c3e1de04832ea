"""Prints the registers and spills of each CUDA kernel, as nvcc reported them when the installed package was built.

Exits with 1 if a kernel spills, or if the kernels were not built.
"""

from __future__ import annotations

import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from fitmesh.native.library import locate

_ENTRY = re.compile(r"entry function '(.+?)' for '(\w+)'.*?(\d+) bytes spill stores.*?Used (\d+) registers", re.DOTALL)
_LAUNCHERS = {"for_each_thread", "for_each_trial", "Trial", "Job", "OnItem", "OnTile"}


class Use(NamedTuple):
    kernel: str
    precision: str
    gpu: str
    spilled: int  # Bytes
    registers: int


def log_of(part: str) -> Path | None:
    module = locate(part, "cuda")
    return module and module.with_name(f"_{part}_cuda.log")


def read(log: Path) -> list[Use]:
    text = subprocess.run(["c++filt"], input=log.read_text(), capture_output=True, text=True, check=True).stdout
    uses = []
    for signature, gpu, spilled, registers in _ENTRY.findall(text):
        names = dict.fromkeys(re.findall(r"::(\w+)(?!\w|::)", signature))
        kernel = " + ".join(name for name in names if name not in _LAUNCHERS)
        if kernel != "DoNothing":
            kernel += " (to rest)" if ", true>" in signature else ""
            uses.append(
                Use(kernel, "float64" if "double" in signature else "float32", gpu, int(spilled), int(registers))
            )
    return uses


def main() -> int:
    logs = [log for part in ("fit", "ops", "trials") if (log := log_of(part))]
    if not logs:
        print("The CUDA kernels were not built. Install with -C cmake.define.FITMESH_CUDA=ON to see why.")
        return 1
    uses = [use for log in logs for use in read(log)]
    gpus = sorted({use.gpu for use in uses})
    print(f"| Kernel | Precision | {' | '.join(f'Registers, {gpu}' for gpu in gpus)} | Bytes spilled |")
    print("|---" * (len(gpus) + 3) + "|")
    for row in sorted({use[:2] for use in uses}):
        builds = sorted(use for use in uses if use[:2] == row)
        registers = [str(max(use.registers for use in builds if use.gpu == gpu)) for gpu in gpus]
        print(f"| {' | '.join([*row, *registers])} | {max(use.spilled for use in builds)} |")
    return int(not uses or any(use.spilled for use in uses))


if __name__ == "__main__":
    sys.exit(main())
