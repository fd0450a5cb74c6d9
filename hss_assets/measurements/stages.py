"""The flow's two kinds of partition: collectors, and months of usage."""

import tempfile
import time
from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import Any

from hss_assets.errors import OutageError
from hss_assets.measurements.model.fields import HOUR_MS
from hss_assets.measurements.model.months import moment
from hss_assets.measurements.model.templates import match_pattern
from hss_assets.measurements.settings import MeasurementsSettings
from hss_assets.measurements.sources.collectors import Transforms, claimed_folders
from hss_assets.measurements.sources.deliveries import RENAMED_TO, Deliveries, Delivery
from hss_assets.measurements.sources.files import Source
from hss_assets.measurements.sources.ngsi import history_version
from hss_assets.measurements.sources.renames import gone_collectors
from hss_assets.measurements.store.index import RECIPE, Index, all_exist, read_index, rows_folder
from hss_assets.measurements.store.readings import Readings
from hss_assets.measurements.usage.receipts import built_month, month_digest, usage_months
from hss_assets.reconcile.bucket_scans import Scan
from hss_assets.reconcile.ledger import Ledger
from hss_assets.reconcile.listing import Listing, list_names
from hss_assets.reconcile.stage import Observation, Stage, Withdrawal, fingerprint
from hss_assets.storage.names import printable
from hss_assets.storage.tables.delta import table_exists

_MOST_LISTED = 50


class CollectorStage(Stage):
    flow = "measurements"
    name = "measurements"

    @cached_property
    def _scans(self) -> dict[str, Scan]:
        """Those that the next `observe` can use without a wait."""
        return {}

    def source(self, partition: str) -> Source:
        return Source(self.settings, partition, self.s3)

    def partitions(self) -> list[str]:
        """A collector whose folder is gone stays, since its kept deliveries can still be read."""
        config = self.settings.section(MeasurementsSettings)
        claimed = claimed_folders(self.settings)
        root = self.input_folder()
        folders = [name for name in list_names(root, folders=True) if root / name not in claimed]
        named = [name for name in folders if printable(name) == name]
        kept = Deliveries(self.settings)
        names = {*named, *config.collectors, *kept.collectors(), *kept.noted(RENAMED_TO), *self._in_table()}
        # One that is gone runs last, since another may take its deliveries over.
        gone = gone_collectors(self.settings)
        return sorted(names, key=lambda name: (name in gone, name))

    def unfinished_scan(self, partition: str) -> Scan | None:
        last = Ledger(self.settings, self.name, partition).last()
        ran_at = last.at if last else 0
        if scan := self.source(partition).scan(ran_at):
            if not (scan := scan.or_former(ran_at)).ended.is_set():
                return scan
            self._scans[partition] = scan
        return None

    def observe(self, partition: str) -> Observation:
        source, kept = self.source(partition), Deliveries(self.settings)
        transforms = Transforms(self.settings, partition)
        last = Ledger(self.settings, self.name, partition).last()
        recipe = {"collector": transforms.recipe(), "files": source.collector.files}
        try:
            scan = self._scans.pop(partition, None)
            listing = scan.listing() if scan else source.listing(last.at if last else 0)
        except OutageError as outage:
            # What is kept must reach the table, though the source is away.
            revision = kept.revision(partition)
            reached = self._log.reached(partition, fingerprint(recipe["collector"]))
            if reached == revision and (self._is_whole() or not revision):
                raise
            listing, recipe["outage"] = Listing(), str(outage)
        history = source.collector.ngsi and history_version(self.settings)
        token = f"{kept.last_request(partition) or ''} {history or ''}".strip()
        idle = None
        if "outage" not in recipe and not (
            listing.entries or token or kept.revision(partition) or partition in self._in_table()
        ):
            renamed = kept.notes(partition).get(RENAMED_TO)
            idle = f"it is now {renamed}" if renamed else "nothing has arrived"
        return Observation(listing, token=token, recipe=recipe, file_by_file=True, idle=idle)

    @property
    def _log(self) -> Readings:
        return Readings(rows_folder(self.settings))

    def _in_table(self) -> Collection[str]:
        return self._log.revisions().keys()

    def _is_whole(self) -> bool:
        folder = rows_folder(self.settings)
        return table_exists(folder) and all_exist(folder, read_index(self.settings).files)

    def rest_seconds(self) -> float:
        return self.settings.section(MeasurementsSettings).batch_seconds

    def input_folder(self) -> Path:
        return self.settings.path(self.settings.section(MeasurementsSettings).folder, "measurements.folder")

    def input_setting(self) -> str | None:
        is_named = self.settings.section(MeasurementsSettings).folder != MeasurementsSettings().folder
        return "measurements.folder" if is_named else None

    def output_state(self, partition: str) -> Any:
        revision = Deliveries(self.settings).revision(partition)
        return [
            read_index(self.settings).table_id,
            self._is_whole(),
            revision,
            gone_collectors(self.settings),
        ]

    def withdrawal(self, partition: str, file: str | None) -> Withdrawal | None:
        """A whole collector, or the latest version of one file that still stands."""
        chosen = [delivery for delivery in Deliveries(self.settings).of(partition) if not delivery.withdrawn]
        if file is not None:
            chosen = self._versions_of(partition, file, chosen)[-1:]
        if not chosen:
            return None
        return Withdrawal(_rows_of(chosen), lambda: self._withdraw(partition, chosen))

    def reinstatement(self, partition: str, file: str | None) -> Withdrawal | None:
        """What its last withdrawal took, or the version of one file that follows those that stand."""
        kept = Deliveries(self.settings)
        # A collector of notifications withdraws its own outdated deliveries, and those must not come back.
        is_asked = (
            not self.source(partition).collector.ngsi
            or Ledger(self.settings, self.name, partition).withdrawn()
        )
        chosen = kept.last_withdrawn(partition) if is_asked else []
        if file is not None:
            versions = self._versions_of(partition, file, kept.of(partition))
            standing = max((version.id for version in versions if not version.withdrawn), default=0)
            chosen = [v for v in versions if v.id > standing][:1] or [v for v in versions if v.withdrawn][-1:]
        if not chosen:
            return super().reinstatement(partition, file)
        return Withdrawal(_rows_of(chosen), lambda: kept.record(partition, reinstate=[d.id for d in chosen]))

    def _versions_of(self, partition: str, file: str, deliveries: list[Delivery]) -> list[Delivery]:
        """By its path as `source_file` gives it, or as the shell completes it."""
        folder = self.source(partition).folder.resolve()
        places = (
            Path(file).resolve(),
            (self.settings.data / file).resolve(),
            (folder.parent / file).resolve(),
        )
        names = [
            file,
            *(place.relative_to(folder).as_posix() for place in places if place.is_relative_to(folder)),
        ]
        for name in map(printable, names):
            if versions := [delivery for delivery in deliveries if delivery.path == name]:
                return versions
        return []

    def _withdraw(self, partition: str, deliveries: list[Delivery]) -> None:
        from hss_assets.measurements.store.ingest import ingest
        from hss_assets.measurements.usage.build import build_month

        Deliveries(self.settings).record(partition, withdraw=[delivery.id for delivery in deliveries])
        with tempfile.TemporaryDirectory(prefix=".new-", dir=self.settings.var) as scratch:
            for month in ingest(self.settings, partition, Path(scratch)).changed_months:
                build_month(self.settings, month)


def _rows_of(deliveries: list[Delivery]) -> list[str]:
    items = [
        f"the rows of {d.path} as of {moment(d.received_ns / 1e6):%Y-%m-%d %H:%M:%S} UTC"
        for d in deliveries[:_MOST_LISTED]
    ]
    more = len(deliveries) - len(items)
    return [*items, f"the rows of {more:,} more deliveries"] if more else items


class UsageStage(Stage):
    flow = "measurements"
    name = "measurements_usage"

    def partitions(self) -> list[str]:
        return usage_months(self.settings)

    def observe(self, partition: str) -> Observation:
        index = read_index(self.settings)
        silent = silent_meters(index, self.settings.section(MeasurementsSettings), partition)
        hold = None if index.recipe == RECIPE else "the table of rows is being made anew"
        return Observation(token=month_digest(index, partition), recipe={"silent": silent}, hold=hold)

    def output_state(self, partition: str) -> Any:
        built = built_month(self.settings, partition)
        return built and built.digest


def silent_meters(index: Index, config: MeasurementsSettings, month: str) -> list[str]:
    """The newest month tells of them. Imported history is judged by its own newest row, not by the clock."""
    if month != max(index.month_digests, default=None):
        return []
    now_ms = time.time() * 1000 if index.live else min(index.newest_ms, time.time() * 1000)
    return [
        f"Meter {meter} ({provider}) has been silent since {moment(last_ms):%Y-%m-%d %H:%M} UTC."
        for provider, meter, last_ms, spacing_ms in index.last_seen
        if now_ms - last_ms > max(config.silent_after_hours * HOUR_MS, 2 * spacing_ms)
        and all(match_pattern(pattern, meter) is None for pattern in config.retired_meters)
    ]
