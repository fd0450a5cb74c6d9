"""The views that the energy flow works from: hours by their series' number, since names are slower."""

from functools import partial

from hss_assets.measurements.model.fields import HOUR_MS
from hss_assets.measurements.model.templates import match_pattern
from hss_assets.measurements.settings import MeasurementsSettings
from hss_assets.measurements.store.schema import rows_table, usage_table
from hss_assets.measurements.usage.bills import billed_hours
from hss_assets.measurements.usage.catalogue import Catalogue
from hss_assets.measurements.usage.series import register
from hss_assets.settings import Settings
from hss_assets.storage.tables.views import Connection, View

_HOURS = """
    SELECT series, month, period_start, covered_ms, coalesce(energy_kwh, volume_m3 * kwh_per_m3) AS kwh,
        if(energy_kwh IS NULL AND kwh_per_m3 IS NULL, volume_m3, NULL) AS bare_m3,
        if(energy_kwh IS NULL, volume_m3 * kwh_per_m3, NULL) AS kwh_from_m3
    FROM _usage JOIN _energy_series USING (series) WHERE kind = 'energy'"""
_ROW_COUNTS = """
    SELECT provider_id, meter_id, month, count(*) AS rows FROM _rows
    WHERE kind = 'measurements' AND state = 'current' GROUP BY ALL"""
_ROW_PERIODS = """
    SELECT provider_id, meter_id, epoch_ms(start_at) AS start_ms, epoch_ms(end_at) AS end_ms FROM _rows
    WHERE kind = 'measurements' AND state = 'current'"""


def energy_views(settings: Settings) -> list[View]:
    usage, rows = {"_usage": usage_table(settings)}, {"_rows": rows_table(settings)}
    series = ("_energy_series",)
    return [
        View("_energy_series", partial(_series, settings), usage),
        View("_energy_hours", _HOURS, uses=series),
        View("_carbon_factors", "FROM _yearly_factors", uses=series),
        View("_outside_hours", partial(_outside, settings), uses=series),
        View("_billed_hours", partial(billed_hours, settings), rows, (*series, "_namesakes")),
        View("_row_counts", _ROW_COUNTS, rows),
        View("_row_periods", _ROW_PERIODS, rows),
    ]


def _series(settings: Settings, connection: Connection) -> str:
    catalogue, retired = (
        Catalogue(connection, settings),
        settings.section(MeasurementsSettings).retired_meters,
    )
    catalogue.register_series("_catalogued")
    catalogue.register_factors("_yearly_factors", margin_years=1)
    meters = {series.meter_id for series in catalogue.series}
    gone = [(meter,) for meter in meters if any(match_pattern(p, meter) is not None for p in retired)]
    register(connection, "_retired", {"meter_id": str}, gone)
    return "SELECT *, meter_id IN (FROM _retired) AS is_retired FROM _catalogued"


def _outside(settings: Settings, connection: Connection) -> str:
    """A reading at an instant stands for its hour."""
    meter = settings.section(MeasurementsSettings).weather_meter
    register(connection, "_weather_meter", {"meter_id": str}, [(meter,)])
    return f"""
        SELECT month, period_start, avg(if(contains(name, 'celsius'), mean, (mean - 32) / 1.8)) AS celsius,
            max(if(weight_ms > 0, least(weight_ms, {HOUR_MS}), {HOUR_MS})) AS covered_ms
        FROM (
            SELECT *, coalesce(weighted / nullif(weight_ms, 0), sum / nullif(count, 0)) AS mean FROM _usage
            WHERE kind = 'measures' AND regexp_matches(name, '(^|[^a-z])(celsius|fahrenheit)$')
                AND series IN (SELECT series FROM _energy_series SEMI JOIN _weather_meter USING (meter_id))
            QUALIFY length(name) = min(length(name)) OVER (PARTITION BY series, period_start)
        ) GROUP BY ALL"""
