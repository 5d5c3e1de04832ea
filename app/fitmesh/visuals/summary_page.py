"""summary.html: the verdicts, the plots, and a table of the runs with the worst first."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from markupsafe import Markup

from fitmesh.io.reading import stem_and_suffix
from fitmesh.visuals.html import as_base64, document
from fitmesh.visuals.summary_plots import against_key, over_runs
from fitmesh.visuals.summary_rows import MEASURES, Measure, Row, worst_pair
from fitmesh.visuals.words import remark

_PICTURE = re.compile(r'data-run="(\w+)" src="data:image/jpeg;base64,([\w+/=]+)"')


def summary_page(
    folder: Path,
    rows: Sequence[Row],
    files: Sequence[str],
    draw: Callable[[Row], bytes] | None,
    earlier: str = "",
    notes: Sequence[str] = (),
) -> str:
    """`draw` makes a run's thumbnail, unless the `earlier` page has it: a resumed batch draws only what is new."""
    drawn = dict(_PICTURE.findall(earlier))

    def line(row: Row) -> dict[str, Any]:
        key, page = (
            hashlib.sha256(json.dumps([row.name, row.report]).encode()).hexdigest()[:20],
            f"{row.name}/report.html",
        )
        return {
            "row": row,
            "name": _short_name(row),
            "page": page if row.report and (folder / page).exists() else "",
            "key": key,
            "picture": drawn.get(key) or (as_base64(draw(row)) if draw and row.report else ""),
            "remark": remark(row.report) if row.report else "",
            "repairs": row.report["repairs"] if row.report else [],
            "worst_pair": worst_pair(row.report)["name"] if row.report else "",
        }

    measures = [m for m in MEASURES if m.on_page and any(m.of(row) is not None for row in rows)]
    worst_first = sorted(rows, key=Row.badness)
    return document(
        "summary.html",
        Path(os.path.abspath(folder)).name,
        ("summary.js",),
        ("summary.css",),
        sources=_named({row.source for row in rows}, "sources"),
        targets=_named({row.target for row in rows}, "targets"),
        swept=list(rows[0].labels),
        files=files,
        notes=notes,
        counts=Counter(row.status for row in reversed(worst_first)),
        plots=_plots(rows, measures),
        measures=measures,
        lines=map(line, worst_first),
    )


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
