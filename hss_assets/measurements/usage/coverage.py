"""How much of the time asked about each meter's readings cover."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from hss_assets.measurements.model.carriers import UNKNOWN
from hss_assets.measurements.model.fields import DEFAULT_CARRIER, DEFAULT_DIRECTION
from hss_assets.measurements.model.templates import match_pattern
from hss_assets.measurements.settings import MeasurementsSettings
from hss_assets.measurements.usage.series import Series, register
from hss_assets.settings import Settings
from hss_assets.storage.tables.views import Connection

_WHOLE = 0.995


@dataclass(frozen=True)
class MeterCoverage:
    label: str
    carrier: str
    direction: str
    share: float
    is_sub_meter: bool


def register_sub_meters(connection: Connection) -> None:
    """Make `_sub_meters`: the series below one that is in `_sums`, and is not their twin."""
    connection.execute("""
        CREATE TEMP TABLE _sub_meters AS
        SELECT member.series, same_group FROM _nesting member JOIN _nesting_above above USING (family)
        WHERE above.series IN (SELECT series FROM _sums) AND NOT is_twin""")


def register_expected(
    connection: Connection,
    chosen: Sequence[Series],
    group_of: Callable[[Series], Hashable],
    real_meter: Callable[[Series], Hashable],
    rows: str,
    step_ms: int,
) -> None:
    """Make `_expected` from `_sums`: the series that cover each group, and how many should run at once.

    A meter that was moved or given a new event is still one, and its main meter makes up for a sub-meter.
    Twins are one too, and each covers what the finer ones lack.
    """
    meters = _series_by(chosen, lambda series: (series.provider_id, series.meter_id, group_of(series)))
    widths = _side_by_side(connection, meters, rows, step_ms)
    supplies = _series_by(chosen, lambda series: (real_meter(series), group_of(series)))
    supply = {number: place for place, own in enumerate(supplies) for number in own}
    members = [(n, supply[n], widths.get(place, 1)) for place, own in enumerate(meters) for n in own]
    register(connection, "_widths", {"series": int, "supply": int, "width": float}, members)
    connection.execute("""
        CREATE TEMP TABLE _expected AS
        WITH counting AS (
            SELECT *, max(width) OVER (PARTITION BY supply) AS widest
            FROM _widths JOIN _chosen USING (series) SEMI JOIN _sums USING (series)
            ANTI JOIN (FROM _sub_meters WHERE same_group) USING (series)
        )
        SELECT series, in_all * width / widest AS expected FROM counting JOIN (
            SELECT grouped, sum(widest) AS in_all
            FROM (SELECT DISTINCT grouped, supply, widest FROM counting) GROUP BY 1
        ) USING (grouped)""")


def meter_coverage(
    connection: Connection,
    settings: Settings,
    chosen: Sequence[Series],
    real_meter: Callable[[Series], Hashable],
    rows: str,
    asked_ms: str,
    step_ms: int,
) -> list[MeterCoverage]:
    """Of each meter that should have readings. `rows` and `asked_ms` are SQL, and `_sums` is made."""
    meters = _series_by(chosen, lambda s: (s.provider_id, s.meter_id, s.carrier, s.direction))
    counts = "NOT under_any OR series IN (SELECT series FROM _sub_meters)"
    query = f"SELECT series, sum(covered_ms) FILTER ({counts}) / {asked_ms} FROM _sums GROUP BY 1"
    covered = dict(connection.execute(query).fetchall())
    widths = _side_by_side(connection, meters, rows, step_ms)
    elsewhere = _with_energy(connection, [n for own in meters if covered.keys().isdisjoint(own) for n in own])
    nested = {number for (number,) in connection.sql("SELECT series FROM _sub_meters").fetchall()}
    retired = settings.section(MeasurementsSettings).retired_meters
    by_number = {series.series: series for series in chosen}
    found: dict[Hashable, MeterCoverage] = {}
    for place, own in enumerate(meters):
        first = by_number[own[0]]
        is_expected = all(match_pattern(pattern, first.meter_id) is None for pattern in retired)
        # A meter that names a fuel and never has energy reports it in some unit that is not known.
        is_metered = first.carrier not in (DEFAULT_CARRIER, UNKNOWN) or elsewhere.intersection(own)
        if not covered.keys().isdisjoint(own) or (is_expected and is_metered):
            share = sum(covered.get(number) or 0 for number in own) / widths.get(place, 1)
            label, flow = f"{first.meter_id} ({first.provider_id})", (first.carrier, first.direction)
            key = real_meter(first), *flow
            so_far = found.get(key, MeterCoverage(label, *flow, 0, False))
            is_sub_meter = so_far.is_sub_meter or own[0] in nested
            found[key] = replace(so_far, share=min(so_far.share + share, 1), is_sub_meter=is_sub_meter)
    return list(found.values())


def flow_coverage(meters: Sequence[MeterCoverage], carrier: str, direction: str) -> float:
    """The mean over the meters that make up a total."""
    shares = [
        m.share for m in meters if (m.carrier, m.direction) == (carrier, direction) and not m.is_sub_meter
    ]
    return sum(shares) / max(len(shares), 1)


def gaps_of(meters: Sequence[MeterCoverage]) -> list[dict[str, Any]]:
    partial = sorted((m for m in meters if m.share < _WHOLE and not m.is_sub_meter), key=lambda m: m.share)
    return [
        {"meter": m.label, "carrier": m.carrier, "direction": m.direction, "coverage": round(m.share, 6)}
        for m in partial
    ]


def carbon_gaps(meters: Sequence[MeterCoverage]) -> dict[str, float]:
    """The meters that a carbon total has only for a share of the time."""
    gaps = (
        m for m in meters if m.direction == DEFAULT_DIRECTION and m.carrier != "water" and m.share < _WHOLE
    )
    return {meter.label: meter.share for meter in sorted(gaps, key=lambda meter: -meter.share)}


def _series_by(chosen: Sequence[Series], key: Callable[[Series], Hashable]) -> list[list[int]]:
    numbers = defaultdict(list)
    for series in chosen:
        numbers[key(series)].append(series.series)
    return list(numbers.values())


def _side_by_side(
    connection: Connection, meters: Sequence[Sequence[int]], rows: str, step_ms: int
) -> dict[int, int]:
    """By the meter's place, how many of its series usually run at once, as those of two tariffs do."""
    members = [(number, place) for place, own in enumerate(meters) if len(own) > 1 for number in own]
    if not members:
        return {}
    register(connection, "_meters", {"series": int, "meter": int}, members)
    query = f"""SELECT meter, greatest(round(quantile_cont(covered_ms, 0.95) / {step_ms}), 1) FROM (
        SELECT meter, sum(covered_ms) AS covered_ms FROM ({rows}) JOIN _meters USING (series)
        GROUP BY meter, period_start) GROUP BY 1"""
    return dict(connection.execute(query).fetchall())


def _with_energy(connection: Connection, series: Sequence[int]) -> set[int]:
    """Those that have energy or a volume at any time, unlike a thermometer."""
    if not series:
        return set()
    register(connection, "_absent", {"series": int}, [(number,) for number in series])
    query = "SELECT DISTINCT series FROM _usage SEMI JOIN _absent USING (series) WHERE kind = 'energy'"
    return {number for (number,) in connection.execute(query).fetchall()}
