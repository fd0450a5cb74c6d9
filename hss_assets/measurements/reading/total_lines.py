"""Lines that call themselves a total, and are."""

from collections.abc import Sequence

import polars as pl

from hss_assets.measurements.model.fields import MEASURE, SUPPLEMENTAL, UNMAPPED
from hss_assets.measurements.model.lines import TOTAL_WORDS
from hss_assets.measurements.model.units import quantity_of

_ROUNDING = 0.001
_LINE = ["delivery", "line"]


def without_bare_totals(rows: pl.DataFrame, times: Sequence[str]) -> pl.DataFrame:
    """Of the lines with a `reason` against them, those that sum all above, or all since the last such line.

    `times` are the columns with the text of the times.
    """
    if not (figures := _figures(rows)) or not rows["reason"].count():
        return rows
    is_total = (pl.col("reason").is_not_null() & _says_total(rows, ("provider", *times))).fill_null(False)
    lines = rows.group_by(_LINE).agg(figure=pl.coalesce(figures).sum(), is_total=is_total.any()).sort(_LINE)
    figure, above = pl.col("figure"), pl.col("above")
    running = pl.when("is_total").then(0).otherwise(figure).cum_sum().over("delivery")
    sums = above, above - above.shift(fill_value=0).over("delivery")
    totals = (
        lines.with_columns(above=running)
        .filter("is_total")
        .filter(pl.any_horizontal((figure - one).abs() < _ROUNDING * figure.abs() for one in sums))
    )
    return rows.join(totals, _LINE, "anti", maintain_order="left") if totals.height else rows


def without_closing_totals(rows: pl.DataFrame) -> pl.DataFrame:
    """A last line that reads as a row. Its meter or date may be one that no reading has."""
    if not (figures := _figures(rows)):
        return rows
    is_last = rows.select(pl.col("line") == pl.max("line").over("delivery")).to_series()
    closing = rows.filter(is_last).filter(_says_total(rows))["delivery"]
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


def _figures(rows: pl.DataFrame) -> list[str]:
    return [n for n in rows.columns if n.startswith(MEASURE) and quantity_of(n) in ("energy", "volume")]


def _says_total(rows: pl.DataFrame, also: Sequence[str] = ()) -> pl.Expr:
    texts = [pl.col(n) for n in rows.columns if n in ("meter", "event", *also) or n.startswith(SUPPLEMENTAL)]
    texts += [pl.col(UNMAPPED).str.replace_all(r"(?m)^[^=\n]*=", "")] if UNMAPPED in rows else []
    return pl.any_horizontal(text.str.contains(f"(?i){TOTAL_WORDS}") for text in texts)
