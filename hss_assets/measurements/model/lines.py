"""What a line says besides its meter and time: which quantity, how much, which way, and at which tariff."""

import zlib
from collections.abc import Collection, Iterable
from typing import get_args

import polars as pl

from hss_assets.measurements.model.fields import (
    DEFAULT_CARRIER,
    DEFAULT_DIRECTION,
    MEASURE,
    SUPPLEMENTAL,
    UNMAPPED,
)
from hss_assets.measurements.model.units import Quantity, quantity_of

ENERGY, VOLUME, COUNTER, OTHER, NOTHING = range(5)
TOTAL = "total"
"""In place of a tariff, for a line that calls itself that and names none."""

EXPORT = "export"
"""Among the tariff's words, for a line that says so in a column which no setting names."""

_CODES = "[1-9]|[a-z]|low|high|normal|red|amber|green"
_CODE = rf"(?m)^[^=\n]*(?:tarif|register|band|time.?of.?use|^rate)[^=\n]*=0*({_CODES})$"
_NO_TARIFF = r"(?m)^[^=\n]*=|(?:\d[ -]?|per |a |/)(?:day|night|tag|dag)\b"
_TARIFF = rf"""(?x)\b(?:
    day|night|evening|weekend|(?:off|on|mid).?peak|peak|shoulder|[hn]t|h[pc]|t[1-4]|tag|nacht|dag|dal|piek
    |{EXPORT}|injection|einspeisung
    |(?:hoch|nieder|tag|nacht)(?:tarif|strom)
    |(?:rate|tariff?|tier|block|band|code)\ ?(?:{_CODES})
    |(?:standard|economy|normal|low|high|cheap|saver)\ (?:rate|tariff)
)\b"""
TOTAL_WORDS = r"\b(?:total|totaal|sum|summe|gesamt)\b"


class Lines:
    """Expressions over stored rows that have these columns."""

    def __init__(self, columns: Collection[str]) -> None:
        self._columns = columns
        self.measures = sorted(name for name in columns if name.startswith(MEASURE))
        self.figures = [
            pl.coalesce(pl.lit(None, pl.Float64), *(n for n in self.measures if quantity_of(n) == quantity))
            for quantity in get_args(Quantity)
        ]
        """The energy, the volume, the counter's reading and any other."""
        self.quantity = pl.coalesce(
            *(pl.when(figure.is_not_null()).then(code) for code, figure in enumerate(self.figures)), NOTHING
        )
        self.flow = pl.struct(
            self.stored("carrier").fill_null(DEFAULT_CARRIER).alias("carrier"),
            self.stored("direction").fill_null(DEFAULT_DIRECTION).alias("direction"),
        ).hash()

    def stored(self, name: str, kind: type[pl.DataType] = pl.String) -> pl.Expr:
        return pl.col(name) if name in self._columns else pl.lit(None, kind)

    def tariff(self, only: pl.Expr | None = None) -> pl.Expr:
        """The words that name it, such as `night`; empty if there are none."""
        texts = [
            name.removeprefix(SUPPLEMENTAL) + "=" + pl.col(name)
            for name in sorted(self._columns)
            if name.startswith(SUPPLEMENTAL)
        ]
        if not texts and UNMAPPED not in self._columns:
            return pl.lit("")
        text = pl.concat_str(self.stored(UNMAPPED), *texts, separator="\n", ignore_nulls=True)
        text = text if only is None else pl.when(only).then(text).otherwise(pl.lit(""))
        return text.map_batches(_tariffs, pl.String, is_elementwise=True)


def _tariffs(texts: pl.Series) -> pl.Series:
    distinct = texts.unique()
    cells = pl.first().str.to_lowercase().str.replace_all(_CODE, "=code $1").str.replace_all(_NO_TARIFF, "")
    words = cells.str.extract_all(_TARIFF).list.eval(
        pl.element().str.replace_all(r"[\W_]|^on", "").str.replace("injection|einspeisung", EXPORT)
    )
    named = words.list.unique().list.sort().list.join(" ")
    found = pl.when((named == "") & cells.str.contains(TOTAL_WORDS)).then(pl.lit(TOTAL)).otherwise(named)
    return texts.replace_strict(distinct, distinct.to_frame().select(found).to_series())


def hash_of(columns: Iterable[str]) -> pl.Expr:
    """Files differ in their columns, so an empty value counts for the same as an absent column."""
    values = (
        pl.when(pl.col(name).is_not_null()).then(pl.col(name).hash(seed=zlib.crc32(name.encode())))
        for name in columns
    )
    return pl.sum_horizontal(pl.lit(0, pl.UInt64), *values)
