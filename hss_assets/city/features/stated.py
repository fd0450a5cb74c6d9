"""What the provider's attributes say of a building: its year, its function and its storeys."""

import polars as pl
import pyarrow as pa

from hss_assets.city.features import schema
from hss_assets.city.features.uses import classify
from hss_assets.city.readers.model import PART

ATTIC_M = 2
_LOWEST_STOREY_M = 2
_MOST_STOREYS = 200

_YEAR = (
    r'(?i)"(?:year_?Of_?Construction|dateOfConstruction|construction_?year|(?:oorspronkelijk_?)?bouwjaar'
    r'|baujahr)":\[?"?(\d{4})\D'
)
_STOREYS = (
    r'(?i)"(?:storeys_?Above_?Ground|(?:b3_|aantal_?)?bouwlagen|anzahlDerOberirdischenGeschosse'
    r'|building:levels)":\[?"?(\d+)(?:\.0+)?[^\d.]'
)
_FUNCTIONS = r'"(?:function|usage|gebruiksdoel)":(?:\[[^\]]*\]|"[^"]*"|\d+)'
_CODE = r'[^",\[\]{}\\]+'


def stated(buildings: pa.Table, solids: pa.ChunkedArray) -> pa.Table:
    """From a building's own attributes, or else those of its parts. `solids` are the measured ones."""
    frame = pl.DataFrame(buildings.select(["attributes", "parts"]).append_column("solids", solids))
    part = pl.element().struct
    of_parts = pl.col("parts").list.eval(pl.when(part["type"] == PART).then(part["attributes"])).list.join("")
    frame = frame.with_row_index("row").with_columns(text=pl.col("attributes") + of_parts)
    year = pl.col("text").str.extract(_YEAR).cast(pl.Int32)
    # Registers write 1005 or 9999 for a year that they do not know.
    frame = frame.with_columns(construction_year=pl.when(year.is_between(1006, 2200)).then(year).otherwise(0))
    for more in (_functions(frame), _storeys(frame.lazy()).collect()):
        frame = frame.join(more, "row", "left", maintain_order="left")
    return frame.select(schema.STATED.names).to_arrow().cast(schema.STATED)


def full_storeys(count: pl.Expr) -> pl.Expr:
    """Some providers count the attic, which shows where their storeys do not fit under the eave."""
    counts_attic = has_attic() & (pl.col("min_height") < schema.ROOM_HEIGHT_M * count) & (count > 1)
    return count - counts_attic.fill_null(False).cast(pl.Int32)


def has_attic() -> pl.Expr:
    return pl.col("max_height") - pl.col("min_height") >= ATTIC_M - 1e-9


def _functions(frame: pl.DataFrame) -> pl.DataFrame:
    """Of several, the first that houses people, since any dwelling makes a building residential."""
    entries = frame.select("row", entry=pl.col("text").str.extract_all(_FUNCTIONS)).explode("entry")
    codes = entries.select(
        "row",
        is_function=pl.col("entry").str.starts_with('"function"'),
        function_code=pl.col("entry").str.replace('^"[a-z]+":', "").str.extract_all(_CODE),
    )
    codes = codes.explode("function_code").filter(pl.col("function_code") != "null")
    homes = [code for code in codes["function_code"].unique() if classify(code)[1]]
    return (
        codes.sort(pl.col("function_code").is_in(homes), "is_function", descending=True, maintain_order=True)
        .unique("row", keep="first")
        .drop("is_function")
    )


def _storeys(frame: pl.LazyFrame) -> pl.LazyFrame:
    """A building's count is that of its tallest part. A part with none of its own has its share of that."""

    def count_in(text: pl.Expr) -> pl.Expr:
        count = text.str.extract(_STOREYS).cast(pl.Int32, strict=False)
        return pl.when(count.is_between(1, _MOST_STOREYS)).then(count)

    part, eave = pl.col("parts").struct, pl.col("min_height")
    parts = (
        frame.select("row", "parts")
        .explode("parts")
        .select("row", owner_object_id=part["id"], own=count_in(part["attributes"]))
        .drop_nulls("own")
    )
    solids = (
        frame.select("row", "solids", whole=count_in(pl.col("attributes")))
        .join(parts.group_by("row").agg(most=pl.max("own")), "row", "left")
        .filter(pl.coalesce("whole", "most").is_not_null())
        .explode("solids")
        .unnest("solids")
        .join(parts.unique(["row", "owner_object_id"], keep="first"), ["row", "owner_object_id"], "left")
        .with_columns(given=pl.coalesce("own", pl.when(eave == eave.max().over("row")).then("whole")))
    )
    per_metre = (pl.col("given").sum() / eave.filter(pl.col("given").is_not_null()).sum()).over("row")
    share = (eave * per_metre + 0.5).floor().clip(1).cast(pl.Int32, strict=False)
    solids = solids.with_columns(count=pl.coalesce("given", share))
    solids = solids.with_columns(full=full_storeys(pl.col("count")))
    # One solid may hold a low wing, and then its mean eave has no room for every storey.
    floors = pl.min_horizontal("full", (eave / _LOWEST_STOREY_M + 1e-9).floor().clip(1))
    return solids.group_by("row").agg(
        stated_storeys=pl.coalesce(pl.first("whole"), pl.max_horizontal(pl.first("most"), pl.max("count"))),
        stated_full_storeys=pl.max("full"),
        stated_storey_area=pl.when(pl.col("full").is_not_null().all()).then(
            (pl.col("footprint_area") * floors).sum().round(2)
        ),
    )
