"""What each month of the usage table was built from. It lives in that table's folder and is lost with it."""

from dataclasses import dataclass
from pathlib import Path

from hss_assets.measurements.store.index import Index, all_exist, read_index, usage_folder
from hss_assets.reconcile.stage import fingerprint
from hss_assets.settings import Settings
from hss_assets.storage.json_store import read_versioned, write_versioned
from hss_assets.storage.tables.delta import table_exists

FORMAT = 1
RECIPE = 3
"""Raise it when the same rows give other usage."""


@dataclass(frozen=True)
class BuiltMonth:
    digest: str
    files: list[str]
    series: int
    hours: int
    twins: list[str]
    """The meters that report the same energy under two events."""
    profile: str
    """A bar for each day, as high as the time that its rows cover."""
    sources: list[str]
    """The files of rows that it was built from."""
    basis: str
    """A hash of all else that it was built from."""
    leaps: dict[str, str]
    """By meter id, the steps of its registers that were left out."""
    disputes: dict[str, str | None]
    """The ids of the meters whose rows overlap, each with where these disagree, if they do."""
    series_digest: str = ""
    series_since: str = ""
    """The `digest` at which its series last changed. It never comes back, so a change that was undone
    is seen too, by one who may have read the table in between.
    """

    @property
    def overlaps(self) -> list[str]:
        return [*filter(None, self.disputes.values()), *self.twins]


def usage_months(settings: Settings) -> list[str]:
    """Those with rows, and those that had some and must be emptied."""
    built = (file.stem for file in (usage_folder(settings) / "_months").glob("[0-9]*.json"))
    return sorted({*read_index(settings).month_digests, *built})


def month_digest(index: Index, month: str) -> str:
    return fingerprint(RECIPE, index.month_digests.get(month))


def built_month(settings: Settings, month: str) -> BuiltMonth | None:
    """None unless all of its files are there."""
    built = read_versioned(BuiltMonth, _receipt(settings, month), FORMAT)
    folder = usage_folder(settings)
    return built if built and table_exists(folder) and all_exist(folder, built.files) else None


def built_months(settings: Settings) -> dict[str, BuiltMonth]:
    return {month: built for month in usage_months(settings) if (built := built_month(settings, month))}


def count_hours(settings: Settings, month: str | None) -> tuple[int, int]:
    """The rows of `usage_hourly`: in all, and in one month."""
    hours = {name: built.hours for name, built in built_months(settings).items()}
    return sum(hours.values()), hours.get(month or "", 0)


def record_month(settings: Settings, month: str, built: BuiltMonth | None) -> None:
    write_versioned(_receipt(settings, month), FORMAT, vars(built) if built else {})


def _receipt(settings: Settings, month: str) -> Path:
    return usage_folder(settings) / "_months" / f"{month}.json"
