"""The flow's two tables, and their views. A year or a country is replaced in one commit."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from hss_assets.energy.folders import heat_folder, years_folder
from hss_assets.settings import Settings
from hss_assets.storage.tables.delta import Table
from hss_assets.storage.tables.views import View

if TYPE_CHECKING:
    import pyarrow as pa

Row = dict[str, Any]

NOT_HEAT = ("electricity", "district cooling")

_COLUMNS = {
    "building": "building name year carrier energy_kwh cost carbon_kg coverage floor_area_m2 kwh_per_m2 "
    "weather_adjusted_change currency is_whole floor_area_source use expected_kwh fit_cv_rmse fit_r2 "
    "kwh_without_cost kwh_without_factor is_shared lacks_share country object_id group_name",
    "month": "building year month carrier energy_kwh cost currency carbon_kg coverage",
    "site": "year carrier direction energy_kwh cost currency carbon_kg coverage is_whole unassigned_kwh "
    "weather_adjusted_change expected_kwh fit_cv_rmse fit_r2 kwh_without_cost kwh_without_factor",
    "meter": "provider_id meter_id building year carrier direction energy_kwh cost currency carbon_kg "
    "coverage weather_adjusted_change expected_kwh fit_cv_rmse fit_r2 fit_periods heating_below_c "
    "cooling_above_c "
    "baseload_kw baseload_change baseload_trend_kw",
    "day": "provider_id meter_id building year day carrier energy_kwh expected_kwh celsius",
    "note": "year topic note",
}
_OTHERS = "kind has_readings time_zone heating_degree_days known_carbon_kg known_costs "
_OTHERS += "supplies lacks_last_year has_same_supplies"
_TEXTS = "building name carrier currency floor_area_source use country object_id group_name direction "
_TEXTS += "provider_id meter_id topic note kind time_zone"

_REFURBISHMENTS = """
    WITH needs AS (
        SELECT country, object_id, any_value(code) FILTER (variant = 1) AS code,
            any_value(heat_need_kwh) FILTER (variant = 1) AS heat_need_kwh,
            any_value(heat_need_kwh_per_m2) FILTER (variant = 1) AS heat_need_kwh_per_m2,
            any_value(saving_kwh) FILTER (variant = 2) AS usual_saving_kwh,
            any_value(saving_kwh) FILTER (variant = 3) AS advanced_saving_kwh,
            bool_or(age_is_guessed) AS age_is_guessed
        FROM heat_demand GROUP BY ALL
    ), latest AS (
        SELECT country, object_id, max(year) AS metered_year, arg_max(kwh, year) AS metered_heat_kwh
        FROM _metered_heat GROUP BY ALL
    )
    SELECT * FROM needs LEFT JOIN latest USING (country, object_id)"""
_METERED_HEAT = f"""
    SELECT country, object_id, year, sum(energy_kwh) AS kwh FROM _years
    WHERE kind = 'building' AND object_id IS NOT NULL AND carrier NOT IN {NOT_HEAT}
    GROUP BY ALL HAVING bool_and(is_whole)"""


def years_table(settings: Settings) -> Table:
    """Each `kind` of row fills its own columns."""
    import pyarrow as pa

    kinds = {
        **dict.fromkeys(_TEXTS.split(), pa.string()),
        **dict.fromkeys(("year", "month", "fit_periods", "supplies"), pa.int32()),
        **dict.fromkeys(("is_whole", "is_shared", "lacks_share", "has_readings"), pa.bool_()),
        **dict.fromkeys(("lacks_last_year", "has_same_supplies"), pa.bool_()),
        "day": pa.date32(),
        "known_costs": pa.list_(pa.struct({"currency": pa.string(), "cost": pa.float64()})),
    }
    names = dict.fromkeys(" ".join((*_COLUMNS.values(), _OTHERS)).split())
    return Table(years_folder(settings), pa.schema({n: kinds.get(n, pa.float64()) for n in names}), ("year",))


def heat_table(settings: Settings) -> Table:
    import pyarrow as pa

    figures = ("reference_area_m2", "heat_need_kwh", "heat_need_kwh_per_m2", "saving_kwh")
    columns = {
        **dict.fromkeys(("country", "kind", "code", "object_id"), pa.string()),
        "variant": pa.int32(),
        "age_is_guessed": pa.bool_(),
        **dict.fromkeys(figures, pa.float64()),
    }
    return Table(heat_folder(settings), pa.schema(columns), ("country",))


def store_year(settings: Settings, year: int, rows: Sequence[Mapping[str, Any]]) -> None:
    import pyarrow as pa

    table = years_table(settings)
    _replace(table, pa.Table.from_pylist(list(rows), table.schema), {"year": [year]})


def store_heat(settings: Settings, country: str, rows: "pa.Table") -> None:
    table = heat_table(settings)
    _replace(table, rows.select(table.schema.names).cast(table.schema), {"country": [country]})


def _replace(table: Table, rows: "pa.Table", where: Mapping[str, Sequence[str | int]]) -> None:
    with table.writer() as writer:
        writer.replace(rows, where)
        writer.vacuum()


def views(settings: Settings) -> list[View]:
    years, heat = {"_years": years_table(settings)}, {"_heat": heat_table(settings)}

    def of_kind(name: str, kind: str, condition: str = "true") -> View:
        columns = ", ".join(f'"{column}"' for column in _COLUMNS[kind].split())
        return View(name, f"SELECT {columns} FROM _years WHERE kind = '{kind}' AND {condition}", years)

    needs = "reference_area_m2, heat_need_kwh_per_m2"
    return [
        of_kind("building_years", "building", "building IS NOT NULL AND has_readings"),
        of_kind("building_months", "month", "building IS NOT NULL"),
        of_kind("site_years", "site", "has_readings"),
        of_kind("meter_years", "meter"),
        of_kind("unusual_days", "day"),
        of_kind("energy_notes", "note"),
        View("_yearly", "FROM _years", years),
        View("_metered_heat", _METERED_HEAT, years),
        View("tabula_types", f"SELECT country, code, {needs}, variant FROM _heat WHERE kind = 'type'", heat),
        View(
            "heat_demand",
            f"SELECT country, object_id, variant, heat_need_kwh, {needs}, saving_kwh, code, age_is_guessed "
            "FROM _heat WHERE kind = 'building'",
            heat,
        ),
        View("refurbishments", _REFURBISHMENTS, uses=("heat_demand", "_metered_heat")),
    ]
