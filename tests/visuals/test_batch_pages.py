"""A summary, its reports and an atlas in a real browser, over file://."""

import base64
from pathlib import Path

import pytest

from fitmesh.api import Fitter
from fitmesh.study import build_atlas, summarise

STUDY = Path(__file__).parents[2] / "data" / "study"
NAMES = ["<b>one", "three", "two"]


@pytest.fixture(scope="module")
def batch(tmp_path_factory):
    folder, fitter = tmp_path_factory.mktemp("batch"), Fitter(STUDY / "templates/a.ply")
    for number, name in enumerate(NAMES, 1):
        (scan := folder / f"{name}.ply").write_bytes((STUDY / f"scans/s{number}.ply").read_bytes())
        result = fitter.fit(scan)
        result.report["batch"] = {"summary": "../summary.html", "swept": {"rigidity.weight": "<2>"}}
        result.report["repairs"] = [f"Target: {name} was mended."]
        result.save(folder / name)
    summarise(folder)
    return folder


@pytest.fixture
def tab(browser):
    tab, faults = browser.new_page(viewport={"width": 1200, "height": 800}, offline=True), []
    tab.on("pageerror", faults.append)
    tab.on("console", lambda message: faults.append(message.text) if message.type == "error" else None)
    yield tab
    tab.close()
    assert not faults


def test_a_summary_keeps_its_order_after_back_and_says_which_it_is(tab, batch):
    tab.goto((batch / "summary.html").as_uri())
    tab.click("td.run[data-sort=two] summary")
    assert tab.inner_text("#order") == "Worst first" and "Target: two was mended." in tab.inner_text("#runs")
    tab.click("th button:text-is('Run')")
    tab.click("th button:text-is('Run')")
    tab.click("td.run a:text-is('two')")
    assert tab.inner_text("#batch code") == "rigidity.weight=<2>"
    tab.go_back()
    assert tab.locator("td.run a").all_inner_texts() == NAMES[::-1] and tab.inner_text("#order") == "By Run, descending"
    tab.go_forward()
    tab.click("#batch a")
    assert tab.locator("#runs tbody tr").count() == 3


def test_an_atlas_names_its_specimens_and_moves_along_each_mode(tab, batch):
    def picture():
        tab.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
        return base64.b64decode(tab.evaluate("document.getElementById('canvas').toDataURL()").partition(",")[2])

    tab.goto((build_atlas(batch, rounds=0).folder / "atlas.html").as_uri())
    assert sorted(tab.locator("#space circle title").all_text_contents()) == NAMES
    pictures = [picture()]
    for slider in tab.locator("#modes input").all():
        slider.press("End")
        pictures.append(picture())
    tab.click("#specimens td:text-is('<b>one')")
    assert len({*pictures, picture()}) == 4 and tab.inner_text("#shown") == "<b>one"
    tab.click("#modes button")
    assert picture() == pictures[0]
