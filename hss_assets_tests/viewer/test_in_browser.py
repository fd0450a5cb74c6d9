"""The demo site in Chromium. Drawing in software is slow, so these share one site, browser and map."""

import csv
import re
import socket
import threading

import pytest
import uvicorn
from playwright.sync_api import expect

from hss_assets.server import viewer
from hss_assets.server.app import build_app
from hss_assets_tests.bim.ifc_files import Ifc, box_model
from hss_assets_tests.site.places import lonlat
from hss_assets_tests.support import needs
from hss_assets_tests.support.browser import chromium
from hss_assets_tests.support.demo import write_short_demo
from hss_assets_tests.support.http import serving
from hss_assets_tests.support.site import Site
from hss_assets_tests.support.waiting import until
from hss_assets_tests.viewer.backdrop import IMAGERY_COLOUR, TERRAIN_HEIGHT_M, backdrop
from hss_assets_tests.viewer.pages import (
    click_middle,
    colour_in_middle,
    drawn,
    legend_colour_nearest,
    look_down_on,
    opened,
    sign_in,
    value_of,
)
from hss_assets_tests.viewer.provider import provider

PUMP, FLATS, OFFICE_ROOF = (513047.6, 5402995.0), (513137, 5403025), (513024.5, 5403002)
LAYERS = ["city-germany-lod2", "office", "pump-station"]
MARKUP = "<script>window.ran=1</script><img src=x onerror=window.ran=1>"


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("demo"))
    site.variables["HSS_PUBLISH_INITIAL_ROLES"] = "staff"
    write_short_demo(site.data)
    assert not any(site.sync().values())
    return site


@pytest.fixture(scope="module")
def browser():
    needs.file(viewer.FILES / viewer.CESIUM_FOLDER)
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def url(demo):
    with serving(demo) as url:
        yield url


@pytest.fixture(scope="module")
def page(browser, url):
    with opened(browser, url) as page:
        expect(page.locator("#layers label")).to_have_text(LAYERS)
        yield page


@pytest.fixture(scope="module")
def realm():
    with provider() as realm:
        yield realm


@pytest.fixture(scope="module")
def guarded_url(demo, realm):
    site = Site(demo.data)
    site.variables |= {
        "HSS_SERVER_TOKENS": '{a = {roles = ["staff"]}, b = {roles = ["guest"]}}',
        "HSS_SERVER_TOKENS_A_SECRET": "the-secret-of-the-staff",
        "HSS_SERVER_TOKENS_B_SECRET": "the-secret-of-a-guest",
        "HSS_SERVER_OIDC_ISSUER": realm.url,
        "HSS_SERVER_OIDC_CLIENT_ID": "hss",
    }
    with serving(site) as url:
        yield url


def kwh(demo, query):
    ((total,),) = demo.sql(query)
    return as_shown(total)


def as_shown(total):
    assert total > 0
    return f"{total:,.1f}".removesuffix(".0") + " kWh"


def test_the_demo_builds_with_no_warning(demo):
    assert [text for status in demo.status().values() if status.last for text in status.last.warnings] == []


def test_it_opens_on_the_data_which_stands_on_the_ground(page):
    drawn(page)
    expect(page.locator("#layers")).to_contain_text("Demo block by the hss project")
    layers = page.evaluate("""async () => {
        const [{ Cesium }, { scene, camera }, { state }] = await Promise.all(
            ["cesium", "scene", "state"].map((name) => import(`/viewer/map/${name}.js`)));
        return state.layers.map(({ tileset }) => {
            const { center, radius } = tileset.boundingSphere;
            const middle = Cesium.Cartographic.fromCartesian(center);
            const pixel = scene.cartesianToCanvasCoordinates(center);
            return [pixel.x / scene.canvas.width, pixel.y / scene.canvas.height,
                radius / camera.distanceToBoundingSphere(tileset.boundingSphere), middle.height,
                middle.longitude, middle.latitude];
        });
    }""")
    assert all(0 < x < 1 and 0 < y < 1 and size > 0.03 for x, y, size, *_ in layers)
    # The office is 12.8 m high, and CesiumJS rounds the ground to a few decimetres.
    *_, middle, longitude, latitude = layers[1]
    ground = """async ([x, y]) => {
        const { scene } = await import("/viewer/map/scene.js");
        return scene.globe.getHeight({ longitude: x, latitude: y, height: 0 }) ?? 0;
    }"""
    until(lambda: abs(page.evaluate(ground, [longitude, latitude]) - (middle - 6.4)) < 0.5, "the ground")


def test_a_click_on_a_pump_shows_its_properties_and_the_energy_that_sql_gives(page, demo):
    look_down_on(page, *PUMP)
    click_middle(page)
    expect(page.locator("#details h2")).to_have_text("Pump P-102")
    expect(value_of(page, "GlobalId")).to_have_text("0h3F5mZBrOCvJHB5kbuHxQ")
    expect(value_of(page, "Tag")).to_have_text("P-102")
    used = "SELECT sum(energy_kwh) FROM usage_hourly WHERE meter_id = 'P-102'"
    expect(value_of(page, "Electricity imported")).to_have_text(kwh(demo, used))
    page.locator("#energy").get_by_label("Period").select_option("Last 7 days")
    last_week = f"{used} AND period_start >= '2025-04-24'"
    expect(value_of(page, "Electricity imported")).to_have_text(kwh(demo, last_week))
    expect(page).to_have_url(re.compile(r"view=9\.17.*layer=pump-station&feature=\d+&from=2025-04-24"))


def test_a_click_on_a_building_shows_its_figures_and_the_energy_that_sql_gives(page, demo):
    look_down_on(page, *FLATS)
    click_middle(page)
    # 11 m by 24 m by 11.8 m, in four storeys.
    figures = page.locator(".key-figures")
    for text in ("Footprint264 m²", "Floor area1,056 m²", "Volume3,115.2 m³", "Apartment block (AB)"):
        expect(figures).to_contain_text(text)
    used = "SELECT sum({}) FROM building_energy WHERE object_id = 'DEMO_north_06'"
    expect(value_of(page, "Electricity imported")).to_have_text(kwh(demo, used.format("energy_kwh")))
    expect(value_of(page, "Imported per floor area")).to_have_text(
        kwh(demo, used.format("kwh_per_m2")) + "/m²"
    )


def test_search_by_keyboard_selects_and_flies_there(page):
    look_down_on(page, *FLATS)
    page.locator("#map").press("/")
    page.keyboard.type("ahu-1")
    expect(page.locator("#hits [role=option]")).to_contain_text("Tag: AHU-1")
    page.keyboard.press("Enter")
    expect(page.locator("#details h2")).to_have_text("Air handling unit")
    place = """async () => (await import("/viewer/map/camera.js")).currentView().slice(0, 2).map(Number)"""
    # Facing north, the camera stops south of the unit. A thousandth of a degree is about 100 m.
    near = pytest.approx(lonlat(513025, 5402980), abs=0.0004)
    until(lambda: tuple(page.evaluate(place)) == near, "the flight")
    page.keyboard.press("Escape")
    expect(page.locator("#details")).to_be_hidden()


@pytest.mark.parametrize(
    ("colouring", "place", "first_entry", "entry"),
    [
        ("Class", OFFICE_ROOF, "Building", "IfcRoof"),
        ("TABULA type", FLATS, "Apartment block", "Apartment block (AB)"),
        ("Height", FLATS, "Under 5 m", "10 to 15 m"),
        ("Height", OFFICE_ROOF, "Under 5 m", "10 to 15 m"),
    ],
)
def test_the_map_takes_the_colours_of_the_legend(page, colouring, place, first_entry, entry):
    look_down_on(page, *place)
    page.get_by_label("Colour by").select_option(colouring)
    expect(page.locator(".legend li").first).to_contain_text(first_entry)
    assert legend_colour_nearest(page, colour_in_middle(page)) == entry


def test_a_buildings_colour_by_energy_is_the_range_that_holds_what_sql_gives(page, demo):
    look_down_on(page, *FLATS)
    page.get_by_label("Colour by").select_option("Energy")
    expect(page.locator(".legend li").first).to_contain_text("kWh")
    entry = legend_colour_nearest(page, colour_in_middle(page))
    low = float(re.fullmatch(r"([\d,]+) kWh or more", entry)[1].replace(",", ""))
    ((used,),) = demo.sql("SELECT sum(energy_kwh) FROM building_energy WHERE object_id = 'DEMO_north_06'")
    assert low <= used
    garage = (513119.5, 5403016)
    look_down_on(page, *garage)
    page.get_by_label("Colour by").select_option("Energy")
    expect(page.locator(".legend li").first).to_contain_text("kWh")
    assert legend_colour_nearest(page, colour_in_middle(page)) == "No figure"


def test_hiding_a_class_or_isolating_a_storey_uncovers_what_is_below(page):
    look_down_on(page, *OFFICE_ROOF)
    page.get_by_text("Classes").click()
    page.get_by_label("IfcRoof", exact=True).uncheck()
    drawn(page)
    click_middle(page)
    expect(page.locator("#details h2")).to_have_text("Second floor slab")
    page.keyboard.press("Escape")
    page.get_by_text("Storeys", exact=True).click()
    page.get_by_label("Only First floor").click()
    drawn(page)
    page.locator("#map").press("Enter")
    expect(page.locator("#details h2")).to_have_text("First floor slab")
    expect(page).to_have_url(re.compile("hide-class=IfcRoof&only-storey=First"))


def test_a_dropped_model_and_its_next_version_arrive_and_markup_stays_text(page, demo):
    look_down_on(page, *FLATS)
    model = box_model().replace("IFCINTEGER(0)", f"IFCLABEL('{MARKUP}')").replace("'Wall 0'", f"'{MARKUP}'")
    demo.write("inbox/<i>annex/annex.ifc", model)
    expect(page.locator("button.status")).to_have_text("1 waiting")
    demo.sync("bim", "publish")
    expect(page.locator("#layers label").first).to_have_text("<i>annex")
    page.get_by_role("combobox", name="Search").fill("onerror")
    page.locator("#hits").get_by_text(MARKUP).click()
    expect(page.locator("#details h2")).to_have_text(MARKUP)
    expect(value_of(page, "Number")).to_have_text(MARKUP)
    assert page.evaluate("window.ran") is None
    assert page.locator("body img, body script, body i").count() == 0

    demo.write("inbox/<i>annex/annex.ifc", box_model())
    demo.sync("bim", "publish")
    expect(page.locator("#details h2")).to_have_text("Wall 0")


def test_the_usage_page_charts_by_a_dimension_and_exports_it(browser, url, demo):
    with opened(browser, f"{url}/usage") as page:
        page.locator("select[name=by]").select_option("Purpose")
        used = "SELECT sum({}) FROM usage_hourly WHERE carrier = 'electricity' AND direction = 'import'"
        pumping = kwh(demo, used.format("energy_kwh") + " AND purpose = 'pumping'")
        expect(value_of(page, "pumping")).to_have_text(pumping)
        expect(value_of(page, "Whole site")).to_have_text(kwh(demo, used.format("counted_kwh")))
        expect(page.locator(".chart .line")).to_have_count(5)
        with page.expect_download() as download:
            page.get_by_text("Export CSV").click()
        rows = csv.DictReader(download.value.path().read_text().splitlines())
        days = [float(row["energy_kwh"]) for row in rows if row["purpose"] == "pumping"]
    assert (len(days), as_shown(sum(days))) == (30, pumping)


def test_a_caller_without_the_role_sees_nothing_and_one_with_it_sends_the_token(browser, guarded_url):
    with opened(browser, guarded_url) as page:
        asked = []
        page.on("response", lambda r: re.search("/files/|/ogc/", r.url) and asked.append((r.url, r.status)))
        sign_in(page, "not-a-known-token")
        expect(page.get_by_role("dialog")).to_contain_text("The token is not valid")
        sign_in(page, "the-secret-of-a-guest")
        expect(page.locator("#message")).to_contain_text("No Publication is open to your roles.")
        assert (asked, page.locator("#layers label").count()) == ([], 0)
        expect(page.locator("button.status")).to_be_hidden()

        page.get_by_text("Sign out").click()
        sign_in(page, "the-secret-of-the-staff")
        expect(page.locator("#layers")).to_contain_text("pump-station")
        look_down_on(page, *PUMP)
        click_middle(page)
        expect(value_of(page, "Tag")).to_have_text("P-102")
        # The staff are not readers of usage.
        expect(page.locator("#energy")).to_be_hidden()
    assert {status for _, status in asked} == {200}
    assert any(url.endswith(".glb") for url, _ in asked)


def test_signing_in_with_the_provider_returns_to_the_same_view_and_renews_the_token(
    browser, guarded_url, realm
):
    with opened(browser, f"{guarded_url}/usage#by=meter") as page:
        page.get_by_text("Sign in with your account").click()
        expect(value_of(page, "P-101")).to_contain_text("kWh")
        assert page.url == f"{guarded_url}/usage#by=meter"
    assert realm.grants == ["authorization_code", "refresh_token"]


def test_an_empty_site_says_where_to_drop_files_and_what_becomes_of_them(browser, site):
    with serving(site) as url, opened(browser, url) as page:
        message = page.locator("#message")
        expect(message).to_contain_text(f"{site.data}/inbox/<group>/")
        site.write("inbox/hall/hall.ifc", "not a model")
        expect(message).to_contain_text("The site is being built")
        site.sync("bim")
        message.get_by_text("See why").click()
        expect(page.locator("#status").get_by_text("hall.ifc").first).to_be_visible()


def test_groups_with_no_position_say_so_and_do_not_draw_the_home_view(browser, site):
    ifc = Ifc()
    ifc.element([ifc.box()])
    for name, text in (("a", ifc.text()), ("b", ifc.text()), ("hall", box_model())):
        site.write(f"inbox/{name}/a.ifc", text)
    assert not any(site.sync("bim", "publish").values())
    with serving(site) as url, opened(browser, url) as page:
        expect(page.locator("#layers li", has_text="Position unknown").locator("label")).to_have_text(
            ["a", "b"]
        )
        view = page.evaluate("""async () => (await import("/viewer/map/camera.js")).currentView()""")
    assert list(map(float, view[:2])) == pytest.approx(lonlat(513000, 5403000), abs=0.001)


def test_cesium_imagery_and_terrain_can_come_from_another_host(browser, demo, monkeypatch):
    with backdrop() as other, socket.create_server(("127.0.0.1", 0)) as bound:
        monkeypatch.setattr(viewer, "CESIUM_FOLDER", "absent")
        monkeypatch.setattr(viewer, "CESIUM_CDN", f"{other.url}/cesium/Build/Cesium/")
        monkeypatch.setenv("HSS_VIEWER_IMAGERY_URL", other.url + "/imagery/{z}/{x}/{y}.png")
        monkeypatch.setenv("HSS_VIEWER_IMAGERY_CREDIT", MARKUP)
        monkeypatch.setenv("HSS_VIEWER_TERRAIN_URL", f"{other.url}/terrain")
        server = uvicorn.Server(uvicorn.Config(build_app(demo.settings), log_config=None, ws="none"))
        (thread := threading.Thread(target=server.run, args=([bound],))).start()
        try:
            with opened(browser, f"http://127.0.0.1:{bound.getsockname()[1]}/#view=9,48,2e6,0,-90") as page:
                expect(page.locator(".cesium-widget-credits")).to_contain_text(MARKUP)
                until(lambda: colour_in_middle(page) == pytest.approx(IMAGERY_COLOUR, abs=3), "the imagery")
                height = page.evaluate("""async () => {
                    const { Cesium } = await import("/viewer/map/cesium.js");
                    const { scene } = await import("/viewer/map/scene.js");
                    const places = [Cesium.Cartographic.fromDegrees(9.18, 48.78)];
                    return (await Cesium.sampleTerrain(scene.terrainProvider, 12, places))[0].height;
                }""")
        finally:
            server.should_exit = True
            thread.join()
    assert height == pytest.approx(TERRAIN_HEIGHT_M)
    assert "/cesium/Build/Cesium/index.js" in other.asked
