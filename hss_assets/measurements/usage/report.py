"""Answers a question about usage."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from hss_assets.errors import InputError
from hss_assets.measurements.model.fields import HOUR_MS
from hss_assets.measurements.model.months import month_bounds_ms
from hss_assets.measurements.store.index import read_index
from hss_assets.measurements.store.schema import usage_table
from hss_assets.measurements.usage.carbon_total import carbon_total
from hss_assets.measurements.usage.catalogue import Catalogue, with_nesting
from hss_assets.measurements.usage.coverage import (
    MeterCoverage,
    carbon_gaps,
    flow_coverage,
    gaps_of,
    meter_coverage,
    register_expected,
    register_sub_meters,
)
from hss_assets.measurements.usage.query import QUARTER_MS, UsageQuery
from hss_assets.measurements.usage.receipts import usage_months
from hss_assets.measurements.usage.series import register
from hss_assets.measurements.usage.snapshot import Snapshot
from hss_assets.settings import Settings
from hss_assets.storage.tables.quoting import sql_text
from hss_assets.storage.tables.views import Connection

MOST_ROWS = 500_000
_ENERGY = ("energy_kwh", "carbon_kg", "kwh_without_factor", "coverage", "counted_kwh", "volume_m3")
_TOTALS = ("energy_kwh", "carbon_kg", "kwh_without_factor", "volume_m3", "m3_without_energy")
_STATISTICS = ("count", "sum", "min", "max", "mean")


@dataclass(frozen=True)
class Report:
    time_zone: str
    columns: list[str]
    rows: list[tuple[Any, ...]]
    totals: list[dict[str, Any]]
    """One for each carrier and direction, with every sub-meter counted once."""
    carbon: dict[str, Any] | None = None
    """`carbon_kg` over all of them, and in `lacks` what it leaves out."""
    gaps: Sequence[dict[str, Any]] = ()
    """The meters that make a total's coverage partial, the worst first."""

    def as_json(self) -> dict[str, Any]:
        rows = [dict(zip(self.columns, row, strict=True)) for row in self.rows]
        carbon = {"carbon": self.carbon, "gaps": list(self.gaps)} if self.carbon else {}
        return {"time_zone": self.time_zone, "rows": rows, "totals": self.totals, **carbon}


def answer(settings: Settings, query: UsageQuery) -> Report:
    snapshot = Snapshot(settings)
    with snapshot.connection:
        return answer_from(snapshot, query)


def answer_from(snapshot: Snapshot, query: UsageQuery) -> Report:
    settings, connection = snapshot.settings, snapshot.connection
    months = [month for month in usage_months(settings) if _touches(query, *month_bounds_ms(month))]
    step_ms = HOUR_MS if _keeps_whole_hours(query, months) else QUARTER_MS
    usage = "_usage" if step_ms == HOUR_MS else _register_quarters(connection, settings, months)
    catalogue = snapshot.catalogue if step_ms == HOUR_MS else Catalogue(connection, settings, usage)
    chosen = query.choose(catalogue.series)
    groups = sorted({query.group_of(series) for series in chosen}, key=_nulls_last)
    numbers = {group: number for number, group in enumerate(groups)}
    members = [(series.series, numbers[query.group_of(series)], series.kwh_per_m3) for series in chosen]
    register(connection, "_chosen", {"series": int, "grouped": int, "kwh_per_m3": float}, members)
    rows = _selection(query, usage, months)
    period = _register_calendar(connection, query, months, step_ms)

    meters: list[MeterCoverage] = []
    if query.measure:
        sql = _statistics_query(rows, period)
    else:
        catalogue.register_factors("_factors")
        nested = catalogue.register_nesting("_nesting", chosen, query.group_of)
        connection.execute(_sums_query(with_nesting(rows, "_nesting", nested), period))
        register_sub_meters(connection)
        register_expected(connection, chosen, query.group_of, catalogue.real_meter, rows, step_ms)
        sql = _energy_query(query, step_ms)
        asked = f"(SELECT {_asked_ms(query, step_ms)} FROM _sums LIMIT 1)"
        meters = meter_coverage(connection, settings, chosen, catalogue.real_meter, rows, asked, step_ms)
    found = connection.execute(f"{sql} ORDER BY 1, 2 LIMIT {MOST_ROWS + 1}").fetchall()
    if len(found) > MOST_ROWS:
        raise InputError(f"The answer has over {MOST_ROWS:,} rows. Ask for less, or use `hss sql`.")
    report = _report(query, groups, found)
    totals = [
        total | {"coverage": _rounded(flow_coverage(meters, total["carrier"], total["direction"]))}
        for total in report.totals
    ]
    carbon = carbon_total(settings, totals, carbon_gaps(meters)) if totals else None
    return replace(report, totals=totals, carbon=carbon, gaps=gaps_of(meters))


def _touches(query: UsageQuery, start_ms: int, end_ms: int) -> bool:
    after_start = query.start_ms is None or end_ms > query.start_ms
    return after_start and (query.end_ms is None or start_ms < query.end_ms)


def _keeps_whole_hours(query: UsageQuery, months: Sequence[str]) -> bool:
    """Not in India or South Australia, whose days begin in the middle of a stored hour."""
    edges = [ms or 0 for ms in (query.start_ms, query.end_ms)]
    if query.period:
        edges += [query.period_around(ms)[0] for month in months for ms in month_bounds_ms(month)]
    return not any(ms % HOUR_MS for ms in edges)


def _register_quarters(connection: Connection, settings: Settings, months: Sequence[str]) -> str:
    """Usage by the quarter of an hour, worked out from the rows: exact, and slower."""
    import polars as pl

    from hss_assets.measurements.usage.build import usage_of_month

    index = read_index(settings)
    parts = [
        rows.with_columns(kind=pl.lit(kind), month=pl.lit(month))
        for month in months
        for kind, rows in vars(usage_of_month(settings, index, month, QUARTER_MS)).items()
    ]
    empty = pl.DataFrame(usage_table(settings).schema.empty_table())
    connection.register("_quarters", pl.concat([empty, *parts], how="diagonal").to_arrow())
    return "_quarters"


def _selection(query: UsageQuery, usage: str, months: Sequence[str]) -> str:
    conditions = [f"month BETWEEN '{months[0]}' AND '{months[-1]}'" if months else "false"]
    for comparison, ms in ((">=", query.start_ms), ("<", query.end_ms)):
        if ms is not None:
            conditions.append(f"period_start {comparison} to_timestamp({ms // 1000})")
    if query.measure:
        conditions.append(f"kind = 'measures' AND name = {sql_text(query.measure)}")
        columns = "count, sum, min, max, weighted, weight_ms"
    else:
        conditions.append("kind = 'energy'")
        columns = "month, energy_kwh, volume_m3, covered_ms"
    return f"SELECT series, period_start, {columns} FROM {usage} WHERE {' AND '.join(conditions)}"


def _register_calendar(connection: Connection, query: UsageQuery, months: Sequence[str], step_ms: int) -> str:
    """Returns the join that gives each stored period the `period_ms` at which its local one starts."""
    if not query.period:
        return "CROSS JOIN (SELECT 0 AS period_ms, 0 AS length_ms)"
    rows = []
    for ms, month_end in map(month_bounds_ms, months):
        while ms < month_end:
            start, end = query.period_around(ms)
            asked = min(end, query.end_ms or end) - max(start, query.start_ms or start)
            steps = range(ms, min(end, month_end), step_ms)
            rows.append((ms, steps.stop, start, asked))
            ms += len(steps) * step_ms
    columns = dict.fromkeys(("from_ms", "until_ms", "period_ms", "length_ms"), int)
    register(connection, "_calendar", columns, rows)
    return f"""JOIN (
        SELECT period_ms, length_ms,
            to_timestamp(unnest(range(from_ms, until_ms, {step_ms})) // 1000) AS period_start
        FROM _calendar) USING (period_start)"""


def _sums_query(rows: str, period: str) -> str:
    """A volume gives the energy of the hours that have none of their own."""
    return f"""
        CREATE TEMP TABLE _sums AS
        SELECT *, coalesce(own_kwh + bare_m3 * kwh_per_m3, own_kwh, bare_m3 * kwh_per_m3) AS kwh
        FROM (
            SELECT series, period_ms, month[:4]::INTEGER AS year, under_own, under_any,
                any_value(length_ms) AS length_ms, sum(energy_kwh) AS own_kwh, sum(covered_ms) AS covered_ms,
                sum(volume_m3) AS m3, sum(if(energy_kwh IS NULL, volume_m3, NULL)) AS bare_m3,
                min(period_start) AS first, max(period_start) AS last
            FROM ({rows}) SEMI JOIN _chosen USING (series) {period}
            GROUP BY series, period_ms, month, under_own, under_any
        ) JOIN _chosen USING (series)"""


def _asked_ms(query: UsageQuery, step_ms: int) -> str:
    start = query.start_ms or "epoch_ms(min(first))"
    end = query.end_ms or f"epoch_ms(max(last)) + {step_ms}"
    return f"({end} - {start})"


def _energy_query(query: UsageQuery, step_ms: int) -> str:
    """The period and the group, then `_ENERGY`, then the group's part of `_TOTALS`."""
    length = "any_value(length_ms)" if query.period else _asked_ms(query, step_ms)
    return f"""
        SELECT period_ms, grouped,
            sum(kwh) FILTER (NOT under_own),
            sum(kwh * kg_per_kwh) FILTER (NOT under_own),
            coalesce(sum(kwh) FILTER (NOT under_own AND kg_per_kwh IS NULL), 0),
            least(coalesce(sum(covered_ms / expected) FILTER (NOT under_own), 0) / {length}, 1),
            sum(kwh * (NOT under_any)::INTEGER) AS counted_kwh,
            sum(m3) FILTER (NOT under_own),
            counted_kwh,
            sum(kwh * kg_per_kwh) FILTER (NOT under_any),
            coalesce(sum(kwh) FILTER (NOT under_any AND kg_per_kwh IS NULL), 0),
            sum(m3) FILTER (NOT under_any),
            coalesce(sum(bare_m3) FILTER (NOT under_any AND kwh_per_m3 IS NULL), 0)
        FROM _sums LEFT JOIN _expected USING (series) LEFT JOIN _factors USING (series, year)
        GROUP BY 1, 2"""


def _statistics_query(rows: str, period: str) -> str:
    return f"""
        SELECT period_ms, grouped, sum(count)::BIGINT, sum(sum), min(min), max(max),
            coalesce(sum(weighted) / nullif(sum(weight_ms), 0), sum(sum) / nullif(sum(count), 0))
        FROM ({rows}) JOIN _chosen USING (series) {period} GROUP BY 1, 2"""


def _report(
    query: UsageQuery, groups: Sequence[tuple[Hashable, ...]], found: list[tuple[Any, ...]]
) -> Report:
    has_volume = not query.measure and any(row[1 + len(_ENERGY)] is not None for row in found)
    names = _STATISTICS if query.measure else _ENERGY if has_volume else _ENERGY[:-1]
    labels = {
        ms: datetime.fromtimestamp(ms / 1000, query.zone).isoformat() for ms in {row[0] for row in found}
    }
    rows = [
        (*([labels[ms]] if query.period else []), *groups[group], *map(_rounded, values[: len(names)]))
        for ms, group, *values in found
    ]
    columns = [*(["period_start"] if query.period else []), *query.columns, *names]
    if query.implies_provider:
        # Last, so that the columns which were asked for keep their places.
        at = columns.index("provider_id")
        columns = [*columns[:at], *columns[at + 1 :], columns[at]]
        rows = [(*row[:at], *row[at + 1 :], row[at]) for row in rows]
    totals = [] if query.measure else _totals(query, groups, found, _TOTALS if has_volume else _TOTALS[:3])
    return Report(query.zone.key, columns, rows, totals)


def _totals(
    query: UsageQuery,
    groups: Sequence[tuple[Hashable, ...]],
    found: list[tuple[Any, ...]],
    names: Sequence[str],
) -> list[dict[str, Any]]:
    places = [query.dimensions.index(name) for name in ("carrier", "direction")]
    sums: dict[tuple[Hashable, ...], list[Any]] = {}
    for _, group, *values in found:
        total = sums.setdefault(tuple(groups[group][place] for place in places), [None] * len(names))
        for index, value in enumerate(values[len(_ENERGY) :][: len(names)]):
            if value is not None:
                total[index] = (total[index] or 0) + value
    names = ("carrier", "direction", *names)
    return [dict(zip(names, (*key, *map(_rounded, sums[key])), strict=True)) for key in sorted(sums)]


def _rounded(value: Any) -> Any:
    """Sums in parallel differ in their last bits from one time to the next."""
    return float(f"{value:.12g}") if isinstance(value, float) else value


def _nulls_last(group: tuple[Hashable, ...]) -> list[tuple[bool, str]]:
    return [(value is None, str(value)) for value in group]
