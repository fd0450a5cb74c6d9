"""What a commit does to each row of the files that it looks at."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from enum import IntEnum
from pathlib import Path

import numpy as np
import polars as pl

from hss_assets.measurements.store.table import RowFile


class Fate(IntEnum):
    AS_IS = 0
    CURRENT = 1
    SUPERSEDED = 2
    REPEATED = 3
    OVERWRITTEN = 4
    DROPPED = 5
    REPLACED = 6
    """It is dropped, once it has done away with its id in earlier versions of its file."""


STATES = {
    Fate.CURRENT: "current",
    Fate.SUPERSEDED: "superseded",
    Fate.REPEATED: "superseded",
    Fate.OVERWRITTEN: "rejected",
}
OVERWRITTEN = "A later line of the file has the same id and other values, and is used instead."


class Edits:
    def __init__(self) -> None:
        self._fates: dict[Path, np.ndarray] = {}
        self._numbers: dict[Path, dict[str, np.ndarray]] = defaultdict(dict)

    def touch(self, file: RowFile) -> bool:
        return file.path in self._fates or file.path in self._numbers

    def fates(self, file: RowFile) -> np.ndarray:
        return self._fates[file.path] if file.path in self._fates else np.zeros(file.rows, np.uint8)

    def mark(self, file: RowFile, rows: np.ndarray, fate: Fate | np.ndarray) -> None:
        if len(rows):
            self._fates.setdefault(file.path, self.fates(file))[rows] = fate

    def mark_deliveries(self, file: RowFile, sorted_deliveries: Sequence[int], fate: Fate) -> None:
        at = bisect_left(sorted_deliveries, file.deliveries[0])
        if at < len(sorted_deliveries) and sorted_deliveries[at] <= file.deliveries[1]:
            theirs = file.read("delivery")["delivery"].is_in(sorted_deliveries).to_numpy()
            self.mark(file, np.flatnonzero(theirs & (self.fates(file) != Fate.DROPPED)), fate)

    def number(self, file: RowFile, column: str, rows: np.ndarray, values: np.ndarray) -> None:
        """Set a column of whole numbers in some rows. 0 empties it."""
        if len(rows):
            columns = self._numbers[file.path]
            if column not in columns:
                columns[column] = np.full(file.rows, -1, np.int64)
            columns[column][rows] = values

    def alter(self, file: RowFile) -> bool:
        if not self.touch(file):
            return False
        same = [Fate.AS_IS, *(fate for fate, state in STATES.items() if state == file.place.state)]
        return file.path in self._numbers or not np.isin(self.fates(file), same).all()

    def read(self, file: RowFile) -> pl.DataFrame:
        """Its rows, with the numbers that were set."""
        rows = file.read()
        for column, values in self._numbers.get(file.path, {}).items():
            stored, new = pl.col(column) if column in rows else pl.lit(None, pl.Int64), pl.lit(values)
            rows = rows.with_columns(pl.when(new < 0).then(stored).when(new > 0).then(new).alias(column))
        return rows
