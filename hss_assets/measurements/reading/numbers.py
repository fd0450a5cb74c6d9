"""Numbers as files spell them, and the markers that loggers write in place of a value."""

from collections.abc import Sequence

import polars as pl

from hss_assets.measurements.model.currencies import SIGN
from hss_assets.measurements.reading.spellings import TwoWays, spread

_NO_VALUE = ("nan", "na", "n/a", "#n/a", "#nv", "null", "none", "-", "--", "–", "—", "unavailable", "unknown")
_CURRENCY = rf"\s*(?:{SIGN})\s*"
_CREDIT = r"^(?:\((.*[0-9].*)\)|(.*[0-9])\s?(?:-|CR))$"
"""As accountants write it: in brackets, or with its sign behind it."""
_SPACERS = r"\s'’"
_DECIMALS = ("", "9", "99", "999", "9999")
_SURE = [
    *(float(f"-{'9' * digits}.{decimals}") for digits in range(3, 13) for decimals in _DECIMALS),
    *(float(f"{'9' * digits}.{decimals}") for digits in range(6, 13) for decimals in _DECIMALS),
    *(-32768.0, -32767.0, -(2.0**31), 1 - 2.0**31, 2.0**31 - 1, 2.0**32 - 1),
]
"""These are values only beside others like them."""
_LIKELY = [
    *(float(f"{whole}.{decimals}") for whole in (-99, 9999, 99999) for decimals in _DECIMALS),
    *(-8888.0, -7777.0, -6999.0),
    *((2**bits - 1) / 10**decimals for bits in (15, 16) for decimals in range(2)),
    *((2**bits - 1) / 10**decimals for bits in (31, 32) for decimals in range(1, 4)),
]
"""These are markers only where they tower over the rest of their meter."""
_TOWERS = {True: 10, False: 3}
"""By whether it is positive, as a real peak is."""
_BEYOND_ANY_METER = 1e18
"""The greatest 64-bit integer, and the greatest float."""


def read_numbers(
    text: pl.Series, points_expected: bool, missing: Sequence[str] = (), *, money: bool = False
) -> TwoWays:
    """First with a decimal point, second with a comma. In `text`, a word for "no value" becomes null."""
    if missing:
        text = text.set(text.is_in(list(missing)).fill_null(False), None)
    plain = text.cast(pl.Float64, strict=False)
    all_plain = plain.null_count() == text.null_count() and plain.is_finite().all()
    if all_plain and (points_expected or not text.str.contains(".", literal=True).any()):
        return TwoWays(text, plain)

    cell = pl.col("text").str.replace("−", "-", literal=True).str.replace(_CREDIT, "-${1}${2}")
    distinct = text.unique().to_frame("text")
    first, second = _read(cell, point=".", thousands=","), _read(cell, point=",", thousands=".")
    if money:
        first, second = (pl.coalesce(plain, _amount_of_money(cell)) for plain in (first, second))
    rows = spread(
        text,
        distinct.with_columns(
            kept=pl.when(~cell.str.to_lowercase().is_in(_NO_VALUE)).then("text"),
            first=first,
            second=second,
            leans_first=cell.str.contains(".", literal=True) & points_expected,
        ),
    )
    return TwoWays(rows["kept"], rows["first"], rows["second"], rows["leans_first"])


def _amount_of_money(cell: pl.Expr) -> pl.Expr:
    """Money has no three decimals, so £1,250 reads one way."""
    bare = cell.str.replace(_CURRENCY, "")
    one, other = _read(bare, point=".", thousands=","), _read(bare, point=",", thousands=".")
    return pl.when(other.abs() > one.abs()).then(other).otherwise(pl.coalesce(one, other))


def _read(cell: pl.Expr, point: str, thousands: str) -> pl.Expr:
    marks = f"[{thousands}{_SPACERS}]"
    whole = f"(?:[1-9][0-9]{{0,2}}(?:{marks}[0-9]{{3}})+|[0-9]*)"
    fits = cell.str.contains(f"^[-+]?{whole}(?:[{point}][0-9]*)?(?:[eE][-+]?[0-9]+)?$")
    bare = cell.str.replace_all(marks, "").str.replace(point, ".", literal=True)
    number = bare.cast(pl.Float64, strict=False)
    return pl.when(fits & number.is_finite()).then(number)


def possible_markers(values: pl.Series) -> pl.Series:
    value, rows = pl.col("value"), values.to_frame("value")
    if not rows.select((value.min() <= -99) | (value.max() >= 3276)).item():
        return pl.repeat(False, len(values), eager=True)
    is_suspect = value.is_in([*_SURE, *_LIKELY]) | (value.abs() >= _BEYOND_ANY_METER)
    return rows.select(is_suspect.fill_null(False)).to_series()


def without_markers(values: pl.Series, deliveries: pl.Series, meters: pl.Series) -> pl.Series:
    value, own = pl.col("value"), ("delivery", "meter")
    rows = pl.DataFrame({"delivery": deliveries, "meter": meters, "value": values})
    rows = rows.with_columns(marker=value.is_in([*_SURE, *_LIKELY]))
    void, others = value.abs() >= _BEYOND_ANY_METER, pl.when(~pl.col("marker")).then(value)
    for marker in rows.filter("marker")["value"].unique():
        if marker in _SURE:
            # A credit note is like the bill that it takes back.
            is_marker = ~((others / marker).is_between(0.5, 2) | (value == -marker)).any()
        else:
            is_marker = others.abs().max() * _TOWERS[marker > 0] < abs(marker)
        void |= (value == marker) & is_marker.over(own).fill_null(False)
    return rows.select(pl.when(~void).then(value)).to_series()
