"""Bringing a country's features into line with its buildings.

Each row records a hash of its building and of those beside it, so what differs is found by comparing.
"""

import datetime as dt
import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from hss_assets.city.countries import Country, load_country
from hss_assets.city.database.commit import stragglers
from hss_assets.city.database.neighbours import neighbours_table
from hss_assets.city.database.table import DATA_FILE, Snapshot, buildings_table
from hss_assets.city.features import schema
from hss_assets.city.features.batches import Batch, Rewrite, run_task
from hss_assets.city.features.changed_tiles import Part, Tiles
from hss_assets.city.features.geometry.contacts import Pairs
from hss_assets.city.features.geometry.shells import scale_at
from hss_assets.city.features.index import bases_of, margin_at, pairs_beside, read_index, with_neighbours
from hss_assets.city.features.inputs import ATTRIBUTES, TABULA
from hss_assets.city.features.labels.labelling import Labeller, open_labeller
from hss_assets.city.features.rows import KEY, in_batches, scan, with_weights, work_through
from hss_assets.city.features.stages import RECIPE, FeaturesStage
from hss_assets.city.features.state import wishes_in_force, wishing
from hss_assets.city.schema import BOUNDS
from hss_assets.geo.settings import datum_grids
from hss_assets.reconcile.attempt import Attempt
from hss_assets.settings import Settings
from hss_assets.storage.tables.delta import latest_commit
from hss_assets.tiles.arrays import ranges

log = logging.getLogger(__name__)


_NUMBERED = [*KEY, "building_feature_id"]
_STORED = [*_NUMBERED, "created_at", "source_file", "basis", "labelling", DATA_FILE]


@dataclass(frozen=True)
class Extracted:
    computed: int
    relabelled: int
    removed: int
    labeller: Labeller


def extract_features(attempt: Attempt[FeaturesStage]) -> Extracted:
    """The option `limit` adds that many buildings of each LoD. A run from the UI asks for all."""
    settings, country = attempt.settings, load_country(attempt.settings, attempt.partition)
    if attempt.options.get("manual"):
        with wishing(settings, country.name) as wishes:
            wishes.features.everything = True
    wishes = wishes_in_force(settings, country.name)
    assert wishes.storey_height
    labeller = open_labeller(attempt, country, wishes.storey_height)
    table, limit = schema.features_table(settings, country.name), attempt.options.get("limit")

    with table.writer() as writer:
        inputs = _Inputs(table.path, settings, country)

        def state() -> object:
            """All but the buildings that decides what a run does."""
            commits = [latest_commit(own.path) for own in (table, schema.ids_table(settings, country.name))]
            chosen = wishes.features, labeller.version
            return RECIPE, country.srid, datum_grids(), *chosen, commits, inputs.promoted

        part = None if limit else _changed_part(inputs.tiles, state(), country)
        stored = _Stored(settings, country, inputs.tiles, part)
        index = inputs.index(part, stored.numbered, labeller)
        is_new = index["stored_basis"].is_null()
        is_wanted = wishes.features.selects(index.select(BOUNDS).to_numpy())
        if limit:
            is_wanted = index.select(pl.lit(is_new).cum_sum().over("lod") <= limit).to_series().to_numpy()
            attempt.leave_incomplete()
        is_wanted = (is_wanted | ~is_new.to_numpy()) & index["is_imported"].to_numpy()
        is_wanted &= index.with_columns(own=_is_in(part))["own"].to_numpy()
        pairs = pairs_beside(index, country, is_wanted)
        index = index.with_columns(basis=bases_of(index, country, pairs))
        is_due = is_wanted & index["basis"].ne_missing(index["stored_basis"]).to_numpy()

        staying = stored.staying(index.filter(~is_due, "is_imported", _is_in(part)))
        outdated = staying.filter(pl.col("labelling") != labeller.version)
        touched = {*stored.rows.join(staying, KEY, "anti")[DATA_FILE].unique(), *outdated[DATA_FILE].unique()}
        if touched or is_due.any():
            touched |= set(map(str, stored.small_files))
            moved = staying.filter(pl.col(DATA_FILE).is_in(touched))
            index = _with_ids(settings, country, index, is_due, stored.numbered)
            tasks = _tasks(_batches(index, is_due, pairs), moved, country, labeller, table.path)
            size = int(index["weight"].filter(is_due).sum()) + len(moved) // 10
            written = list(work_through(run_task, tasks, size, settings.workers, "Measuring"))
            writer.swap_files(written, map(Path, touched), schema=schema.STORED, statistics=BOUNDS)
            writer.vacuum()
        if not limit:
            inputs.tiles.note_whole_run(state())
    removed = len(stored.rows.filter(_is_in(part))) - int((~is_new).sum())
    result = Extracted(int(is_due.sum()), len(outdated), removed, labeller)
    log.info("%s: measured %d buildings and removed %d.", country.name, result.computed, result.removed)
    return result


class _Inputs:
    """The buildings that are imported, and those that are only their neighbours."""

    def __init__(self, folder: Path, settings: Settings, country: Country) -> None:
        self._country = country
        self._imported = Snapshot(buildings_table(settings, country.name))
        self._beside = Snapshot(neighbours_table(settings, country.name))
        self.promoted = _imported_neighbours(self._imported, self._beside)
        self.tiles = Tiles(folder, self._imported, self._beside)

    def index(self, part: Part | None, numbered: pl.DataFrame, labeller: Labeller) -> pl.DataFrame:
        """Of a part, or of all. The labeller's notes gain what its tables lack for these buildings."""
        index = self._index_of(self._imported, part)
        if labeller.unused_tables(index["object_id"]) or (labeller.uses is not None and index.is_empty()):
            all_ids = self._imported.buildings().select("object_id").collect().to_series()
            labeller.notes[ATTRIBUTES] += labeller.unused_tables(all_ids)
        if labeller.typology:
            labeller.notes[TABULA] += labeller.typology.gaps(labeller.matching, self.tiles.samples)
        index = with_neighbours(index, self._index_of(self._beside, part), numbered.filter(_is_in(part)))
        if not (part and self.promoted):
            return index
        keys = pl.DataFrame(self.promoted, index.select(KEY).schema, orient="row")
        return index.join(
            keys.with_columns(is_imported=False), [*KEY, "is_imported"], "anti", maintain_order="left"
        )

    def _index_of(self, snapshot: Snapshot, part: Part | None) -> pl.DataFrame:
        if part is None:
            return read_index(snapshot, self._country)
        found = read_index(snapshot, self._country, self.tiles.imported_files(snapshot, part.needed))
        return found.filter(pl.col("source_file").is_in(part.needed))


class _Stored:
    """The rows of features in the files that a run may replace."""

    def __init__(self, settings: Settings, country: Country, tiles: Tiles, part: Part | None) -> None:
        features, self._part = Snapshot(schema.features_table(settings, country.name)), part
        self.small_files = stragglers(features.data_files)
        files = (
            [*{*tiles.measured_files(features, part.due), *self.small_files}] if part else features.data_files
        )
        self.rows = self.numbered = with_weights(features.copies(files).select(*_STORED).collect())
        if part is None:
            # After a restore, a row may have a number that is no longer kept, and would be given again.
            kept = scan(schema.ids_table(settings, country.name)).collect()
            self.numbered = self.rows.join(kept, _NUMBERED, "semi")

    def staying(self, unchanged: pl.DataFrame) -> pl.DataFrame:
        """Those of these buildings, and those that lie outside the part."""
        inside = self.numbered.filter(_is_in(self._part)).join(unchanged.select(KEY), KEY, "semi")
        return inside.vstack(self.numbered.filter(~_is_in(self._part)))


def _is_in(part: Part | None) -> pl.Expr:
    return pl.col("source_file").is_in(part.due) if part else pl.lit(True)


def _changed_part(tiles: Tiles, state: object, country: Country) -> Part | None:
    """None where the scale differs from north to south: who is a neighbour then depends on all buildings."""
    south, north = (scale_at(country.srid, edge) for edge in tiles.norths)
    return tiles.changed_since(state, margin_at(south)) if (south == north).all() else None


def _imported_neighbours(imported: Snapshot, beside: Snapshot) -> list[tuple[object, ...]]:
    """A building that is imported is no mere neighbour, even if that copy of it stands far away."""
    if not beside.data_files:
        return []
    both = imported.buildings().select(KEY).join(beside.buildings().select(KEY), KEY, "semi")
    return both.sort(KEY).collect(engine="streaming").rows()


def _with_ids(
    settings: Settings, country: Country, index: pl.DataFrame, is_due: np.ndarray, numbered: pl.DataFrame
) -> pl.DataFrame:
    """A number is given once and never again, so that a link to a building keeps working."""
    table, ids = schema.ids_table(settings, country.name), numbered.select(schema.IDS.names)
    with table.writer() as writer:
        if len(wanted := index.filter(is_due).select(KEY).join(ids, KEY, "anti")):
            given = scan(table).drop(DATA_FILE)
            ids = pl.concat([ids, given.join(wanted.lazy(), KEY, "semi").collect(engine="streaming")])
            if len(new := wanted.join(ids, KEY, "anti").sort(KEY)):
                first = given.select(pl.len()).collect().item() + 1
                new = new.with_columns(
                    building_feature_id=pl.int_range(pl.len()) + first, created_at=dt.datetime.now(dt.UTC)
                )
                writer.append(new.to_arrow().cast(schema.IDS))
                ids = pl.concat([ids, new])
    return index.join(ids, KEY, "left", maintain_order="left")


def _batches(index: pl.DataFrame, is_due: np.ndarray, pairs: Pairs) -> Iterator[pl.DataFrame]:
    """In the order of the files, so that a batch opens few of them."""
    firsts = np.searchsorted(pairs[0], np.arange(len(index) + 1))
    due = index.select("lod", "weight").with_row_index("row").filter(is_due)
    for _, level in due.group_by("lod"):
        for batch in in_batches(level, ["row"]):
            own = batch["row"].to_numpy().astype(np.int64)
            rows = np.union1d(own, pairs[1][ranges(firsts[own], firsts[own + 1] - firsts[own])])
            yield index[rows].with_columns(is_own=np.isin(rows, own)).sort("object_id")


def _tasks(
    due: Iterable[pl.DataFrame], moved: pl.DataFrame, country: Country, labeller: Labeller, folder: Path
) -> Iterator[Batch | Rewrite]:
    for rows in due:
        yield Batch(rows, country, labeller.for_buildings(rows["object_id"]), folder)
    for rows in in_batches(moved.sort(pl.len().over(DATA_FILE)), [DATA_FILE]):
        old = [Path(file) for file in rows[DATA_FILE].unique(maintain_order=True)]
        yield Rewrite(old, rows.select(KEY), country, labeller.for_buildings(rows["object_id"]), folder)
