"""Which columns of money make up what was paid: a bill's total, else its net amount, else its parts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import polars as pl

from hss_assets.errors import InputError
from hss_assets.measurements.model.currencies import currency_named, money_in
from hss_assets.measurements.model.fields import CURRENCY, MEASURE
from hss_assets.measurements.proposal import vocabulary as words
from hss_assets.measurements.proposal.questions import Answers
from hss_assets.measurements.proposal.sample import Column
from hss_assets.wording import first_few

_ROUNDING = 0.02
_FOR_ENERGY = {"energy", "day", "night", "peak", "offpeak"}
_PER_UNIT = re.compile(r"/\s*[^\W\d]")


@dataclass(frozen=True)
class Cost:
    column: Column
    kind: str
    """`total`, `net`, `plain`, `vat`, the name of a part, `rate`, or `unknown`."""

    @property
    def measure(self) -> str:
        money = money_in(self.column.described)
        currency = "dollars" if money.currency == "$" else money.currency
        kind = None if self.kind in ("total", "plain") else self.kind
        return "_".join(filter(None, ("cost", kind, currency, "cents" * (money.factor != 1)))).lower()


def choose_costs(columns: Sequence[Column], answers: Answers) -> list[Cost]:
    """Those that add up to the cost of one supply. None, with a remark, where the names do not settle it."""
    costs = [Cost(column, _kind(column)) for column in columns]
    if named := [cost for cost in costs if answers.get("cost", cost.column.label)]:
        return _as_named(named)
    of_kind = {cost.kind: [other for other in costs if other.kind == cost.kind] for cost in costs}
    parts = [cost for cost in costs if cost.kind in words.COST_PARTS]
    plain, is_clear = of_kind.get("plain", []), "unknown" not in of_kind
    if not (chosen := of_kind.get("total") or of_kind.get("net")):
        if plain:
            chosen = plain if is_clear and (not parts or _is_sum(plain[0], parts)) else []
        else:
            kinds = {cost.kind for cost in parts}
            chosen = parts if is_clear and kinds & _FOR_ENERGY else []
    if len({cost.kind for cost in chosen}) < len(chosen):
        chosen = []
    if not chosen and (open_ := [cost.column.label for cost in costs if cost.kind != "rate"]):
        answers.remarks.append(
            f"No cost is taken, since the names do not settle what was paid: {first_few(open_, 8)}. "
            "Give --cost COLUMN for each column that is a part of it."
        )
    elif chosen and "vat" in of_kind and chosen[0].kind not in ("total", "plain"):
        answers.remarks.append("The cost is without tax. To add it, give --cost COLUMN for it and the rest.")
    return chosen


def by_currency(rows: pl.DataFrame) -> pl.DataFrame:
    """With a measure for each cost and currency, such as `cost_eur`, so that no sum mixes them."""
    if CURRENCY not in rows.columns:
        return rows
    codes = {text: f"_{currency_named(text, None)}".lower() for text in rows[CURRENCY].drop_nulls().unique()}
    suffix = pl.col(CURRENCY).replace_strict(codes, default="", return_dtype=pl.String)
    costs = [n for n in rows.columns if n.startswith(f"{MEASURE}cost") and not money_in(n).currency]
    split: dict[str, pl.Expr] = {}
    for name, code in product(costs, {"", *codes.values()}):
        amount = pl.when(suffix == code).then(pl.col(name))
        split[name + code] = pl.coalesce(name + code, amount) if code and name + code in rows else amount
    return rows.with_columns(**split)


def _kind(column: Column) -> str:
    text = " ".join(money_in(column.words).words)
    part = next((name for name, pattern in words.COST_PARTS.items() if pattern.search(text)), None)
    if words.NO_COST.search(text) or words.OTHER_TIME.search(text) or _PER_UNIT.search(column.described):
        # Without the days that it is due for, the rest is only a part of the bill.
        return "unknown" if words.COST_PARTS["standing"].search(text) else "rate"
    if part:
        return part
    if words.NET.search(text):
        return "net"
    if words.GROSS.search(text):
        return "total"
    if words.TAX.search(text):
        return "vat"
    if words.TOTAL.search(text):
        return "total"
    is_plain = not text or words.COST.search(text) or words.carrier_in(text)
    return "plain" if is_plain else "unknown"


def _is_sum(whole: Cost, parts: Sequence[Cost]) -> bool:
    total = pl.select(pl.sum_horizontal(part.column.numbers for part in parts)).to_series()
    assert whole.column.numbers is not None
    return bool(((whole.column.numbers - total).abs() <= _ROUNDING * len(parts)).all())


def _as_named(costs: Sequence[Cost]) -> list[Cost]:
    if len(costs) == 1:
        return [Cost(costs[0].column, "plain")]
    named = [
        cost if cost.kind in (*words.COST_PARTS, "vat") else Cost(cost.column, "supply") for cost in costs
    ]
    kinds = {cost.kind for cost in named}
    if len(kinds) < len(named) or not kinds & {"supply", *_FOR_ENERGY}:
        raise InputError(
            "the columns of --cost cannot be told apart as parts of a bill. Name them in `values` by hand, "
            "with measures such as `cost_energy` and `cost_standing`."
        )
    return named
