"""Which of the rows that share an id count. The result depends on the deliveries, not on the runs.

An id that the file gives names one reading. A default id names only a series and a start, so its rows are
one reading only if they also agree in their end, in what they measure, and in their tariff.
"""

from typing import get_args

import polars as pl

from hss_assets.measurements.model import (
    DAY_MS,
    DEFAULT_CARRIER,
    DEFAULT_DIRECTION,
    MEASURE,
    SUPPLEMENTAL,
    UNMAPPED,
)
from hss_assets.measurements.store.credit_notes import Line, settle_credit_notes
from hss_assets.measurements.store.edits import Fate
from hss_assets.measurements.store.schema import ID
from hss_assets.measurements.store.table import hash_of
from hss_assets.measurements.units import Quantity, quantity_of

_BOOKKEEPING = ("row", "replaced", "delivery", "line", "collector", "source_file", "reason", "since", "nth")
_SHORTEST_BILL_MS = 2 * DAY_MS
_ENERGY, _VOLUME, _REGISTER, _OTHER, _NOTHING = range(5)
_READING = ("id", "period", "quantity")
_LINE = (*_READING, "delivery", "flow", "location", "tariff")
_TARIFF = r"""(?imx)
    (?:^[^=\n]*(?:tarif|register|band|time.?of.?use|^rate)[^=\n]*=(?:0*[1-9]|[a-z]|low|high|normal)$)
    |(?:=.*?\b(?:day|night|evening|weekend|(?:off|on|mid).?peak|peak|shoulder
        |[hn]t|h[pc]|t[1-4]|tag|nacht|dag|dal|piek
        |(?:hoch|nieder|tag|nacht)(?:tarif|strom)|(?:rate|tariff?|tier|block|band)\ ?[1-9])\b)"""


def rivals_of(rows: pl.DataFrame) -> pl.DataFrame:
    """What the rules look at. `rows` are those of a file, with `row` and `replaced`."""

    def stored(name: str, kind: type[pl.DataType] = pl.String) -> pl.Expr:
        return pl.col(name) if name in rows else pl.lit(None, kind)

    def ms(name: str) -> pl.Expr:
        return pl.col(name).dt.epoch("ms") if name in rows else pl.lit(0, pl.Int64)

    measures = sorted(name for name in rows.columns if name.startswith(MEASURE))
    energy, volume, register, other = (
        pl.coalesce(pl.lit(None, pl.Float64), *(name for name in measures if quantity_of(name) == quantity))
        for quantity in get_args(Quantity)
    )
    codes = (pl.when(q.is_not_null()).then(code) for code, q in enumerate((energy, volume, register, other)))
    quantity = pl.coalesce(*codes, _NOTHING)
    texts = [
        name.removeprefix(SUPPLEMENTAL) + "=" + pl.col(name)
        for name in rows.columns
        if name.startswith(SUPPLEMENTAL)
    ]
    flow = pl.struct(
        stored("carrier").fill_null(DEFAULT_CARRIER).alias("carrier"),
        stored("direction").fill_null(DEFAULT_DIRECTION).alias("direction"),
    )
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
        length=pl.when(quantity == _REGISTER).then(0).otherwise(ms("end_at") - ms("start_at")),
        quantity=quantity,
        amount=pl.coalesce(energy, volume),
        has_volume=volume.is_not_null(),
        flow=flow.hash(),
        flow_is_unset=stored("carrier").is_null() | stored("direction").is_null(),
        location=stored("location").hash(),
        numbers=hash_of(measures),
        whole=hash_of(name for name in rows.columns if name not in _BOOKKEEPING),
        tariff=pl.concat_str(stored(UNMAPPED), *texts, separator="\n", ignore_nulls=True),
    )
    return rivals.with_columns(tariff=_tariffs(rivals["tariff"]))


def _tariffs(texts: pl.Series) -> pl.Series:
    """The words that name a tariff, such as `night`; empty if there is none."""
    distinct = texts.unique()
    word = pl.element().str.extract(r"(?i)((?:(?:off|on|mid).?)?\w+(?: \d)?)$").str.to_lowercase()
    return texts.replace_strict(distinct, distinct.str.extract_all(_TARIFF).list.eval(word).list.join(" "))


def decide(rivals: pl.DataFrame) -> pl.DataFrame:
    """Adds each row's `fate`, its `new_nth` among the current ones of its id, and whether it is `unsettled`.

    `rivals` also have their delivery's `source` file, and the `rank` of their `since`.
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
        tariff=unless_named(pl.col("tariff"), pl.lit("")),
        numbers=unless_named(pl.col("numbers"), pl.col("whole")),
        adds=pl.col("adds") & ~pl.col("named"),
    ).with_columns(period=pl.struct("parts", "length").hash())
    verdicts = _Verdicts(left)
    is_older = pl.col("named") & (pl.col("delivery") < pl.max("delivery").over("id", "source"))
    verdicts.rule(Fate.DROPPED, pl.col("replaced") | is_older if left["named"].any() else pl.col("replaced"))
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
    return decide(rivals_of(shared).with_columns(file=0, rank=0, source=0))


def unsettled_lines(verdicts: pl.DataFrame) -> dict[int, str]:
    """Why a delivery gives no total, by its id: it has lines that may add up or correct each other."""
    firsts = verdicts.filter("unsettled").sort("line").unique("delivery", keep="first")
    used = verdicts.filter(pl.col("fate") != Fate.OVERWRITTEN).group_by(_LINE).agg(later=pl.max("line"))
    return {
        delivery: f"lines {line} and {later} give different figures for the same meter and period. If they "
        'add up, set the collector\'s `duplicates = "add"`; if the later corrects the earlier, `"last"`. '
        "If they are of different meters, tariffs or hours, set `meter`, `event` or `time_zone`."
        for delivery, line, later in firsts.join(used, on=_LINE).select("delivery", "line", "later").rows()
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


def _credit_notes(verdicts: _Verdicts) -> None:
    amount = pl.col("amount")
    if not (verdicts.left["amount"] < 0).any():
        return
    verdicts.left = verdicts.left.with_columns(place=pl.int_range(pl.len()))
    key = (*_READING, "flow", "tariff")
    signed = verdicts.left.filter(((amount.min() < 0) & (amount.max() > 0)).over(key))
    fates: dict[int, Fate] = {}
    for group in signed.partition_by(key):
        lines = list(map(Line._make, group.select(Line._fields).rows()))
        fates |= settle_credit_notes(lines, is_bill=group["length"][0] >= _SHORTEST_BILL_MS)
    for fate in set(fates.values()):
        verdicts.rule(fate, pl.col("place").is_in([place for place in fates if fates[place] is fate]))
        verdicts.made[-1].drop_in_place("place")
    verdicts.left = verdicts.left.drop("place")


def _within_a_file(verdicts: _Verdicts) -> None:
    if not verdicts.left.select(pl.struct("id", "delivery").is_duplicated().any()).item():
        return
    # Two lines of a bill may have the same figure. In a log, that is one reading exported twice.
    is_bill = (pl.col("length") >= _SHORTEST_BILL_MS) & pl.col("amount").ne(0).fill_null(False)
    content = pl.when(is_bill).then("whole").otherwise("numbers").alias("content")
    merges = ~pl.col("adds")
    verdicts.rule(Fate.REPEATED, merges & ~pl.struct(*_LINE, content).is_last_distinct())
    verdicts.rule(Fate.REPEATED, (pl.col("amount") == 0) & (pl.col("amount") != 0).any().over(_LINE))
    verdicts.rule(Fate.OVERWRITTEN, merges & ~pl.struct(_LINE).is_last_distinct())


def _between_deliveries(verdicts: _Verdicts) -> None:
    def loses(*key: str) -> pl.Expr:
        return pl.col("delivery") != pl.last("delivery").over(key)

    left = verdicts.left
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
        beside_energy = pl.col("rank").filter((quantity == _ENERGY) & pl.col("has_volume")).max()
        is_volume = (quantity == _VOLUME) & (pl.col("rank") <= beside_energy.over("id", "period", "flow"))
        is_empty = (quantity == _NOTHING) & (quantity.min().over("id", "period", "flow") < _NOTHING)
        verdicts.rule(Fate.SUPERSEDED, is_volume | is_empty)
