"""A collector that got another name takes its deliveries along, so that nothing counts twice."""

from hss_assets.measurements.collectors import HISTORY, Transforms, is_gone
from hss_assets.measurements.settings import HTTP_COLLECTOR
from hss_assets.measurements.store.deliveries import Deliveries, Delivery
from hss_assets.measurements.store.deliveries_schema import LAST_OF_FORMAT_1
from hss_assets.settings import Settings


def gone_collectors(settings: Settings) -> list[str]:
    """Those that have deliveries, and neither settings nor a folder."""
    return [n for n in Deliveries(settings).collectors() if n != HTTP_COLLECTOR and is_gone(settings, n)]


def adopt_renamed(settings: Settings, name: str) -> None:
    """Take over from each collector that is gone, ended before this one began, and had the same input."""
    kept = Deliveries(settings)
    for old in gone_collectors(settings) if not is_gone(settings, name) else ():
        last = kept.ids(old)[1]
        if last > kept.ids(name)[0]:
            continue
        theirs, ours = Transforms(settings, old), Transforms(settings, name)
        if _read_the_same_entities(theirs, ours) or _have_the_same_files(kept, old, name):
            notes = {HISTORY: [*({"until": last} | entry for entry in theirs.history), *ours.history]}
            inherited = {key: value for key, value in kept.notes(old).items() if key == LAST_OF_FORMAT_1}
            kept.rename_collector(old, name, inherited | notes)


def _read_the_same_entities(*transforms: Transforms) -> bool:
    one, other = (each.current.collector for each in transforms)
    columns = [{value.column for value in collector.values} for collector in (one, other)]
    return bool(one.ngsi) and one.ngsi == other.ngsi and columns[0] <= columns[1]


def _have_the_same_files(kept: Deliveries, old: str, new: str) -> bool:
    """At least half the bytes of the smaller set. A log may have grown meanwhile."""
    theirs: dict[str, Delivery] = {d.path: d for d in kept.of(old) if d.mark}
    ours: dict[str, Delivery] = {d.path: d for d in reversed(kept.of(new)) if d.mark}
    contents = {delivery.sha256 for delivery in theirs.values()}
    same = [
        d.size
        for path, d in ours.items()
        if d.sha256 in contents or (path in theirs and kept.continuation(theirs[path], d))
    ]
    return bool(same) and 2 * sum(same) >= min(
        sum(d.size for d in files.values()) for files in (theirs, ours)
    )
