"""Where a collector's files are, and the copying of new ones into the kept deliveries."""

import re
import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, BinaryIO

from hss_assets import progress
from hss_assets.errors import InputError, OutageError
from hss_assets.measurements.model.templates import match_pattern
from hss_assets.measurements.settings import SITE_TABLES, Bucket, Collector, MeasurementsSettings
from hss_assets.measurements.sources.collectors import is_gone
from hss_assets.measurements.sources.deliveries import Arrival, Deliveries, Delivery, Originals
from hss_assets.reconcile.bucket_scans import Scan, scan_bucket
from hss_assets.reconcile.content_hashes import ensure_unmoved
from hss_assets.reconcile.listing import Entry, Listing, list_bucket, list_folder, list_names
from hss_assets.settings import Settings
from hss_assets.storage.names import printable, slug
from hss_assets.storage.stores.access import S3Connector
from hss_assets.storage.workbooks import TABLE_SUFFIXES, WORKBOOK_SUFFIXES, tables_named

SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson", ".xml", *WORKBOOK_SUFFIXES)
_THREADS = 8
_FILES_PER_COMMIT = 1000


@dataclass
class Fetched:
    new: list[Arrival] = field(default_factory=list)
    unchanged: int = 0
    """Files that were opened for a new time or ETag, and had the same content."""
    faults: list[str] = field(default_factory=list)


class Source:
    """A collector's folder or bucket."""

    def __init__(self, settings: Settings, name: str, connect: S3Connector) -> None:
        config = settings.section(MeasurementsSettings)
        self.name = name
        self.collector: Collector = config.collector(name)
        self.root = settings.path(config.folder)
        self.folder = settings.path(self.collector.folder) if self.collector.folder else self.root / name
        self._settings, self._connect = settings, connect
        self._kept = Deliveries(settings)

    @property
    def address(self) -> str:
        if bucket := self.collector.s3:
            return f"s3://{bucket.bucket}/{bucket.prefix}"
        return f"NGSI service {self.collector.ngsi.service}" if self.collector.ngsi else str(self.folder)

    def wants(self, path: str) -> bool:
        if self.collector.files:
            names = (path, path.rpartition("/")[2])
            return any(match_pattern(p, name) is not None for p in self.collector.files for name in names)
        is_table = self.folder == self.root and any(tables_named(stem, [path]) for stem in SITE_TABLES)
        return path.lower().removesuffix(".gz").endswith(SUFFIXES) and not is_table

    def scan(self, last_run_at: float = 0) -> Scan | None:
        """Of its bucket, which is asked again after `scan_seconds`, or after a run."""
        if (bucket := self.collector.s3) is None:
            return None
        return scan_bucket(
            (self._settings.data, bucket),
            lambda on_page: list_bucket(self._client, bucket.bucket, _prefix(bucket), on_page),
            after=last_run_at,
            every_seconds=bucket.scan_seconds,
        )

    def listing(self, last_run_at: float = 0) -> Listing:
        """Every file, wanted or not."""
        if scan := self.scan(last_run_at):
            return scan.listing()
        if self.collector.ngsi or (self.folder.exists() and is_gone(self._settings, self.name)):
            return Listing()
        if self.folder.exists() or self.folder.is_symlink():
            return list_folder(self.folder)
        mount = self.folder if self.collector.folder else self.root
        if not mount.exists() and self._kept.notes(self.name).get("folder") == self._noted_folder:
            raise OutageError(
                f"{mount} is gone. Mount it again, or make it anew if it was removed on purpose. "
                "The rows that came from it stay."
            )
        return Listing()

    def fetch(self, listing: Listing) -> Fetched:
        """Keep the files whose size, time or mark changed. One that fails does not stop the rest."""
        present = {printable(entry.path) for entry in listing.entries}
        latest = {delivery.path: delivery for delivery in self._kept.latest(self.name, present)}
        known = {path: (d.size, d.modified_ns, d.mark) for path, d in latest.items()}
        had_files = any(self._kept.ids(self.name))
        entries = [
            entry
            for entry in listing.entries
            if self.wants(entry.path)
            and known.get(printable(entry.path)) != (entry.size, entry.mtime_ns, str(entry.mark))
        ]
        # Of files that come together, the last by name counts as the latest: 10.csv after 9.csv.
        entries.sort(key=lambda entry: re.sub(r"\d+", lambda digits: digits[0].zfill(20), entry.path))
        incoming = self._kept.folder / "incoming" / slug(self.name)
        shutil.rmtree(incoming, ignore_errors=True)
        opener = self._opener(listing)

        def keep(entry: Entry) -> Arrival | str:
            earlier = latest.get(printable(entry.path))
            try:
                with opener(entry) as stream:
                    may_go_on = earlier and earlier.size <= entry.size
                    sha256, size = self._kept.store(stream, incoming, earlier if may_go_on else None)
            except OutageError as error:
                return str(error)
            return Arrival(printable(entry.path), sha256, size, entry.mtime_ns, str(entry.mark))

        fetched = Fetched()
        notes = {"folder": self._noted_folder} if listing.root else {}
        with ThreadPoolExecutor(_THREADS) as pool, progress.bar("Keeping", len(entries)) as bar:
            for start in range(0, len(entries), _FILES_PER_COMMIT):
                results = list(pool.map(keep, entries[start : start + _FILES_PER_COMMIT]))
                arrivals = [result for result in results if isinstance(result, Arrival)]
                fetched.faults += [result for result in results if isinstance(result, str)]
                renamed = self._renamed(arrivals, present) if had_files else {}
                new = self._kept.record(self.name, arrivals, renamed=renamed, notes=notes)
                fetched.new += new
                fetched.unchanged += len(arrivals) - len(new)
                bar.update(len(results))
        return fetched

    def originals(self, listing: Listing) -> Originals:
        def opened(entry: Entry) -> Any:
            return self._opener(listing)(entry)

        return {printable(entry.path): partial(opened, entry) for entry in listing.entries}

    def _renamed(self, arrivals: list[Arrival], present: set[str]) -> dict[str, str]:
        """By the path of a file, that of one with the same content which is gone."""
        sources: dict[str, str] = {}
        for arrival in arrivals:
            twins = self._kept.with_content(self.name, arrival.sha256)
            gone = [t for t in twins if t.mark and t.path not in present and t.path not in sources]
            if gone and all(t.path != arrival.path for t in twins) and self._is_moved(gone[0], arrival):
                sources[gone[0].path] = arrival.path
        return {new: old for old, new in sources.items()}

    def _is_moved(self, twin: Delivery, arrival: Arrival) -> bool:
        from hss_assets.measurements.reading.layout import path_values

        try:
            path_values(self.name, self.collector, arrival.path)
        except InputError:
            # Under a name that the collector cannot read, its rows would be lost.
            return False
        # Where the name gives the day or the meter, two files may well have the same bytes.
        name_matters = self.collector.path or "{file}" in str(self.collector.transform())
        return not name_matters or twin.modified_ns == arrival.modified_ns

    @property
    def _noted_folder(self) -> str:
        """Another machine may mount the data folder at another path."""
        data = self._settings.data
        return str(self.folder.relative_to(data) if self.folder.is_relative_to(data) else self.folder)

    @cached_property
    def _client(self) -> Any:
        assert self.collector.s3
        return self._connect(self.collector.s3)

    def _opener(self, listing: Listing) -> Callable[[Entry], Any]:
        bucket = self.collector.s3
        if bucket is None:
            return lambda entry: _open_file(listing, entry)
        client = self._client
        return lambda entry: _open_object(client, bucket, entry)


def loose_files(settings: Settings) -> list[Path]:
    """Tables beside the collectors' folders, which no collector reads."""
    config = settings.section(MeasurementsSettings)
    root = settings.path(config.folder)
    if any(c.folder and settings.path(c.folder) == root for c in config.collectors.values()):
        return []
    names = list_names(root, folders=False)
    own = {root / name for stem in SITE_TABLES for name in tables_named(stem, names)}
    own.add(settings.path(config.carbon.table or "."))
    tables = [name for name in names if name.lower().removesuffix(".gz").endswith((*TABLE_SUFFIXES, ".xml"))]
    return [root / name for name in tables if root / name not in own]


def _prefix(bucket: Bucket) -> str:
    return f"{bucket.prefix.strip('/')}/".lstrip("/")


@contextmanager
def _open_file(listing: Listing, entry: Entry) -> Iterator[BinaryIO]:
    assert listing.root
    try:
        with (listing.root / entry.path).open("rb") as stream:
            yield stream
    except OSError as cause:
        raise OutageError(f"{printable(entry.path)} cannot be copied: {cause.strerror or cause}.") from cause
    ensure_unmoved(listing, [entry])


@contextmanager
def _open_object(client: Any, bucket: Bucket, entry: Entry) -> Iterator[BinaryIO]:
    from botocore.exceptions import BotoCoreError, ClientError, ReadTimeoutError

    from hss_assets.storage.stores.s3_client import note_stall

    key = _prefix(bucket) + entry.path
    try:
        reply = client.get_object(Bucket=bucket.bucket, Key=key)
        with closing(reply["Body"]) as stream:
            if reply["ETag"] != entry.mark:
                raise OutageError(
                    f"s3://{bucket.bucket}/{key} changed after it was listed. It is taken up again."
                )
            yield stream
    except (BotoCoreError, ClientError) as cause:
        if isinstance(cause, ReadTimeoutError):
            note_stall(client)
        raise OutageError(f"s3://{bucket.bucket}/{key} cannot be fetched: {cause}.") from cause
