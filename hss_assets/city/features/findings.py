"""What a country's features add up to, and what a person should know about them."""

from dataclasses import dataclass

import polars as pl

from hss_assets.city.features.geometry.measures import FLAGS
from hss_assets.city.features.rows import scan
from hss_assets.city.features.schema import features_table
from hss_assets.reconcile.stage import fingerprint
from hss_assets.settings import Settings


@dataclass(frozen=True)
class Summary:
    version: str
    buildings: int
    figures: dict[str, int]
    types: dict[str, int]
    """How many buildings each size class has."""
    bad_geometry: list[str]


def summarise(settings: Settings, country: str) -> Summary:
    counted = ["has_attached_neighbour", "year_mismatch", "not_residential", "age_is_guessed"]
    columns = ["object_id", "is_shown", "flags", "basis", "labelling", "tabula_type", *counted]
    rows = scan(features_table(settings, country)).select(columns).collect()
    shown = rows.filter("is_shown")
    kinds = {
        f"{text} (flag `{flag}`)": shown.filter(pl.col("flags").list.contains(flag))
        for flag, text in FLAGS.items()
    }
    kinds["neither wall nor roof, and so no features"] = rows.filter(~pl.col("is_shown"))
    found = [
        f"{len(hit):,} of {len(rows):,} buildings have {text}: "
        + ", ".join(hit["object_id"].bottom_k(3).sort())
        + (" and others." if len(hit) > 3 else ".")
        for text, hit in kinds.items()
        if len(hit)
    ]
    figures = {name: int(shown[name].sum()) for name in counted}
    figures["flagged"] = int((shown["flags"].list.len() > 0).sum())
    types = dict(shown["tabula_type"].drop_nulls().value_counts().sort("tabula_type").iter_rows())
    version = fingerprint(int(rows["basis"].to_numpy().sum()), sorted(rows["labelling"].unique()))
    return Summary(version, len(shown), figures, types, found)
