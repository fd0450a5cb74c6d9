"""A last line that calls itself the total, and is. Its meter or date may be one that no reading has."""

import polars as pl

from hss_assets.measurements.model.fields import MEASURE, SUPPLEMENTAL, UNMAPPED
from hss_assets.measurements.model.lines import TOTAL_WORDS
from hss_assets.measurements.model.units import quantity_of

_ROUNDING = 0.001


def without_closing_totals(rows: pl.DataFrame) -> pl.DataFrame:
    figures = [n for n in rows.columns if n.startswith(MEASURE) and quantity_of(n) in ("energy", "volume")]
    if not figures:
        return rows
    texts = [pl.col(n) for n in rows.columns if n in ("meter", "event") or n.startswith(SUPPLEMENTAL)]
    texts += [pl.col(UNMAPPED).str.replace_all(r"(?m)^[^=\n]*=", "")] if UNMAPPED in rows else []
    is_last = rows.select(pl.col("line") == pl.max("line").over("delivery")).to_series()
    says_total = pl.any_horizontal(text.str.contains(f"(?i){TOTAL_WORDS}") for text in texts)
    closing = rows.filter(is_last).filter(says_total)["delivery"]
    if closing.is_empty():
        return rows
    figure = pl.coalesce(figures)
    total, rest = (
        figure.filter(mask).sum().over("delivery") for mask in (pl.col("is_last"), ~pl.col("is_last"))
    )
    is_sum = ((total - rest).abs() < _ROUNDING * total.abs()) & (
        (~pl.col("is_last")).sum().over("delivery") > 1
    )
    is_closing = pl.col("is_last") & pl.col("delivery").is_in(closing.implode()) & is_sum
    return rows.with_columns(is_last=is_last).filter(~is_closing).drop("is_last")
