"""Which rows of a file's earlier versions its later versions replace."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np
import polars as pl

from hss_assets.measurements.store.deliveries import Delivery
from hss_assets.measurements.store.readings import Reading
from hss_assets.measurements.store.table import RowFile

_ALWAYS = (0, 1 << 62)


def holds_any(file: RowFile, sorted_deliveries: Sequence[int]) -> bool:
    """By the file's statistics, so it may say yes in vain."""
    at = bisect_left(sorted_deliveries, file.deliveries[0])
    return at < len(sorted_deliveries) and sorted_deliveries[at] <= file.deliveries[1]


def rows_of(file: RowFile, sorted_deliveries: Sequence[int]) -> np.ndarray | None:
    """A mask of the rows that these deliveries gave; None if there are none."""
    if not holds_any(file, sorted_deliveries):
        return None
    mask = file.read("delivery")["delivery"].is_in(sorted_deliveries).to_numpy()
    return mask if mask.any() else None


class Replacements:
    """A measurement goes if it starts within a later version's period; a meter or a bad line, with any."""

    def __init__(
        self,
        deliveries: Iterable[Delivery],
        readings: Mapping[int, Reading],
        replacing: Collection[int],
        whole: bool,
    ) -> None:
        """`deliveries` are in order. Only those in `replacing` replace; `whole` is `on_replace = "all"`."""
        self._by_kind: dict[str, list[int]] = defaultdict(list)
        cuts: list[tuple[int, int, int]] = []
        later: dict[str, tuple[set[str], list[tuple[int, int]]]] = {}
        for delivery in reversed(list(deliveries)):
            reading = readings.get(delivery.id)
            if not reading or not reading.kind:
                continue
            kinds, periods = later.get(delivery.path, (set(), []))
            for kind in kinds:
                self._by_kind[kind].append(delivery.id)
            first, last = reading.period_ms or (0, 0)
            cuts += [(delivery.id, start, end) for start, end in periods if start < last and end > first]
            if delivery.id in replacing:
                # A version of nothing but bad rows is a fault, and says nothing about what is true.
                sound = reading.rows > 0 or not reading.rejected
                period = _ALWAYS if whole and sound else reading.period_ms
                kinds = kinds | {"rejected"} | ({"meters"} if sound else set())
                later[delivery.path] = kinds, _merged([*periods, period]) if period else periods
        schema = {"delivery": pl.Int64, "from_ms": pl.Int64, "until_ms": pl.Int64}
        self._cuts = pl.DataFrame(cuts, schema, orient="row").sort("from_ms")
        for ids in self._by_kind.values():
            ids.sort()

    def replaced_in(self, file: RowFile) -> np.ndarray | None:
        if file.period_ms is None:
            return rows_of(file, self._by_kind[file.place.kind])
        if self._cuts.is_empty():
            return None
        cuts = self._cuts.filter(
            pl.col("delivery").is_between(*file.deliveries),
            pl.col("from_ms") <= file.period_ms[1],
            pl.col("until_ms") > file.period_ms[0],
        )
        if cuts.is_empty():
            return None
        hit = (
            file.read("delivery", "start_at")
            .select("delivery", from_ms=pl.col("start_at").dt.epoch("ms"))
            .with_row_index("row")
            .sort("from_ms")
            .join_asof(cuts, on="from_ms", by="delivery", check_sortedness=False)
            .filter(pl.col("from_ms") < pl.col("until_ms"))
        )
        mask = np.zeros(file.rows, bool)
        mask[hit["row"].to_numpy()] = True
        return mask if hit.height else None


def _merged(periods: Iterable[Sequence[int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for start, end in sorted(map(tuple, periods)):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged
