"""One fit, with its progress bar and closing summary."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Any

from fitmesh.api import Fitter
from fitmesh.batch.earlier import other_target, set_aside_run
from fitmesh.batch.hydra_jobs import as_hydra_job
from fitmesh.batch.job import Job
from fitmesh.cli.console import Exit, progress_bar
from fitmesh.errors import InputError
from fitmesh.io.meshes import read_shape
from fitmesh.io.reading import counted
from fitmesh.io.terminal import command_line, complain, say
from fitmesh.io.text import decoded
from fitmesh.registration.records import Progress
from fitmesh.runs.folder import RESERVED
from fitmesh.runs.ownership import RUN, SUMMARY, own_files, recorded, run_files
from fitmesh.runs.publishing import EARLIER
from fitmesh.study.outdated import FLAG
from fitmesh.study.refit import batch_of
from fitmesh.visuals.words import largest_weights


def fit_one(job: Job, folder: Path, is_default: bool = False) -> Exit:
    if recorded(folder, SUMMARY) and (folder / "summary.csv").exists():  # It could not resume after this.
        raise InputError(f"{folder} holds a batch or sweep. A single fit has a folder of its own.")
    other = other_target(folder, job) if is_default else None
    if other and job.hydra:  # Hydra writes into the folder before the fit.
        say(set_aside_run(folder, other))
    return as_hydra_job(job, folder, lambda: _fit(job, folder, None if job.hydra else other), single=True)


def _fit(job: Job, folder: Path, other: Path | None) -> Exit:
    began, is_old = time.perf_counter(), None in own_files(folder, RUN).values()
    source, target = job.values["source"], job.values["target"]
    window = None
    if job.values["live"]:
        from fitmesh.visuals.viewer import Live

        window = Live(read_shape(source), read_shape(target, True, job.values["label"]))
    with progress_bar(1.0, "{desc:<9}{percentage:3.0f}% |{bar}| {elapsed}", desc="reading", miniters=0) as bar:

        def show(progress: Progress) -> None:
            bar.set_description_str(progress.stage, refresh=False)
            bar.update(max(progress.done - bar.n, 0.0))
            if window:
                window(progress)

        fitter = Fitter(source, **job.options)
        result = fitter.fit(target, **job.marks, output=None if other else folder, watch=show)
        aside = other and set_aside_run(folder, other)  # Only now, so that a refusal changes nothing.
        if aside:
            result.save(folder)

    say(f"Fitted {len(result.vertices):,} vertices in {time.perf_counter() - began:.1f} s: {result.report['status']}")
    say(_figures(result.report))
    say(_files(folder))
    if aside or is_old:
        say(aside or f"  set aside  {folder / EARLIER} holds the earlier fit, whose files may have been changed")
    for warning in result.report["warnings"]:
        complain(f"Warning: {warning}")
    if window:
        window.finish(result.run, folder)
    return Exit.POOR if job.values["strict"] and result.report["status"] == "poor" else Exit.OK


def _figures(report: dict[str, Any]) -> str:
    distance, pairs = report["distance"], report["landmarks"]["pairs"]
    lines = [
        f"  distance   mean {distance['mean']:.3g}, 95 % within {distance['p95']:.3g}, "
        f"largest {distance['max']:.3g} (target's units)",
        f"  coverage   {100 * report['coverage']['target']:.0f} % of the target, "
        f"{counted(report['flipped_faces'], 'flipped face')}",
    ]
    lines += [f"  left out   {what}, {100 * share:.2g} % of the target" for what, share in report["left_out"].items()]
    if report["confidence"] is not None:
        lines.append(f"  confidence {100 * report['confidence']:.0f} %")
    if "refined" in report:
        lines.append(f"  refined    {report['refined']['moved']:,} of the vertices moved")
    if report["mirrored"]:
        lines.append("  mirrored   the fit is the source's mirror image, with its faces reversed")
    if (model := report.get("model")) and model["used"]:
        lines.append(f"  model      {largest_weights(model)}")
    if pairs:
        worst = max(pairs, key=lambda pair: pair["miss"])
        lines.append(f"  landmarks  {counted(len(pairs), 'pair')}, largest miss {worst['miss']:.3g} ({worst['name']})")
    if carried := report["landmarks"].get("carried"):
        error = report["landmarks"].get("manual_error")
        apart = "" if error is None else f", on average {error:.3g} from the manual ones"
        lines.append(f"  landmarks  {len(carried):,} placed on the target{apart}")
    return "\n".join(lines)


def _files(folder: Path) -> str:
    names = dict.fromkeys("".join(name.partition("/")[:2]) for name in run_files(folder))
    fitted = next(name for name in names if name.startswith("fitted.") and name in RESERVED)
    more = [name for name in ("coloured.ply", "textured.obj", "landmarks.csv", "blendshapes/") if name in names]
    look = f"{folder / 'report.html'}, or " if "report.html" in names else ""
    files = ", ".join([str(folder / fitted), *more])
    lines = [f"  result     {files}", f"  look at    {look}fit-mesh view {command_line([folder])}"]
    if place := batch_of(folder):
        flag, again = place[0] / FLAG, command_line(["fit-mesh", "summary", place[0]])
        lines.append(f"  summary    {f'is outdated. Run {again}' if flag.exists() else place[0] / 'summary.html'}")
        lines += [f"             {why}" for why in decoded(flag.read_bytes()).splitlines()[1:]] if flag.exists() else []
    return "\n".join(lines)
