"""The numbers and days of a small table, read one way throughout as a collector would read them."""

from collections.abc import Sequence
from datetime import date, timedelta

import polars as pl

from hss_assets.errors import InputError
from hss_assets.measurements.model.fields import DAY_MS
from hss_assets.measurements.reading.spellings import Ambiguity, TwoWays
from hss_assets.measurements.reading.timestamps import read_timestamps
from hss_assets.measurements.settings import Collector


def settle_numbers(
    lines: Sequence[int], columns: Sequence[TwoWays], decimal: str | None = None, mend: str | None = None
) -> list[list[float | None]]:
    """None where a cell is empty or no number. `mend` is for a table that has no settings."""
    settled = _settled(Ambiguity("decimal", (".", ","), decimal, may_mix=True, mend=mend), lines, columns)
    return [column.to_list() for column in settled]


def settle_days(
    lines: Sequence[int],
    texts: Sequence[pl.Series],
    order: str | None = None,
    mend: str | None = None,
    *,
    counts_from_1904: bool,
) -> list[list[date | None]]:
    collector = Collector.model_validate({"date_order": order})
    columns = [read_timestamps(text, collector, counts_from_1904=counts_from_1904).readings for text in texts]
    ambiguity = Ambiguity("date_order", ("dmy", "mdy"), order, may_mix=False, mend=mend)
    return [
        [None if ms is None else date(1970, 1, 1) + timedelta(days=ms // DAY_MS) for ms in column]
        for column in _settled(ambiguity, lines, columns)
    ]


def _settled(ambiguity: Ambiguity, lines: Sequence[int], columns: Sequence[TwoWays]) -> list[pl.Series]:
    rows = pl.DataFrame({"line": pl.Series(lines, dtype=pl.Int64)})
    rows = rows.with_columns(delivery=pl.col("line") * 0)
    ambiguity.hear(rows, columns)
    if objection := ambiguity.objection(0):
        raise InputError(objection)
    return [ambiguity.answer(rows, column) for column in columns]
