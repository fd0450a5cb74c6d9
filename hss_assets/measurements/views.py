"""The SQL views of measurements, meters and usage."""

from collections.abc import Collection, Iterable
from functools import partial

from hss_assets.measurements.model.fields import (
    DAY_MS,
    DEFAULT_CARRIER,
    DEFAULT_DIRECTION,
    HOUR_MS,
    MEASURE,
    METER_SUPPLEMENTAL,
    SUPPLEMENTAL,
)
from hss_assets.measurements.store.meters import COLUMNS, current_meters
from hss_assets.measurements.store.schema import rows_table, usage_table
from hss_assets.measurements.usage.catalogue import Catalogue, with_nesting
from hss_assets.measurements.usage.series import location_levels, register
from hss_assets.settings import Settings
from hss_assets.storage.tables.quoting import sql_name, sql_text
from hss_assets.storage.tables.views import Connection, View

_CURRENT = "kind = 'measurements' AND state = 'current'"
_ID = "concat_ws('#', source_unique_id, nth)"
_MEASUREMENT = {
    "source_unique_id": _ID,
    **{name: f"r.{name}" for name in ("provider_id", "meter_id", "event_id")},
    "start_at": "r.start_at",
    "end_at": "r.end_at",
    "duration_ms": "epoch_ms(r.end_at) - epoch_ms(r.start_at)",
    "location": "coalesce(r.location, own.location, sole.location)",
    "carrier": f"coalesce(r.carrier, own.carrier, sole.carrier, '{DEFAULT_CARRIER}')",
    "direction": f"coalesce(r.direction, own.direction, sole.direction, '{DEFAULT_DIRECTION}')",
    "collector": "r.collector",
    "source_file": "r.source_file",
}
_DIMENSIONS = "provider_id, meter_id, event_id, location, purpose, carrier, direction"
_DAY = f"to_timestamp(epoch_ms(period_start) // {DAY_MS} * {DAY_MS // 1000})"

_USAGE_DAILY = f"""
    SELECT {_DAY} AS period_start, {_DIMENSIONS}, sum(energy_kwh) AS energy_kwh, sum(carbon_kg) AS carbon_kg,
        least(sum(coverage) / 24, 1) AS coverage, sum(counted_kwh) AS counted_kwh,
        sum(counted_carbon_kg) AS counted_carbon_kg, sum(volume_m3) AS volume_m3,
        sum(counted_m3) AS counted_m3
    FROM usage_hourly GROUP BY 1, {_DIMENSIONS}"""
_USAGE_TOTALS = """
    SELECT period_start, carrier, direction, sum(counted_kwh) AS energy_kwh,
        sum(counted_carbon_kg) FILTER (counted_kwh != 0 OR energy_kwh = 0) AS carbon_kg,
        coalesce(sum(counted_kwh) FILTER (carbon_kg IS NULL), 0) AS kwh_without_factor,
        sum(counted_m3) AS volume_m3,
        coalesce(sum(counted_m3) FILTER (energy_kwh IS NULL), 0) AS m3_without_energy
    FROM usage_hourly GROUP BY 1, 2, 3"""
_MEASURES = """
    SELECT {period} AS period_start, {dimensions}, name, sum(count)::BIGINT AS count, sum(sum) AS sum,
        min(min) AS min, max(max) AS max,
        coalesce(sum(weighted) / nullif(sum(weight_ms), 0), sum(sum) / nullif(sum(count), 0)) AS mean
    FROM (SELECT series, period_start, name, count, sum, min, max, weighted, weight_ms
          FROM _usage WHERE kind = 'measures') JOIN _measured_series USING (series)
    GROUP BY 1, {dimensions}, name"""


def build_views(settings: Settings) -> list[View]:
    rows, usage = {"_rows": rows_table(settings)}, {"_usage": usage_table(settings)}
    return [
        View("measurements", _measurements, rows, uses=("meters",)),
        View("measurement_values", _measurement_values, rows),
        View("meters", partial(_meters, settings)),
        View("rejected_rows", _rejected_rows, rows),
        View("location_levels", _location_levels, uses=("measurements",)),
        View("series", partial(_series, settings), usage),
        View("usage_hourly", partial(_usage_hourly, settings), usage),
        View("_twin_meters", partial(_twin_meters, settings), usage),
        View("_namesakes", lambda connection: Catalogue(connection, settings).register_namesakes(), usage),
        View("_namesake_ranks", "FROM _ranks", uses=("_namesakes",)),
        View("usage_daily", _USAGE_DAILY, uses=("usage_hourly",)),
        View("usage_totals", _USAGE_TOTALS, uses=("usage_hourly",)),
        View("measures_hourly", partial(_measures, settings, "period_start"), usage),
        View("measures_daily", partial(_measures, settings, _DAY), usage),
    ]


def shown_names(stored: Iterable[str], prefixes: Iterable[str], taken: Collection[str]) -> dict[str, str]:
    """Users' columns by their stored names. One whose name is taken gets its kind in front."""
    shown: dict[str, str] = {}
    for prefix in prefixes:
        for column in (column for column in stored if column.startswith(prefix)):
            name = column.removeprefix(prefix)
            while name in taken or name in shown.values():
                name = f"{prefix[:-1]}_{name}"
            shown[column] = name
    return shown


def _stored(connection: Connection, prefix: str = "") -> list[str]:
    return [name for name in connection.sql("FROM _rows").columns if name.startswith(prefix)]


def _measurements(connection: Connection) -> str:
    own = shown_names(_stored(connection), (MEASURE, SUPPLEMENTAL), _MEASUREMENT)
    columns = _MEASUREMENT | {name: f"r.{sql_name(column)}" for column, name in own.items()}
    return f"""
        SELECT {", ".join(f"{value} AS {sql_name(name)}" for name, value in columns.items())}
        FROM (FROM _rows WHERE {_CURRENT}) r
        LEFT JOIN meters own ON own.provider_id = r.provider_id AND own.meter_id = r.meter_id
        LEFT JOIN (FROM meters QUALIFY count(*) OVER (PARTITION BY meter_id) = 1) sole
            ON sole.meter_id = r.meter_id"""


def _measurement_values(connection: Connection) -> str:
    stored = _stored(connection, MEASURE)
    names = ", ".join(sql_text(column.removeprefix(MEASURE)) for column in stored)
    return f"""
        FROM (
            SELECT {_ID} AS source_unique_id, provider_id, meter_id, event_id, start_at, end_at,
                unnest([{names}]::VARCHAR[]) AS name,
                unnest([{", ".join(map(sql_name, stored))}]::DOUBLE[]) AS value
            FROM _rows WHERE {_CURRENT}
        ) WHERE value IS NOT NULL"""


def _meters(settings: Settings, connection: Connection) -> str:
    meters = current_meters(settings)
    connection.register("_meters", meters)
    fixed = (*COLUMNS, "collector", "source_file")
    own = shown_names(meters.column_names, (METER_SUPPLEMENTAL,), fixed)
    columns = [*fixed, *(f"{sql_name(column)} AS {sql_name(name)}" for column, name in own.items())]
    return f"SELECT {', '.join(columns)} FROM _meters"


def _rejected_rows(connection: Connection) -> str:
    """A row that lost only on its id no longer has its line's text, so its fields stand in for that."""
    fields = ["provider_id", "meter_id", "event_id", "start_at", "end_at", "purpose", "location"]
    fields += map(sql_name, _stored(connection, MEASURE))
    return f"""
        SELECT collector, source_file, line, reason, coalesce(raw, concat_ws(',', {", ".join(fields)})) AS raw
        FROM _rows WHERE state = 'rejected'"""


def _location_levels(connection: Connection) -> str:
    query = "SELECT location FROM measurements UNION SELECT location FROM meters"
    rows = [
        (location, depth, *part)
        for (location,) in connection.execute(query).fetchall()
        for depth, part in enumerate(location_levels(location), 1)
    ]
    types = {"location": str, "depth": int, "level": str, "value": str}
    register(connection, "_location_levels", types, rows)
    return "FROM _location_levels"


def _series(settings: Settings, connection: Connection) -> str:
    Catalogue(connection, settings).register_series("_all_series")
    return f"""
        SELECT {_DIMENSIONS},
            bool_or(series IN (SELECT series FROM ({_energy("_all_series")}) WHERE energy_kwh IS NOT NULL))
                AS has_energy
        FROM _all_series GROUP BY {_DIMENSIONS}"""


def _usage_hourly(settings: Settings, connection: Connection) -> str:
    catalogue = Catalogue(connection, settings)
    catalogue.register_series("_series")
    catalogue.register_factors("_factors")
    nested = catalogue.register_nesting("_nesting", catalogue.series, lambda series: None)
    return f"""
        SELECT period_start, {_DIMENSIONS}, energy_kwh, energy_kwh * kg_per_kwh AS carbon_kg,
            covered_ms / {HOUR_MS} AS coverage, energy_kwh * (NOT under_any)::INTEGER AS counted_kwh,
            counted_kwh * kg_per_kwh AS counted_carbon_kg, volume_m3,
            volume_m3 * (NOT under_any)::INTEGER AS counted_m3
        FROM ({with_nesting(_energy("_series"), "_nesting", nested)})
        JOIN _series USING (series) LEFT JOIN _factors USING (series, year)"""


def _twin_meters(settings: Settings, connection: Connection) -> str:
    pairs = {
        (coarse.provider_id, coarse.meter_id, fine.provider_id, fine.meter_id, *time)
        for fine, coarse, *time in Catalogue(connection, settings).twins
    }
    names = ("provider_id", "meter_id", "finer_provider_id", "finer_meter_id")
    register(
        connection, "_twins", dict.fromkeys(names, str) | {"from_ms": int, "until_ms": int}, sorted(pairs)
    )
    return "FROM _twins"


def _energy(series: str) -> str:
    return f"""SELECT series, period_start, month[:4]::INTEGER AS year, covered_ms, volume_m3,
            coalesce(energy_kwh, volume_m3 * kwh_per_m3) AS energy_kwh
        FROM _usage JOIN {series} USING (series) WHERE kind = 'energy'"""


def _measures(settings: Settings, period: str, connection: Connection) -> str:
    Catalogue(connection, settings).register_series("_measured_series")
    return _MEASURES.format(period=period, dimensions=_DIMENSIONS)
