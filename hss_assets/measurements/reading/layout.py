"""A collector applied to a header: expressions that pick the model's fields, as text, from the cells."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import PurePosixPath

import polars as pl

from hss_assets.errors import InputError
from hss_assets.measurements.model.carriers import GAS, carrier_named
from hss_assets.measurements.model.durations import calendar_step
from hss_assets.measurements.model.fields import (
    DEFAULT_CARRIER,
    DEFAULT_DIRECTION,
    DIRECTIONS,
    MEASURE,
    REGISTER,
    SUPPLEMENTAL,
    UNMAPPED,
    Kind,
)
from hss_assets.measurements.model.templates import (
    match_pattern,
    pattern_source,
    placeholders,
    split_template,
)
from hss_assets.measurements.model.units import (
    THERM,
    UNIT_MEASURES,
    UNIT_NAMES,
    Unit,
    find_unit,
    meaning_of,
    unit_in_header,
    unit_of_measure,
)
from hss_assets.measurements.reading import headers
from hss_assets.measurements.settings import INFER, Collector, SeriesSettings, Value
from hss_assets.storage.blocks import cell_name
from hss_assets.storage.delimited import NoHeader

FACTOR = "factor:"
_MOST_UNMAPPED = 20
_SERIES_FIELDS = ("provider", "meter", "event", "location", "carrier", "direction")
_ROW_FIELDS = ("id", "start", "end", "duration")


@dataclass
class Strand:
    """One row of the model from each line that `keep` lets through. A wide table has many strands."""

    columns: dict[str, pl.Expr]
    keep: list[pl.Expr] = field(default_factory=list)


@dataclass(frozen=True)
class Layout:
    kind: Kind
    strands: list[Strand]
    infers_duration: bool = False
    calendar_step: str | None = None
    warnings: tuple[str, ...] = ()

    def pick(self, cells: pl.DataFrame) -> pl.DataFrame:
        """The rows of every strand; within one, they keep the order of their lines."""
        frames = [
            (cells.filter(strand.keep) if strand.keep else cells).select("delivery", "line", **strand.columns)
            for strand in self.strands
        ]
        return pl.concat((_tidy_series(rows, self.kind) for rows in frames), how="diagonal")


def path_values(name: str, collector: Collector, path: str) -> dict[str, str]:
    """What a file's path gives to templates. `path` may describe only the end of it."""
    values = {"collector": name, "file": PurePosixPath(path.removesuffix(".gz")).stem}
    if not collector.path:
        return values
    tail = "/".join(path.split("/")[-collector.path.count("/") - 1 :])
    for candidate in (tail, tail.removesuffix(".gz")):
        if (captured := match_pattern(collector.path, candidate, "[^/]")) is not None:
            return values | captured
    raise InputError(f"its path does not match the collector's `path`, {collector.path}.")


def lay_out(header: Sequence[str], collector: Collector, paths: Mapping[int, Mapping[str, str]]) -> Layout:
    """`paths` has the `path_values` of each delivery among the cells."""
    if missing := headers.missing_columns(header, collector):
        raise NoHeader(f"it has no column {'; '.join(missing)}.")
    source = _Source(header, paths)
    if headers.kind_of(header, collector) == "meters":
        return _meter_layout(source, collector)

    strands = _value_strands(source, collector) if collector.values else [_whole_line(source, collector)]
    columns = strands[0].columns if strands else {}
    step = calendar_step(collector.duration or "")
    infers = not step and "duration" not in columns and not {"start", "end"} <= columns.keys()
    warnings = []
    if not collector.values and not headers.measure_columns(header):
        warnings.append("No column is named `measurement.<name>`, so its rows measure nothing.")
    measures = [] if collector.values else list(headers.measure_columns(header).values())
    if not any(meaning_of(name.removeprefix(REGISTER)) for name in measures):
        warnings += [
            f"measurement.{name} is in no total, since its name does not settle what it is. Name it by its "
            "unit alone, such as `kwh` or `usgal`, or map it in the collector's `values`."
            for name in measures
            if unit_in_header(name) or re.search(r"(?:^|_)gal(?:lons?)?$", name)
        ]
    return Layout("measurements", strands, infers, step, tuple(warnings))


@dataclass(frozen=True)
class _Source:
    header: Sequence[str]
    paths: Mapping[int, Mapping[str, str]]

    def lookup(self, name: str, captured: Mapping[str, str]) -> pl.Expr:
        if name in captured:
            return pl.lit(captured[name])
        if (index := headers.find_column(self.header, name)) is not None:
            return pl.col(cell_name(index))
        if any(name not in values for values in self.paths.values()):
            raise InputError(f"nothing in its header or path gives {{{name}}}.")
        by_delivery = {delivery: values[name] for delivery, values in self.paths.items()}
        if len(distinct := set(by_delivery.values())) == 1:
            return pl.lit(distinct.pop())
        return pl.col("delivery").replace_strict(by_delivery, return_dtype=pl.String)

    def fill(self, template: str, captured: Mapping[str, str]) -> pl.Expr:
        """Null where any cell of the template is empty."""
        pieces = [self.lookup(p, captured) if named else pl.lit(p) for p, named in split_template(template)]
        return pieces[0] if len(pieces) == 1 else pl.concat_str(pieces)

    def filters(self, settings: SeriesSettings, captured: Mapping[str, str]) -> list[pl.Expr]:
        def matches(name: str, patterns: Sequence[str]) -> pl.Expr:
            text = self.lookup(name, captured).fill_null("")
            return pl.any_horizontal(False, *(text.str.contains(pattern_source(p)) for p in patterns))

        wanted = [matches(name, patterns) for name, patterns in settings.where.items()]
        return wanted + [~matches(name, patterns) for name, patterns in settings.unless.items()]

    def standard(self, fields: Sequence[str]) -> dict[str, int]:
        found: dict[str, int] = {}
        for index, name in enumerate(self.header):
            field = headers.standard_name(name) or ""
            if field in fields and found.setdefault(field, index) != index:
                raise InputError(f"two of its columns are both {headers.STANDARD[field]}. Remove one.")
        return found

    def unmapped(self, collector: Collector, values: set[int]) -> dict[str, pl.Expr]:
        """The cells that are no value and no time, each as `name=cell`."""
        times = (collector.start, collector.end, collector.duration, collector.slot, collector.meter)
        named = [name for template in times for name in placeholders(template or "")]
        used = values | {headers.find_column(self.header, name) for name in named}
        cells = [
            f"{name}=" + pl.col(cell_name(index))
            for index, name in enumerate(self.header)
            if index not in used and not headers.standard_name(name)
        ]
        return (
            {UNMAPPED: pl.concat_str(cells[:_MOST_UNMAPPED], separator="\n", ignore_nulls=True)}
            if cells
            else {}
        )

    def supplemental(self, used: set[int | None]) -> dict[str, pl.Expr]:
        columns: dict[str, pl.Expr] = {}
        for index, name in enumerate(self.header):
            if index not in used:
                stored = SUPPLEMENTAL + (name.casefold() or f"column_{index + 1}")
                while stored in columns:
                    stored += f"_{index + 1}"
                columns[stored] = pl.col(cell_name(index))
        return columns


def _meter_layout(source: _Source, collector: Collector) -> Layout:
    standard = source.standard(("provider", "meter", "purpose", "location", "carrier", "direction", "parent"))
    columns = {field: pl.col(cell_name(index)) for field, index in standard.items()}
    columns.setdefault("provider", pl.lit(headers.constant_provider(collector)))
    return Layout("meters", [Strand(columns | source.supplemental(set(standard.values())))])


def _whole_line(source: _Source, collector: Collector) -> Strand:
    """A standard line, of which the collector may replace some fields."""
    measures = headers.measure_columns(source.header)
    is_gas = {unit_of_measure(name) for name in measures.values()} - {None} == {THERM}
    columns = _fields(source, collector, collector, {"column": "meter"}, GAS if is_gas else None)
    for index, name in measures.items():
        if MEASURE + name in columns:
            raise InputError(f"two of its columns are both measurement.{name}. Remove one.")
        columns[MEASURE + name] = pl.col(cell_name(index))
    used: set[int | None] = {*measures, *source.standard((*_SERIES_FIELDS, *_ROW_FIELDS)).values()}
    used.update(headers.find_column(source.header, name) for name in headers.named_columns(collector))
    return Strand(source.supplemental(used) | columns, source.filters(collector, {}))


def _value_strands(source: _Source, collector: Collector) -> list[Strand]:
    """Values with the same series, time and filters share a row."""
    strands: dict[str, Strand] = {}
    clocks: dict[int, list[int]] = defaultdict(list)
    found = list(headers.value_columns(source.header, collector))
    unmapped = source.unmapped(collector, {index for _, index, _ in found})
    for value, index, captured in found:
        captured = {"column": source.header[index] or f"column {index + 1}", **captured}
        is_gas = _unit_of(value, captured) == THERM
        columns = _fields(source, collector, value, captured, GAS if is_gas else None)
        keep = source.filters(collector, captured) + source.filters(value, captured)
        if _runs_past_midnight(clocks[id(value)], collector.start or collector.end or "", captured):
            columns["next_day"] = pl.lit(True)
        identity = [expr.meta.serialize().hex() for expr in (*columns.values(), *keep)]
        strand = strands.setdefault("".join([*columns, *identity]), Strand(columns, keep))
        for name, expr in _measures(source, value, index, captured).items():
            if name in strand.columns and name.startswith(MEASURE):
                raise InputError(
                    f"{captured['column']} is a second column with the `{name.removeprefix(MEASURE)}` of "
                    'one series. Tell them apart, for instance with `event = "{column}"`.'
                )
            strand.columns[name] = expr
    for strand in strands.values():
        counters = [
            name.startswith(MEASURE + REGISTER) for name in strand.columns if name.startswith(MEASURE)
        ]
        strand.columns |= {"instant": pl.lit(all(counters)), **unmapped}
        if any(counters) and not all(counters) and "end" in strand.columns:
            raise InputError("a cumulative value stamped at the `end` needs a `meter` or `event` of its own.")
    return list(strands.values())


def _runs_past_midnight(clocks: list[int], template: str, captured: Mapping[str, str]) -> bool:
    """Whether a column's time is on the day after its line's, as a last column headed 00:00 is.

    `clocks` has the hours of the columns before it, and is given this one's.
    """
    if clock := re.search(r"(\d{1,2})[:.]\d\d", _filled(template, captured)):
        clocks.append(int(clock[1]))
    return any(before - hour > 12 for before, hour in pairwise(clocks))


def _filled(template: str, captured: Mapping[str, str]) -> str:
    return "".join(captured.get(p, p) if named else p for p, named in split_template(template))


def _unit_of(value: Value, captured: Mapping[str, str]) -> Unit | None:
    return find_unit(_filled(value.unit, captured)) if value.unit else unit_in_header(captured["column"])


def _fields(
    source: _Source,
    collector: Collector,
    series: SeriesSettings,
    captured: Mapping[str, str],
    unit_carrier: str | None,
) -> dict[str, pl.Expr]:
    standard = source.standard((*_SERIES_FIELDS, *_ROW_FIELDS))
    columns = {field: pl.col(cell_name(index)) for field, index in standard.items()}
    for name in (*_SERIES_FIELDS, *_ROW_FIELDS):
        if template := getattr(series, name, None) or getattr(collector, name):
            columns[name] = source.fill(template, captured)
    if collector.duration == INFER or calendar_step(collector.duration or ""):
        del columns["duration"]
    if collector.slot:
        columns["slot"] = source.fill(collector.slot, captured).cast(pl.Int16, strict=False).cast(pl.Int64)
    if collector.ngsi:
        columns.setdefault("meter", source.lookup("entity_id", {}))
    if unit_carrier:
        columns.setdefault("carrier", pl.lit(unit_carrier))
    columns.setdefault("provider", source.lookup("collector", {}))
    columns.setdefault("meter", pl.lit(captured["column"]))
    for name, template in collector.supplemental.items():
        columns[SUPPLEMENTAL + name.casefold()] = source.fill(template, captured)
    return columns


def _tidy_series(rows: pl.DataFrame, kind: Kind) -> pl.DataFrame:
    if "carrier" in rows:
        names = {name: carrier_named(name) for name in rows["carrier"].unique().drop_nulls()}
        rows = rows.with_columns(pl.col("carrier").replace(names))
    if "direction" in rows:
        rows = rows.with_columns(pl.col("direction").str.to_lowercase().replace(DIRECTIONS))
    if kind == "meters" or "event" in rows:
        return rows
    # The default id has no carrier or direction, so the default event keeps them apart.
    carrier = pl.col("carrier") if "carrier" in rows else pl.lit(DEFAULT_CARRIER)
    direction = (
        pl.coalesce(pl.col("direction"), pl.lit(DEFAULT_DIRECTION))
        if "direction" in rows
        else pl.lit(DEFAULT_DIRECTION)
    )
    other = pl.when(carrier != DEFAULT_CARRIER).then(carrier + " ").otherwise(pl.lit(""))
    return rows.with_columns(event=other + direction)


def _measures(source: _Source, value: Value, index: int, captured: Mapping[str, str]) -> dict[str, pl.Expr]:
    """The text of a value's measure and the factor to its stored unit."""
    cell = pl.col(cell_name(index))
    prefix = REGISTER if value.cumulative else ""
    if value.unit and not set(placeholders(value.unit)) <= captured.keys():
        return _measures_by_row(source.fill(value.unit, captured), cell, prefix, value.scale)

    unit = _unit_of(value, captured)
    if value.unit:
        cell = cell.str.strip_suffix(_filled(value.unit, captured)).str.strip_chars_end()
    if value.measure:
        name, factor = _filled(value.measure, captured).casefold(), 1.0
    elif unit:
        name, factor = unit.measure, unit.factor
    else:
        raise InputError(
            f"the unit of {captured['column']} is not known. Set `unit` to one of {UNIT_NAMES}, "
            "or `measure` to a name for anything else."
        )
    return {MEASURE + prefix + name: cell, FACTOR + prefix + name: pl.lit(factor * value.scale, pl.Float64)}


def _measures_by_row(unit: pl.Expr, cell: pl.Expr, prefix: str, scale: float) -> dict[str, pl.Expr]:
    def factors(measure: str) -> pl.Expr:
        def look_up(texts: pl.Series) -> pl.Series:
            units = {text: find_unit(text) for text in texts.unique().drop_nulls()}
            known = {text: u.factor * scale for text, u in units.items() if u and u.measure == measure}
            return texts.replace_strict(known, default=None, return_dtype=pl.Float64)

        return unit.map_batches(look_up, pl.Float64, is_elementwise=True)

    by_measure = {measure: factors(measure) for measure in UNIT_MEASURES}
    unknown = cell.is_not_null() & pl.coalesce(*by_measure.values()).is_null()
    columns: dict[str, pl.Expr] = {"unknown_unit": pl.when(unknown).then(unit.fill_null(""))}
    for measure, factor in by_measure.items():
        columns[MEASURE + prefix + measure] = pl.when(factor.is_not_null()).then(cell)
        columns[FACTOR + prefix + measure] = factor
    return columns
