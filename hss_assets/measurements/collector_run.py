"""The steps of a collector's run, and what they found, in sentences."""

from collections import Counter
from dataclasses import dataclass

from hss_assets.errors import InputError, OutageError
from hss_assets.measurements.sources.collectors import Transforms
from hss_assets.measurements.sources.deliveries import Deliveries, Delivery
from hss_assets.measurements.sources.files import SUFFIXES, Fetched
from hss_assets.measurements.sources.ngsi import collect_entities
from hss_assets.measurements.sources.renames import adopt_renamed
from hss_assets.measurements.stages import CollectorStage
from hss_assets.measurements.store.index import read_index, rows_folder
from hss_assets.measurements.store.meters import current_meters, parents_of
from hss_assets.measurements.store.readings import Readings
from hss_assets.meter_hierarchy import Hierarchy
from hss_assets.reconcile.attempt import Attempt
from hss_assets.reconcile.stage import fingerprint
from hss_assets.settings import Settings
from hss_assets.storage.names import printable

_MOST_NAMED = 10
_MOST_FILES_TOLD = 200


@dataclass(frozen=True)
class Loaded:
    files_read: list[str]
    rows_read: int
    changed_months: list[str]
    rows: int
    """The good rows of all its deliveries, those since superseded included."""
    rejected: int
    rejections: list[str]
    warnings: list[str]
    unreadable: list[str]
    """Files that are in the source now, and could not be read."""
    held: dict[str, str]
    version: str


@dataclass(frozen=True)
class MeterFindings:
    records: int
    reporting: int
    loose_joins: list[str]
    wrong_parents: list[str]
    version: str


def fetch(attempt: Attempt[CollectorStage]) -> Fetched:
    name, source = attempt.partition, attempt.stage.source(attempt.partition)
    Transforms(attempt.settings, name).keep()
    if source.collector.ngsi:
        fetched = Fetched(collect_entities(attempt.settings, name, source.collector))
    elif "outage" in attempt.observation.recipe:
        fetched = Fetched()
    else:
        fetched = source.fetch(attempt.listing)
    adopt_renamed(attempt.settings, name)
    if attempt.accepted:
        kept = Deliveries(attempt.settings)
        listed = kept.of(name, (printable(entry.path) for entry in attempt.listing.entries))
        kept.record(name, accept=[d.id for d in listed if not d.accepted and _key(d) in attempt.accepted])
    return fetched


def _key(delivery: Delivery) -> str:
    """Should the same copy stall at the same place again, that is held anew."""
    return f"{delivery.sha256}:{delivery.received_ns}"


def deliveries_version(attempt: Attempt[CollectorStage]) -> str:
    return fingerprint(Deliveries(attempt.settings).version(attempt.partition))


def skipped_files(attempt: Attempt[CollectorStage]) -> list[str]:
    source = attempt.stage.source(attempt.partition)
    if source.collector.files:
        return []
    return [
        f"{printable(entry.path)} was skipped: it does not end in {', '.join(SUFFIXES)}. "
        "Save it as CSV, or set the collector's `files`."
        for entry in attempt.listing.entries
        if not entry.path.lower().removesuffix(".gz").endswith(SUFFIXES)
    ]


def load(attempt: Attempt[CollectorStage]) -> Loaded:
    from hss_assets.measurements.store.ingest import ingest

    present = attempt.stage.source(attempt.partition).originals(attempt.listing)
    done = ingest(attempt.settings, attempt.partition, attempt.scratch, present)
    latest = {delivery.path: delivery for delivery in done.deliveries}
    just_read = {delivery.id for delivery in done.read}
    unreadable, warnings = [], []
    for path, delivery in latest.items():
        reading = done.readings[delivery.id]
        if reading.error:
            # A text file with no header is somebody's notes, and so is XML with no readings.
            is_data = reading.is_table or not path.lower().endswith((".txt", ".xml"))
            if path in present and is_data:
                unreadable.append(f"{path} cannot be read: {reading.error}")
            elif path in present or delivery.id in just_read:
                warnings.append(f"{path} cannot be read: {reading.error}")
        elif path in present or delivery.id in just_read:
            warnings += [f"{path}: {warning}" for warning in reading.warnings]
    warnings += [
        f"{lost} and {won} came together, and give different figures for the same reading. {won} counts as "
        "the later. If it is not, undo it with `hss withdraw --file`."
        for lost, won in done.ties
    ]
    held = {
        _key(delivery): f"{path} is only a part of its last version, as a copy is that stalled. It {cost}."
        for path, delivery in latest.items()
        if path in present and (cost := done.readings[delivery.id].held)
    }
    rows, rejected, rejections = _count_rows(attempt.settings, attempt.partition)
    return Loaded(
        [delivery.path for delivery in done.read],
        sum(done.read.values()),
        list(done.changed_months),
        rows,
        rejected,
        rejections,
        warnings,
        unreadable,
        held,
        fingerprint(deliveries_version(attempt), attempt.observation.recipe),
    )


def refuse_faults(attempt: Attempt[CollectorStage]) -> None:
    """The good files are in. The partition still fails, so that the others are not overlooked."""
    outages, unreadable = attempt.once(fetch).faults, attempt.once(load).unreadable
    if outage := attempt.observation.recipe.get("outage"):
        raise OutageError(outage)
    if not outages:
        attempt.hold_unless_accepted(attempt.once(load).held)
    if faults := [*outages, *unreadable]:
        more = f" {len(faults) - _MOST_NAMED:,} more files failed." if len(faults) > _MOST_NAMED else ""
        raise (OutageError if outages else InputError)(" ".join(faults[:_MOST_NAMED]) + more)


def meter_findings(settings: Settings) -> MeterFindings:
    """For the whole site, since a record and its measurements may come through different collectors."""
    meters = current_meters(settings)
    parents = parents_of(meters)
    reporting = [(provider, meter) for provider, meter, _, _ in read_index(settings).last_seen]
    hierarchy, records_of = Hierarchy(parents, reporting), Counter(meter for _, meter in parents)
    joins = []
    for provider, meter in (meter for meter in reporting if meter not in parents):
        if (record := hierarchy.identity((provider, meter))) in parents:
            joins.append(f"Meter {meter} reports as {provider}, and was joined to the record of {record[0]}.")
        elif records_of[meter]:
            joins.append(f"Meter {meter} reports as {provider}, the provider of none of its several records.")
    version = fingerprint(sorted(map(str, meters.to_pylist())))
    return MeterFindings(len(parents), len(reporting), joins, hierarchy.faults(), version)


def _count_rows(settings: Settings, name: str) -> tuple[int, int, list[str]]:
    import polars as pl

    from hss_assets.measurements.store.table import scan_file

    folder = rows_folder(settings)
    rows = Readings(folder).good_rows(name)
    scans = [
        scan_file(folder / file).filter(pl.col("collector") == name).select("source_file", "line", "reason")
        for file in read_index(settings).files
        if "/state=rejected/" in file
    ]
    if not scans:
        return rows, 0, []
    by_file = (
        pl.concat(scans)
        .group_by("source_file")
        .agg(pl.len(), pl.min("line"), pl.col("reason").min_by("line"))
        .sort("source_file")
        .collect(engine="streaming")
    )
    rejected = int(by_file["len"].sum())
    told = [
        f"{file}: {count:,} rejected, the first on line {line}: {reason}"
        for file, count, line, reason in by_file.head(_MOST_FILES_TOLD).rows()
    ]
    if not rejected:
        return rows, 0, []
    share = (
        f"{rejected:,} of {rows + rejected:,} rows ({rejected / (rows + rejected):.1%}) are in rejected_rows."
    )
    return rows, rejected, [share, *told]
