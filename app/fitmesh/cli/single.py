"""One fit, with its progress bar and closing summary."""

from __future__ import annotations

import shlex
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fitmesh.api import Fitter
from fitmesh.cli.console import Exit, progress_bar
from fitmesh.cli.job import Job
from fitmesh.cli.summary_csv import is_summary_csv
from fitmesh.errors import InputError
from fitmesh.io.reading import counted
from fitmesh.io.terminal import complain, say
from fitmesh.registration.records import Progress

if TYPE_CHECKING:
    from fitmesh.visuals.viewer import Live


def fit_one(job: Job, folder: Path) -> Exit:
    began = time.perf_counter()
    if (folder / "summary.csv").is_file() and is_summary_csv(folder / "summary.csv"):  # It could not resume after this.
        raise InputError(f"{folder} holds a batch or sweep. A single fit has a folder of its own.")
    window = _open_window(job) if job.values["live"] else None
    with progress_bar(1.0, "{desc:<9}{percentage:3.0f}% |{bar}| {elapsed}", desc="reading", miniters=0) as bar:

        def show(progress: Progress) -> None:
            bar.set_description_str(progress.stage, refresh=False)
            bar.update(max(progress.done - bar.n, 0.0))
            if window:
                window(progress)

        fitter = Fitter(job.values["source"], **job.options)
        result = fitter.fit(job.values["target"], **job.landmarks, output=folder, watch=show)

    say(f"Fitted {len(result.vertices):,} vertices in {time.perf_counter() - began:.1f} s: {result.report['status']}")
    say(_figures(result.report))
    say(_files(folder, job.values["colours"]))
    for warning in result.report["warnings"]:
        complain(f"Warning: {warning}")
    if window:
        window.finish(result.run, folder)
    return Exit.POOR if job.values["strict"] and result.report["status"] == "poor" else Exit.OK


def _open_window(job: Job) -> Live:
    from fitmesh.io.formats import read_shape
    from fitmesh.visuals.viewer import Live

    return Live(read_shape(job.values["source"]), read_shape(job.values["target"]))


def _figures(report: dict[str, Any]) -> str:
    distance, pairs = report["distance"], report["landmarks"]["pairs"]
    lines = [
        f"  distance   mean {distance['mean']:.3g}, 95 % within {distance['p95']:.3g}, "
        f"largest {distance['max']:.3g} (target's units)",
        f"  coverage   {100 * report['coverage']['target']:.0f} % of the target, "
        f"{counted(report['flipped_faces'], 'flipped face')}",
    ]
    lines.append(f"  confidence {100 * report['confidence']:.0f} %")
    if pairs:
        worst = max(pairs, key=lambda pair: pair["miss"])
        lines.append(f"  landmarks  {counted(len(pairs), 'pair')}, largest miss {worst['miss']:.3g} ({worst['name']})")
    return "\n".join(lines)


def _files(folder: Path, colours: bool) -> str:
    fitted = max(folder.glob("fitted.*"), key=lambda path: path.stat().st_mtime)
    page = folder / "report.html"
    look = f"{page}, or " if page.exists() else ""
    coloured = "".join(f", {name}" for name in ("coloured.ply", "textured.obj") if colours and (folder / name).exists())
    return f"  result     {fitted}{coloured}\n  look at    {look}fit-mesh view {shlex.quote(str(folder))}"
