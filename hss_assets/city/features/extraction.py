"""Bringing a country's features into line with its buildings.

Each row records a hash of its building and of those beside it, so what differs is found by comparing.
"""

import datetime as dt
import hashlib
import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from hss_assets.city.countries import Country, load_country
from hss_assets.city.database.commit import stragglers
from hss_assets.city.database.neighbours import LARGEST_M, neighbours_table
from hss_assets.city.database.table import DATA_FILE, Snapshot, buildings_table
from hss_assets.city.features import schema
from hss_assets.city.features.batches import Batch, Rewrite, run_task
from hss_assets.city.features.geometry.contacts import NEIGHBOUR_M, Pairs, near_boxes
from hss_assets.city.features.geometry.shells import scale_at
from hss_assets.city.features.inputs import ATTRIBUTES, TABULA
from hss_assets.city.features.labels.labelling import Labeller, open_labeller
from hss_assets.city.features.rows import KEY, in_batches, scan, with_weights, work_through
from hss_assets.city.features.stages import RECIPE, FeaturesStage
from hss_assets.city.features.state import wishes_in_force, wishing
from hss_assets.city.readers.import_options import Box
from hss_assets.city.readers.model import LAND_M
from hss_assets.city.schema import BOUNDS
from hss_assets.geo.settings import datum_grids
from hss_assets.reconcile.attempt import Attempt
from hss_assets.reconcile.stage import fingerprint
from hss_assets.settings import Settings
from hss_assets.tiles.arrays import ranges

log = logging.getLogger(__name__)


_NUMBERED = [*KEY, "building_feature_id"]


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
    table = schema.features_table(settings, country.name)
    with table.writer() as writer:
        stored = with_weights(scan(table).select(*_NUMBERED, "basis", "labelling", DATA_FILE).collect())
        # After a restore, a row may have a number that is no longer kept, and would be given again.
        numbered = stored.join(scan(schema.ids_table(settings, country.name)).collect(), _NUMBERED, "semi")
        index = read_index(Snapshot(buildings_table(settings, country.name)), country)
        labeller.notes[ATTRIBUTES] += labeller.unused_tables(index["object_id"])
        if labeller.typology:
            labeller.notes[TABULA] += labeller.typology.gaps(labeller.matching, index)
        index = _with_neighbours(settings, country, index, numbered)
        is_new = index["stored_basis"].is_null()
        is_wanted = wishes.features.selects(index.select(BOUNDS).to_numpy())
        if limit := attempt.options.get("limit"):
            is_wanted = index.select(pl.lit(is_new).cum_sum().over("lod") <= limit).to_series().to_numpy()
            attempt.leave_incomplete()
        is_wanted = (is_wanted | ~is_new.to_numpy()) & index["is_imported"].to_numpy()
        pairs = _beside(index, country, is_wanted)
        index = index.with_columns(basis=_bases(index, country, pairs))
        is_due = is_wanted & index["basis"].ne_missing(index["stored_basis"]).to_numpy()

        staying = numbered.join(index.filter(~is_due, "is_imported").select(KEY), KEY, "semi")
        outdated = staying.filter(pl.col("labelling") != labeller.version)
        touched = {*stored.join(staying, KEY, "anti")[DATA_FILE].unique(), *outdated[DATA_FILE].unique()}
        if touched or is_due.any():
            touched |= set(map(str, stragglers([Path(file) for file in stored[DATA_FILE].unique()])))
            moved = staying.filter(pl.col(DATA_FILE).is_in(touched))
            index = _with_ids(settings, country, index, is_due)

            def tasks() -> Iterator[Batch | Rewrite]:
                for part in _batches(index, is_due, pairs):
                    yield Batch(part, country, labeller.for_buildings(part["object_id"]), table.path)
                for part in in_batches(moved.sort(pl.len().over(DATA_FILE)), [DATA_FILE]):
                    files = [Path(file) for file in part[DATA_FILE].unique(maintain_order=True)]
                    own = labeller.for_buildings(part["object_id"])
                    yield Rewrite(files, part.select(KEY), country, own, table.path)

            size = int(index["weight"].filter(is_due).sum()) + len(moved) // 10
            written = list(work_through(run_task, tasks(), size, settings.workers, "Measuring"))
            writer.swap_files(written, map(Path, touched), schema=schema.STORED, statistics=BOUNDS)
            writer.vacuum()
    result = Extracted(int(is_due.sum()), len(outdated), len(stored) - int((~is_new).sum()), labeller)
    log.info("%s: measured %d buildings and removed %d.", country.name, result.computed, result.removed)
    return result


def read_index(imported: Snapshot, country: Country) -> pl.DataFrame:
    """The imported buildings without their geometry, in the order of their files."""
    index = (
        imported.buildings()
        .select(*KEY, "digest", "dataset_id", "source_file", "source_crs", *BOUNDS, "zmin", "zmax", DATA_FILE)
        .collect()
    )
    scale = scale_at(country.srid, _typical_north(index))
    sizes = [(pl.col(f"{axis}max") - pl.col(f"{axis}min")) * scale[i] for i, axis in enumerate("xyz")]
    has_plan = pl.max_horizontal(sizes[:2]).fill_null(0) <= LARGEST_M
    is_on_land = (pl.col("zmin") * scale[2] >= LAND_M[0]) & (pl.col("zmax") * scale[2] <= LAND_M[1])
    has_height = is_on_land.fill_null(pl.col("xmin").is_null())
    is_sane = has_plan & has_height & (sizes[2].fill_null(0) <= LARGEST_M)
    return (
        with_weights(index)
        .with_columns(has_plan=has_plan, has_height=has_height, is_sane=is_sane)
        .drop("zmax")
    )


def are_current(settings: Settings, features: pl.DataFrame, index: pl.DataFrame, country: Country) -> bool:
    """Whether each of these rows was measured from what `index` holds for its building and its neighbours."""
    index = _with_neighbours(settings, country, index, features)
    is_measured = index["stored_basis"].is_not_null().to_numpy()
    bases = _bases(index, country, _beside(index, country, is_measured))
    return index["stored_basis"].eq(bases).sum() == len(features)


def surroundings(settings: Settings, country: Country, box: Box) -> Box | None:
    """Where the neighbours of a box's buildings lie; None if importing the box has brought them all."""
    index = read_index(Snapshot(buildings_table(settings, country.name)), country).filter("is_sane")
    bounds = index.select(BOUNDS).to_numpy()
    bounds = bounds[box.selects(*bounds.T)]
    if not len(bounds):
        return None
    margin = _margin(index, country)
    around = (*(bounds[:, :2].min(axis=0) - margin).tolist(), *(bounds[:, 2:].max(axis=0) + margin).tolist())
    is_covered = box.mode == "intersects" and replace(box, mode="contains").selects(*around)
    return None if is_covered else Box(*around)


def _with_neighbours(
    settings: Settings, country: Country, index: pl.DataFrame, stored: pl.DataFrame
) -> pl.DataFrame:
    """The imported buildings with their `stored_basis`, and then those that only stand beside them."""
    index = index.join(stored.select(*KEY, stored_basis="basis"), KEY, "left", maintain_order="left")
    index = index.with_columns(is_imported=True)
    neighbours = Snapshot(neighbours_table(settings, country.name))
    if not neighbours.data_files:
        return index
    beside = read_index(neighbours, country).join(index, KEY, "anti").with_columns(is_imported=False)
    return pl.concat([index, beside], how="diagonal")


def _margin(index: pl.DataFrame, country: Country) -> float:
    """With room to spare, since a degree of longitude is not the same all over a country."""
    return 1.5 * NEIGHBOUR_M / scale_at(country.srid, _typical_north(index))[0]


def _typical_north(index: pl.DataFrame) -> float:
    return index.select(pl.col("ymin").median().fill_null(0)).item()


def _beside(index: pl.DataFrame, country: Country, is_wanted: np.ndarray) -> Pairs:
    """Each wanted building with those of its LoD whose envelopes are near enough to matter, sorted."""
    bounds = np.where(index["is_sane"].to_numpy()[:, None], index.select(BOUNDS).to_numpy(), np.nan)
    a, b = near_boxes(bounds, _margin(index, country), np.flatnonzero(is_wanted))
    lod = index["lod"].to_numpy()
    return a[lod[a] == lod[b]], b[lod[a] == lod[b]]


def _bases(index: pl.DataFrame, country: Country, pairs: Pairs) -> pl.Series:
    def hashed(*columns: str | pl.Expr) -> np.ndarray:
        texts = index.select(pl.concat_str(columns, separator="\n").cast(pl.Binary)).to_series()
        return np.frombuffer(b"".join([hashlib.md5(text).digest()[:8] for text in texts]), "<i8")

    recipe = pl.lit(f"{RECIPE} {country.srid} {fingerprint(datum_grids())[:8]}")
    bases = hashed(recipe, "object_id", "digest", "dataset_id", "source_file").copy()
    np.add.at(bases, pairs[0], hashed("object_id", "digest")[pairs[1]])
    return pl.Series(bases)


def _with_ids(settings: Settings, country: Country, index: pl.DataFrame, is_due: np.ndarray) -> pl.DataFrame:
    """A number is given once and never again, so that a link to a building keeps working."""
    table = schema.ids_table(settings, country.name)
    with table.writer() as writer:
        ids = scan(table).drop(DATA_FILE).collect()
        new = index.filter(is_due).select(KEY).join(ids, KEY, "anti").sort(KEY)
        if len(new):
            new = new.with_columns(
                building_feature_id=pl.int_range(pl.len()) + len(ids) + 1, created_at=dt.datetime.now(dt.UTC)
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
