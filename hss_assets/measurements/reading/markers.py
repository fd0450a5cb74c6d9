"""Numbers that loggers write in place of a value."""

import polars as pl

_NINES = [float(f"-{'9' * digits}.{'9' * decimals}") for digits in range(3, 13) for decimals in range(5)]
_MARKERS = [*_NINES, -32768.0, -32767.0, -(2.0**31), 1 - 2.0**31, 2.0**31 - 1, 2.0**32 - 1]
_LEAST_MARKER = 999
_BEYOND_ANY_METER = 1e18
"""The greatest 64-bit integer, and the greatest float."""
_ALL_NINES = [10.0**digits - 1 for digits in range(6, 13)]


def without_markers(values: pl.Series, deliveries: pl.Series) -> pl.Series:
    """A marker is a value after all where its file has others like it, or the bill that it credits."""
    value = pl.col("value")
    rows = pl.DataFrame({"delivery": deliveries, "value": values})
    if not rows.select((value.min() <= -_LEAST_MARKER) | (value.max() >= _ALL_NINES[0])).item():
        return values
    rows = rows.with_columns(marker=value.is_in([*_MARKERS, *_ALL_NINES]))
    void = value.abs() >= _BEYOND_ANY_METER
    for marker in rows.filter("marker")["value"].unique():
        alike = (~pl.col("marker") & (value / marker).is_between(0.5, 2)) | (value == -marker)
        void |= (value == marker) & ~alike.any().over("delivery")
    return rows.select(pl.when(~void).then(value)).to_series()
