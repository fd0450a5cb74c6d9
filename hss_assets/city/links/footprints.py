"""The footprints that links are made from. A link holds only while its footprint is the same."""

import hashlib

import polars as pl

from hss_assets.city.schema import BOUNDS

LINKED = ["object_id", "footprint_digest"]


def footprints_of(features: pl.LazyFrame) -> pl.DataFrame:
    """A building that is there at two LoDs is linked once, by the lower. `views.LINKS` is this in SQL."""
    buildings = (
        features.filter("is_shown", pl.col("building_footprint_geom").is_not_null())
        .select("lod", "object_id", *BOUNDS, "building_footprint_geom")
        .sort("object_id", "lod")
        .unique("object_id", keep="first", maintain_order=True)
        .collect()
    )
    digests = [hashlib.md5(wkb).hexdigest()[:16] for wkb in buildings["building_footprint_geom"]]
    return buildings.with_columns(footprint_digest=pl.Series(digests, dtype=pl.String))
