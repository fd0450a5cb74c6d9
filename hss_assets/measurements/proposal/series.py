"""Which meter and event each value belongs to."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from hss_assets.measurements.model.carriers import known_carrier
from hss_assets.measurements.model.units import find_unit
from hss_assets.measurements.proposal import vocabulary as words
from hss_assets.measurements.proposal.sample import Column
from hss_assets.measurements.proposal.values import Found, is_unit_column

_MOST_KINDS = 12
_SUPPLY_NUMBER = r"^(?:\d{13}|\d{18}|[A-Z]{2}\d{3}E\d{8,9})$"
"""An MPAN, an EAN or a POD."""


@dataclass(frozen=True)
class Split:
    """The lines that a column of kinds gives to one carrier and direction."""

    carrier: str | None
    direction: str | None
    filters: dict[str, dict[str, list[str]]]


def meter_column(columns: Sequence[Column], times: Sequence[pl.Series]) -> Column | None:
    """One that is named as an id; failing that, one that tells apart the lines of one time."""
    texts = [
        column
        for column in columns
        # A closing total names no meter.
        if column.text.count() >= max(0.9 * (len(column.text) - 1), 1)
        and not (
            column.numbers is not None
            and column.is_mostly(r"^-?\d*[.,]\d+$|^\d{1,3}$")
            and len(column.distinct) > 50
        )
        and not is_unit_column(column)
        and not words.NO_ID.search(column.words)
        and not find_unit(column.words.rpartition(" ")[2])
    ]
    named = [column for pattern in words.METER_IDS for column in texts if pattern.search(column.words)]
    named += [column for column in texts if column.is_mostly(_SUPPLY_NUMBER)]
    if named:
        return named[0]
    alone = _combinations(times)
    others = [
        c for c in texts if words.NAMES.search(c.words) and _combinations([*times, c.text]) > 1.2 * alone
    ]
    # A line's own id tells every line apart, and is no meter.
    return min(
        others,
        key=lambda column: (len(column.distinct), column.words == "id", "name" not in column.words),
        default=None,
    )


def _combinations(columns: Sequence[pl.Series]) -> int:
    return pl.DataFrame({str(at): column for at, column in enumerate(columns)}).n_unique()


def splits_of(columns: Sequence[Column]) -> tuple[list[Split], list[Column]]:
    """By the columns whose few values name a direction or a carrier, which it also returns."""
    kinds = [
        c
        for c in columns
        if c.numbers is None and 0 < len(c.distinct) <= _MOST_KINDS and not is_unit_column(c)
    ]
    kinds = [
        c for c in kinds if not re.search("status|valid|quality|note|descri|name|site|location", c.words)
    ]
    flows = next((c for c in kinds if all(map(words.direction_in, c.distinct))), None)
    flows = flows or next(
        (c for c in kinds if any((words.direction_in(t) or "i")[0] == "export" for t in c.distinct)), None
    )
    fuels = next(
        (c for c in kinds if 2 * sum(map(bool, map(words.carrier_in, c.distinct))) >= len(c.distinct)), None
    )
    by_direction: dict[str | None, dict[str, dict[str, list[str]]]] = {None: {}}
    if flows:
        patterns: dict[str | None, list[str]] = defaultdict(list)
        for text in flows.distinct:
            said, word = words.direction_in(text) or ("import", "")
            patterns[said].append(f"*{word}*" if word and word in text.casefold() else text)
        by_direction = {
            name: {"where": {flows.name: list(dict.fromkeys(own))}} for name, own in patterns.items()
        }
        if not all(map(words.direction_in, flows.distinct)):
            others = [p for name, own in patterns.items() if name != "import" for p in dict.fromkeys(own)]
            by_direction["import"] = {"unless": {flows.name: others}}
    by_carrier: dict[str | None, list[str]] = {None: []}
    if fuels and all(known_carrier(text) == words.carrier_in(text) for text in fuels.distinct):
        by_carrier = {f"{{{fuels.name}}}": []}
    elif fuels:
        by_carrier = defaultdict(list)
        for text in fuels.distinct:
            by_carrier[words.carrier_in(text) or text].append(text)
    splits = []
    for carrier, texts in by_carrier.items():
        for direction, filters in by_direction.items():
            where = filters.get("where", {}) | ({fuels.name: texts} if fuels and texts else {})
            splits.append(Split(carrier, direction, filters | ({"where": where} if where else {})))
    return splits, [column for column in (flows, fuels) if column]


def event_column(columns: Sequence[Column], keys: Sequence[pl.Series]) -> Column | None:
    """One that tells apart the lines which still share a meter and a time, as tariffs do."""
    alone = _combinations(keys)
    kinds = [c for c in columns if 1 < len(c.distinct) <= _MOST_KINDS and not is_unit_column(c)]
    kinds = [c for c in kinds if c.numbers is None or words.TARIFF.search(c.words)]
    best = max(kinds, key=lambda column: _combinations([*keys, column.text]), default=None)
    return best if best and _combinations([*keys, best.text]) > 1.2 * alone else None


def value_settings(
    values: Sequence[Found], splits: Sequence[Split], has_ids: bool, event: Column | None
) -> list[dict[str, Any]]:
    """Columns of one flow are its meter's tariffs or phases, or else meters of their own."""
    counts = Counter((value.flow, value.kinds) for value in values if value.is_amount)
    carriers = {value.flow[0] for value in values if value.is_amount}
    by_pattern = {value.pattern: value for value in values}
    entries = []
    for value in values:
        like = by_pattern[value.paid_for] if value.paid_for else value
        for split in splits if like.is_amount else [Split(None, None, {})]:
            entry: dict[str, Any] = {"column": value.pattern, "unit": value.unit, "measure": value.measure}
            carrier, direction = like.carrier or split.carrier, split.direction or like.direction
            entry |= {
                "carrier": carrier != "electricity" and carrier,
                "direction": direction != "import" and direction,
            }
            label = _label(like.column)
            if like.is_amount and counts[like.flow, like.kinds] > 1:
                is_part = words.TARIFF.search(like.column.words) or words.PHASE.search(like.column.words)
                entry["event" if has_ids or is_part else "meter"] = label
            elif not like.is_amount:
                entry["event"] = label
            if event and like.is_amount:
                entry["event"] = " ".join(
                    filter(None, (entry.get("event") or direction, f"{{{event.name}}}"))
                )
            if not has_ids and "meter" not in entry and len(carriers) > 1 and like.flow[0] != "electricity":
                entry["meter"] = f"{{collector}} {like.flow[0]}"
            entry |= {"cumulative": value.is_cumulative, **split.filters}
            entries.append({key: given for key, given in entry.items() if given})
    return entries


def _label(column: Column) -> str:
    """Its name without its unit."""
    bare = re.sub(
        r"\s*[\[(]([^\])]*)[\])]", lambda found: "" if find_unit(found[1]) else found[0], column.title
    )
    kept = [word for word in bare.split() if len(word) < 2 or not find_unit(word)]
    return re.sub("[{}]", "", " ".join(kept)) or column.name.replace("#", "column ")
