"""Names stay text in a spreadsheet."""

import csv
import io
import os

import pytest

from fitmesh.study.summary_csv import as_csv
from fitmesh.visuals.summary_rows import Row
from visuals.made_runs import fox_run


def test_the_column_mirrored_is_empty_without_a_result():
    report = fox_run().fit.report
    reports = [report | {"mirrored": True}, report | {"mirrored": False}, None]
    table = as_csv([Row("a", "b", "c", {}, "ok" if own else "failed", "", own) for own in reports], [])
    assert [line["mirrored"] for line in csv.DictReader(io.StringIO(table.decode()))] == ["true", "false", ""]


def line_for(name):
    report = fox_run(names=[name] * 3).fit.report
    table = as_csv([Row(name, name, name, {"key": name, "weight": "-0.5"}, "poor", name, report)], [name])
    (line,) = csv.DictReader(io.StringIO(table.decode("utf-8-sig"), newline=""))
    return line


@pytest.mark.parametrize("name", ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", "007", "1e5", "3-4", "MARCH1", "true"])
def test_what_a_spreadsheet_would_convert_is_guarded(name):
    line = line_for(name)
    assert line["landmarks.worst"] == line["message"] == f"'{name}"
    for column in "run", "source", "target":
        assert line[column].startswith("./") and os.path.normpath(line[column]) == name
    assert line["weight"] == "-0.5"


@pytest.mark.parametrize("name", ["scan 1", 'a, "b"\nc', "Zoë", "扫描", "marchetti", "../scans/a.ply"])
def test_other_names_are_written_as_they_are(name):
    line = line_for(name)
    assert line["run"] == line["target"] == line["key"] == line["landmarks.worst"] == name
