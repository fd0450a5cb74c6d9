"""The measurements flow's stores, chores and checks."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from hss_assets.measurements.settings import MeasurementsSettings
from hss_assets.measurements.sources import deliveries_schema
from hss_assets.measurements.sources.collectors import declared_transform
from hss_assets.measurements.sources.contents import Contents
from hss_assets.measurements.sources.deliveries import Deliveries
from hss_assets.measurements.sources.shrinking import shrink_versions
from hss_assets.measurements.store import index, readings
from hss_assets.measurements.usage import receipts
from hss_assets.measurements.usage.carbon import load_intensities
from hss_assets.operations.maintenance import Check, Chore, bucket_check, folder_check, remove_stale, walk
from hss_assets.operations.stores import Store, first_column, sqlite_format
from hss_assets.settings import Settings
from hss_assets.storage.stores.access import S3Connector


def _contents(file: Path) -> Iterator[Path]:
    """Those of the deliveries that stand, and all that they go on from."""
    contents = Contents(file.parent / "content")
    query = "SELECT DISTINCT sha256 FROM deliveries WHERE NOT withdrawn"
    waiting = first_column(file, query) if sqlite_format(file) else []
    seen = set(waiting)
    while waiting:
        yield (content := contents.file(sha256 := waiting.pop()))
        if content.exists() and (base := contents.base_of(sha256)) and base not in seen:
            seen.add(base)
            waiting.append(base)


STORES = (
    Store(
        "deliveries",
        "kept/measurements/deliveries.sqlite",
        deliveries_schema.FORMAT,
        sqlite_format,
        _contents,
    ),
    Store.table("measurements", "derived/measurements/rows", 1),
    Store("what was read", "derived/measurements/rows/_readings.sqlite", readings.FORMAT, sqlite_format),
    Store("the index of measurements", "derived/measurements/rows/_index.json", index.FORMAT),
    Store.table("usage", "derived/measurements/usage", 1),
    Store("months of usage", "derived/measurements/usage/_months/[!.]*.json", receipts.FORMAT),
)


def chores(settings: Settings, s3: S3Connector, now: float) -> Iterator[Chore]:
    # Half a copy, of a file that is fetched again or a request that was never acknowledged.
    halves = [path for path in walk(Deliveries(settings).folder / "incoming") if path.is_file()]
    yield Chore("temporary files", partial(remove_stale, halves, now))
    yield Chore("repeated beginnings of files", partial(shrink_versions, settings))


def checks(settings: Settings, s3: S3Connector) -> Iterator[Check]:
    config = settings.section(MeasurementsSettings)
    is_named = config.folder != MeasurementsSettings().folder
    yield folder_check("measurements.folder", settings.path(config.folder), writes=False, is_named=is_named)
    yield Check("measurements.carbon", partial(_carbon, settings))
    for name, collector in config.collectors.items():
        subject = f"measurements.collectors.{name}"
        if collector.s3:
            yield bucket_check(subject, s3, collector.s3, collector.s3.prefix)
        if collector.folder:
            yield folder_check(subject, settings.path(collector.folder), writes=False, is_named=True)
        if collector.function:
            yield Check(f"{subject}.function", partial(_function, settings, name))


def _function(settings: Settings, name: str) -> str:
    declared_transform(settings, name).reader(name)
    return "It loads."


def _carbon(settings: Settings) -> str:
    return f"Countries with an intensity: {len(load_intensities(settings))}."
