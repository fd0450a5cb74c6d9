"""What the stages of other flows need to know of this one. Sensors load it, so it opens no table."""

from collections.abc import Iterable
from typing import Any

from hss_assets.measurements.settings import MeasurementsSettings, carbon_file, site_table
from hss_assets.measurements.store.index import read_index
from hss_assets.measurements.usage.receipts import built_month, built_months, month_digest
from hss_assets.reconcile.ledger import Ledger, recorded_partitions
from hss_assets.reconcile.listing import Listing, list_file
from hss_assets.settings import Settings

_DECIDE_SERIES = {"time_zone", "calorific_values"}
_DECIDE_FIGURES = {*_DECIDE_SERIES, "weather_meter", "currency", "retired_meters", "carbon"}


def time_zone(settings: Settings) -> str:
    return settings.section(MeasurementsSettings).time_zone


def months(settings: Settings) -> list[str]:
    """Those in UTC that have rows."""
    return sorted(read_index(settings).month_digests)


def usage_version(settings: Settings, wanted: Iterable[str]) -> tuple[Any, bool]:
    """What these months' usage is, with the meters' records and the settings; and whether all is summed."""
    index = read_index(settings)
    due = {month: month_digest(index, month) for month in wanted if month in index.month_digests}
    built = {month: found.digest for month in due if (found := built_month(settings, month))}
    config = settings.section(MeasurementsSettings).model_dump(include=_DECIDE_FIGURES)
    return [built, index.meter_files, config], built == due


def meters_version(settings: Settings) -> Any:
    """Changes with which meters there are and what they say of their place; None if there is no table."""
    index = read_index(settings)
    if not index.table_id:
        return None
    months = built_months(settings).values()
    config = settings.section(MeasurementsSettings).model_dump(include=_DECIDE_SERIES)
    version = [index.meter_files, [built.series_since or built.digest for built in months], config]
    ids = [meter.casefold() for _, meter, _, _ in index.last_seen]
    # A meter takes the place of its namesake once their figures agree, and its building's name from a row.
    if index.names_buildings or len(set(ids)) < len(ids):
        version += [index.files, [built.digest for built in months]]
    return version


def unread_version(settings: Settings) -> Any:
    """Changes with the lines that were rejected, and the collectors that fail."""
    names = recorded_partitions(settings, "measurements")
    failing = [
        name for name in names if (last := Ledger(settings, "measurements", name).last()) and last.error
    ]
    return [[name for name in read_index(settings).files if "/state=rejected/" in name], failing]


def factor_tables(settings: Settings) -> Listing:
    files = [site_table(settings, "tariffs"), carbon_file(settings)]
    return _listed(settings, [file for file in files if file and file.exists()])


def building_tables(settings: Settings) -> Listing:
    return _listed(settings, [site_table(settings, stem) for stem in ("buildings", "shares")])


def _listed(settings: Settings, files: Iterable[Any]) -> Listing:
    """By whole paths for those outside the data folder."""
    data = settings.data
    paths = {str(f.relative_to(data) if f.is_relative_to(data) else f): f for f in files if f}
    return Listing(
        data, tuple(list_file(paths[path]).entries[0]._replace(path=path) for path in sorted(paths))
    )
