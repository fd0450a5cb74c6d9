"""The viewer in a browser, driven as a person would."""

import csv
import io
import re
from contextlib import contextmanager

from PIL import Image
from playwright.sync_api import expect

from hss_assets_tests.site.places import lonlat
from hss_assets_tests.support.waiting import until

PATIENCE_MS = 180_000
expect.set_options(timeout=PATIENCE_MS)


@contextmanager
def opened(browser, url):
    """A page of its own, which may raise no error and ask no other host for anything."""
    context = browser.new_context(
        viewport={"width": 910, "height": 400}, locale="en-GB", reduced_motion="reduce"
    )
    context.set_default_timeout(PATIENCE_MS)
    page, faults = context.new_page(), []
    page.on("pageerror", lambda error: faults.append(error.stack))
    own = re.compile(r"(blob:)?http://127\.0\.0\.1:|data:")
    context.on("request", lambda request: own.match(request.url) or faults.append(request.url))
    try:
        page.goto(url)
        yield page
    finally:
        context.close()
    assert faults == []


def drawn(page):
    page.evaluate("""async () => {
        const { scene } = await import("/viewer/map/scene.js");
        scene.requestRender();
        await new Promise((resolve) => {
            const stop = scene.postRender.addEventListener(() => resolve(stop()));
        });
    }""")
    expect(page.locator("#map")).to_have_attribute("aria-busy", "false")


def look_down_on(page, easting, northing, more=""):
    """Through the address bar, which also clears the selection, the colouring and the filters."""
    longitude, latitude = lonlat(easting, northing)
    page.evaluate(
        """(hash) => new Promise((resolve) => {
            history.replaceState(null, "", location.pathname);
            addEventListener("hashchange", () => resolve(), { once: true });
            location.hash = hash;
        })""",
        f"view={longitude},{latitude},330,0,-90{more}",
    )
    drawn(page)


def click_middle(page):
    """Again while it hits nothing, since CesiumJS may call a tileset loaded before it has drawn it."""
    box = page.locator("#map").bounding_box()

    def selects():
        page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        drawn(page)
        return page.locator("#details").is_visible()

    until(selects, "a click to select something", seconds=60, pause=1)


def colour_in_middle(page):
    box = page.locator("#map").bounding_box()
    return colour_at(page, box["width"] / 2, box["height"] / 2)


def downloaded(page, button):
    """The rows of the CSV file that it gives."""
    with page.expect_download() as download:
        button.click()
    return list(csv.DictReader(download.value.path().read_text().splitlines()))


def colour_at(page, x, y):
    # With the focus, the map has a cross there.
    page.locator("#map").blur()
    drawn(page)
    box = page.locator("#map").bounding_box()
    pixel = {"x": box["x"] + x, "y": box["y"] + y, "width": 1, "height": 1}
    return Image.open(io.BytesIO(page.screenshot(clip=pixel))).convert("RGB").getpixel((0, 0))


def legend_colour_nearest(page, colour):
    """The legend's entry that a reader would match to a colour on the map."""
    entries = page.locator(".legend li").evaluate_all(
        "items => items.map((item) => [item.textContent, item.firstChild.style.backgroundColor])"
    )
    colours = {text: list(map(int, re.findall(r"\d+", css))) for text, css in entries}
    return min(
        colours, key=lambda text: sum((a - b) ** 2 for a, b in zip(colours[text], colour, strict=True))
    )


def value_of(page, name):
    """The cell beside a row's heading."""
    return page.locator("tr", has=page.get_by_role("rowheader", name=name, exact=True)).locator("td").first


def sign_in(page, token):
    page.get_by_label("Access token").fill(token)
    page.keyboard.press("Enter")
