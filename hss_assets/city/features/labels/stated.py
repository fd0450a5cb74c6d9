"""What the provider's attributes say of a building: its year, its function and its storeys."""

import polars as pl
import pyarrow as pa

from hss_assets.city.features import schema
from hss_assets.city.features.labels.attributes import read_attributes
from hss_assets.city.features.labels.storeys import stated_storeys
from hss_assets.city.features.labels.uses import classify
from hss_assets.city.readers.model import PART

_SAID = pa.struct([("year", pa.int32()), ("storeys", pa.int32()), ("functions", pa.list_(pa.string()))])


def stated(buildings: pa.Table, solids: pa.ChunkedArray) -> pa.Table:
    """From a building's own attributes, or else those of its parts. `solids` are the measured ones."""
    frame = pl.DataFrame(buildings.select(["attributes", "parts"]).append_column("solids", solids))
    frame = frame.with_row_index("row")
    own = _said(frame.select("row", "attributes"))
    parts = frame.select("row", "parts").explode("parts").unnest("parts")
    parts = _said(parts.filter(pl.col("type") == PART).drop_nulls("attributes"))
    measured = (
        frame.select("row", "solids")
        .explode("solids")
        .drop_nulls("solids")
        .unnest("solids")
        .join(
            parts.unique(["row", "id"], keep="first").select(
                "row", "year", owner_object_id="id", own="storeys"
            ),
            ["row", "owner_object_id"],
            "left",
            nulls_equal=True,
            maintain_order="left",
        )
    )
    storeys = stated_storeys(measured.lazy().join(own.lazy().select("row", whole="storeys"), "row")).collect()
    # Where no part has been measured, only a year that all of them give is the building's.
    unmeasured = parts.join(measured.drop_nulls("year"), "row", "anti").group_by("row")
    agreed = unmeasured.agg(agreed_year=pl.when(pl.n_unique("year") == 1).then(pl.first("year")))
    found = own
    for more in (_main_years(measured), agreed, _functions(own, parts), storeys):
        found = found.join(more, "row", "left", maintain_order="left")
    found = found.with_columns(construction_year=pl.coalesce("year", "main_year", "agreed_year", 0))
    return found.select(schema.STATED.names).to_arrow().cast(schema.STATED)


def _said(rows: pl.DataFrame) -> pl.DataFrame:
    said = pa.array([read_attributes(text) for text in rows["attributes"].to_list()], _SAID)
    return rows.drop("attributes").hstack(pl.Series(said).struct.unnest())


def _main_years(solids: pl.DataFrame) -> pl.DataFrame:
    """The year of most of the volume. That is unknown if only a porch has one."""
    volume = pl.col("plan_area").clip(0.01) * pl.col("max_height")
    return (
        solids.group_by("row", main_year="year")
        .agg(volume=volume.sum().round(2))
        .sort("volume", "main_year", descending=[True, False], nulls_last=True)
        .unique("row", keep="first")
        .drop("volume")
    )


def _functions(own: pl.DataFrame, parts: pl.DataFrame) -> pl.DataFrame:
    """Of several, the first that houses people, since any dwelling makes a building residential."""
    codes = pl.concat([rows.select("row", function_code="functions") for rows in (own, parts)])
    codes = codes.explode("function_code").drop_nulls()
    ranks = {code: (True, False, None).index(classify(code)[1]) for code in codes["function_code"].unique()}
    rank = pl.col("function_code").replace_strict(ranks, default=None, return_dtype=pl.Int8)
    return codes.sort(rank, maintain_order=True).unique("row", keep="first")
