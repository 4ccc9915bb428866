"""The review page in Chromium, used as a person would and judged by its pixels."""

import io
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from geometry import reordered, turned
from PIL import Image
from tube_jaws import GRID, ball, scan_of, segmentation, sound_labels

from jawseg.anatomy import JAWS, describe
from jawseg.outputs import Result
from jawseg.outputs.report import render
from jawseg.pipeline.segmentation import Finding
from jawseg.resample import resample_labels
from jawseg.scans.scan import Scan

#: A bright ball on the patient's left, at the front and high up, with a name that is no markup.
MARKER, MARKER_MM = '</script><img src=x onerror="alert(1)"> $script', (36, 16, 56)


def phantom():
    """Stored mirrored, with its axes swapped, on a lattice that is turned."""
    labels = sound_labels()
    labels[ball(MARKER_MM, 7)] = 9
    result = segmentation(labels, names={**JAWS.labels, MARKER: 9, "absent": 10})
    stored = reordered(resample_labels(result.labels, turned(GRID, (4, -3, 5))), (2, 0, 1), (-1, 1, 1))
    scan = Scan(stored.with_array(scan_of(stored.array)), corrections=("Moved <b>each</b> slice.",))
    findings = (Finding("a", "Look <here>.", MARKER_MM), Finding("b", "Nowhere."))
    return replace(result, scan=scan, labels=stored, findings=findings)


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on the PATH")
    path, events = tmp_path_factory.mktemp("page") / "report.html", []
    path.write_text(render(Result(phantom()).content()), encoding="utf-8", newline="\r\n")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=["--enable-unsafe-swiftshader"])
        page = browser.new_page(viewport={"width": 1200, "height": 760})
        page.on("request", lambda request: re.match("blob:|data:", request.url) or events.append(request.url))
        page.on("pageerror", lambda error: events.append(error))
        page.on("console", lambda message: message.type == "error" and events.append(message.text))
        page.goto(path.as_uri())
        yield page, events, path
        browser.close()


@pytest.fixture
def page(opened):
    page, events, path = opened
    page.wait_for_selector("#axial")
    page.click("#reset")
    yield page
    assert events == [path.as_uri()]


def settled(page):
    page.wait_for_selector("body[aria-busy=false]")
    return page


def picture(page, view):
    """Without the bottom edge, where the slider is."""
    png = settled(page).screenshot(clip=page.locator(view).bounding_box())
    return np.asarray(Image.open(io.BytesIO(png)).convert("RGB"), float)[:-20]


def pixels_of(name, image):
    """The `(x, y)` of the pixels in a label's colour, however they are lit."""
    colour = np.array(describe(name, 0).colour) - np.mean(describe(name, 0).colour)
    tint = image - image.mean(axis=2, keepdims=True)
    strength = np.linalg.norm(tint, axis=2)
    return np.argwhere((strength > 30) & (tint @ colour > 0.995 * strength * np.linalg.norm(colour)))[:, ::-1]


def letter_at(page, view, letter):
    panel, box = page.locator(view).bounding_box(), page.locator(f"{view} .side:text-is('{letter}')").bounding_box()
    return np.array([box["x"] + box["width"] / 2 - panel["x"], box["y"] + box["height"] / 2 - panel["y"]])


def cursor_mm(page):
    return [float(number) for number in re.findall(r"-?\d+\.\d", settled(page).inner_text("#readout"))]


def click(page, view, place):
    page.click(view, position={"x": float(place[0]), "y": float(place[1])})


@pytest.mark.parametrize(
    ("view", "letters"),
    [("#axial", "LA"), ("#coronal", "LS"), ("#sagittal", "AS"), ("#panorama", "L"), ("#scene", "LS")],
)
def test_the_marker_lies_towards_its_sides_and_a_click_finds_it(page, view, letters):
    page.click("button.finding")
    page.fill("#zoom", "1")
    for button in ("#crosshair", "#scene >> text=Front"):
        page.click(button)
    image = picture(page, view)
    marker, middle = np.median(pixels_of(MARKER, image), axis=0), np.add(image.shape[1::-1], (0, 20)) / 2
    for letter in letters:
        towards = letter_at(page, view, letter) - middle
        assert (marker - middle) @ towards / np.linalg.norm(towards) > 10
    if "L" in letters:
        assert letter_at(page, view, "R")[0] < middle[0] < letter_at(page, view, "L")[0]
    if view not in ("#scene", "#panorama"):
        assert image[int(marker[1]), int(marker[0])].min() > 240
    click(page, view, marker + 1)
    assert 0 < np.linalg.norm(np.subtract(cursor_mm(page), MARKER_MM)) < 9
    assert page.inner_text("#readout").startswith(MARKER)


def test_3d_turns_zooms_hides_and_shows_the_near_side(page):
    def marker():
        return pixels_of(MARKER, picture(page, "#scene"))

    page.click("#crosshair")
    page.click("#scene >> text=Right")
    behind_the_skull = len(marker())
    page.click("#scene >> text=Left")
    before = marker()
    assert len(before) > 100 + 2 * behind_the_skull
    page.hover("#scene")
    page.mouse.wheel(0, 120)
    page.mouse.move(500, 200)
    assert len(marker()) < 0.9 * len(before)
    page.mouse.down()
    page.mouse.move(680, 200)
    page.mouse.up()
    assert marker()[:, 0].mean() > before[:, 0].mean() + 30
    assert len(pixels_of("mandible", picture(page, "#scene"))) > 500
    page.uncheck("[aria-label='Show Mandible']")
    assert not len(pixels_of("mandible", picture(page, "#scene")))


def test_slices_scroll_and_the_window_changes(page):
    start = cursor_mm(page)
    page.press("#axial canvas", "PageUp")
    page.hover("#axial")
    page.mouse.wheel(0, 120)
    page.hover("#coronal")
    assert np.subtract(cursor_mm(page), start) == pytest.approx((0, 0, 9), abs=0.11)
    before = picture(page, "#coronal")
    page.fill("#level", "40")
    page.keyboard.press("o")
    after = picture(page, "#coronal")
    assert after.mean() > before.mean() + 20
    assert len(pixels_of("mandible", before)) > 20 > len(pixels_of("mandible", after))


def test_users_text_stays_text_and_volumes_lead_to_their_label(page):
    assert page.locator(".finding").all_inner_texts() == ["Look <here>.", "Nowhere."]
    assert page.inner_text("#corrections") == "Moved <b>each</b> slice."
    assert page.locator("#labels bdi").all_inner_texts()[-2:] == [MARKER, "Absent"]
    page.click("#labels >> text=Lower teeth")
    assert settled(page).inner_text("#readout").startswith("Lower teeth")
