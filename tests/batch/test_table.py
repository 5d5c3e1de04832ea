"""Tables of jobs, as spreadsheets save them."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fitmesh import InputError
from fitmesh.batch.table import read_jobs

CLEAN = "target,rigidity.weight,colours\nzoë.ply,0.5,true\nb.ply,,false\n"
SPELLINGS = {
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "semicolons": ("sep=;\n" + CLEAN.replace(",", ";").replace("0.5", "0,5")).encode(),
    "title and blanks": ("Jobs for May, target first\n,,\n" + CLEAN.replace("\n", ",,\n\n")).encode(),
    "typed": ' Target, Rigidity weight, COLOURS, # Notes\n"zoë.ply", "0,5", TRUE, hm\n# c.ply\nb.ply,,False'.encode(),
}


def rows(content):
    Path("jobs.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return [row for _, row in read_jobs(Path("jobs.csv"))]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_jobs(spelling):
    assert rows(SPELLINGS[spelling]) == [
        {"target": "zoë.ply", "rigidity.weight": "0.5", "colours": "true"},
        {"target": "b.ply", "colours": "false"},
    ]


def test_columns_that_are_no_keys_are_named_and_left_alone(capsys):
    assert rows("Subject,target,Remarks\n#1,a.ply,good\n") == [{"target": "a.ply"}]
    assert "not read: Subject, Remarks" in capsys.readouterr().err


def test_a_table_of_one_column_keeps_its_commas():
    assert rows('target\nleft,right.ply\n"a;b.ply"\n') == [{"target": "left,right.ply"}, {"target": "a;b.ply"}]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("target,rigidity.wieght\na,1\n", "line 1: .*Did you mean 'rigidity.weight'"),
        ("target,landmark\na,b\n", "Did you mean 'landmarks'"),
        ("target,Stiffness\na,2\n", "Did you mean 'rigidity.weight'"),
        ("target,Target\na,b\n", "two columns"),
        ("target,rigidity.weight\na,0,5\n", "line 2: '5' stands under no heading"),
        ("target;rigidity.weight\na;1,500\n", "line 2: .*thousands"),
        ("target,sequence\na,true\n", "whole batch"),
        ("a.ply\nb.ply\n", "no header"),
        ("target\n", "no jobs"),
        (b"PK\x03\x04", "workbook"),
    ],
)
def test_what_is_unclear_is_refused(content, cause):
    with pytest.raises(InputError, match=f"jobs.csv.*{cause}"):
        rows(content)


def test_any_bytes_give_jobs_or_a_refusal(plan):
    pieces = st.sampled_from(
        [b"target", b"output", b"threads", b",", b";", b"\n", b'"', b"\0", b"*", b"/", b"\xff\xfe"]
    )

    @settings(max_examples=150, derandomize=True, deadline=None, database=None)
    @given(st.sampled_from([b"", b"target\n", b"target,rigidity.weight\n"]), st.lists(pieces | st.binary(max_size=3)))
    def check(header, parts):
        try:
            assert rows(header + b"".join(parts).replace(b"/", b"x/").replace(b".", b"_"))
        except InputError as refusal:
            assert "jobs.csv" in str(refusal)

    check()


def test_paths_start_at_the_table_and_cells_override_the_command(plan, touch):
    touch("study/scans/a.ply", "b.ply")
    Path("study/jobs.csv").write_text("target,rigidity.weight\nscans\\a.ply,\nb.ply,3\nb.ply,4\nc.ply,soft\n")
    jobs = plan("jobs=study/jobs.csv", "source=s.obj", "rigidity.weight=2").jobs
    assert [(job.name, job.values["target"], job.values["rigidity.weight"]) for job in jobs[:3]] == [
        ("a", "study/scans/a.ply", 2),
        ("b_rigidity.weight=3", "b.ply", 3),
        ("b_rigidity.weight=4", "b.ply", 4),
    ]
    assert "jobs.csv, line 5" in jobs[3].refusal


def test_an_output_column_names_the_run_folders_each_once(plan):
    Path("jobs.csv").write_text("target,output\na.ply,first\na.ply,second\n")
    assert [job.name for job in plan("jobs=jobs.csv", "source=s").jobs] == ["first", "second"]
    Path("jobs.csv").write_text("target,output\na.ply,same\nb.ply,./Same\n")
    with pytest.raises(InputError, match="Two jobs"):
        plan("jobs=jobs.csv", "source=s")
