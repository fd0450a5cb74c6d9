"""Letting the files that a run has parsed through to the database, unless one looks like an accident."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from math import comb
from pathlib import Path

import msgspec
import numpy as np
import polars as pl
import shapely

from hss_assets.city.countries import load_country
from hss_assets.city.database.admitted_versions import Admission, Admissions
from hss_assets.city.database.table import Snapshot, buildings_table
from hss_assets.city.datasets.folders import GML_FOLDER
from hss_assets.city.readers.header import is_sequence
from hss_assets.city.readers.parse_cache import Parsed, content_of
from hss_assets.city.readers.parse_dataset import DatasetParser, read_keys
from hss_assets.city.schema import BOUNDS
from hss_assets.settings import Settings
from hss_assets.storage.names import printable
from hss_assets.wording import counted, first_few

MANY = 10
"""Fewer buildings than this can be demolished between any two editions."""
LARGE_SHARE = 0.3
_UNLIKELY = 0.025

_CONTENT = pl.col("source_version").str.split("-").list.first()


@dataclass(frozen=True)
class Arrival:
    """A parsed version of a file, which has not been admitted yet."""

    file: Path
    version: str
    rows: Path
    earlier_ending: Sequence[str]
    """The last ids of the version before, if they are known."""


@dataclass(frozen=True)
class Loss:
    key: str
    """Names the change by its content."""
    text: str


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


def doubtful_losses(snapshot: Snapshot, prefix: str, arrivals: Mapping[str, Arrival]) -> dict[str, Loss]:
    """By source file. A building is not lost if a new one replaces it, or another file has it.

    Only the dataset's own files count, whose names start with `prefix`: no other ends a hold by changing.
    """
    if not (arrivals and snapshot.data_files):
        return {}
    contents = {name: content_of(arrival.version) for name, arrival in arrivals.items()}
    stored = (
        snapshot.copies()
        .filter(pl.col("source_file").is_in(list(arrivals)))
        .filter(pl.col("source_file").replace_strict(contents, default=None) != _CONTENT)
        .select("source_file", "source_version", "source_scope", "object_id", "digest", *BOUNDS)
        .collect()
    )
    if stored.is_empty():
        return {}
    keys = {name: pl.DataFrame(read_keys(arrival.rows)) for name, arrival in arrivals.items()}
    arriving = pl.concat(keys.values())
    lost = stored.join(arriving, "object_id", "anti")
    if lost.is_empty():
        return {}
    others = (
        snapshot.copies()
        .filter(pl.col("object_id").is_in(lost["object_id"].implode()))
        .filter(pl.col("source_file").str.starts_with(prefix))
        .filter(~pl.col("source_file").is_in(list(arrivals)))
        .select("object_id", other=_CONTENT)
        .collect()
    )
    # The same file under its former name is no second source.
    saved = lost.join(others, "object_id").filter(pl.col("other") != _CONTENT)
    lost = lost.join(saved, ["source_file", "object_id"], "anti")
    lost = lost.filter(~_is_built_over(lost, arriving.join(stored, "object_id", "anti")))
    earlier = stored.partition_by("source_file", as_dict=True)
    losses = {}
    for (name,), own in lost.group_by("source_file"):
        arrival, old, ids = arrivals[name], earlier[name,], sorted(own["object_id"])
        if sign := _sign_of_accident(arrival, old, keys[name], set(ids)):
            losses[name] = Loss(
                f"{name} {content_of(old['source_version'][0])} {contents[name]}",
                f"{name} {sign}. It would drop {len(ids):,} of its {counted(len(old), 'building')}: "
                f"{first_few(ids, 3)}. Deliver the whole file again, or accept the change if it is meant.",
            )
    return dict(sorted(losses.items()))


def _is_built_over(lost: pl.DataFrame, new: pl.DataFrame) -> np.ndarray:
    """Some providers give their buildings new ids with each edition."""
    bounds = lost.select(BOUNDS).to_numpy()
    envelopes = shapely.box(*new.select(BOUNDS).drop_nulls().to_numpy().T)
    found, _ = shapely.STRtree(envelopes).query(shapely.points((bounds[:, :2] + bounds[:, 2:]) / 2))
    return np.isin(np.arange(len(lost)), found)


def _sign_of_accident(arrival: Arrival, old: pl.DataFrame, new: pl.DataFrame, lost: set[str]) -> str | None:
    if new.is_empty():
        return "has no building left"
    present, ending = set(new["object_id"]), arrival.earlier_ending
    cut_off = set(takewhile(lambda name: name not in present, reversed(ending)))
    lacks_only_its_end = len(cut_off) == len(ending) or lost <= cut_off
    is_cut = _loses_its_end(ending, old, new, lost) or (
        lacks_only_its_end and _is_otherwise_equal(arrival, old, new)
    )
    if min(len(cut_off), len(lost)) >= MANY or (is_cut and is_sequence(arrival.file)):
        return "ends earlier than it did, as a copy does that stalled"
    if len(lost) >= MANY and len(lost) > LARGE_SHARE * len(old):
        return "has lost much of what it held"
    return None


def _loses_its_end(ending: Sequence[str], old: pl.DataFrame, new: pl.DataFrame, lost: set[str]) -> bool:
    """Whether more of the last buildings are lost than demolitions would hit by chance."""
    last = len(list(takewhile(lost.__contains__, reversed(ending))))
    goes_on = len(new) >= len(old) and new["object_id"][-1] not in old["object_id"]
    return not goes_on and comb(len(lost), last) / comb(len(old), last) < _UNLIKELY


def _is_otherwise_equal(arrival: Arrival, old: pl.DataFrame, new: pl.DataFrame) -> bool:
    """Whether what was imported of it and is still there has not changed."""
    both = old.join(new, "object_id")
    # Other readers or settings give other digests for the same building.
    is_comparable = old["source_version"][0].partition("-")[2] == arrival.version.partition("-")[2]
    is_edited = is_comparable and (both["digest"] != both["digest_right"]).any()
    has_additions = old["source_scope"][0] is None and len(both) < len(new)
    return not (is_edited or has_additions)
