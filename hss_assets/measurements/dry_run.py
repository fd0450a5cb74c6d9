"""Reading one file or request without storing its rows: for `hss collector try`, and to answer a sender."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
import polars as pl

from hss_assets.errors import InputError
from hss_assets.measurements.model.fields import MEASURE, METER_SUPPLEMENTAL, SERIES, SUPPLEMENTAL
from hss_assets.measurements.reading.outcome import Outcome
from hss_assets.measurements.reading.reader import Document
from hss_assets.measurements.settings import Collector
from hss_assets.measurements.sources.collectors import Transform, declared_transform
from hss_assets.measurements.store.deduplicate import decide_alone, unsettled_lines
from hss_assets.measurements.store.edits import OVERWRITTEN, Fate
from hss_assets.measurements.store.meters import COLUMNS
from hss_assets.measurements.store.schema import ID
from hss_assets.measurements.views import shown_names
from hss_assets.settings import Settings
from hss_assets.storage.delimited import NoHeader


@dataclass(frozen=True)
class DryRun:
    outcome: Outcome
    rows: pl.DataFrame
    """Those that count, in the order of the lines."""
    rejected: pl.DataFrame
    """`line`, `reason` and `raw`."""
    repeated: int
    """Rows that only repeat another."""
    complete: bool

    def as_shown(self) -> pl.DataFrame:
        """The rows with the columns that the views give them."""
        model = [name for name in (ID, *SERIES[:3], "start_at", "end_at", *COLUMNS[2:]) if name in self.rows]
        model = model[1:] if self.outcome.kind == "meters" else model
        own = shown_names(self.rows.columns, (MEASURE, SUPPLEMENTAL, METER_SUPPLEMENTAL), model)
        return self.rows.select(*model, *(pl.col(stored).alias(name) for stored, name in own.items()))


def try_document(
    settings: Settings,
    collector: str,
    path: str,
    opener: Callable[[], BinaryIO],
    most_rows: int | None = None,
    changed: Collector | None = None,
) -> DryRun:
    """By the collector's settings, or by those `changed` for this once."""
    transform = declared_transform(settings, collector)
    return try_transform(
        replace(transform, collector=changed or transform.collector), collector, path, opener, most_rows
    )


def try_transform(
    transform: Transform, collector: str, path: str, opener: Callable[[], BinaryIO], most_rows: int | None
) -> DryRun:
    """Past `most_rows`, rows are still checked and counted, but not held."""
    good, bad, held = [], [pl.DataFrame(schema={"line": pl.Int64, "reason": pl.String, "raw": pl.String})], 0
    complete = True
    with tempfile.TemporaryDirectory() as scratch:
        reader = transform.reader(collector, Path(scratch))
        for kind, rows in reader.read([Document(0, path, opener)]):
            if most_rows is not None and held >= most_rows:
                complete = False
            elif kind == "rejected":
                bad.append(rows.drop("delivery"))
            else:
                good.append(rows)
            held += rows.height
    outcome = reader.outcomes[0]
    if outcome.error:
        raise (InputError if outcome.is_table else NoHeader)(outcome.error)
    if not good:
        return DryRun(outcome, pl.DataFrame(), pl.concat(bad).sort("line"), 0, complete)
    rows = pl.concat(good, how="diagonal").sort("line", maintain_order=True)
    fates = np.full(rows.height, Fate.CURRENT, np.uint8)
    if rows[ID].is_duplicated().any():
        verdicts = decide_alone(rows)
        if not transform.collector.duplicates and (unsettled := unsettled_lines(verdicts)):
            raise InputError(unsettled[0])
        fates[verdicts["row"].to_numpy()] = verdicts["fate"].to_numpy()
    overwritten = rows.filter(fates == Fate.OVERWRITTEN)
    bad.append(overwritten.select("line", reason=pl.lit(OVERWRITTEN), raw=pl.lit(None, pl.String)))
    repeated = int(np.isin(fates, (Fate.REPEATED, Fate.SUPERSEDED)).sum())
    return DryRun(
        outcome, rows.filter(fates == Fate.CURRENT), pl.concat(bad).sort("line"), repeated, complete
    )
