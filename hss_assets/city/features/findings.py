"""What a country's features add up to, and what a person should know about them."""

from dataclasses import dataclass

import polars as pl

from hss_assets.city.database.table import Snapshot
from hss_assets.city.features.changed_tiles import by_file
from hss_assets.city.features.geometry.measures import FLAGS
from hss_assets.city.features.schema import features_table
from hss_assets.reconcile.stage import fingerprint
from hss_assets.settings import Settings
from hss_assets.storage.tables.summaries import summarised

_EXAMPLES = 3
_COUNTED = ("has_attached_neighbour", "year_mismatch", "not_residential", "age_is_guessed")
_ALIKE = {
    **dict.fromkeys(("is_shown", *_COUNTED), pl.Boolean),
    **dict.fromkeys(("labelling", "tabula_type"), pl.String),
    "flags": pl.List(pl.String),
}


@dataclass(frozen=True)
class Summary:
    version: str
    buildings: int
    figures: dict[str, int]
    types: dict[str, int]
    """How many buildings each size class has."""
    bad_geometry: list[str]


def summarise(settings: Settings, country: str) -> Summary:
    table = features_table(settings, country)
    features = Snapshot(table)

    def count(names: list[str]) -> pl.DataFrame:
        alike = by_file(features, names).group_by("of", *_ALIKE)
        examples = pl.col("object_id").bottom_k(_EXAMPLES)
        return alike.agg(pl.sum("basis"), count=pl.len(), examples=examples).collect(engine="streaming")

    names = [file.name for file in features.data_files]
    sums = {"basis": pl.Int64, "count": pl.UInt32, "examples": pl.List(pl.String)}
    rows = summarised(table.path / "_findings.parquet", names, count, _ALIKE | sums)
    shown = rows.filter("is_shown")
    kinds = {
        f"{text} (flag `{flag}`)": shown.filter(pl.col("flags").list.contains(flag))
        for flag, text in FLAGS.items()
    }
    kinds["neither wall nor roof, and so no features"] = rows.filter(~pl.col("is_shown"))
    found = [
        f"{_total(hit):,} of {_total(rows):,} buildings have {text}: "
        + ", ".join(sorted(name for own in hit["examples"] for name in own)[:_EXAMPLES])
        + (" and others." if _total(hit) > _EXAMPLES else ".")
        for text, hit in kinds.items()
        if len(hit)
    ]
    figures = {name: _total(shown.filter(name)) for name in _COUNTED}
    figures["flagged"] = _total(shown.filter(pl.col("flags").list.len() > 0))
    types = shown.drop_nulls("tabula_type").group_by("tabula_type").agg(pl.sum("count")).sort("tabula_type")
    version = fingerprint(int(rows["basis"].to_numpy().sum()), sorted(rows["labelling"].unique()))
    return Summary(version, _total(shown), figures, dict(types.iter_rows()), found)


def _total(rows: pl.DataFrame) -> int:
    return int(rows["count"].sum())
