"""report.html in a real browser."""

import base64
import dataclasses
import html
import io
import re
import shlex

import numpy as np
import pytest
from examples import fox
from PIL import Image

from fitmesh.io.heat import RAMP
from fitmesh.registration.evaluation import verdict
from fitmesh.registration.evaluation.metrics import Place
from fitmesh.registration.records import CROSSING, FOLDED
from fitmesh.visuals.page import page
from fitmesh.visuals.scene import FIT_COLOUR, LANDMARK_COLOUR, TARGET_COLOUR, build_scene
from visuals.made_runs import WHY_POOR, fox_run, made_run, share_of, sheet

MARKUP = '<img src=x onerror="document.title=1">&amp;<!--<script>'


@pytest.fixture
def show(browser, tmp_path):
    """Opens a run's page from a folder that holds nothing else. It must fetch nothing and log no error."""
    tabs, faults = [], []

    def opened(run, **options):
        path = tmp_path / "report.html"
        path.write_bytes(page(run, build_scene(run)).encode())
        tab = browser.new_page(**{"viewport": {"width": 900, "height": 700}, "offline": True, **options})
        tab.on("pageerror", faults.append)
        tab.on("console", lambda message: faults.append(message.text) if message.type == "error" else None)
        tab.on("request", lambda request: faults.append(request.url) if request.url != path.as_uri() else None)
        tab.goto(path.as_uri())
        tabs.append(tab)
        return tab

    yield opened
    for tab in tabs:
        tab.close()
    assert not faults


def view(tab):
    tab.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    data = tab.evaluate("document.getElementById('canvas').toDataURL()").partition(",")[2]
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(data))).convert("RGB"))


def test_the_verdict_and_its_reason_come_first_and_every_section_follows(show):
    tab = show(fox_run(poor=True))
    lines = [line for line in tab.inner_text("body").splitlines() if line]
    assert lines[:2] == ["Poor fit fox.obj onto waving.ply", WHY_POOR]
    assert share_of(view(tab), RAMP[-1]) > 0.01
    assert tab.locator("#energy polyline").count() == 2 and tab.locator("#histogram rect").count() > 5
    assert tab.locator("#landmarks td:first-child").all_inner_texts() == ["right paw", "tail tip", "nose"]
    assert "rigidity.weight\t1.5" in tab.inner_text("#config")


def test_the_slider_and_play_move_the_source_onto_the_target(show):
    tab = show(fox_run())
    tab.check("[value=plain]")
    fitted = view(tab)
    assert share_of(fitted, FIT_COLOUR) > 0.03 and share_of(fitted, TARGET_COLOUR) < 0.001
    tab.press("#slider", "Home")
    assert share_of(view(tab), TARGET_COLOUR) > 0.01
    tab.click("#play")
    assert tab.inner_text("#play") == "Pause"
    tab.locator("#play", has_text="Play").wait_for()
    assert np.array_equal(view(tab), fitted)


def test_the_view_turns_zooms_and_resets(show):
    tab = show(fox_run())
    home = view(tab)
    tab.hover("#canvas")
    tab.mouse.down()
    tab.mouse.move(650, 300)
    tab.mouse.up()
    turned = view(tab)
    assert np.mean(turned != home) > 0.03
    tab.mouse.wheel(0, -100)
    tab.wait_for_timeout(200)
    assert share_of(view(tab), RAMP[0]) > 1.15 * share_of(turned, RAMP[0])
    tab.dblclick("#canvas")
    assert np.array_equal(view(tab), home)


@pytest.mark.parametrize("cloud", [False, True])
def test_each_switch_hides_its_part(show, cloud):
    tab = show(fox_run(poor=True, cloud=cloud))
    tab.check("[value=stretch]")
    assert tab.is_visible("#stretch-scale") and not tab.is_visible("#distance-scale")
    assert share_of(view(tab), RAMP[-1]) < 0.001
    tab.check("[value=plain]")
    for part, colour in (("mesh", FIT_COLOUR), ("target", TARGET_COLOUR), ("landmarks", LANDMARK_COLOUR)):
        assert share_of(view(tab), colour) > 0
        tab.uncheck(f"#show-{part}")
        assert share_of(view(tab), colour) == 0


def test_the_part_in_doubt_is_coloured(show):
    run = fox_run()
    assert not show(run).locator("[value=doubt]").count()
    heights = run.fit.vertices[:, 1]
    tab = show(
        dataclasses.replace(run, fit=dataclasses.replace(run.fit, doubt=1.0 * (heights > np.quantile(heights, 0.7))))
    )
    tab.check("[value=doubt]")
    assert tab.is_visible("#doubt-scale") and min(share_of(view(tab), RAMP[end]) for end in (0, -1)) > 0.003


def test_a_thinned_mesh_is_drawn_whole(show):
    small, large = (view(show(made_run(flat, flat, flat.vertices))) for flat in (sheet(2), sheet(700)))
    assert share_of(large, RAMP[0]) == pytest.approx(share_of(small, RAMP[0]), rel=0.03)
    assert share_of(small, RAMP[0]) > 0.1


def test_names_stay_text(show):
    run = fox_run(poor=True, target=MARKUP, names=("</script>" + MARKUP, "=1+1", "鼻"))
    run.fit.report.update(warnings=[MARKUP], repairs=[MARKUP], start=MARKUP, frames=["</script>"] * 4)
    tab = show(dataclasses.replace(run, config={MARKUP: MARKUP}))
    assert tab.title() == f"Poor fit: fox.obj onto {MARKUP}"
    assert tab.inner_text("body").count(MARKUP) == 8
    assert tab.locator("img").count() == 1 and tab.is_visible("#canvas")


def test_without_scripts_on_a_phone_there_is_still_a_picture_and_nothing_overflows(show):
    tab = show(fox_run(target="a" * 200), java_script_enabled=False, viewport={"width": 380, "height": 700})
    assert tab.is_visible("#still img") and not tab.is_visible("#canvas")
    assert tab.evaluate("document.documentElement.scrollWidth") <= 380


def with_carried(run):
    spots = {"ear": fox.landmarks()["left ear"], "back": np.array([0, 0.45, -0.1])}
    places = [np.linalg.norm(run.source.vertices - spot, axis=1).argmin() for spot in spots.values()]
    carried = [{"name": f"my {name}", "position": run.fit.vertices[k].tolist()} for name, k in zip(spots, places)]
    run.fit.report["landmarks"]["carried"] = [{**carried[0], "uncertainty": 0.0123}, carried[1]]
    run.fit.report["model"] = {"used": True, "weights": {"PC1": 0.5, "<PC2>": -2}}
    return run


def test_landmarks_are_named_where_they_can_be_seen_and_a_click_shows_one(show):
    tab = show(with_carried(fox_run()))
    view(tab)
    shown = tab.locator("#labels span:visible").all_inner_texts()
    assert {"right paw", "my ear"} <= set(shown) and "my back" not in shown
    assert "worst first" not in tab.inner_text("#landmarks h2") and "Carried landmark" in tab.inner_text("#key")
    assert "uncertainty 0.0123" in tab.inner_text("#landmarks") and "<PC2> -2.00, PC1 0.50" in tab.inner_text("body")
    tab.click("#landmarks tr:has-text('my back')")
    picture = view(tab)
    red, green, blue = picture[len(picture) // 2, picture.shape[1] // 2].astype(int)
    assert blue > red > 2 * green and tab.inner_text("#labels .chosen") == "my back"
    assert "nose" not in tab.locator("#labels span:visible").all_inner_texts()


def test_folds_and_crossings_are_marked_and_have_a_key(show):
    run = fox_run()
    height = run.source.vertices[:, 1]
    defects = (FOLDED * (height > 0.8) + CROSSING * (height < 0.2)).astype(np.uint8)
    tab = show(dataclasses.replace(run, fit=dataclasses.replace(run.fit, defects=defects)))
    marked = view(tab)
    tab.uncheck("#show-defects")
    assert share_of(marked, (0, 130, 60)) > 0.001 > share_of(view(tab), (0, 130, 60))
    assert (marked.max(axis=2) < 50).sum() > 100 > (view(tab).max(axis=2) < 50).sum()
    assert {"Folded", "Crossing"} <= set(tab.inner_text("#key").split())


def test_distances_are_also_shares_of_the_size(show):
    run = fox_run(poor=True)
    share = 100 * run.fit.report["distance"]["mean"] / np.linalg.norm(np.ptp(run.fit.vertices, axis=0))
    assert float(show(run).inner_text(".share >> nth=0").partition("%")[0]) == pytest.approx(share, rel=0.05)


def test_the_next_command_is_whole_and_quoted(tmp_path):
    run, folder = fox_run(poor=True, target="it's a scan.ply"), tmp_path / "my fit"
    text = html.unescape(page(run, build_scene(run), folder))
    pick, again, look = (shlex.split(command) for command in re.findall("<pre>(.*?)</pre>", text))
    assert pick == ["fit-mesh", "pick", "fox.obj", "it's a scan.ply", str(folder / "picked.csv")]
    assert again[1:] == [f"config={folder}", f"output={folder}", f"landmarks={folder / 'picked.csv'}"]
    assert look == ["fit-mesh", "view", str(folder)]


def test_a_warnings_place_is_shown_on_a_click(show):
    run = fox_run()
    place = Place(0.1, vertex := int(run.fit.vertices[:, 2].argmin()), run.fit.vertices[vertex].round(3), False)
    run.fit.report["warnings"] = [f"{MARKUP} is amiss {verdict._near(place)}."]
    tab = show(run, viewport={"width": 1280, "height": 700})
    assert tab.inner_text("#warnings") == run.fit.report["warnings"][0] and share_of(view(tab), (255, 0, 255)) < 1e-4
    tab.click("#warnings button")
    height, width, _ = (picture := view(tab)).shape
    assert share_of(picture[height // 2 - 3 :, width // 2 - 3 :][:6, :6], (255, 0, 255)) > 0.5
    assert tab.evaluate("document.documentElement.scrollWidth") == 1280
