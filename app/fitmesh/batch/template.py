"""source=auto: a batch takes the most typical of its own scans as the template."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from fitmesh.batch.job import Job
from fitmesh.batch.targets import LandmarkFiles
from fitmesh.errors import InputError
from fitmesh.io.landmarks import specimens_in
from fitmesh.io.landmarks.specimens import DECORATION, records_of
from fitmesh.io.paths import names_many
from fitmesh.io.reading import same_file, stem_and_suffix
from fitmesh.io.terminal import complain
from fitmesh.study.job_list import JobList
from fitmesh.study.typical import most_typical


def is_auto(source: str | None) -> bool:
    return source == "auto" and not os.path.lexists("auto")


def chosen_template(jobs: Sequence[Job], landmarks: str | None, folder: Path) -> str:
    """A batch that resumes keeps its template, so that one more scan does not cost all the fits."""
    scans = list(dict.fromkeys(Path(job.values["target"]) for job in jobs if job.values["target"]))
    if len(scans) < 2:
        raise InputError("source=auto takes the most typical of several scans. Name a folder or a glob as the target.")
    may_serve, earlier = _has_landmarks(landmarks), {entry.source for entry in JobList(folder).entries() or ()}
    kept = [scan for scan in scans if len(earlier) == 1 and same_file(scan, Path(*earlier)) and may_serve(scan)]
    template = kept[0] if kept else most_typical(scans, may_serve)
    why = "as before" if kept else f"the most typical scan{' that has landmarks' * bool(landmarks)}"
    complain(f"The template is {template}, {why}.")
    return str(template)


def _has_landmarks(given: str | None) -> Callable[[Path], bool]:
    """A list that names no specimen, inside or by its file's name, could be of any scan, so it serves none."""
    if not given:
        return bool
    if names_many(given):
        files = LandmarkFiles(given)
        return lambda scan: files.of(scan, required=False) is not None
    records = [one for one in specimens_in(Path(given)).values() if one.specimen]
    if records:
        return lambda scan: bool(records_of(scan, records))
    name = stem_and_suffix(given)[0].casefold()
    return lambda scan: stem_and_suffix(scan)[0].casefold() in (name, DECORATION.sub("", name))
