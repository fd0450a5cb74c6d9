"""Which of the rows that share an id count. The result depends on the deliveries, not on the runs.

An id that the file gives names one reading. A default id names only a series and a start, so its rows are
one reading only if they also agree in their end, in what they measure, and in their tariff.
"""

import polars as pl

from hss_assets.measurements.model.fields import SHORTEST_BILL_MS
from hss_assets.measurements.model.lines import (
    COUNTER,
    ENERGY,
    EXPORT,
    NOTHING,
    TOTAL,
    VOLUME,
    Lines,
    hash_of,
)
from hss_assets.measurements.model.register_faults import ANOTHER_METER
from hss_assets.measurements.store.credit_notes import Line, settle_credit_notes
from hss_assets.measurements.store.edits import Fate
from hss_assets.measurements.store.schema import ID

_BOOKKEEPING = ("row", "replaced", "delivery", "line", "collector", "source_file", "reason", "since", "nth")
_READING = ("id", "period", "quantity")
_BILL = (*_READING, "delivery", "flow", "location")
_LINE = (*_BILL, "tariff")
_ROUNDING = 0.005


def rivals_of(rows: pl.DataFrame) -> pl.DataFrame:
    """What the rules look at. `rows` are those of a file, with `row` and `replaced`."""

    def ms(name: str) -> pl.Expr:
        return pl.col(name).dt.epoch("ms") if name in rows else pl.lit(0, pl.Int64)

    lines = Lines(rows.columns)
    stored, (energy, volume, count, _) = lines.stored, lines.figures
    rivals = rows.select(
        "row",
        ID,
        "delivery",
        "line",
        "replaced",
        since=pl.coalesce(stored("since", pl.Int64), "delivery"),
        nth=stored("nth", pl.Int64).fill_null(0),
        is_default=stored("default_id", pl.Boolean).fill_null(False),
        adds=stored("adds", pl.Boolean).fill_null(False),
        parts=pl.struct("provider_id", "meter_id", stored("event_id").alias("event_id")).hash(),
        length=pl.when(lines.quantity == COUNTER).then(0).otherwise(ms("end_at") - ms("start_at")),
        quantity=lines.quantity,
        amount=pl.coalesce(energy, volume),
        count=count,
        has_volume=volume.is_not_null(),
        flow=lines.flow,
        flow_is_unset=stored("carrier").is_null() | stored("direction").is_null(),
        location=stored("location").hash(),
        numbers=hash_of(lines.measures),
        whole=hash_of(name for name in rows.columns if name not in _BOOKKEEPING),
        tariff=lines.tariff(),
    )
    return rivals.with_columns(pl.col("tariff").replace(TOTAL, ""), is_total=pl.col("tariff") == TOTAL)


def decide(rivals: pl.DataFrame) -> pl.DataFrame:
    """Adds each row's `fate`, its `new_nth` among the current ones of its id, and whether it is `unsettled`.

    `rivals` also have their delivery's `source` file, and their `since`'s `rank` and time `received`.
    """
    named = ~pl.col("is_default").all().over("id")
    left = (
        # Numbers group far faster than long texts.
        rivals.with_columns(id=pl.col(ID).rank("dense"))
        .drop(ID)
        .with_columns(named=named)
        .sort("rank", "delivery", "line", "numbers", "file", "row")
    )

    def unless_named(value: pl.Expr, otherwise: object) -> pl.Expr:
        return pl.when("named").then(otherwise).otherwise(value)  # type: ignore[arg-type]

    left = left.with_columns(
        *(unless_named(pl.col(n), 0).alias(n) for n in ("parts", "length", "quantity", "flow", "location")),
        amount=unless_named(pl.col("amount"), None),
        count=unless_named(pl.col("count"), None),
        tariff=unless_named(pl.col("tariff"), pl.lit("")),
        numbers=unless_named(pl.col("numbers"), pl.col("whole")),
        adds=pl.col("adds") & ~pl.col("named"),
    ).with_columns(period=pl.struct("parts", "length").hash())
    verdicts = _Verdicts(left)
    is_older = pl.col("named") & (pl.col("delivery") < pl.max("delivery").over("id", "source"))
    verdicts.rule(Fate.DROPPED, pl.col("replaced") | is_older if left["named"].any() else pl.col("replaced"))
    _total_lines(verdicts)
    _credit_notes(verdicts)
    _within_a_file(verdicts)
    _between_deliveries(verdicts)
    verdicts.rule(Fate.CURRENT, pl.col("id").is_not_null())
    is_current = pl.col("fate") == Fate.CURRENT
    return (
        pl.concat(verdicts.made)
        .sort("length", "quantity", "rank", "delivery", "line", "numbers")
        .with_columns(
            new_nth=pl.when(is_current & (is_current.cum_sum() > 1))
            .then(is_current.cum_sum())
            .otherwise(0)
            .over("id"),
            unsettled=(pl.col("fate") == Fate.OVERWRITTEN) & pl.col("amount").is_not_null(),
        )
    )


def decide_alone(rows: pl.DataFrame) -> pl.DataFrame:
    """The verdicts on those rows of one delivery that share an id, were it the only one."""
    shared = rows.with_row_index("row").with_columns(replaced=False).filter(pl.col(ID).is_duplicated())
    return decide(rivals_of(shared).with_columns(file=0, rank=0, source=0, received=0))


def unsettled_lines(verdicts: pl.DataFrame) -> dict[int, str]:
    """Why a delivery gives no total, by its id: it has lines that may add up or correct each other."""
    firsts = verdicts.filter("unsettled").sort("line").unique("delivery", keep="first")
    used = verdicts.filter(pl.col("fate") != Fate.OVERWRITTEN).group_by(_BILL).agg(later=pl.max("line"))
    return {
        delivery: f"lines {min(line, later)} and {max(line, later)} give different figures for the same "
        'meter and period. If they add up, set the collector\'s `duplicates = "add"`; if the later '
        'corrects the earlier, `"last"`. If they are of different meters, tariffs, directions or hours, '
        "set `meter`, `event`, `direction` or `time_zone`."
        for delivery, line, later in firsts.join(used, on=_BILL).select("delivery", "line", "later").rows()
    }


class _Verdicts:
    """Each rule sees only the rows that those before it left, in the order of their rank and line."""

    def __init__(self, rivals: pl.DataFrame) -> None:
        self.left = rivals
        self.made: list[pl.DataFrame] = []

    def rule(self, fate: Fate, applies: pl.Expr) -> None:
        marked = self.left.select(applies.fill_null(False)).to_series()
        self.made.append(self.left.filter(marked).with_columns(fate=pl.lit(int(fate), pl.UInt8)))
        self.left = self.left.filter(~marked)


def _total_lines(verdicts: _Verdicts) -> None:
    """A line that names no tariff, and is the sum of those that do, repeats them."""
    if not verdicts.left.select(((pl.col("tariff") != "") | pl.col("is_total")).any()).item():
        return
    amount, is_total = pl.col("amount"), pl.col("is_total")
    for is_whole in (is_total, pl.col("tariff") == ""):
        parts = pl.when(~is_whole).then(amount).sum().over(_BILL)
        verdicts.rule(Fate.REPEATED, is_whole & ((amount - parts).abs() < _ROUNDING * amount.abs()))


def _credit_notes(verdicts: _Verdicts) -> None:
    amount = pl.col("amount")
    if not (verdicts.left["amount"] < 0).any():
        return
    verdicts.left = verdicts.left.with_columns(place=pl.int_range(pl.len()))
    key = (*_READING, "flow")
    signed = verdicts.left.filter(((amount.min() < 0) & (amount.max() > 0)).over(key))
    fates: dict[int, Fate] = {}
    for group in signed.partition_by(key):
        lines = list(map(Line._make, group.select(Line._fields).rows()))
        fates |= settle_credit_notes(lines, is_bill=group["length"][0] >= SHORTEST_BILL_MS)
    for fate in set(fates.values()):
        verdicts.rule(fate, pl.col("place").is_in([place for place in fates if fates[place] is fate]))
        verdicts.made[-1].drop_in_place("place")
    verdicts.left = verdicts.left.drop("place")


def _within_a_file(verdicts: _Verdicts) -> None:
    if not verdicts.left.select(pl.struct("id", "delivery").is_duplicated().any()).item():
        return
    # Two lines of a bill may have the same figure. In a log, that is one reading exported twice.
    is_bill = (pl.col("length") >= SHORTEST_BILL_MS) & pl.col("amount").ne(0).fill_null(False)
    content = pl.when(is_bill).then("whole").otherwise("numbers").alias("content")
    merges = ~pl.col("adds")
    if verdicts.left.select((pl.col("since") != pl.col("delivery")).any()).item():
        # A line that a logger appends again is no newer than it was.
        first = pl.when(merges).then(pl.min("rank").over(*_LINE, content)).otherwise("rank")
        verdicts.left = verdicts.left.with_columns(rank=first)
    verdicts.rule(Fate.REPEATED, merges & ~pl.struct(*_LINE, content).is_last_distinct())
    verdicts.rule(Fate.REPEATED, (pl.col("amount") == 0) & (pl.col("amount") != 0).any().over(_LINE))
    # On the day of an exchange, the old meter and the new one are both read.
    count = pl.col("count")
    is_other = ((count - count.last()).abs() > ANOTHER_METER * count.abs().max()).over(_LINE).fill_null(False)
    meter = is_other.alias("meter") if verdicts.left["count"].count() else pl.col("adds")
    verdicts.rule(Fate.OVERWRITTEN, merges & ~pl.struct(*_LINE, meter).is_last_distinct())
    if verdicts.left["tariff"].n_unique() > 1:
        # Beside tariffs, a line with none may be one more part, a correction or a total with more in it.
        is_named, counts = pl.col("tariff") != "", pl.col("amount") != 0
        verdicts.rule(Fate.OVERWRITTEN, merges & counts & ~is_named & (is_named & counts).any().over(_BILL))
        is_export = pl.col("tariff").str.contains(EXPORT)
        verdicts.rule(Fate.OVERWRITTEN, merges & counts & is_export & (~is_export).any().over(_BILL))


def _between_deliveries(verdicts: _Verdicts) -> None:
    def loses(*key: str) -> pl.Expr:
        return pl.col("delivery") != pl.last("delivery").over(key)

    left = verdicts.left = verdicts.left.sort("rank", maintain_order=True)
    verdicts.rule(Fate.SUPERSEDED, loses(*_READING, "flow", "tariff"))
    if left["tariff"].n_unique() > 1:
        # A line that names no tariff stands for all of them.
        key, is_whole = (*_READING, "flow"), pl.col("tariff") == ""
        verdicts.rule(Fate.SUPERSEDED, loses(*key) & (is_whole | is_whole.last().over(key)))
    if left["flow"].n_unique() > 1:
        # The same figures again, now with the carrier or direction that they lacked.
        verdicts.rule(
            Fate.SUPERSEDED,
            loses(*_READING, "tariff", "numbers") & pl.col("flow_is_unset") & (pl.col("amount") != 0),
        )
    if left["quantity"].n_unique() > 1:
        quantity = pl.col("quantity")
        beside_energy = pl.col("rank").filter((quantity == ENERGY) & pl.col("has_volume")).max()
        is_volume = (quantity == VOLUME) & (pl.col("rank") <= beside_energy.over("id", "period", "flow"))
        is_empty = (quantity == NOTHING) & (quantity.min().over("id", "period", "flow") < NOTHING)
        verdicts.rule(Fate.SUPERSEDED, is_volume | is_empty)
