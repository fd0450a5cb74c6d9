"""A collector that got another name takes its deliveries along, so that nothing counts twice."""

import io
import os
import re
from collections import deque
from collections.abc import Iterator

from hss_assets.measurements.settings import HTTP_COLLECTOR, MeasurementsSettings
from hss_assets.measurements.sources.collectors import HISTORY, Transforms, is_gone
from hss_assets.measurements.sources.deliveries import Deliveries, Delivery
from hss_assets.measurements.sources.deliveries_schema import KEPT_WHOLE_UNTIL, LAST_OF_FORMAT_1
from hss_assets.settings import Settings

_COMPARED = "compared with"
"""A note: the gone collectors whose files were read beside its own, which is done once."""
_INHERITED = (LAST_OF_FORMAT_1, KEPT_WHOLE_UNTIL)
_FILES_COMPARED = 20
_FOOTER_LINES = 10
_FIGURES = re.compile(rb"\d\d\D+\d")


def gone_collectors(settings: Settings) -> list[str]:
    """Those that have deliveries, and no folder, or neither settings nor files."""
    return [n for n in Deliveries(settings).collectors() if n != HTTP_COLLECTOR and _is_vacant(settings, n)]


def adopt_renamed(settings: Settings, name: str) -> None:
    """Take over from each collector that is gone, and had the same input."""
    kept = Deliveries(settings)
    for old in gone_collectors(settings) if not _is_vacant(settings, name) else ():
        last = kept.ids(old)[1]
        theirs, ours = Transforms(settings, old), Transforms(settings, name)
        are_alike = [entry["collector"] for entry in theirs.history[-1:]] == [
            entry["collector"] for entry in ours.history[-1:]
        ]
        # Two that ran side by side with other settings each took their own part of the files.
        if last > kept.ids(name)[0] and not are_alike:
            continue
        if _read_the_same_entities(theirs, ours) or _have_the_same_files(kept, old, name, are_alike):
            notes = {HISTORY: [*({"until": last} | entry for entry in theirs.history), *ours.history]}
            inherited = {key: value for key, value in kept.notes(old).items() if key in _INHERITED}
            kept.rename_collector(old, name, inherited | notes)


def _is_vacant(settings: Settings, name: str) -> bool:
    config = settings.section(MeasurementsSettings)
    collector, usual = config.collector(name), settings.path(config.folder) / name
    if collector.s3 or collector.ngsi or collector.folder:
        return False
    if name in config.collectors:
        return not usual.exists()
    return is_gone(settings, name) or all(
        file.startswith(".") for _, _, files in os.walk(usual) for file in files
    )


def _read_the_same_entities(*transforms: Transforms) -> bool:
    one, other = (each.current.collector for each in transforms)
    columns = [{value.column for value in collector.values} for collector in (one, other)]
    return bool(one.ngsi) and one.ngsi == other.ngsi and columns[0] <= columns[1]


def _have_the_same_files(kept: Deliveries, old: str, new: str, are_alike: bool) -> bool:
    """At least half the bytes of the smaller set. A log may have grown meanwhile, or a window moved on."""
    versions = [d for d in kept.of(old) if d.mark]
    theirs, contents = {d.path: d for d in versions}, {d.sha256 for d in versions}
    ours: dict[str, Delivery] = {d.path: d for d in reversed(kept.of(new)) if d.mark}
    if not (theirs and ours):
        return False
    compared = kept.notes(new).get(_COMPARED, [])
    firsts = sorted(ours.values())[:_FILES_COMPARED]

    def goes_on(now: Delivery) -> bool:
        before = theirs.get(now.path) or (versions[-1] if now in firsts else None)
        if before is None or old in compared:
            return False
        return bool(kept.continuation(before, now)) or (are_alike and _overlap(kept, before, now))

    same = sum(d.size for d in ours.values() if d.sha256 in contents or goes_on(d))
    if same and 2 * same >= min(sum(d.size for d in files.values()) for files in (theirs, ours)):
        return True
    if old not in compared:
        kept.record(new, notes={_COMPARED: [*compared, old]})
    return False


def _overlap(kept: Deliveries, one: Delivery, other: Delivery) -> bool:
    """Whether either file has the last line of figures of the other."""

    def lines(delivery: Delivery) -> Iterator[bytes]:
        with kept.read(delivery) as stream:
            yield from (line.strip() for line in io.BufferedReader(stream))  # type: ignore[type-var]

    def ends_within(ending: Delivery, around: Delivery) -> bool:
        last = [line for line in deque(lines(ending), _FOOTER_LINES) if _FIGURES.search(line)][-1:]
        return bool(last) and last[0] in lines(around)

    return ends_within(one, other) or ends_within(other, one)
