"""The demo's two years, in SQL, in the report, on the usage page and on the map."""

import re

import pytest
from playwright.sync_api import expect
from pytest import approx

from hss_assets.cli.main import main
from hss_assets.demo.site import write_demo
from hss_assets.flows import all_views
from hss_assets.measurements.stages import UsageStage
from hss_assets.server import viewer
from hss_assets.site.linking import link_meters
from hss_assets_tests.energy.estate import rows, work_out
from hss_assets_tests.support import needs
from hss_assets_tests.support.browser import chromium
from hss_assets_tests.support.http import serving
from hss_assets_tests.support.site import Site
from hss_assets_tests.viewer.pages import colour_in_middle, legend_colour_nearest, look_down_on, opened

FLATS, FLATS_ID = (513137, 5403025), "DEMO_north_06"


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("demo"))
    write_demo(site.data)
    assert not any(site.sync("bim", "city", "publish").values())
    assert not any(work_out(site).values())
    return site


def test_no_meter_of_the_demo_falls_silent(demo):
    assert UsageStage(demo.settings, None).partitions()[-1] == "2025-12"
    assert UsageStage(demo.settings, None).observe("2025-12").recipe["silent"] == []


def test_a_stated_area_wins_over_rooms_and_those_over_the_city_model(demo):
    areas = {
        row[0]: row[1:]
        for row in demo.sql("select building, floor_area_m2, floor_area_source from site_buildings")
    }
    rooms = dict(demo.sql("select group_name, sum(area_m2) from spaces group by 1"))
    assert (areas["pump-station"], areas["school"]) == ((160, "stated"), (1900, "stated"))
    assert areas["office"] == (approx(rooms["office"]), "rooms")
    # 11 m by 24 m, in four storeys.
    assert areas["garten-10"] == (1056, "city model")
    assert FLATS_ID not in areas

    def office(**stated):
        row = dict.fromkeys(("name", "use", "place", "floor_area_m2", "longitude", "latitude"))
        linked = link_meters(
            all_views(demo.settings), [row | {"id": "office", "object_id": FLATS_ID} | stated]
        )
        return next(
            (one.floor_area_m2, one.floor_area_source) for one in linked.buildings if one.building == "office"
        )

    assert (office(), office(floor_area_m2=50)) == ((approx(rooms["office"]), "rooms"), (50, "stated"))


def test_the_school_that_has_no_model_shows_its_new_boiler(demo):
    query = (
        "select weather_adjusted_change from building_years where building = 'school' and year = 2025 "
        "order by carrier"
    )
    assert [change for (change,) in demo.sql(query)] == approx([0, -0.15], abs=0.02)


def test_every_typed_building_has_three_needs_beside_its_metered_heat(demo):
    typed = demo.sql(
        "select object_id from building_features where tabula_variant_code is not null order by 1"
    )
    query = (
        "select object_id, list(variant order by heat_need_kwh desc) from heat_demand group by 1 order by 1"
    )
    assert demo.sql(query) == [(name, [1, 2, 3]) for (name,) in typed]
    gas = (
        "select sum(energy_kwh) from usage_daily where meter_id = 'north-06-gas' and "
        "year(period_start) = 2025"
    )
    query = "select object_id, metered_heat_kwh from refurbishments order by usual_saving_kwh desc limit 1"
    assert demo.sql(query) == [(FLATS_ID, approx(demo.sql(gas)[0][0]))]


def figures_in(table):
    """By building: its area, kWh/m², both years' kWh, both changes, both costs and its carbon."""
    lines = table.locator("tbody tr:not(.carrier)").evaluate_all(
        "rows => rows.map((row) => [row.cells[0].firstChild.textContent, ...[...row.cells].slice(1, "
        "10).map((cell) => cell.textContent)])"
    )
    return {
        name.strip(): [float(re.sub(r"[^-\d.]", "", cell.replace("−", "-"))) for cell in cells]
        for name, *cells in lines
    }


def holds(entry, value):
    """Whether a range of the legend does."""
    limits = [float(text) for text in re.findall(r"\d+(?:\.\d+)?", entry)]
    low, high = (0, *limits) if entry.startswith("Under") else (*limits, 1e9)[:2]
    return low <= value < high


def test_the_report_the_page_the_map_and_sql_give_the_same_figures(demo, tmp_path):
    query = """
        select name, any_value(floor_area_m2), sum(kwh_per_m2), sum(energy_kwh), sum(before),
            100 * (sum(energy_kwh) / sum(before) - 1), 100 * (sum(energy_kwh) / sum(expected_kwh) - 1),
            sum(cost), sum(cost_before), sum(carbon_kg)
        from (from building_years where year = 2025) join (
            select building, carrier, energy_kwh as before, cost as cost_before
            from building_years where year = 2024
        ) using (building, carrier) group by 1"""
    stored = {name: figures for name, *figures in demo.sql(query)}
    rounded = {
        name: [approx(figure, abs=0.0501 if n in (4, 5) else 0.501) for n, figure in enumerate(figures)]
        for name, figures in stored.items()
    }
    assert len(stored) == 16
    assert main(["--data", str(demo.data), "report", "--year", "2025", "-o", str(tmp_path / "r.html")]) == 0
    needs.file(viewer.FILES / viewer.CESIUM_FOLDER)
    with chromium() as browser, serving(demo) as url:
        with opened(browser, f"{url}/usage") as page:
            expect(page.locator("#buildings tfoot")).to_be_visible()
            assert figures_in(page.locator("#buildings")) == rounded
            page.get_by_role("button", name="kWh/m²").click()
            expect(page.locator("#buildings tbody th").first).to_have_text(
                max(stored, key=lambda n: stored[n][1])
            )
            with page.expect_download() as download:
                page.get_by_text("Annual report").click()
            report = download.value.path().read_text()
            assert report == (tmp_path / "r.html").read_text()
            page.goto("about:blank")
            page.set_content(report)
            assert figures_in(page.locator("#buildings")) == rounded
            page.set_viewport_size({"width": 360, "height": 700})
            assert page.evaluate("document.documentElement.scrollWidth") == 360

        (need,) = rows(demo, f"from heat_demand where object_id = '{FLATS_ID}' and variant = 1")
        _, per_m2, _, _, _, adjusted, *_ = stored["Gartenweg 10"]
        with opened(browser, url) as page:
            expect(page.locator("#layers label")).to_have_count(3)
            look_down_on(page, *FLATS)

            def entry(colouring, note):
                page.get_by_label("Colour by").select_option(colouring)
                expect(page.locator("#legend")).to_contain_text(note)
                return legend_colour_nearest(page, colour_in_middle(page))

            assert holds(entry("A year's kWh/m²", "Imported in 2025"), per_m2)
            assert (
                entry("Change on last year", "2025 against 2024, with the weather"),
                abs(adjusted) < 3,
            ) == ("Within 3 %", True)
            assert holds(entry("Heat need", "under standard use"), need["heat_need_kwh_per_m2"])
