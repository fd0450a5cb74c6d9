"""Which ways lie on which footprints."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
import shapely

from hss_assets.city.features.geometry.shells import scale_at
from hss_assets.city.links.ways import Ways
from hss_assets.city.readers.faces import mended
from hss_assets.city.readers.reproject import system
from hss_assets.geo.transformations import transformer
from hss_assets.tiles.arrays import groups

LEAST_SCORE = 0.5
BEST, NO_MATCH, FURTHER = 1, 2, 4
CELL_M = 2000

_SCORES = {
    "row": pl.Int64,
    "osm_id": pl.String,
    "pylovo_table": pl.String,
    "match_confidence": pl.Float64,
    "overlap": pl.Float64,
}


def link(footprints: np.ndarray, srid: int, tables: Sequence[Ways]) -> pl.DataFrame:
    """One or more links for each `row` of `footprints`. The best of the first table with any is `BEST`."""
    scores = pl.concat(
        [pl.DataFrame(schema=_SCORES), *(s for t in tables for s in _scores(footprints, srid, t))]
    )
    rank = pl.col("pylovo_table").replace_strict({table.name: i for i, table in enumerate(tables)}, default=0)
    # To two decimals, or a porch that lies wholly within a footprint would beat the house's own outline.
    score = pl.col("match_confidence").round(2, "half_away_from_zero")
    links = (
        scores.sort("row", rank, -score, -pl.col("overlap"), "osm_id")
        .unique(["row", "osm_id"], keep="first", maintain_order=True)
        .with_columns(match_type=pl.when(pl.col("row").is_first_distinct()).then(BEST).otherwise(FURTHER))
        .drop("overlap")
    )
    every = pl.DataFrame({"row": np.arange(len(footprints))})
    return every.join(links, "row", "left", maintain_order="left_right").with_columns(
        pl.col("match_type").fill_null(NO_MATCH)
    )


def _scores(footprints: np.ndarray, srid: int, table: Ways) -> Iterator[pl.DataFrame]:
    """The overlap over the smaller of the two areas, one map cell at a time."""
    convert = transformer(system(srid), table.crs).transform
    moved = shapely.transform(footprints, lambda points: np.column_stack(convert(*points.T.tolist())))
    placed = np.flatnonzero(np.isfinite(shapely.bounds(moved)).all(axis=1))
    if not len(placed):
        return
    corners = shapely.bounds(footprints[placed])[:, :2]
    cells = np.floor(corners * scale_at(srid, corners[0, 1])[:2] / CELL_M)
    for rows in groups(np.unique(cells, axis=0, return_inverse=True)[1]):
        own = mended(moved[placed[rows]])
        names, ways = table.read(tuple(shapely.total_bounds(own).tolist()))
        is_shaped = shapely.area(ways := mended(ways)) > 0
        names, ways = names[is_shaped], ways[is_shaped]
        a, b = shapely.STRtree(ways).query(own, "intersects")
        smaller = np.minimum(shapely.area(own[a]), shapely.area(ways[b]))
        overlap = shapely.area(shapely.intersection(own[a], ways[b]))
        score = (overlap / smaller).round(4)
        keep = score >= LEAST_SCORE
        share = (overlap / shapely.area(own[a])).round(4)
        columns = (
            placed[rows[a[keep]]],
            names[b[keep]].tolist(),
            [table.name] * keep.sum(),
            score[keep],
            share[keep],
        )
        yield pl.DataFrame(dict(zip(_SCORES, columns, strict=True)), _SCORES)
