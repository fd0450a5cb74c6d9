"""Numbers that loggers write in place of a value."""

import polars as pl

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


def without_markers(values: pl.Series, deliveries: pl.Series, meters: pl.Series) -> pl.Series:
    value, own = pl.col("value"), ("delivery", "meter")
    rows = pl.DataFrame({"delivery": deliveries, "meter": meters, "value": values})
    if not rows.select((value.min() <= -99) | (value.max() >= 3276)).item():
        return values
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
