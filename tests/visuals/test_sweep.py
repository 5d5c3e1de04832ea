from dataclasses import replace

import numpy as np

from fitmesh.visuals.summary_rows import Row
from fitmesh.visuals.sweep import compete, misfit, ranking
from visuals.made_runs import made_run, sheet


def row(target, weight, score, status="ok", **landmarks):
    report = None if status == "failed" else {"misfit": score, "landmarks": landmarks}
    return Row(f"{target}{weight}", "source", target, {"target": target, "w": weight}, status, "", report)


def test_collapsing_what_the_scan_lacks_does_not_pay():
    source = sheet(11)
    half = replace(source, vertices=source.vertices[source.vertices[:, 0] <= 0.5], faces=source.faces[:0])
    whole, crushed = (made_run(source, half, np.minimum(source.vertices, (edge, 1, 1))) for edge in (1, 0.501))
    assert crushed.fit.report["distance"]["mean"] < 0.1 * whole.fit.report["distance"]["mean"]
    assert misfit(whole) < 0.1 * misfit(crushed)
    assert misfit(made_run(source, half, source.vertices + (0, 0.01, 0))) > misfit(crushed)


def test_the_winner_has_the_most_good_fits_and_then_the_least_misfit_on_the_same_targets():
    rows = [row("a", "1", 0.3), row("a", "2", 0.2), row("a", "3", 0.201), row("b", "2", 9)]
    assert ranking(rows).sentence == "w=2 won, with the least misfit. Within 2% of it: w=3."
    ranked = ranking([*rows, row("a", "4", 0.1, "poor"), row("a", "5", 0, "failed")])
    assert [one.values for one in ranked.contenders] == ["w=2", "w=3", "w=1", "w=4", "w=5"]
    assert "of those with the most fits that are ok" in ranked.sentence


def test_manual_landmarks_decide_where_there_are_any():
    rows = [row("a", "1", 0.3, manual_error=1.0), row("a", "2", 0.2, manual_error=2.0)]
    assert ranking(rows).sentence == "w=1 won, with the least mean distance from the manual landmarks."


def test_a_batch_and_a_studys_templates_do_not_compete():
    assert compete([("s", "a"), ("s", "a")]) and compete([("s", "a"), ("t", "a")])
    assert not compete([("s", "a")]) and not compete([("s", "a"), ("t", "a"), ("s", "b"), ("t", "b")])
