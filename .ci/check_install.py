"""Checks the run folder that an installed fit-mesh made of the example: python check_install.py RUN"""

import json
import sys
from pathlib import Path

import fitmesh

run = Path(sys.argv[1])
report = json.loads((run / "report.json").read_text())
assert Path(sys.prefix) in Path(fitmesh.__file__).parents, f"fitmesh came from {fitmesh.__file__}"
assert report["status"] == "ok", report["warnings"]
assert report["distance"]["mean"] < 0.002, report["distance"]  # The fox is about 1 tall.
assert report["path"]["ops"] == fitmesh.ops.path() != "torch", "the compiled ops did not run"
for name in "fitted.obj", "config.yaml", "distance.ply", "preview.png", "report.html":
    assert (run / name).stat().st_size > 0, name
