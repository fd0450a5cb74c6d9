"""Bringing a country's links into line with its footprints."""

import datetime as dt
import logging
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import shapely

from hss_assets.city.countries import Country, load_country
from hss_assets.city.database.commit import stragglers
from hss_assets.city.database.table import DATA_FILE
from hss_assets.city.features import schema
from hss_assets.city.features.rows import scan, write_rows
from hss_assets.city.features.state import wishes_in_force, wishing
from hss_assets.city.links.footprints import LINKED, footprints_of
from hss_assets.city.links.scoring import BEST, NO_MATCH, link
from hss_assets.city.links.stages import NOT_CONFIGURED, RECIPE, LinksStage, Pylovo, find_pylovo
from hss_assets.city.links.ways import open_ways
from hss_assets.city.schema import BOUNDS
from hss_assets.errors import OutageError
from hss_assets.reconcile.attempt import Attempt
from hss_assets.reconcile.stage import fingerprint

log = logging.getLogger(__name__)

LINKS_PER_FILE = 100_000


@dataclass(frozen=True)
class Linked:
    version: str
    linked_now: int
    matched: int
    unmatched: int
    source: str | None
    notes: list[str]


def link_buildings(attempt: Attempt[LinksStage]) -> Linked:
    """The option `limit` adds that many buildings, and `relink` does all again, as a run from the UI does."""
    settings, options = attempt.settings, attempt.options
    country = load_country(settings, attempt.partition)
    if options.get("manual"):
        with wishing(settings, country.name) as wishes:
            wishes.links.everything = True
    pylovo = find_pylovo(settings, country)
    is_file = pylovo and isinstance(pylovo.place, Path)
    source = fingerprint(RECIPE, country.iso, list(attempt.hashes.values()) if is_file else str(pylovo))[:16]
    table, notes = schema.links_table(settings, country.name), [] if pylovo else [NOT_CONFIGURED]
    stored = scan(table).select("object_id", "footprint_digest", "source", DATA_FILE).collect()

    buildings = footprints_of(scan(schema.features_table(settings, country.name)))
    true = stored.join(buildings, LINKED, "semi")
    is_new = ~buildings["object_id"].is_in(stored["object_id"].implode())
    is_wanted = pl.Series(
        wishes_in_force(settings, country.name).links.selects(buildings.select(BOUNDS).to_numpy())
    )
    if limit := options.get("limit"):
        is_wanted = is_new.cum_sum() <= limit
        attempt.leave_incomplete()
    again = options.get("relink") or options.get("manual")
    current = true.clear() if again else true.filter(pl.col("source") == source)
    due = buildings.filter(is_wanted | ~is_new).join(current, "object_id", "anti")

    new = None
    try:
        if pylovo and len(due):
            new = _links(due, country, pylovo, source)
            attempt.ensure_unmoved()
    except OutageError as error:
        if not (pylovo and pylovo.is_guess) or source in stored["source"]:
            raise
        notes.append(f"{NOT_CONFIGURED} It is not in c2t's own database either: {error}")

    staying = true if new is None else current
    touched = set(stored.join(staying, "object_id", "anti")[DATA_FILE])
    if touched or new is not None:
        touched |= set(map(str, stragglers([Path(file) for file in stored[DATA_FILE].unique()])))
        moved = scan(table).filter(pl.col(DATA_FILE).is_in(touched)).join(staying.lazy(), "object_id", "semi")
        parts = [moved.drop(DATA_FILE).collect(), *([] if new is None else [new])]
        rows = pl.concat(parts, how="diagonal_relaxed").select(schema.LINKS.names)
        with table.writer() as writer:
            slices = rows.with_columns(file=pl.col("object_id").rle_id() // LINKS_PER_FILE).partition_by(
                "file", include_key=False
            )
            writer.swap_files(
                [write_rows(s.to_arrow().cast(schema.LINKS), table.path) for s in slices if len(s)],
                map(Path, touched),
            )
            writer.vacuum()
    kinds = scan(table).select("match_type", "created_at").collect()
    matched, unmatched = (int((kinds["match_type"] == kind).sum()) for kind in (BEST, NO_MATCH))
    if unmatched and not matched:
        notes.append(
            f"None of {unmatched:,} buildings lies on a way of PyLovo. Check that it covers this area."
        )
    linked_now = 0 if new is None else len(due)
    log.info("%s: linked %d buildings; %d in all have a way.", country.name, linked_now, matched)
    version = fingerprint(len(kinds), kinds["created_at"].max())
    return Linked(version, linked_now, matched, unmatched, str(pylovo) if pylovo else None, notes)


def _links(due: pl.DataFrame, country: Country, pylovo: Pylovo, source: str) -> pl.DataFrame:
    footprints = shapely.force_2d(shapely.from_wkb(due["building_footprint_geom"].to_numpy()))
    with open_ways(pylovo) as tables:
        links = link(footprints, country.srid, tables)
    own = due.select("object_id", "footprint_digest", geom=pl.Series(shapely.to_wkb(footprints).tolist()))
    return links.hstack(own[links["row"]]).with_columns(
        country=pl.lit(country.name),
        country_code=pl.lit(country.iso),
        srid=country.srid,
        created_at=dt.datetime.now(dt.UTC),
        source=pl.lit(source),
    )
