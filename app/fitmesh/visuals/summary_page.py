"""summary.html: the verdicts, the plots, and a table of the runs with the worst first."""

from __future__ import annotations

import base64
import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from fitmesh.visuals.html import asset, document, number, text
from fitmesh.visuals.summary_plots import against_key, over_runs
from fitmesh.visuals.summary_rows import MEASURES, Measure, Row, worst_pair

_PICTURE = re.compile(r'data-run="(\w+)" src="data:image/jpeg;base64,([\w+/=]+)"')


def summary_page(
    folder: Path, rows: Sequence[Row], files: Sequence[str], draw: Callable[[Row], bytes] | None, earlier: str = ""
) -> str:
    """`draw` makes a run's thumbnail, unless the `earlier` page has it: a resumed batch draws only what is new."""
    drawn = dict(_PICTURE.findall(earlier))

    def picture(row: Row) -> str:
        key = hashlib.sha256(json.dumps([row.name, row.report]).encode()).hexdigest()[:20]
        jpeg = drawn.get(key) or (base64.b64encode(draw(row)).decode() if draw and row.report else "")
        return jpeg and f'<img alt="Distance heat map" data-run="{key}" src="data:image/jpeg;base64,{jpeg}">'

    measures = [m for m in MEASURES if m.on_page and any(m.of(row) is not None for row in rows)]
    title = Path(os.path.abspath(folder)).name
    parts = _header(title, rows, files), _plots(rows, measures), _table(folder, rows, measures, picture)
    return document(title, f"<main>{''.join(parts)}</main>", asset("summary.js"), asset("summary.css"))


def _header(title: str, rows: Sequence[Row], files: Sequence[str]) -> str:
    counts = Counter(row.status for row in sorted(rows, key=Row.badness, reverse=True))
    badges = "".join(f'<span class="badge {text(status)}">{n} {text(status)}</span>' for status, n in counts.items())
    sources, targets = _named({row.source for row in rows}, "sources"), _named({row.target for row in rows}, "targets")
    swept = f", over {' and '.join(rows[0].labels)}" if rows[0].labels else ""
    links = " · ".join(f'<a href="{_address(name)}">{text(name)}</a>' for name in files)
    return (
        f'<header class="card top"><div><h1>{text(title)}</h1>'
        f'<p class="muted">{text(f"{sources} fitted to {targets}{swept}")}. {links}</p></div>'
        f'<div class="verdicts">{badges}</div></header>'
    )


def _named(paths: set[str], plural: str) -> str:
    return Path(min(paths)).name if len(paths) == 1 else f"{len(paths)} {plural}"


def _plots(rows: Sequence[Row], measures: Sequence[Measure]) -> str:
    if not measures or len(rows) < 2:
        return ""
    dots, bars = "Each dot is a run, red if poor. The thick line joins the medians.", "In the jobs' order; red if poor."
    keys, targets = list(rows[0].labels), len({row.target for row in rows})
    if 1 < targets < len(rows):  # Then the target is one more swept key.
        rows = [replace(row, target="", labels={**row.labels, "target": Path(row.target).stem}) for row in rows]
        keys.append("target")
    sections = [(f"Against {key}", dots, [against_key(rows, measure, key) for measure in measures]) for key in keys]
    if targets == len(rows) or not sections:
        sections.insert(0, ("Run by run", bars, [over_runs(rows, measure) for measure in measures]))
    return "".join(
        f'<details class="card"{" open" * (place == 0)}><summary><h2>{text(heading)}</h2> '
        f'<span class="muted">{note}</span></summary><div class="plots">{"".join(plots)}</div></details>'
        for place, (heading, note, plots) in enumerate(sections)
    )


def _table(folder: Path, rows: Sequence[Row], measures: Sequence[Measure], picture: Callable[[Row], str]) -> str:
    heads = [
        '<th></th><th><button>Run</button></th><th aria-sort="ascending"><button>Verdict</button></th>',
        *(f"<th><button>{text(key)}</button></th>" for key in rows[0].labels),
        *(f'<th class="number"><button>{measure.title}</button></th>' for measure in measures),
    ]
    lines = []
    for rank, row in enumerate(sorted(rows, key=Row.badness)):
        page = f"{row.name}/report.html"
        link = f'<a href="{_address(page)}">{{}}</a>' if row.report and (folder / page).exists() else "{}"
        message = f'<p class="muted">{text(row.message)}</p>'
        figures = [_measure_cell(row, measure) for measure in measures]
        cells = [
            f'<td class="picture">{link.format(picture(row))}</td>',
            f'<td class="run" data-sort="{text(row.name)}">{link.format(text(_short_name(row)))}'
            f"{message if row.report else ''}</td>",
            f'<td data-sort="{rank}"><span class="badge {text(row.status)}">{text(row.status)}</span></td>',
            *(f'<td data-sort="{text(value)}">{text(value)}</td>' for value in row.labels.values()),
            *(figures if row.report else [f'<td class="cause" colspan="{len(figures) or 1}">{message}</td>']),
        ]
        lines.append(f"<tr>{''.join(cells)}</tr>")
    return (
        '<section class="card"><h2>Runs</h2> <span class="muted">Worst first; click a heading to sort. '
        "Distances are in the target's units; in the pictures, blue is near and red is far.</span>"
        f'<table id="runs"><thead><tr>{"".join(heads)}</tr></thead><tbody>{"".join(lines)}</tbody></table></section>'
    )


def _short_name(row: Row) -> str:
    """Without the swept values, which have columns of their own."""
    return min((row.name.partition(f"_{key}=")[0] for key in row.labels), key=len, default=row.name)


def _measure_cell(row: Row, measure: Measure) -> str:
    value = measure.shown(row)
    if value is None or row.report is None:
        return '<td data-sort=""></td>'
    name = f'<p class="muted">{text(worst_pair(row.report)["name"])}</p>' if "miss" in measure.column else ""
    return f'<td class="number" data-sort="{value}">{number(value)}{name}</td>'


def _address(path: str) -> str:
    return quote(os.fsencode(path))
