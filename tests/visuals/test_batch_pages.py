"""A summary, its reports and an atlas in a real browser, over file://."""

import base64
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from fitmesh.api import Fitter
from fitmesh.runs.carried import positions_in
from fitmesh.runs.folder import load_run
from fitmesh.runs.record import write_data
from fitmesh.study import build_atlas, summarise
from made_batches import heads, write_batch, write_take
from quick_fits import STORED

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
    tab, faults = browser.new_page(viewport={"width": 1280, "height": 800}, offline=True), []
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
    tab.wait_for_load_state()
    assert tab.inner_text("#batch code") == "rigidity.weight=<2>"
    tab.go_back()
    assert tab.locator("td.run a").all_inner_texts() == NAMES[::-1] and tab.inner_text("#order") == "By Run, descending"
    tab.go_forward()
    tab.click("#batch a")
    tab.wait_for_load_state()
    assert tab.locator("td.run a").all_inner_texts() == NAMES[::-1]


def picture(tab):
    tab.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return base64.b64decode(tab.evaluate("document.getElementById('canvas').toDataURL()").partition(",")[2])


def test_an_atlas_names_its_specimens_and_moves_along_each_mode(tab, batch):
    tab.goto((build_atlas(batch, rounds=0).folder / "atlas.html").as_uri())
    assert sorted(tab.locator("#space circle title").all_text_contents()) == NAMES
    pictures = [picture(tab)]
    for slider in tab.locator("#modes input").all():
        slider.press("End")
        pictures.append(picture(tab))
    tab.click("#specimens td:text-is('<b>one')")
    assert len({*pictures, picture(tab)}) == 4 and tab.inner_text("#shown") == "<b>one"
    tab.click("#modes button")
    assert picture(tab) == pictures[0]


def test_a_summary_leads_to_the_atlas_whose_maps_and_specimens_are_chosen_by_keyboard(tab, tmp_path):
    table = {"id": write_batch(tmp_path, heads([0] * 5 + [20] * 5)), "<i>nose": ["<b>"] * 5 + ["long"] * 5}
    table["age"] = [31, 52, 47, 28, 60] * 2
    tab.goto(summarise(tmp_path, pictures=False).page.as_uri())
    assert "Nothing" in tab.inner_text("#check") and tab.inner_text("#atlas code").startswith("fit-mesh atlas ")
    build_atlas(tmp_path, rounds=0, covariates=table)
    tab.reload()
    tab.click("#atlas a")
    tab.wait_for_load_state()
    assert tab.locator("tr.significant td").all_inner_texts()[:2] == ["<i>nose", "long against <b>"]
    assert (
        tab.locator("#quality polyline").count() == 3 and tab.evaluate("document.documentElement.scrollWidth") == 1280
    )
    mapped = picture(tab)
    tab.press("tr[data-test='1']", "Enter")
    assert tab.input_value("#test") == "1" and "No vertex" in tab.inner_text("#grey") and picture(tab) != mapped
    tab.locator("#specimen").press_sequentially("h7")
    assert tab.inner_text("#shown") == "h7"
    tab.press("#specimens tr:has(td:text-is('h2'))", "Enter")
    assert tab.inner_text("#shown") == "h2" and tab.input_value("#specimen") == "2"


def test_a_summary_names_the_landmarks_where_a_scan_has_no_surface(tab, tmp_path):
    run = load_run(STORED / "6b2cf5a/study/s1")
    near = np.linalg.norm(run.fit.vertices - positions_in(run.fit.report)["nose"], axis=1) < 30
    shutil.copytree(STORED / "6b2cf5a/study", tmp_path, dirs_exist_ok=True)
    broken = replace(run, fit=replace(run.fit, distances=20.0 * near))
    write_data(tmp_path / "s1/run.npz", broken, tmp_path / "s1", [])
    tab.goto(summarise(tmp_path, pictures=False).page.as_uri())
    assert tab.locator("#check li").all_inner_texts() == ["s1: the scan has no surface at nose."]


def test_the_summary_plays_a_take(tab, tmp_path, monkeypatch):
    monkeypatch.setattr("fitmesh.visuals.preview.thumbnail", lambda run: b"")
    monkeypatch.setattr("fitmesh.visuals.take_player.MOST_POSITIONS", 0)  # Only the two ends are stored.
    write_take(tmp_path, heads([0, 0, 30]), failed=[1])
    tab.goto(summarise(tmp_path).page.as_uri())
    drawn = "new Promise((done) => requestAnimationFrame(() => done(byId('canvas').toDataURL())))"
    pictures = set()
    for frame, words in enumerate(["h0, 0.00 s", "h1 (failed), 0.10 s", "h2, 0.20 s"]):
        tab.fill("#frame", str(frame))
        assert tab.text_content("#frame-name") == words
        pictures.add(tab.evaluate(drawn))
    assert len(pictures) == 3 and tab.is_visible("#thinned")
    tab.click("#play")
    tab.wait_for_selector("#frame-name:has-text('h0')")
