"""Answers a question about usage."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

from hss_assets.errors import InputError
from hss_assets.lake.quoting import sql_text
from hss_assets.lake.views import View, connect
from hss_assets.measurements.model import HOUR_MS
from hss_assets.measurements.months import month_bounds_ms
from hss_assets.measurements.store.index import read_index
from hss_assets.measurements.store.schema import usage_table
from hss_assets.measurements.usage.question import QUARTER_MS, Question
from hss_assets.measurements.usage.receipts import usage_months
from hss_assets.measurements.usage.series import Catalogue, register, with_nesting
from hss_assets.settings import Settings

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

MOST_ROWS = 500_000
_ENERGY = ("energy_kwh", "carbon_kg", "kwh_without_factor", "coverage", "counted_kwh")
_STATISTICS = ("count", "sum", "min", "max", "mean")


@dataclass(frozen=True)
class Report:
    time_zone: str
    columns: list[str]
    rows: list[tuple[Any, ...]]
    totals: list[dict[str, Any]]
    """One for each carrier and direction, with every sub-meter counted once."""

    def as_json(self) -> dict[str, Any]:
        rows = [dict(zip(self.columns, row, strict=True)) for row in self.rows]
        return {"time_zone": self.time_zone, "rows": rows, "totals": self.totals}


def answer(settings: Settings, question: Question) -> Report:
    months = [month for month in usage_months(settings) if _touches(question, *month_bounds_ms(month))]
    step_ms = HOUR_MS if _keeps_whole_hours(question, months) else QUARTER_MS
    with connect([View("_stored", "FROM _usage", {"_usage": usage_table(settings)})]) as connection:
        usage = "_usage" if step_ms == HOUR_MS else _register_quarters(connection, settings, months)
        catalogue = Catalogue(connection, settings, usage)
        chosen = [series for series in catalogue.series if question.admits(series)]
        groups = sorted({question.group_of(series) for series in chosen}, key=_nulls_last)
        numbers = {group: number for number, group in enumerate(groups)}
        members = [(series.series, numbers[question.group_of(series)]) for series in chosen]
        register(connection, "_chosen", {"series": int, "grouped": int}, members)
        rows = _selection(question, usage, months)
        period = _register_calendar(connection, question, months, step_ms)

        if question.measure:
            query = _statistics_query(rows, period)
        else:
            catalogue.register_factors("_factors")
            nested = catalogue.register_nesting("_nesting", chosen, question.group_of)
            query = _energy_query(question, with_nesting(rows, "_nesting", nested), period, step_ms)
        found = connection.execute(f"{query} ORDER BY 1, 2 LIMIT {MOST_ROWS + 1}").fetchall()
    if len(found) > MOST_ROWS:
        raise InputError(f"The answer has over {MOST_ROWS:,} rows. Ask for less, or use `hss sql`.")
    return _report(question, groups, found)


def _touches(question: Question, start_ms: int, end_ms: int) -> bool:
    after_start = question.start_ms is None or end_ms > question.start_ms
    return after_start and (question.end_ms is None or start_ms < question.end_ms)


def _keeps_whole_hours(question: Question, months: Sequence[str]) -> bool:
    """Not in India or South Australia, whose days begin in the middle of a stored hour."""
    edges = [ms or 0 for ms in (question.start_ms, question.end_ms)]
    if question.period:
        edges += [question.period_around(ms)[0] for month in months for ms in month_bounds_ms(month)]
    return not any(ms % HOUR_MS for ms in edges)


def _register_quarters(connection: "DuckDBPyConnection", settings: Settings, months: Sequence[str]) -> str:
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


def _selection(question: Question, usage: str, months: Sequence[str]) -> str:
    conditions = [f"month BETWEEN '{months[0]}' AND '{months[-1]}'" if months else "false"]
    for comparison, ms in ((">=", question.start_ms), ("<", question.end_ms)):
        if ms is not None:
            conditions.append(f"period_start {comparison} to_timestamp({ms // 1000})")
    if question.measure:
        conditions.append(f"kind = 'measures' AND name = {sql_text(question.measure)}")
        columns = "count, sum, min, max, weighted, weight_ms"
    else:
        conditions.append("kind = 'energy'")
        columns = "month, energy_kwh, covered_ms"
    return f"SELECT series, period_start, {columns} FROM {usage} WHERE {' AND '.join(conditions)}"


def _register_calendar(
    connection: "DuckDBPyConnection", question: Question, months: Sequence[str], step_ms: int
) -> str:
    """Returns the join that gives each stored period the `period_ms` at which its local one starts."""
    if not question.period:
        return "CROSS JOIN (SELECT 0 AS period_ms, 0 AS length_ms)"
    rows, start, end = [], 0, 0
    for ms in (ms for month in months for ms in range(*month_bounds_ms(month), step_ms)):
        if not start <= ms < end:
            start, end = question.period_around(ms)
        asked = min(end, question.end_ms or end) - max(start, question.start_ms or start)
        rows.append((ms, start, asked))
    register(connection, "_calendar", dict.fromkeys(("at_ms", "period_ms", "length_ms"), int), rows)
    return "JOIN (SELECT *, to_timestamp(at_ms // 1000) AS period_start FROM _calendar) USING (period_start)"


def _energy_query(question: Question, rows: str, period: str, step_ms: int) -> str:
    length = "any_value(length_ms)"
    if not question.period:
        start = question.start_ms or "epoch_ms(min(first))"
        end = question.end_ms or f"epoch_ms(max(last)) + {step_ms}"
        length = f"({end} - {start})"
    return f"""
        WITH sums AS MATERIALIZED (
            SELECT series, period_ms, month[:4]::INTEGER AS year, under_own, under_any,
                any_value(length_ms) AS length_ms, sum(energy_kwh) AS kwh, sum(covered_ms) AS covered_ms,
                min(period_start) AS first, max(period_start) AS last
            FROM ({rows}) SEMI JOIN _chosen USING (series) {period}
            GROUP BY series, period_ms, month, under_own, under_any
        ), members AS (
            SELECT grouped, count(DISTINCT series) AS expected
            FROM sums JOIN _chosen USING (series) GROUP BY 1
        )
        SELECT period_ms, grouped,
            sum(kwh) FILTER (NOT under_own),
            sum(kwh * kg_per_kwh) FILTER (NOT under_own),
            coalesce(sum(kwh) FILTER (NOT under_own AND kg_per_kwh IS NULL), 0),
            sum(covered_ms) / (any_value(expected) * {length}),
            coalesce(sum(kwh) FILTER (NOT under_any), 0),
            sum(kwh * kg_per_kwh) FILTER (NOT under_any),
            coalesce(sum(kwh) FILTER (NOT under_any AND kg_per_kwh IS NULL), 0)
        FROM sums JOIN _chosen USING (series) JOIN members USING (grouped)
        LEFT JOIN _factors USING (series, year)
        GROUP BY 1, 2"""


def _statistics_query(rows: str, period: str) -> str:
    return f"""
        SELECT period_ms, grouped, sum(count)::BIGINT, sum(sum), min(min), max(max),
            coalesce(sum(weighted) / nullif(sum(weight_ms), 0), sum(sum) / nullif(sum(count), 0))
        FROM ({rows}) JOIN _chosen USING (series) {period} GROUP BY 1, 2"""


def _report(
    question: Question, groups: Sequence[tuple[Hashable, ...]], found: list[tuple[Any, ...]]
) -> Report:
    names = _STATISTICS if question.measure else _ENERGY
    labels = {
        ms: datetime.fromtimestamp(ms / 1000, question.zone).isoformat() for ms in {row[0] for row in found}
    }
    rows = [
        (*([labels[ms]] if question.period else []), *groups[group], *map(_rounded, values[: len(names)]))
        for ms, group, *values in found
    ]
    columns = [*(["period_start"] if question.period else []), *question.columns, *names]
    return Report(
        question.zone.key, columns, rows, [] if question.measure else _totals(question, groups, found)
    )


def _totals(
    question: Question, groups: Sequence[tuple[Hashable, ...]], found: list[tuple[Any, ...]]
) -> list[dict[str, Any]]:
    places = [question.dimensions.index(name) for name in ("carrier", "direction")]
    sums: dict[tuple[Hashable, ...], list[Any]] = {}
    for _, group, *values in found:
        total = sums.setdefault(tuple(groups[group][place] for place in places), [None] * 3)
        for index, value in enumerate(values[-3:]):
            if value is not None:
                total[index] = (total[index] or 0) + value
    names = ("carrier", "direction", *_ENERGY[:3])
    return [dict(zip(names, (*key, *map(_rounded, sums[key])), strict=True)) for key in sorted(sums)]


def _rounded(value: Any) -> Any:
    """Sums in parallel differ in their last bits from one time to the next."""
    return float(f"{value:.12g}") if isinstance(value, float) else value


def _nulls_last(group: tuple[Hashable, ...]) -> list[tuple[bool, str]]:
    return [(value is None, str(value)) for value in group]
