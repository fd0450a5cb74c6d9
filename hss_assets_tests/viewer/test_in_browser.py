"""The demo site in Chromium. Drawing in software is slow, so these share one site, browser and map."""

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
    colour_at,
    colour_in_middle,
    downloaded,
    drawn,
    legend_colour_nearest,
    look_down_on,
    opened,
    sign_in,
    value_of,
)
from hss_assets_tests.viewer.provider import provider

PUMP, FLATS, OFFICE_ROOF = (513047.6, 5402995.0), (513137, 5403025), (513024.5, 5403002)
KITCHEN, HEAT_PUMP = (513008.2, 5403009.5), (513021.8, 5403013.25)
SELECTED_AT = """async (largest) => {
    const [{ scene, camera }, { state }] = await Promise.all(
        ["scene", "state"].map((name) => import(`/viewer/map/${name}.js`)));
    const sphere = state.selectedSphere;
    if (!(sphere?.radius < largest && camera.distanceToBoundingSphere(sphere) < 15)) return null;
    const { x, y } = scene.cartesianToCanvasCoordinates(sphere.center);
    return [x, y];
}"""
PICKED_ALPHA = """async ([x, y]) => (await import("/viewer/map/scene.js")).scene.pick({ x, y }).color.alpha"""
PIXEL_OVER_FLOOR = """async ([longitude, latitude, metres]) => {
    const [{ Cesium }, { scene }, { layerOf }, { heightsOf }] = await Promise.all(
        ["cesium", "scene", "state", "extent"].map((name) => import(`/viewer/map/${name}.js`)));
    const height = heightsOf(layerOf("office").tileset).bottom + metres;
    const point = Cesium.Cartesian3.fromDegrees(longitude, latitude, height);
    const { x, y } = scene.cartesianToCanvasCoordinates(point);
    return [x, y];
}"""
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
        "HSS_SERVER_TOKENS": '{a.roles = ["staff"], b.roles = ["guest"], c.roles = ["hss-reader"]}',
        "HSS_SERVER_TOKENS_C_SECRET": "the-secret-of-a-reader",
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
    expect(page).to_have_url(re.compile("hide-class=IfcRoof&only-storey=First"))
    look_down_on(page, *OFFICE_ROOF, kept(page))
    page.locator("#map").press("Enter")
    expect(page.locator("#details h2")).to_have_text("First floor slab")
    look_down_on(page, *FLATS, "&only-storey=First floor @ office")
    click_middle(page)
    expect(page.locator(".key-figures")).to_contain_text("Footprint264 m²")
    page.locator("#details").get_by_text("General", exact=True).click()
    expect(value_of(page, "ground_height")).to_contain_text(" m")


def kept(page):
    """What the address says beside the view."""
    return "&" + page.url.partition("&")[2]


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def open_in_tree(page, *names):
    for name in names:
        if button(page, f"Open {name}").get_attribute("aria-expanded") == "false":
            button(page, f"Open {name}").click()


def name_in_middle(page):
    page.keyboard.press("Escape")
    drawn(page)
    click_middle(page)
    return page.locator("#details h2")


def test_the_tree_hides_and_isolates_and_the_link_and_the_table_follow(page, demo):
    look_down_on(page, *OFFICE_ROOF)
    open_in_tree(page, "office", "Office")
    page.get_by_label("Show Roof", exact=True).uncheck()
    expect(page).to_have_url(re.compile("hide="))
    expect(name_in_middle(page)).to_have_text("Second floor slab")
    button(page, "Isolate First floor").click()
    rows = downloaded(page, button(page, "CSV of what is shown of office"))
    on_level = demo.sql("SELECT global_id FROM objects WHERE level = 'First floor' ORDER BY 1")
    assert sorted((row["global_id"],) for row in rows) == on_level
    expect(page).to_have_url(re.compile("only="))
    look_down_on(page, *OFFICE_ROOF, kept(page))
    expect(name_in_middle(page)).to_have_text("First floor slab")
    for tree, node in (("class", "IfcOutlet"), ("system", "Heating"), ("file", "office.ifc")):
        page.get_by_label("Explore").select_option(tree)
        open_in_tree(page, "office")
        expect(button(page, f"Zoom to {node}")).to_be_visible()
    with page.expect_download() as download:
        button(page, "Archive of office").click()
    assert download.value.path().read_bytes() == (demo.data / "outbox/office.zip").read_bytes()


def test_a_plan_shows_rooms_in_the_legends_colours_and_a_click_gives_area_contents_and_energy(page, demo):
    look_down_on(page, *OFFICE_ROOF)
    open_in_tree(page, "office", "Office")
    button(page, "Plan of Ground floor").click()
    expect(page.locator("#rooms .legend")).to_contain_text("Plant room")
    expect(page).to_have_url(re.compile("plan=.*rooms=name"))
    look_down_on(page, *KITCHEN, kept(page))
    assert legend_colour_nearest(page, colour_in_middle(page)) == "Kitchen"
    page.get_by_label("Rooms").select_option(label="PubliclyAccessible")
    expect(page.locator("#rooms .legend li")).to_have_count(2)
    expect(name_in_middle(page)).to_have_text("0.05 Kitchen")
    expect(page.locator(".key-figures")).to_contain_text("Area36 m²")
    expect(page.locator("#contents")).to_contain_text("Radiator 1")
    per_area = kwh(demo, "SELECT sum(kwh_per_m2) FROM room_energy WHERE name = '0.05'")
    expect(value_of(page, "Imported per floor area")).to_have_text(f"{per_area}/m²")


def test_a_search_hit_is_seen_in_its_solid_building_and_a_click_lights_up_its_system(page):
    look_down_on(page, *FLATS)
    page.get_by_role("combobox", name="Search").fill("2 radiator")
    page.keyboard.press("Enter")
    expect(page.locator("#details h2")).to_have_text("Radiator 2")
    # It hangs on the far wall, 0.6 m above the ground, and the camera frames it and not the building.
    until(lambda: page.evaluate(SELECTED_AT, 1.5), "the flight")
    x, y = page.evaluate(SELECTED_AT, 1.5)
    red, green, blue = colour_at(page, x, y)
    assert red > 2 * green and blue > green
    box = page.locator("#map").bounding_box()
    assert page.evaluate(PICKED_ALPHA, [x, y - 100]) == 1
    page.mouse.click(box["x"] + x, box["y"] + y)
    expect(page.locator("#lit-card")).to_contain_text("Heating")
    expect(value_of(page, "Electricity imported")).to_contain_text("kWh")
    rows = downloaded(page, button(page, "CSV of Heating"))
    assert {"Heat pump", "Heating pipe 1", "Radiator 3"} <= {row["name"] for row in rows}
    look_down_on(page, *HEAT_PUMP, "&lit=" + page.url.partition("&lit=")[2])
    red, green, blue = colour_in_middle(page)
    assert red > green > blue + 20


def test_a_section_uncovers_a_floor_and_a_distance_is_measured_on_it(page):
    look_down_on(page, *OFFICE_ROOF)
    button(page, "Cut a section").click()
    page.get_by_label("Position of the section").fill("5")
    expect(name_in_middle(page)).to_have_text("First floor slab")
    look_down_on(page, 513019.5, 5403008, "&section=office&cut=5")
    button(page, "Measure a distance").click()
    box = page.locator("#map").bounding_box()
    for easting in (513016, 513023):
        x, y = page.evaluate(PIXEL_OVER_FLOOR, [*lonlat(easting, OFFICE_ROOF[1]), 3.8])
        page.mouse.click(box["x"] + x, box["y"] + y)
        drawn(page)
    length = float(page.locator("#measure-card strong").text_content().removesuffix(" m"))
    assert length == pytest.approx(7, abs=0.15)
    expect(page).to_have_url(re.compile("section=office&cut=5&measure="))


def test_the_panel_never_covers_what_was_just_picked(page):
    look_down_on(page, *OFFICE_ROOF)
    box = page.locator("#map").bounding_box()
    x, y = page.evaluate(PIXEL_OVER_FLOOR, [*lonlat(*OFFICE_ROOF), 11])
    page.mouse.click(box["x"] + x + 20, box["y"] + y)
    expect(page.locator("#details")).to_be_visible()
    drawn(page)
    x, _ = page.evaluate(PIXEL_OVER_FLOOR, [*lonlat(*OFFICE_ROOF), 11])
    assert 0 < x + 20 < page.locator("#details").bounding_box()["x"] - box["x"]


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
        expect(page.locator(".chart .line")).to_have_count(7)
        rows = downloaded(page, page.get_by_text("Export CSV"))
        shown = page.locator("#answer table :is(tbody, tfoot) tr").evaluate_all(
            "rows => rows.map((row) => [row.cells[0].textContent, row.cells[1].textContent])"
        )
        assert [[row["purpose"], as_shown(float(row["energy_kwh"]))] for row in rows] == shown
        *parts, total = (float(row["counted_kwh"]) for row in rows)
        assert sum(parts) == pytest.approx(total)

        page.route("**/*format=csv*", lambda route: route.abort(), times=1)
        page.get_by_text("Figures per day").click()
        rows = downloaded(page, page.locator("#exports").get_by_text("Try again"))
        days = [float(row["energy_kwh"]) for row in rows if row["purpose"] == "pumping"]
        assert (len(days), as_shown(sum(days))) == (30, pumping)

        page.get_by_label("First day").fill("2025-05-10")
        expect(page.locator("#answer")).to_have_text(re.compile("^The last day is before the first"))


@pytest.mark.long
def test_the_usage_page_follows_an_import_and_shows_what_a_month_lacks(browser, site):
    def deliver(month, days):
        rows = [f"p,m,e,2025-{month:02}-{day:02}T00:00Z,86400000,10\n" for day in range(1, days + 1)]
        site.write(
            f"measurements/m/{month}.csv",
            "providerId,meterId,eventId,startAt,duration,measurement.kwh\n" + "".join(rows),
        )

    deliver(3, 31)
    site.sync("measurements")
    with serving(site) as url, opened(browser, f"{url}/usage#step=month") as page:
        expect(value_of(page, "Whole site")).to_have_text("310 kWh")
        for month, days in ((4, 15), (5, 31)):
            deliver(month, days)
        expect(page.locator("#pending")).to_contain_text("not final")
        site.sync("measurements")
        expect(page.locator("#pending")).to_be_hidden()
        assert value_of(page, "Whole site").text_content() == "770 kWh"
        # 77 of 92 days.
        expect(page.locator(".totals")).to_contain_text("readings cover 84 %")
        expect(page.locator(".chart .coverage")).to_have_text(["50 %"])
        expect(page.locator("#answer tr", has_text="Apr 2025").locator("td").last).to_have_text("50 %")
        page.get_by_label("Last day").fill("2025-06-30")
        expect(page.locator("#answer tr", has_text="Jun 2025").locator("td").last).to_have_text("0 %")
        expect(page.locator("#answer")).to_contain_text("m (p) has 63 %")


@pytest.mark.long
def test_nothing_is_left_to_see_after_signing_out_or_once_the_token_is_refused(browser, guarded_url):
    with opened(browser, f"{guarded_url}/usage") as page:
        sign_in(page, "the-secret-of-a-reader")
        expect(page.locator(".totals")).to_contain_text("kWh")
        page.evaluate(
            "addEventListener('pageshow', (event) => (sessionStorage.kept = event.persisted), true)"
        )
        page.goto(f"{guarded_url}/usage?again")
        page.evaluate("history.back()")
        page.wait_for_url(f"{guarded_url}/usage", wait_until="commit")
        expect(page.locator(".totals")).to_be_visible()
        assert page.evaluate("sessionStorage.kept") == "true", "the browser has no back/forward cache"

        page.goto(f"{guarded_url}/healthz")
        other_tab = page.context.new_page()
        other_tab.goto(f"{guarded_url}/usage")
        sign_in(other_tab, "the-secret-of-a-reader")
        other_tab.get_by_text("Sign out").click()
        other_tab.close()
        page.evaluate("history.back()")
        sign_in(page, "the-secret-of-a-reader")
        expect(page.locator(".totals")).to_be_visible()

        page.goto(f"{guarded_url}/usage?again")
        page.get_by_text("Sign out").click()
        expect(page.get_by_role("dialog")).to_be_visible()
        page.evaluate("history.back()")
        page.wait_for_url(f"{guarded_url}/usage", wait_until="commit")
        expect(page.get_by_role("dialog")).to_be_visible()
        assert "kWh" not in page.content()

        sign_in(page, "the-secret-of-a-reader")
        expect(page.locator(".totals")).to_contain_text("kWh")
        page.route("**/api/**", lambda route: route.continue_(headers={"Authorization": "Bearer expired"}))
        expect(page.get_by_role("dialog")).to_contain_text("Your session has ended")
        assert "kWh" not in page.content()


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


@pytest.mark.long
def test_an_empty_site_says_where_to_drop_files_and_what_becomes_of_them(browser, site):
    with serving(site) as url, opened(browser, url) as page:
        message = page.locator("#message")
        expect(message).to_contain_text(f"{site.data}/inbox/<group>/")
        site.write("inbox/hall/hall.ifc", "not a model")
        expect(message).to_contain_text("The site is being built")
        site.sync("bim")
        message.get_by_text("See why").click()
        expect(page.locator("#status").get_by_text("hall.ifc").first).to_be_visible()
        site.write("inbox/hall/hall.ifc", box_model())
        site.sync("bim")
        assert site.hss("withdraw", "bim", "hall", "--yes").returncode == 0
        site.write("inbox/stray.ifc", box_model())
        expect(page.locator("button.status")).to_have_text("1 withdrawn, 1 file not read")
        expect(page.locator("#status")).to_contain_text("stray.ifc is in no group")
        expect(page.locator("#status")).not_to_contain_text("Everything")


@pytest.mark.long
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


@pytest.mark.long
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
