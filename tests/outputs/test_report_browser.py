"""The review page in Chromium, used as a person would and judged by its pixels."""

import io
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from geometry import reordered, turned
from outputs.dentate import dentate
from PIL import Image
from scipy import ndimage
from tube_jaws import CONDYLES_MM, GRID, ball, scan_of, segmentation, sound_labels

from jawseg.anatomy import JAWS, describe
from jawseg.outputs import Result
from jawseg.outputs.estimates import ESTIMATED_COLOUR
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
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on the PATH")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with playwright.sync_playwright() as driver:
        opened = driver.chromium.launch(executable_path=chromium, args=["--enable-unsafe-swiftshader", *quiet])
        yield opened
        opened.close()


def shown(browser, folder, result, **device):
    """The page, which must make no request and raise no error."""
    path, events = folder / "report.html", []
    path.write_text(render(Result(result).content()), encoding="utf-8", newline="\r\n")
    page = browser.new_page(**({"viewport": {"width": 1200, "height": 760}} | device))
    page.set_default_timeout(120_000)  # WebGL runs in software.
    page.on("request", lambda request: re.match("blob:|data:", request.url) or events.append(request.url))
    page.on("pageerror", lambda error: events.append(error))
    page.on("console", lambda message: message.type == "error" and events.append(message.text))
    page.goto(path.as_uri())
    page.wait_for_selector("#axial")
    yield page
    page.close()
    assert events == [path.as_uri()]


@pytest.fixture(scope="module")
def marked(browser, tmp_path_factory):
    yield from shown(browser, tmp_path_factory.mktemp("page"), phantom())


@pytest.fixture(scope="module")
def with_teeth(browser, tmp_path_factory):
    findings = [Finding("a", "Here.", CONDYLES_MM[side]) for side in ("right", "right", "left")]
    yield from shown(browser, tmp_path_factory.mktemp("page"), replace(dentate(), findings=tuple(findings)))


@pytest.fixture(scope="module")
def phone(browser, tmp_path_factory):
    device = {"viewport": {"width": 390, "height": 700}, "is_mobile": True, "has_touch": True}
    yield from shown(browser, tmp_path_factory.mktemp("page"), replace(dentate(), corrected=True), **device)


@pytest.fixture
def page(marked):
    marked.click("#reset")
    return marked


@pytest.fixture
def dental(with_teeth):
    with_teeth.click("#reset")
    return with_teeth


def settled(page):
    page.wait_for_selector("body[aria-busy=false]")
    return page


def picture(page, view):
    """Without the bottom edge, where the slider is."""
    png = settled(page).screenshot(clip=page.locator(view).bounding_box())
    return np.asarray(Image.open(io.BytesIO(png)).convert("RGB"), float)[:-20]


def pixels_of(name, image):
    """The `(x, y)` of the pixels in a label's colour, however they are lit."""
    colour = ESTIMATED_COLOUR if name == "estimated" else describe(name, 0).colour
    colour = np.subtract(colour, np.mean(colour))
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
    if view != "#scene":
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


def readout(page):
    return settled(page).inner_text("#readout")


def test_the_chart_leads_to_each_tooth_and_a_click_on_a_tooth_finds_it_in_the_chart(dental):
    for number in 16, 21, 34, 46:
        dental.click(f"[data-tooth='{number}']")
        assert readout(dental).startswith(f"Tooth {number}")
    assert "first molar" in dental.inner_text("#tooth")
    for _ in range(14):
        dental.press("#panorama canvas", "ArrowUp")
    assert readout(dental).startswith("Tooth 16")
    assert dental.inner_text("#chart [aria-current=true]") == "16"
    for _ in range(9):
        dental.press("#panorama canvas", "ArrowRight")
    assert readout(dental).startswith("Tooth 15")


def test_an_estimated_stretch_looks_different_in_every_view(dental):
    dental.uncheck("[aria-label='Show Maxilla']")  # Its colour is a pale amber.
    for side, is_estimated in ("Right", True), ("Left", False):
        dental.click(f"#canals >> text={side}")
        assert ("estimated" in readout(dental)) == is_estimated
        assert readout(dental).startswith("Mandibular canal")
        dental.click("#crosshair")
        coronal = picture(dental, "#coronal")
        assert (len(pixels_of("estimated", coronal)) > 10) == is_estimated
        assert (len(pixels_of("mandibular_canal", coronal)) > 10) != is_estimated
        # Through the bone, the hues are mixed with its blue.
        red, green, blue = np.moveaxis(picture(dental, "#scene"), -1, 0)
        assert ((red - green > 50) & (blue > green)).sum() > 100
        assert (((green - blue > 35) & (red > green + 15) & (red < green + 45)).sum() > 60) == is_estimated
    panorama = picture(dental, "#panorama")
    below_teeth = panorama[len(panorama) * 3 // 4 :]
    assert pixels_of("estimated", below_teeth)[:, 0].max() < panorama.shape[1] / 2
    assert pixels_of("mandibular_canal", below_teeth)[:, 0].max() > panorama.shape[1] / 2


def test_a_finding_turns_the_model_to_it_and_shows_its_structure(dental):
    dental.uncheck("[aria-label='Show Mandible']")
    for number, front in (0, "right"), (2, "left"):
        dental.locator(".finding").nth(number).click()
        assert settled(dental).is_checked("[aria-label='Show Mandible']")
        middle = dental.locator("#scene").bounding_box()["width"] / 2
        assert ("right" if letter_at(dental, "#scene", "A")[0] > middle else "left") == front


def test_pins_do_not_cover_each_other_and_one_behind_bone_is_hollow(dental):
    def solid_badges():
        is_amber = np.abs(picture(dental, "#scene") - ESTIMATED_COLOUR).max(axis=2) < 6
        return np.count_nonzero(np.bincount(ndimage.label(is_amber)[0].ravel())[1:] > 70)

    dental.click("#scene >> text=Right")
    assert solid_badges() == 2
    dental.click("#scene >> text=Left")
    assert solid_badges() == 1


def test_keys_turn_the_model_and_tab_skips_what_is_covered(dental):
    dental.click("#scene >> text=Front")
    for _ in range(9):
        dental.press("#scene canvas", "ArrowRight")
    assert letter_at(settled(dental), "#scene", "A")[0] > dental.locator("#scene").bounding_box()["width"] / 2
    dental.click("#axial .enlarge")
    reached = set()
    for _ in range(6):
        dental.keyboard.press("Tab")
        reached.add(dental.evaluate("document.activeElement.closest('figure, #chart')?.id"))
    dental.keyboard.press("Escape")
    assert reached == {"axial", None}
    assert not dental.locator("[inert]").count()


def test_paper_has_each_picture_whole_and_unstretched_and_the_warning(dental):
    dental.click("#axial .enlarge")
    dental.evaluate("""addEventListener("beforeprint", () => {
        const bytes = (canvas) => canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
        window.printed = [...document.querySelectorAll("canvas")].map((canvas) => ({
            stretch: canvas.width / canvas.height / (canvas.clientWidth / canvas.clientHeight),
            ink: bytes(canvas).filter(Boolean).length / (4 * canvas.width * canvas.height),
        }));
        window.sheet = document.body.innerText;
    })""")
    pdf = dental.pdf(format="A4")
    printed = dental.evaluate("printed")
    assert len(printed) == 11
    assert all(one["stretch"] == pytest.approx(1, abs=0.01) and one["ink"] > 0.1 for one in printed)
    assert "not a medical device" in dental.evaluate("sheet")
    assert len(re.findall(rb"/Type /Page\b", pdf)) == 2
    assert dental.is_visible("#reset")


def touch(page, view, *fingers):
    """Each finger goes from one place to another, in pixels from the middle of the view."""
    view.evaluate("panel => panel.scrollIntoView({ block: 'center' })")
    box, session = view.bounding_box(), page.context.new_cdp_session(page)
    middle = np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])
    for step, places in enumerate(np.linspace(*np.swapaxes(fingers, 0, 1), 6) + middle):
        points = [{"x": x, "y": y, "id": finger} for finger, (x, y) in enumerate(places.tolist())]
        session.send("Input.dispatchTouchEvent", {"type": "touchMove" if step else "touchStart", "touchPoints": points})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    settled(page)


def test_fingers_step_zoom_and_scroll(phone):
    axial, close_up = phone.locator("#axial"), phone.locator("#close-ups figure").first
    touch(phone, close_up, [(-30, 0), (30, 0)])
    assert "+" in close_up.locator("figcaption").inner_text()
    touch(phone, axial, [(-30, 0), (-60, 0)], [(30, 0), (60, 0)])
    assert float(phone.input_value("#zoom")) == pytest.approx(2, abs=0.2)
    before, top = phone.text_content("#readout"), axial.bounding_box()["y"]
    touch(phone, axial, [(0, 60), (0, -60)])
    assert axial.bounding_box()["y"] < top - 50
    assert phone.text_content("#readout") == before


def test_a_phone_shows_the_whole_width_and_can_close_an_enlarged_view(phone):
    assert phone.evaluate("document.documentElement.scrollWidth") == 390
    for is_enlarged in True, False:
        phone.tap("#coronal .enlarge")
        assert (phone.locator("#coronal").bounding_box()["height"] > 600) == is_enlarged
