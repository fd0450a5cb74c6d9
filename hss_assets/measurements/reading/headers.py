"""What a header means: which of its columns a collector asks for, and whether they are all there."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import count

from hss_assets.measurements.model.fields import Kind
from hss_assets.measurements.model.templates import match_pattern, placeholders
from hss_assets.measurements.settings import Collector, SeriesSettings, Value

STANDARD = {
    "id": "sourceUniqueId",
    "provider": "providerId",
    "meter": "meterId",
    "event": "eventId",
    "start": "startAt",
    "end": "endAt",
    "duration": "duration",
    "location": "location",
    "carrier": "carrier",
    "direction": "direction",
    "purpose": "purpose",
    "parent": "parent",
}
_SPELLINGS = {
    **{column.lower(): field for field, column in STANDARD.items()},
    "sourceunqiueid": "id",
    "durationms": "duration",
    "parentid": "parent",
    "parentmeterid": "parent",
}
SHEET = "sheet"
BUILT_IN = ("column", "nth", "file", "collector", SHEET)
_MEASURE = re.compile(r"measurements?\s*\.\s*(.+)", re.IGNORECASE | re.DOTALL)
_MEASURE_IN_WORDS = re.compile(r"measurements?[\s_:-]+(.+)", re.IGNORECASE | re.DOTALL)


@lru_cache(maxsize=4096)
def standard_name(name: str) -> str | None:
    """The field that a standard column fills, however it is cased or spaced."""
    return _SPELLINGS.get(re.sub(r"[\W_]", "", _folded(name)))


def standard_columns(header: Sequence[str]) -> dict[str, int]:
    return {field: index for index, name in enumerate(header) if (field := standard_name(name))}


def measure_columns(header: Sequence[str]) -> dict[int, str]:
    """`measurement_watts` is a measure only where no column has the dot: `measurement_type` is text."""
    for pattern in (_MEASURE, _MEASURE_IN_WORDS):
        found = {
            i: match[1].casefold() for i, name in enumerate(header) if (match := pattern.fullmatch(name))
        }
        if found:
            return found
    return {}


def find_column(header: Sequence[str], name: str) -> int | None:
    """A column by its name, or by its place as `#1`."""
    wanted = _folded(name)
    for index, column in enumerate(header):
        if _folded(column) == wanted:
            return index
    if re.fullmatch(r"#[1-9]\d{0,3}", name) and int(name[1:]) <= len(header):
        return int(name[1:]) - 1
    return None


def kind_of(header: Sequence[str], collector: Collector) -> Kind:
    fields = standard_columns(header)
    timed = {"start", "end", "duration"} & fields.keys() or measure_columns(header)
    if collector.is_mapped:
        described = {"meter", "purpose"} <= fields.keys() and bool(
            _missing_for_measurements(header, collector)
        )
    else:
        described = "purpose" in fields or ("meter" in fields and "event" not in fields)
    return "meters" if described and not timed else "measurements"


def missing_columns(header: Sequence[str], collector: Collector) -> list[str]:
    if kind_of(header, collector) == "measurements":
        return _missing_for_measurements(header, collector)
    fields = {*standard_columns(header), *(["provider"] if constant_provider(collector) else [])}
    return [STANDARD[field] for field in ("provider", "meter", "purpose") if field not in fields]


def constant_provider(collector: Collector) -> str | None:
    return collector.provider if collector.provider and not placeholders(collector.provider) else None


def spells_out_series(header: Sequence[str], fields: Sequence[str]) -> bool:
    """Whether a row has a provider and a meter of its own, which a row of units has not."""
    columns = standard_columns(header)
    names = {
        fields[i].strip() for f in ("provider", "meter") if (i := columns.get(f, len(fields))) < len(fields)
    }
    return len(names - {""}) == 2


def value_columns(header: Sequence[str], collector: Collector) -> Iterator[tuple[Value, int, dict[str, str]]]:
    """Each value's columns, with what its pattern captured. A pattern takes only what is left over."""
    taken = {find_column(header, name) for name in named_columns(collector)}
    taken |= {find_column(header, value.column) for value in collector.values}
    for value in collector.values:
        if (index := find_column(header, value.column)) is not None:
            yield value, index, {"nth": "1"}
        elif "*" in value.column or placeholders(value.column):
            nth = count(1)
            for index, name in enumerate(header):
                captured = match_pattern(value.column, name) if name and index not in taken else None
                if captured is not None:
                    yield value, index, {"nth": str(next(nth)), **captured}
                    if not (value.where or value.unless):
                        taken.add(index)


def named_columns(collector: Collector) -> list[str]:
    """The columns that templates and filters mention."""
    templates = [collector.id, collector.start, collector.end, collector.duration, collector.slot]
    templates += collector.supplemental.values()
    known = {*BUILT_IN, *placeholders(collector.path or "")}
    for value in collector.values:
        templates += [value.unit, value.measure]
        known.update(placeholders(value.column))
    names: list[str] = []
    series: SeriesSettings
    for series in (collector, *collector.values):
        templates += [series.provider, series.meter, series.event, series.location]
        templates += [series.carrier, series.direction]
        names += [*series.where, *series.unless]
    names += [name for template in templates if template for name in placeholders(template)]
    return [name for name in dict.fromkeys(names) if name not in known]


def _missing_for_measurements(header: Sequence[str], collector: Collector) -> list[str]:
    missing = [name for name in named_columns(collector) if find_column(header, name) is None]
    found = [value for value, _, _ in value_columns(header, collector)]
    # Each notification carries only the attributes that changed.
    if not collector.ngsi:
        missing += [value.column for value in collector.values if value not in found]
    fields = {*standard_columns(header), *(field for field in STANDARD if getattr(collector, field, None))}
    mapped = collector.is_mapped
    if not mapped:
        missing += [STANDARD[field] for field in ("provider", "meter", "event") if field not in fields]
    if "start" not in fields and not collector.end:
        missing.append("startAt")
    if not mapped and not {"end", "duration"} & fields:
        missing.append("endAt or duration")
    return list(dict.fromkeys(missing))


@lru_cache(maxsize=4096)
def _folded(name: str) -> str:
    return "".join(unicodedata.normalize("NFKC", name).casefold().split())
