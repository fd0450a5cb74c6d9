"""Letting the files that a run has parsed through to the database, unless one looks like an accident."""

from collections.abc import Collection

import msgspec

from hss_assets.city.countries import load_country
from hss_assets.city.database.admitted_versions import Admission, Admissions
from hss_assets.city.database.losses import MANY, Arrival, Loss, doubtful_losses
from hss_assets.city.database.table import Snapshot, buildings_table
from hss_assets.city.datasets.folders import GML_FOLDER
from hss_assets.city.readers.parse_cache import Parsed
from hss_assets.city.readers.parse_dataset import DatasetParser, read_keys
from hss_assets.settings import Settings
from hss_assets.storage.names import printable


def admit(
    settings: Settings, parser: DatasetParser, accepted: Collection[str], *, whole: bool
) -> dict[str, Loss]:
    """Admit the files that were asked for. Returns the losses that hold some back, by their paths."""
    admissions = Admissions(settings, parser.dataset.name)
    with parser.cache.writing():
        before = admissions.read()
        sound = {path: s.parsed for path, s in parser.files.items() if s.parsed and not s.parsed.error}
        new = {
            path: p for path, p in sound.items() if path not in before or before[path].version != p.version
        }
        losses = _losses(settings, parser, new, before)
        losses = {path: loss for path, loss in losses.items() if loss.key not in accepted}
        # A file that is gone keeps its ending, in case it comes back cut short.
        after = {
            path: own if path in parser.files else msgspec.structs.replace(own, is_whole=False)
            for path, own in before.items()
        }
        for path in (sound.keys() & parser.picked.keys()) - losses.keys():
            ending = _ending(parser, path, sound[path]) if path in new else before[path].ending
            is_whole = whole or (path in before and before[path].is_whole)
            after[path] = Admission(sound[path].version, is_whole, ending)
        if after != before:
            admissions.write(dict(sorted(after.items())))
    return losses


def _losses(
    settings: Settings, parser: DatasetParser, new: dict[str, Parsed], before: dict[str, Admission]
) -> dict[str, Loss]:
    country, dataset = load_country(settings, parser.rules.country), parser.dataset
    if not new or country.on_change == "skip":
        return {}
    prefix = f"{printable(dataset.name)}/"
    arrivals = {
        prefix + path: Arrival(
            parser.file_at(path),
            parsed.version,
            parser.cache.rows_of(parsed),
            before[path].ending if path in before else (),
        )
        for path, parsed in new.items()
        if path in parser.picked or parser.cache.rows_of(parsed).exists()
    }
    losses = doubtful_losses(Snapshot(buildings_table(settings, country.name)), prefix, arrivals)
    return {name.removeprefix(prefix): loss for name, loss in losses.items()}


def _ending(parser: DatasetParser, path: str, parsed: Parsed) -> tuple[str, ...]:
    """A small file is not opened for an ending that could show nothing."""
    if parsed.buildings < (MANY if path.startswith(f"{GML_FOLDER}/") else 2):
        return ()
    return tuple(read_keys(parser.cache.rows_of(parsed))["object_id"][-MANY:].to_pylist())
