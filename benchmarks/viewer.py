"""What the demo site's first view downloads, and how quickly the server answers a click.

Chromium records the requests. They are then timed one after another with the browser closed, since drawing
in software would take the server's cores. A click's time is the median of 30 repeats.
"""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path

import httpx
from harness import HSS, ROOT, measure, report

sys.path.insert(0, str(ROOT))

from hss_assets_tests.support.browser import chromium
from hss_assets_tests.support.http import serving
from hss_assets_tests.support.site import Site
from hss_assets_tests.viewer.pages import click_middle, drawn, look_down_on, opened

CLICKS = {"a pump": (513047.6, 5402995.0), "a building": (513137.0, 5403025.0)}
_ASKED_ON_A_CLICK = ("/ogc/wfs/", "/api/v1/site/usage")


def record(url: str) -> tuple[list[str], dict[str, list[str]]]:
    """The addresses of the first view, and of each click."""
    asked: list[str] = []
    with chromium() as browser, opened(browser, "about:blank") as page:
        page.on("request", lambda request: asked.append(request.url))
        page.set_viewport_size({"width": 1280, "height": 720})
        page.goto(url)
        page.wait_for_selector("#layers label")
        drawn(page)
        first_view, clicks = sorted({address for address in asked if address.startswith(url)}), {}
        for name, place in CLICKS.items():
            look_down_on(page, *place)
            asked.clear()
            click_middle(page)
            page.wait_for_selector("#energy svg")
            clicks[name] = [address for address in asked if any(p in address for p in _ASKED_ON_A_CLICK)]
    return first_view, clicks


def median_ms(client: httpx.Client, addresses: list[str], rounds: int) -> float:
    times = []
    for _ in range(rounds):
        started = time.perf_counter()
        for address in addresses:
            client.get(address).raise_for_status()
        times.append(1000 * (time.perf_counter() - started))
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=30)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as folder:
        site = Site(Path(folder))
        for command in (["init", "--demo"], ["sync"]):
            measure([*HSS, *command], site.environment)
        with serving(site) as url, httpx.Client(timeout=60) as client:
            first_view, clicks = record(url)
            answers = [client.get(address) for address in first_view]
            times = {name: median_ms(client, addresses, rounds) for name, addresses in clicks.items()}
            bare = median_ms(client, [f"{url}/healthz"], rounds)
    rows: list[tuple[str, str, str, bool | None]] = []
    for name, is_cesium in (("first view, beyond CesiumJS", False), ("CesiumJS", True)):
        own = [answer for answer in answers if ("/cesium-" in answer.url.path) == is_cesium]
        sent, whole = sum(a.num_bytes_downloaded for a in own) / 1e6, sum(len(a.content) for a in own) / 1e6
        result = f"{sent:.2f} MB sent ({whole:.2f} MB unpacked) in {len(own)} requests"
        rows.append((name, result, "", None) if is_cesium else (name, result, "under 3 MB", whole < 3))
    rows += [
        (f"a click on {name}", f"{ms:.0f} ms for {len(clicks[name])} requests", "within 100 ms", ms <= 100)
        for name, ms in times.items()
    ]
    report("The viewer on the demo site", [*rows, ("/healthz, for comparison", f"{bare:.1f} ms", "", None)])


if __name__ == "__main__":
    main()
