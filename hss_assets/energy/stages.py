"""The flow's partitions: local years, and countries that have a TABULA table."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, ClassVar, Protocol
from urllib.parse import unquote
from zoneinfo import ZoneInfo

from hss_assets.energy.folders import heat_folder, report_file, years_folder
from hss_assets.operations.settings import ViewerSettings
from hss_assets.reconcile.ledger import Ledger
from hss_assets.reconcile.listing import Listing, list_file, list_names
from hss_assets.reconcile.stage import Observation, Stage, fingerprint
from hss_assets.settings import Settings
from hss_assets.storage.tables.delta import latest_commit, newest_file, table_exists

RECIPE = 6
"""Raise it when the same inputs give other figures, or another report."""

_REST_SECONDS = 60


class Measurements(Protocol):
    def time_zone(self, settings: Settings) -> str: ...
    def months(self, settings: Settings) -> list[str]: ...
    def usage_version(self, settings: Settings, wanted: Iterable[str]) -> tuple[Any, bool]: ...
    def unread_version(self, settings: Settings) -> Any: ...
    def factor_tables(self, settings: Settings) -> Listing: ...


class YearStage(Stage):
    flow = "energy"
    name = "energy"
    measurements: ClassVar[Measurements]
    """`flows.py` gives it, since flows do not import each other."""

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.measurements.time_zone(self.settings))

    def partitions(self) -> list[str]:
        """Those that a month with rows reaches into, and those that had figures and must be emptied."""
        zone = self.zone
        years = {year for month in self.measurements.months(self.settings) for year in _years_of(month, zone)}
        return sorted({*map(str, years), *_stored(years_folder(self.settings), "year")})

    def observe(self, partition: str) -> Observation:
        settings, zone, year = self.settings, self.zone, int(partition)
        # The year before is what its weather is judged by.
        months = [m for m in self.measurements.months(settings) if _years_of(m, zone) & {year - 1, year}]
        usage, is_summed = self.measurements.usage_version(settings, months)
        buildings = latest_commit(settings.derived / "site" / "buildings")
        hold = None if buildings else "waiting for site"
        # A stream is never wholly summed, so only a year's first figures wait for that.
        if not (is_summed or self.output_state(partition)):
            hold = "waiting for measurements_usage"
        listing = self.measurements.factor_tables(settings)
        return Observation(listing, {"recipe": RECIPE}, token=fingerprint(usage, buildings), hold=hold)

    def rest_seconds(self) -> float:
        return _REST_SECONDS

    def output_state(self, partition: str) -> Any:
        return _version(years_folder(self.settings), "year", partition)


class HeatStage(Stage):
    flow = "energy"
    name = "energy_heat"
    countries: ClassVar[Callable[[Settings], list[str]]]
    table_of: ClassVar[Callable[[Settings, str], Path | None]]
    """The city flow's TABULA tables. `flows.py` gives both."""

    def partitions(self) -> list[str]:
        return sorted({*HeatStage.countries(self.settings), *_stored(heat_folder(self.settings), "country")})

    def observe(self, partition: str) -> Observation:
        file = HeatStage.table_of(self.settings, partition)
        features = latest_commit(self.settings.derived / "city_features" / partition / "buildings")
        return Observation(
            list_file(file) if file else Listing(), {"recipe": RECIPE}, token=fingerprint(features)
        )

    def output_state(self, partition: str) -> Any:
        return _version(heat_folder(self.settings), "country", partition)


class ReportStage(Stage):
    flow = "energy"
    name = "energy_report"

    def partitions(self) -> list[str]:
        return YearStage(self.settings, self.s3).partitions()

    def observe(self, partition: str) -> Observation:
        settings = self.settings
        earlier, figures = (_version(years_folder(settings), "year", int(partition) - n) for n in (1, 0))
        unread = YearStage.measurements.unread_version(settings)
        token = fingerprint(earlier, figures, latest_commit(heat_folder(settings)), unread)
        recipe = {"recipe": RECIPE, "title": settings.section(ViewerSettings).title}
        last = Ledger(settings, YearStage.name, partition).last()
        idle = "its figures could not be built" if last and last.error and not figures else None
        return Observation(
            recipe=recipe, token=token, idle=idle, hold=None if figures else "waiting for energy"
        )

    def output_files(self, partition: str) -> list[Path]:
        return [report_file(self.settings, partition)]


def _years_of(month: str, zone: ZoneInfo) -> set[int]:
    """The local years that a month in UTC reaches into."""
    first = datetime(int(month[:4]), int(month[5:]), 1, tzinfo=UTC)
    last = (first + timedelta(days=31)).replace(day=1) - timedelta(seconds=1)
    return {instant.astimezone(zone).year for instant in (first, last)}


def _stored(table: Path, column: str) -> list[str]:
    prefix = f"{column}="
    return [unquote(n.removeprefix(prefix)) for n in list_names(table, folders=True) if n.startswith(prefix)]


def _version(table: Path, column: str, partition: object) -> str | None:
    names = {unquote(name): name for name in list_names(table, folders=True)}
    folder = names.get(f"{column}={partition}")
    return newest_file(table / folder) if folder and table_exists(table) else None
