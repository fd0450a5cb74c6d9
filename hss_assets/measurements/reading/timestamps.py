"""Dates and times as exports and spreadsheets spell them, in milliseconds since 1970."""

import re
from dataclasses import dataclass

import polars as pl
import pyarrow as pa

from hss_assets.errors import InputError
from hss_assets.measurements.model.fields import DAY_MS, HOUR_MS
from hss_assets.measurements.model.templates import placeholders
from hss_assets.measurements.reading.spellings import TwoWays, spread
from hss_assets.measurements.settings import Collector

_ISO = r"^[0-9]{4}-[01][0-9]-[0-3][0-9][T ](?:[01][0-9]|2[0-3]):[0-9]{2}(?::[0-9]{2}(?:\.[0-9]{1,6})?)?"
_LOCAL_ISO, _ZONED_ISO = _ISO + "$", _ISO + "(?:Z|[-+][0-9]{2}:?[0-9]{2})$"
_MONTHS = {
    name: str(number)
    for number, names in enumerate(
        (
            "jan",
            "feb",
            "mar mär mrz",
            "apr",
            "may mai",
            "jun",
            "jul",
            "aug",
            "sep",
            "oct okt",
            "nov",
            "dec dez",
        ),
        1,
    )
    for name in names.split()
}
_ZONE_HOURS = {"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "cet": 1, "cest": 2, "mez": 1, "mesz": 2}
_ZONE_HOURS |= {"eet": 2, "eest": 3, "edt": -4, "est": -5, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8}
_STAMP = r"""(?x)^
    (?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+)?
    (?P<a>[0-9]{1,4}|\p{L}{3,9})(?P<mark>[-/.\s])\s*(?P<b>[0-9]{1,2}|\p{L}{3,9})[-/.,\s]+(?P<c>[0-9]{1,4})\.?
    (?:(?:t|_|,?\s+)
        (?P<hour>[0-9]{1,2})[:.](?P<minute>[0-5][0-9])(?:[:.](?P<second>[0-5][0-9])(?:[.,](?P<part>[0-9]+))?)?
        \s*(?:(?P<half>[ap])\.?\s?m\.?)?
        \s*\(?(?P<zone>[a-z]{1,4})?\)?
        (?:(?P<sign>[-+])(?P<zone_hour>[01]?[0-9])(?::?(?P<zone_minute>[0-5][0-9]))?)?
    )?$"""
_COMPACT = r"^((?:19|20)[0-9]{2})([01][0-9])([0-3][0-9])"
_UNTIL = "(?i:[-–—~]|to|until|till|bis|tot|au|à)"
_MIDNIGHT_BEFORE_A_TIME = r"(?i)[\sT](?:0?0:00(?::00(?:\.0+)?)?|12:00(?::00)?\s?am)(\s+[0-9]{1,2}:[0-9]{2})"
"""Databases write a day as its midnight, and the time of day in another column."""
_SPREADSHEET_DAY_OF_1970 = 25_569
_DAYS_FROM_1900_TO_1904 = 1462


@dataclass(frozen=True)
class Timestamps:
    """Day first, and month first. A stamp that is `zoned` is UTC, and any other is a wall clock's."""

    readings: TwoWays
    zoned: pl.Series


def read_timestamps(
    text: pl.Series, collector: Collector, is_end: bool = False, *, counts_from_1904: bool = False
) -> Timestamps:
    if template := collector.end if is_end else collector.start:
        if re.search(r"\}\s+\S", template):
            text = text.str.replace(_MIDNIGHT_BEFORE_A_TIME, "$1")
        text = _half_of_range(text, template, is_end)
    if form := collector.time_format:
        found = _by_format(text, form)
        if found.readings.first.count() or not _are_date_cells(text, form):
            return found
    zoned = re.search(_ZONED_ISO, str(text.head(100).drop_nulls().first())) is not None
    known = text.str.contains(_ZONED_ISO if zoned else _LOCAL_ISO).fill_null(False)
    iso = _by_iso(text if known.all() else text.set(~known, None), zoned)
    flags = pl.repeat(zoned, text.len(), eager=True)
    if iso.count() == text.count():
        return Timestamps(TwoWays(text, iso), flags)
    known = iso.is_not_null()
    rest = _by_pattern(text.set(known, None), collector.date_order, counts_from_1904)
    first, second = (iso.zip_with(known, rest[name]) for name in ("first", "second"))
    return Timestamps(TwoWays(text, first, second, rest["dotted"]), flags.zip_with(known, rest["zoned"]))


def _half_of_range(text: pl.Series, template: str, is_end: bool) -> pl.Series:
    """Of `10:00 - 10:15`, with one date or two, a start is the first half and an end the second."""
    clock, half = "([0-9]{1,2}:[0-9]{2})", "$3" if is_end else "$2"
    forms = [
        rf"^(.+\s){clock}\s+{_UNTIL}\s+{clock}$",
        rf"^()(?i:from\s|von\s)?(.{{8,}})\s{_UNTIL}\s(.{{8,}})$",
    ]
    # In one cell that begins with its year, 10:00-05:00 is a time with its offset.
    date = r".+\s" if len(placeholders(template)) == 2 else r"[0-9]{1,2}[^0-9].+\s"
    forms.append(rf"^({date}){clock}[-–]{clock}$")
    if not text.str.contains(rf"\s{_UNTIL}\s|\s[0-9]{{1,2}}:[0-9]{{2}}[-–]").any():
        return text
    for form in forms:
        text = text.str.replace(form, "${1}" + half)
    return text


def _by_iso(text: pl.Series, zoned: bool) -> pl.Series:
    """Arrow reads ISO 8601 ten times faster than a format does, but all of a column or none."""
    try:
        times = text.to_arrow().cast(pa.timestamp("us", "UTC" if zoned else None))
    except pa.ArrowInvalid:
        return pl.repeat(None, text.len(), dtype=pl.Int64, eager=True)
    return pl.Series(times.cast(pa.int64())) // 1000


def _are_date_cells(text: pl.Series, form: str) -> bool:
    """A workbook's date cells come in ISO 8601, though the format says how the sheet shows them."""
    shows_dates = re.search("%-?[de]", form) is not None and not form.startswith("%Y-")
    return shows_dates and text.str.contains("^[0-9]{4}-[01][0-9]-[0-3][0-9]").any()


def _by_format(text: pl.Series, form: str) -> Timestamps:
    midnight = r"(^|[\sT])24:00"
    try:
        times = text.str.replace(midnight, "${1}00:00").str.to_datetime(form, time_unit="ms", strict=False)
    except pl.exceptions.PolarsError as cause:
        raise InputError(f"the collector's `time_format` cannot be used: {cause}") from cause
    zoned = re.search(r"%[:#]*z|%s|%\+|Z$", form) is not None
    ms = times.to_physical() + text.str.contains(midnight).cast(pl.Int64) * DAY_MS
    return Timestamps(TwoWays(text, ms), pl.repeat(zoned, text.len(), eager=True))


def _by_pattern(text: pl.Series, order: str | None, counts_from_1904: bool) -> pl.DataFrame:
    cell = pl.col("text").str.to_lowercase()
    cell = cell.str.replace(_COMPACT + r"[t_\s]?([0-9]{2}):?([0-9]{2}):?([0-9]{2})", "$1-$2-$3 $4:$5:$6")
    cell = cell.str.replace(_COMPACT + r"[t_\s]?([0-9]{2}):?([0-9]{2})", "$1-$2-$3 $4:$5")
    cell = cell.str.replace(_COMPACT + "$", "$1-$2-$3").str.replace("^([0-9]{4}-[01][0-9])$", "$1-01")
    parts = text.unique().to_frame("text").with_columns(parts=cell.str.extract_groups(_STAMP)).unnest("parts")

    a, b, c = (_number(name) for name in "abc")
    month_a, month_b = (pl.col(name).str.head(3).replace_strict(_MONTHS, default=None) for name in "ab")
    year_first = (pl.col("a").str.len_bytes() == 4) & a.is_not_null() | (order == "ymd")
    # 23-05-12 may also begin with its year.
    readable = (pl.col("c").str.len_bytes() == 4) | (pl.col("mark") != "-") | (order is not None)
    fixed = (
        pl.when(year_first)
        .then(_day(a, pl.coalesce(b, month_b.cast(pl.Int64)), c))
        .when(month_a.is_not_null())
        .then(_day(c, month_a.cast(pl.Int64), b))
        .otherwise(_day(c, month_b.cast(pl.Int64), a))
    )
    two_ways = ~year_first & readable
    clock, offset = _clock_ms(), _offset_ms()
    counted, since_1970 = _counted_ms(_DAYS_FROM_1900_TO_1904 * counts_from_1904)

    def reading(day: pl.Expr) -> pl.Expr:
        return pl.coalesce(pl.coalesce(fixed, pl.when(two_ways).then(day)) + clock - offset, counted)

    distinct = parts.select(
        "text",
        first=reading(_day(c, b, a)),
        second=reading(_day(c, a, b)),
        dotted=(pl.col("mark") == ".").fill_null(False),
        zoned=pl.col("zone").is_not_null() | pl.col("sign").is_not_null() | since_1970.fill_null(False),
    )
    return spread(text, distinct)


def _number(part: str) -> pl.Expr:
    return pl.col(part).cast(pl.Int64, strict=False)


def _day(year: pl.Expr, month: pl.Expr, day: pl.Expr) -> pl.Expr:
    full_year = pl.when(year < 70).then(year + 2000).when(year < 100).then(year + 1900).otherwise(year)
    date = pl.concat_str(full_year, month, day, separator="-").str.to_date("%Y-%m-%d", strict=False)
    return date.to_physical().cast(pl.Int64) * DAY_MS


def _clock_ms() -> pl.Expr:
    """The time of day. 24:00 is the end of its day."""
    hour = _number("hour").fill_null(0)
    afternoon = (pl.col("half") == "p").cast(pl.Int64) * 12
    hour = pl.when(pl.col("half").is_null()).then(hour).when(hour <= 12).then(hour % 12 + afternoon)
    ms = hour * HOUR_MS + _number("minute").fill_null(0) * 60_000 + _number("second").fill_null(0) * 1000
    ms += pl.col("part").str.pad_end(3, "0").str.head(3).cast(pl.Int64).fill_null(0)
    return pl.when(ms <= DAY_MS).then(ms)


def _offset_ms() -> pl.Expr:
    """Null for a zone's name that is unknown, or means several zones, as BST, CST and IST do."""
    named = pl.col("zone").fill_null("utc").replace_strict(_ZONE_HOURS, default=None, return_dtype=pl.Int64)
    written = _number("zone_hour") * HOUR_MS + _number("zone_minute").fill_null(0) * 60_000
    signed = pl.when(pl.col("sign") == "-").then(-written).otherwise(written)
    return pl.coalesce(signed, named * HOUR_MS)


def _counted_ms(missing_days: int) -> tuple[pl.Expr, pl.Expr]:
    """A bare number: a spreadsheet's days since 1900, or seconds or milliseconds since 1970."""
    clock = r"^([0-9]{5}) ([0-9]{1,2}):([0-5][0-9])(?::00)?$"
    text = pl.col("text").str.replace(clock, "$1")
    hour, minute = (pl.col("text").str.extract(clock, part).cast(pl.Int64).fill_null(0) for part in (2, 3))
    digits = pl.when(text.str.contains("^[0-9]+(?:[.,][0-9]+)?$")).then(text.str.replace(",", "."))
    number = digits.cast(pl.Float64, strict=False)
    # From 1970000000 on, ten digits may as well be an hour, such as 2023051215.
    is_seconds, is_ms = number.is_between(1e8, 1.97e9), number.is_between(1e12, 4.1e12)
    ms = (
        pl.when(number.is_between(30_000, 73_000))
        .then(
            ((number + missing_days - _SPREADSHEET_DAY_OF_1970) * 86_400).round() * 1000
            + hour * HOUR_MS
            + minute * 60_000
        )
        .when(is_seconds)
        .then(number * 1000)
        .when(is_ms)
        .then(number)
    )
    return ms.round().cast(pl.Int64, strict=False), is_seconds | is_ms
