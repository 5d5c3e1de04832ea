"""summary.html: the verdicts, the plots, and a table of the runs with the worst first."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from markupsafe import Markup

from fitmesh.io.reading import stem_and_suffix
from fitmesh.io.terminal import command_line
from fitmesh.visuals.html import as_base64, document, element
from fitmesh.visuals.summary_plots import against_key, over_runs
from fitmesh.visuals.summary_rows import MEASURES, Measure, Row, worst_pair
from fitmesh.visuals.sweep import ranking
from fitmesh.visuals.take_player import Played
from fitmesh.visuals.words import remark

ATLAS_LINE = re.compile(rb'<p id="atlas".*?</p>', re.DOTALL)
_PICTURE = re.compile(r'data-run="(\w+)" src="data:image/jpeg;base64,([\w+/=]+)"')


def summary_page(
    folder: Path,
    rows: Sequence[Row],
    files: Sequence[str],
    draw: Callable[[Row], bytes] | None,
    earlier: str = "",
    notes: Sequence[str] = (),
    doubts: Mapping[str, tuple[str, str]] | None = None,
    takes: Sequence[Played] = (),
) -> str:
    """`draw` makes a run's thumbnail, unless the `earlier` page has it: a resumed batch draws only what is new.

    `doubts` has, for each specimen with carried landmarks, a run of it and why to check them, if at all.
    """
    drawn = dict(_PICTURE.findall(earlier))

    def page_of(name: str) -> str:
        return f"{name}/report.html" * (folder / name / "report.html").exists()

    def line(row: Row) -> dict[str, Any]:
        key = hashlib.sha256(json.dumps([row.name, row.report]).encode()).hexdigest()[:20]
        return {
            "row": row,
            "name": _short_name(row),
            "page": page_of(row.name) if row.report else "",
            "key": key,
            "picture": drawn.get(key) or (as_base64(draw(row)) if draw and row.report else ""),
            "remark": remark(row.report) if row.report else "",
            "repairs": row.report["repairs"] if row.report else [],
            "worst_pair": worst_pair(row.report)["name"] if row.report else "",
        }

    measures = [m for m in MEASURES if m.on_page and any(m.of(row) is not None for row in rows)]
    worst_first = sorted(rows, key=Row.badness)
    is_study = len({(row.source, row.target) for row in rows}) == len(rows)
    checks = {row.name: (row.name, _reason(row)) for row in worst_first if _reason(row)}
    if doubts:  # These know of poor and failed fits too.
        runs = {run for run, reason in doubts.values() if reason}
        checks = {name: one for name, one in doubts.items() if one[1]} | {
            name: one for name, one in checks.items() if name not in runs
        }
    failed = {row.name for row in rows if not row.report}
    return document(
        "summary.html",
        Path(os.path.abspath(folder)).name,
        ("gl.js", "orbit.js", "take.js", "summary.js") if takes else ("summary.js",),
        ("summary.css",),
        sources=_named({row.source for row in rows}, "sources"),
        targets=_named({row.target for row in rows}, "targets"),
        swept=list(rows[0].labels),
        files=files,
        notes=notes,
        is_study=is_study,
        has_landmarks=bool(doubts),
        checks=[(name, "" if run in failed else page_of(run), reason) for name, (run, reason) in checks.items()],
        atlas=atlas_line(folder) if is_study and len({row.target for row in rows if row.report}) > 1 else "",
        ranking=ranking(rows),
        counts=Counter(row.status for row in reversed(worst_first)),
        plots=_plots(rows, measures),
        measures=measures,
        lines=map(line, worst_first),
        **({"scene": takes} if takes else {}),
    )


def atlas_line(folder: Path) -> Markup:
    """The way to the batch's atlas. A new atlas puts it into the summary, in the place of `ATLAS_LINE`."""
    if (folder / "atlas/atlas.html").exists():
        words = Markup('<a href="atlas/atlas.html">The atlas</a> has the mean shape, the shape space and the tests.')
    else:
        command = element("code", command_line(["fit-mesh", "atlas", os.path.abspath(folder)]))
        words = Markup("For the mean shape, the shape space and tests, run ") + command
    return element("p", words, id="atlas", kind="note")


def _reason(row: Row) -> str:
    if row.status != "ok":
        return "its fit is poor" if row.report else "it has no result"
    return "its fit has a warning" * bool(row.message)


def _named(paths: set[str], plural: str) -> str:
    return Path(min(paths)).name if len(paths) == 1 else f"{len(paths)} {plural}"


def _plots(rows: Sequence[Row], measures: Sequence[Measure]) -> list[tuple[str, str, list[Markup]]]:
    if not measures or len(rows) < 2:
        return []
    dots, bars = "Each dot is a run, red if poor. The thick line joins the medians.", "In the jobs' order; red if poor."
    keys, targets = list(rows[0].labels), len({row.target for row in rows})
    if 1 < targets < len(rows):  # Then the target is one more swept key.
        rows = [
            replace(row, target="", labels={**row.labels, "target": stem_and_suffix(row.target)[0]}) for row in rows
        ]
        keys.append("target")
    sections = [(f"Against {key}", dots, [against_key(rows, measure, key) for measure in measures]) for key in keys]
    if targets == len(rows) or not sections:
        sections.insert(0, ("Run by run", bars, [over_runs(rows, measure) for measure in measures]))
    return sections


def _short_name(row: Row) -> str:
    """Without the swept values, which have columns of their own."""
    return min((row.name.partition(f"_{key}=")[0] for key in row.labels), key=len, default=row.name)
