"""summary.html in a real browser."""

import copy
from urllib.parse import unquote

import pytest

from fitmesh.visuals.preview import thumbnail
from fitmesh.visuals.summary_page import summary_page
from fitmesh.visuals.summary_rows import Row
from visuals.made_runs import fox_run
from visuals.test_page import MARKUP


def row(name, distance, status="ok", **labels):
    report = copy.deepcopy(fox_run(names=[MARKUP] * 3).fit.report)
    report["distance"]["mean"] = distance
    return Row(name, "fox.obj", "scan.ply", labels, status, "", None if status == "failed" else report)


@pytest.fixture
def show(browser, tmp_path):
    tab, faults = browser.new_page(offline=True), []
    tab.on("pageerror", faults.append)
    tab.on("console", lambda message: faults.append(message.text) if message.type == "error" else None)

    def opened(rows):
        picture = thumbnail(fox_run())
        (tmp_path / "summary.html").write_bytes(summary_page(tmp_path, rows, [], lambda row: picture).encode())
        tab.goto((tmp_path / "summary.html").as_uri())
        return tab

    yield opened
    tab.close()
    assert not faults


def order(tab):
    return "".join(name.strip() for name in tab.locator("td.run").all_inner_texts())


def test_the_worst_come_first_and_headings_sort(show):
    rows = [row("a", 9, w="2"), row("b", 10, w="10"), row("c", 1, "poor", w="0.5"), row("d", 0, "failed", w="0.25")]
    tab = show(rows)
    assert order(tab) == "dcba"
    for heading, expected in ("Mean distance", "bacd"), ("Mean distance", "cabd"), ("w", "dcab"), ("Verdict", "dcba"):
        tab.locator(f"th button:text-is('{heading}')").click()
        assert order(tab) == expected
    assert tab.evaluate("[...document.images].map((image) => image.naturalWidth > 0)") == [True] * 3


def test_each_measure_is_plotted_against_each_key(show):
    tab = show([row(f"{w}{s}", float(w), w=w, solver=s) for w in ("10", "2") for s in ("adam", "newton")])
    for measure in "Mean distance", "Stretch, %", "Seconds":
        for key in "w", "solver":
            assert tab.get_by_label(f"{measure} against {key}").locator("circle").count() == 4
    dots = tab.get_by_label("Mean distance against w").locator("circle")
    ten, two = dots.nth(0).bounding_box(), dots.nth(2).bounding_box()
    assert ten["x"] > two["x"] and ten["y"] < two["y"]


def test_names_stay_text_and_links_reach_their_runs(show, tmp_path):
    name = MARKUP + " #1?{x}"
    (tmp_path / name).mkdir()
    (tmp_path / name / "report.html").write_text("the run")
    tab = show([row(name, 1, **{MARKUP: MARKUP}), row("b", 0.5, **{MARKUP: "1"})])
    assert tab.inner_text("tbody tr").count(MARKUP) == 3  # The run, its label and its worst landmark.
    assert tab.locator("img:not([data-run])").count() == 0
    tab.locator("td.run a").click()
    tab.wait_for_url(lambda url: name in unquote(url))
    assert tab.inner_text("body") == "the run"


def test_only_new_runs_are_drawn_again(tmp_path):
    drawn = []

    def draw(row):
        drawn.append(row.name)
        return b"picture"

    earlier = summary_page(tmp_path, [row("a", 1), row("b", 1)], [], draw)
    summary_page(tmp_path, [row("a", 1), row("b", 2), row("c", 1)], [], draw, earlier)
    assert sorted(drawn) == ["a", "b", "b", "c"]


@pytest.mark.parametrize("count", [1, 2, 8])
def test_a_wide_table_stays_in_its_card_and_on_the_screen_and_keeps_its_values_whole(show, count):
    tab = show(
        [row(name, 1.23e-5, **{f"rigidity.neighbourhood{k}": name for k in range(count)}) for name in ("0.25", "1")]
    )
    table, card = (tab.locator(part).bounding_box() for part in ("#runs", "#list"))
    assert card["x"] >= 0 and table["x"] + table["width"] <= card["x"] + card["width"]
    assert tab.evaluate("[innerWidth, document.documentElement.scrollWidth]") == [1280, 1280]
    assert tab.locator("td.swept").first.bounding_box()["width"] > 40


def test_a_sweep_says_which_value_won_and_puts_it_last(show):
    rows = [row(name, distance, w=name) for name, distance in zip("abc", (1, 2, 3))]
    for one, misfit in zip(rows, (0.9, 0.1, 0.5)):
        one.report["misfit"] = misfit
    tab = show(rows)
    assert tab.inner_text("#winner h2") == "w=b won, with the least misfit." and order(tab) == "acb"
