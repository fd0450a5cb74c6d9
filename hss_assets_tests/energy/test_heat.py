"""TABULA's method, against TABULA's own results."""

import csv

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from hss_assets.energy.heat.demand import building_needs, read_typology, type_needs
from hss_assets_tests.energy.estate import rows, work_out
from hss_assets_tests.measurements.workbooks import workbook
from hss_assets_tests.support import needs

HOUSE = "DE.N.SFH.05.Gen.ReEx.001.001"


def table(country="germany"):
    return needs.shared(f"data/tabula/{country}.csv")


@pytest.fixture(scope="module")
def german():
    return read_typology(table(), "germany.csv")


@pytest.fixture(scope="module")
def stated():
    with table().open(encoding="utf-8", errors="replace") as file:
        return {row["Code_BuildingVariant"]: row for row in csv.DictReader(file)}


def test_the_types_need_what_tabula_says_with_no_building_imported(site):
    for country in ("germany", "austria", "netherlands"):
        site.write(f"tabula/{country.title()}.csv", table(country))
    assert work_out(site, reads=False) == {"needs_are_known": []}
    found = {row["code"]: row for row in rows(site, "from tabula_types")}
    answers = pl.read_csv(needs.shared("vectors/tabula_heat_need.csv")).rows()
    assert len(answers) == 140
    for code, area, need in answers:
        assert (found[code]["reference_area_m2"], found[code]["heat_need_kwh_per_m2"]) == approx(
            (area, need), abs=0.0501
        )
    query = "select country, count(heat_need_kwh_per_m2) from tabula_types group by 1 order by 1"
    assert site.sql(query) == [("austria", 165), ("germany", 232), ("netherlands", 135)]


def like_its_type(row, **changes):
    def total(*names):
        return sum(float(row[f"A_{name}"]) for name in names)

    areas = {
        "roof": total("Roof_1", "Roof_2"),
        "wall": total("Wall_1", "Wall_2", "Wall_3", "Window_1", "Window_2", "Door_1"),
        "ground": total("Floor_1", "Floor_2"),
        "floor": 1.1 * float(row["A_C_Living"]) / 0.85,
    }
    return {"object_id": "b", "code": row["Code_BuildingVariant"], "age_is_guessed": False} | areas | changes


@given(st.floats(0.2, 50))
def test_a_building_in_its_types_proportions_needs_as_much_for_each_m2(german, stated, scale):
    own = {
        name: value * scale if isinstance(value, float) else value
        for name, value in like_its_type(stated[HOUSE]).items()
    }
    found = building_needs(german, pl.DataFrame([own]))
    types = dict(type_needs(german).select("code", "heat_need_kwh_per_m2").rows())
    assert found["heat_need_kwh_per_m2"].to_list() == approx([types[f"{HOUSE[:-1]}{n}"] for n in (1, 2, 3)])
    assert found["heat_need_kwh"].to_list() == approx(
        (found["heat_need_kwh_per_m2"] * own["floor"] * 0.85).to_list()
    )
    assert found["saving_kwh"].to_list() == approx(
        (found["heat_need_kwh"][0] - found["heat_need_kwh"]).to_list()
    )


def test_less_outer_wall_needs_less_and_an_unknown_area_gives_no_figure(german, stated):
    alone = like_its_type(stated[HOUSE])
    others = [
        alone | {"object_id": "terraced", "wall": alone["wall"] / 2},
        alone | {"object_id": "open", "wall": None},
    ]
    whole, terraced, unknown = building_needs(german, pl.DataFrame([alone, *others])).filter(variant=1)[
        "heat_need_kwh"
    ]
    assert (0.5 * whole < terraced < 0.9 * whole, unknown) == (True, None)


def test_a_winter_below_zero_and_a_workbook_and_a_lacking_column(tmp_path, stated):
    def need(**changes):
        row = {name: value for name, value in (stated[HOUSE] | changes).items() if value is not None}
        (tmp_path / "t.xlsx").write_bytes(workbook("xlsx", Types=[list(row), list(row.values())]))
        found = read_typology(tmp_path / "t.xlsx", "t.xlsx")
        return type_needs(found)["heat_need_kwh_per_m2"][0], found.lacks

    assert need(Theta_e=-2.5, theta_i=15)[0] == approx(need(Theta_e=2.5, theta_i=20)[0])
    assert need(U_Wall_1=None) == (None, ["U_Wall_1"])
