"""Applies the versions of each file in turn, and holds one that looks like a copy which stalled."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np
import polars as pl

from hss_assets.measurements.model.fields import DAY_MS, SHORTEST_BILL_MS, SHORTEST_DAY_MS
from hss_assets.measurements.model.lines import Lines, hash_of
from hss_assets.measurements.sources.deliveries import Deliveries, Delivery
from hss_assets.measurements.store.comparison import compare, would_cost_much
from hss_assets.measurements.store.edits import Edits, Fate
from hss_assets.measurements.store.merged_versions import ROW
from hss_assets.measurements.store.readings import Reading
from hss_assets.measurements.store.table import RowFile
from hss_assets.wording import counted

_NO_ROWS = np.empty(0, ROW)


class Versions:
    """Enters in `edits` what new versions replace, and in their `readings` what became of them."""

    def __init__(
        self, files: Sequence[RowFile], edits: Edits, readings: Mapping[int, Reading], kept: Deliveries
    ) -> None:
        self._files, self._edits, self._readings, self._kept = files, edits, readings, kept
        self._unloaded = {n for n, file in enumerate(files) if file.period_ms}
        self._rows: dict[int, list[np.ndarray]] = defaultdict(list)
        self._wanted: list[int] = []
        self._replaced: dict[str, set[int]] = defaultdict(set)
        self._held: list[int] = []
        self._gone: list[np.ndarray] = []
        self._compared: set[int] = set()
        self._emptied: set[int] = set()

    def apply(self, deliveries: Iterable[Delivery], new: Collection[int], *, replace_all: bool) -> None:
        """`deliveries` are in order, with every version of their files that stands."""
        by_path = defaultdict(list)
        for delivery in deliveries:
            if self._readings[delivery.id].kind:
                by_path[delivery.path].append(delivery)
        chains = [chain for chain in by_path.values() if any(d.id in new for d in chain[1:])]
        self._wanted = [delivery.id for chain in chains for delivery in chain]
        for chain in chains:
            self._apply_chain(chain, new, replace_all)
        self._enter()

    def _apply_chain(self, chain: Sequence[Delivery], new: Collection[int], replace_all: bool) -> None:
        last: Delivery | None = None
        periods = np.array([self._readings[d.id].period_ms or (0, 0) for d in chain])
        replacing = {"rejected": 0, "meters": 0, "measurements": 0}
        for place, delivery in enumerate(chain):
            reading = self._readings[delivery.id]
            # A version of nothing but bad rows is a fault, and says nothing about what is true.
            is_sound = reading.rows > 0 or not reading.rejected
            says_all = is_sound and (replace_all or reading.kind == "meters")
            if last and delivery.id in new:
                if reading.rows or says_all:
                    reading.held = self._cut_short(last, delivery)
                if reading.period_ms and not reading.held:
                    self._compare(chain[:place], periods[:place], last, delivery)
                if not reading.held:
                    reading.older_ms = None if replace_all else self._older(chain[:place], periods[:place])
                    replacing["rejected"] = place
                    replacing["meters"] = place if is_sound else replacing["meters"]
                    replacing["measurements"] = (
                        place if is_sound and replace_all else replacing["measurements"]
                    )
            if reading.held:
                self._held.append(delivery.id)
                periods[place] = 0
            elif reading.rows or says_all:
                last = delivery
        for kind, place in replacing.items():
            self._replaced[kind].update(delivery.id for delivery in chain[:place])

    def _older(self, earlier: Sequence[Delivery], periods: np.ndarray) -> tuple[int, int] | None:
        """The time in which these may still have rows."""
        left = [
            period
            for delivery, period in zip(earlier, periods.tolist(), strict=True)
            if period[1] and delivery.id not in self._emptied
        ]
        return (min(start for start, _ in left), max(end for _, end in left)) if left else None

    def _cut_short(self, last: Delivery, new: Delivery) -> str | None:
        before, now = self._readings[last.id], self._readings[new.id]
        following = None if new.accepted else self._kept.continuation(new, last)
        if following is None:
            return None
        lost = before.rows - now.rows
        if now.open_line and following not in b"\r\n":
            return f"ends in the middle of line {now.open_line:,}" + (
                f", and would remove {counted(lost, 'row')}" if lost else ", and would cut its value"
            )
        # Measurements are judged by their lines, of which a wide table has fewer than rows.
        return (
            f"would remove {counted(lost, 'row')}"
            if not now.period_ms and would_cost_much(lost, now.rows)
            else None
        )

    def _compare(
        self, earlier: Sequence[Delivery], periods: np.ndarray, last: Delivery, new: Delivery
    ) -> None:
        before, now = self._readings[last.id], self._readings[new.id]
        assert now.period_ms
        start, end = now.period_ms
        met = np.flatnonzero((periods[:, 0] < end) & (periods[:, 1] > start)).tolist()
        if before.open_line and self._kept.continuation(last, new) not in (None, b"\r", b"\n"):
            self._keep(last, self._of(last)["line"] != before.open_line)
        # A whole file may have had the wrong year.
        first, latest = before.period_ms or now.period_ms
        is_far = max(start - latest, first - end) > DAY_MS
        if not met and not (is_far and before.rows == now.rows):
            now.is_window = True
            return
        places = [place for place in met if earlier[place].id != last.id]
        older = [self._of(earlier[place]) for place in places]
        rows = self._of(new)
        found = compare(
            np.concatenate([_NO_ROWS, *older]),
            self._of(last),
            rows,
            is_window=before.is_window and not new.accepted,
            is_sound=now.rejected <= before.rejected or bool(new.accepted),
        )
        # The exporter ends its files with a line end, so a known value that changes there is cut.
        is_cut = found.adds and not before.open_line and now.open_line in rows["line"][found.corrects]
        if (found.is_doubtful or is_cut) and not new.accepted:
            now.held = (
                f"ends in the middle of line {now.open_line:,}, and would cut its value"
                if is_cut
                else f"would remove {counted(before.rows - now.rows, 'row')}"
            )
            return
        rows["since"] = found.since
        self._compared.add(new.id)
        *masks, of_last = np.split(found.gone, np.cumsum([len(part) for part in older]))
        for place, gone in zip(places, masks, strict=True):
            left = self._keep(earlier[place], ~gone)
            periods[place] = (left["start"].min(), left["end"].max() + 1) if len(left) else 0
        self._keep(last, ~of_last)
        now.is_window = before.is_window or bool(found.left_behind)
        if found.left_behind and not (found.adds or before.is_window):
            now.warnings.append(
                "It is an export of a shorter period or of fewer meters, so the table keeps "
                f"{counted(found.left_behind, 'row')} of its last version. If each version is complete, "
                'set the collector\'s `on_replace = "all"`.'
            )

    def _keep(self, delivery: Delivery, mask: np.ndarray) -> np.ndarray:
        rows = self._of(delivery)
        self._gone.append(rows[~mask][["file", "row"]].astype([("file", np.uint32), ("row", np.uint32)]))
        self._rows[delivery.id] = [rows[mask]]
        if not mask.any():
            self._emptied.add(delivery.id)
        return self._of(delivery)

    def _of(self, delivery: Delivery) -> np.ndarray:
        """Its rows that still stand. Each file is read once, when the first of its deliveries is needed."""
        for number in [n for n in self._unloaded if self._files[n].may_hold(delivery.id)]:
            self._unloaded.remove(number)
            self._load(number)
        if len(self._rows[delivery.id]) != 1:
            self._rows[delivery.id] = [np.concatenate([_NO_ROWS, *self._rows[delivery.id]])]
        return self._rows[delivery.id][0]

    def _load(self, number: int) -> None:
        file = self._files[number]
        lines = Lines(file.scan().collect_schema().names())
        start, end = pl.col("start_at").dt.epoch("ms"), pl.col("end_at").dt.epoch("ms")
        amount = pl.coalesce(lines.figures)
        kind = pl.struct(
            quantity=lines.quantity,
            flow=lines.flow,
            tariff=lines.tariff(end - start >= SHORTEST_DAY_MS).hash(),
            is_credit=((amount < 0) & (end - start >= SHORTEST_BILL_MS)).fill_null(False),
        )
        stored = (
            file.scan()
            .select(
                "delivery",
                "line",
                file=pl.lit(number),
                row=pl.int_range(pl.len()),
                series=pl.struct("provider_id", "meter_id", "event_id").hash(),
                numbers=hash_of(lines.measures),
                kind=kind.hash(),
                amount=amount,
                start=start,
                end=end,
                since=pl.coalesce(lines.stored("since", pl.Int64), "delivery"),
            )
            .collect()
        )
        stored = stored.filter(
            self._edits.fates(file) != Fate.DROPPED, pl.col("delivery").is_in(self._wanted)
        )
        for (delivery,), part in stored.partition_by("delivery", as_dict=True).items():
            rows = np.empty(part.height, ROW)
            for name in ROW.names or ():
                rows[name] = part[name].to_numpy()
            self._rows[delivery].append(rows)

    def _enter(self) -> None:
        for number, rows in _by_file(self._gone):
            self._edits.mark(self._files[number], rows["row"], Fate.REPLACED)
        carried = [rows[rows["since"] != d] for d in self._compared for rows in self._rows[d]]
        for number, rows in _by_file(carried):
            self._edits.number(self._files[number], "since", rows["row"], rows["since"])
        replaced = {kind: sorted(deliveries) for kind, deliveries in self._replaced.items()}
        self._held.sort()
        for file in self._files:
            self._edits.mark_deliveries(file, replaced.get(file.place.kind, ()), Fate.REPLACED)
            self._edits.mark_deliveries(file, self._held, Fate.DROPPED)


def _by_file(parts: Sequence[np.ndarray]) -> Iterable[tuple[int, np.ndarray]]:
    if not parts:
        return ()
    rows = np.concatenate(parts)
    rows = rows[rows["file"].argsort(kind="stable")]
    numbers, firsts = np.unique(rows["file"], return_index=True)
    return zip(numbers, np.split(rows, firsts[1:]), strict=False)
