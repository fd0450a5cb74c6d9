"""The energy flow's assets."""

import dagster as dg

from hss_assets.defs.specs import Job, Report, Rows
from hss_assets.energy.folders import report_file
from hss_assets.energy.stages import RECIPE, HeatStage, ReportStage, YearStage
from hss_assets.energy.tables import store_heat, store_year
from hss_assets.flows import all_views, annual_report
from hss_assets.measurements.settings import MeasurementsSettings
from hss_assets.reconcile.attempt import Attempt
from hss_assets.reconcile.stage import fingerprint
from hss_assets.storage.atomic import write_atomically

_YEAR_JOB = Job(YearStage, "Works out a year whose inputs changed.", RECIPE)
_HEAT_JOB = Job(HeatStage, "Applies TABULA's method to a country's types and buildings.", RECIPE)
_REPORT_JOB = Job(ReportStage, "Writes a year's report.", RECIPE, paired_with="energy")
JOBS = [_YEAR_JOB, _HEAT_JOB, _REPORT_JOB]

_YEAR_CHECKS = {
    "weather_is_known": "The weather meter, if one is named, has temperatures.",
    "sub_meters_add_up": "No main meter counts less than its sub-meters in other buildings do.",
    "one_currency_each": "No building pays for one carrier in two currencies.",
}


@_YEAR_JOB.asset(
    "energy/building_years",
    {"duckdb", "numpy", "deltalake"},
    _YEAR_CHECKS,
    rows=Rows("building_years", "year::VARCHAR"),
)
def _building_years(attempt: Attempt[YearStage]) -> Report:
    """Each building's energy, cost and carbon in one local year, and its weather-adjusted change."""
    from hss_assets.energy.years.build import build_year
    from hss_assets.energy.years.meters import Records
    from hss_assets.measurements.estate.tariffs import read_tariffs
    from hss_assets.measurements.model.templates import match_pattern
    from hss_assets.measurements.store.meters import current_meters
    from hss_assets.measurements.usage.energy_views import energy_views

    settings, year = attempt.settings, int(attempt.partition)
    views, tariffs = (
        [*all_views(settings, "site", "measurements"), *energy_views(settings)],
        read_tariffs(settings).to_dicts(),
    )
    config = settings.section(MeasurementsSettings)
    records = Records(
        current_meters(settings).to_pylist(),
        lambda meter: any(match_pattern(pattern, meter) is not None for pattern in config.retired_meters),
    )
    figures = build_year(views, year, attempt.stage.zone, tariffs, config.weather_meter, records)
    store_year(settings, year, figures.rows)
    metadata = {"meters": figures.count("meter"), "unusual days": figures.count("day")}
    problems = {name: [note.text for note in figures.notes if note.check == name] for name in _YEAR_CHECKS}
    return Report(fingerprint(figures.rows), metadata, problems)


@_HEAT_JOB.asset(
    "energy/heat_demand",
    {"numpy", "deltalake"},
    {"needs_are_known": "The table has the method's columns, and every typed building its areas."},
    rows=Rows("heat_demand", "country"),
)
def _heat_demand(attempt: Attempt[HeatStage]) -> Report:
    """What TABULA's types and the typed buildings need under standard use, as built and refurbished."""
    from hss_assets.energy.heat.demand import heat_demand

    settings, country = attempt.settings, attempt.partition
    demand = heat_demand(all_views(settings, "city"), country, HeatStage.table_of(settings, country))
    store_heat(settings, country, demand.rows.to_arrow())
    version = fingerprint(attempt.hashes, attempt.observation.token)
    return Report(
        version, {"types": demand.types, "buildings": demand.buildings}, {"needs_are_known": demand.findings}
    )


@_REPORT_JOB.asset("energy/report", {"html"}, path=lambda stage, year: report_file(stage.settings, year))
def _report(attempt: Attempt[ReportStage]) -> Report:
    """The annual energy report, as one page of HTML."""
    from hss_assets.energy.report.page import render_page

    page = render_page(annual_report(attempt.settings, int(attempt.partition)))
    file = report_file(attempt.settings, attempt.partition)
    write_atomically(file, page.encode())
    return Report(fingerprint(page), {"path": dg.MetadataValue.path(file)})
