"""Headless Chromium, and CesiumJS in it.

`with chromium() as browser` gives a Playwright browser that can reach only 127.0.0.1. `with cesium_view() as
view` shows tilesets in it. Starting takes seconds, so share one in a module-scoped fixture.
"""

import base64
import io
import math
from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler
from pathlib import Path
from urllib.parse import unquote, urlsplit

from PIL import Image

from hss_assets_tests.support import needs
from hss_assets_tests.support.small_server import small_server

_FLAGS = [
    "--use-angle=swiftshader",
    "--enable-unsafe-swiftshader",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    program = needs.program("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program, args=_FLAGS, ignore_default_args=["--disable-back-forward-cache"]
        )
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def cesium_view(width=640, height=480):
    cesium = needs.file(needs.ROOT / "node_modules/cesium/Build/Cesium")
    folders, served = {"cesium": cesium, "page": Path(__file__).parent}, []

    class Handler(SimpleHTTPRequestHandler):
        def translate_path(self, path):
            name, _, rest = unquote(urlsplit(path).path)[1:].partition("/")
            if name.startswith("tiles"):
                served.append(folders[name] / rest)
            return str(folders[name] / rest)

    with small_server(Handler) as server, chromium() as browser:
        page = browser.new_page(viewport={"width": width, "height": height})
        page.goto(f"{server.url}/page/browser.html", timeout=300_000)
        yield CesiumView(page, folders, served)


class CesiumView:
    """Points are ECEF and angles degrees. Every move returns once the tiles in view are drawn."""

    def __init__(self, page, folders, served):
        self.page = page
        self._folders = folders
        self._served = served

    def load(self, folder, **options):
        """Show the tileset in a folder, with `Cesium3DTileset`'s options, from where `zoomTo` would."""
        name = f"tiles{len(self._folders)}"
        self._folders[name] = Path(folder)
        self._served.clear()
        self.page.evaluate("load", [f"/{name}/tileset.json", options])
        self.orbit(0, math.degrees(-0.5), radii=1)

    @property
    def loaded_bytes(self):
        return sum(path.stat().st_size for path in self._served)

    def orbit(self, heading=30, pitch=-30, radii=2.5):
        self.page.evaluate("orbit", [math.radians(heading), math.radians(pitch), radii])

    def look_at(self, point, distance, heading=0, pitch=-30):
        self.page.evaluate("lookAt", [_floats(point), math.radians(heading), math.radians(pitch), distance])

    def pixel_of(self, point):
        return tuple(round(value) for value in self.page.evaluate("pixelOf", _floats(point)))

    def pick(self, point):
        """The properties of the feature that is seen in the direction of a point, or None."""
        return self.page.evaluate("pick", list(self.pixel_of(point)))

    def picture(self):
        return Image.open(io.BytesIO(base64.b64decode(self.page.evaluate("picture()")))).convert("RGB")

    def colour_at(self, point):
        return self.picture().getpixel(self.pixel_of(point))


def _floats(point):
    return [float(value) for value in point]
