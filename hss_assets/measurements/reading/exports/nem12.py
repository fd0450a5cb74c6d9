"""Australia's meter data files: NEM12 has intervals, and NEM13 the readings of accumulation meters.

nemreader is given one record at a time. Given the file, it would drop a short record with only a log line.
"""

import csv
import logging
import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from hss_assets.measurements.model.units import find_unit
from hss_assets.measurements.reading.exports.standard_rows import Found, Row, export_blocks
from hss_assets.storage.blocks import Block, Rejection

logging.getLogger("nemreader").setLevel(logging.ERROR)

_FIRST_RECORD = re.compile(
    r"""(?mi)^[ "]*(?:100[ "]*([,;\t|])[ "]*NEM1[23]\b"""
    r"""|200[ "]*([,;\t|])[ "]*\w{10,11}[ "]*\2[ "]*(?:[A-Z]\w)+[ "]*\2.*\n[ "]*300[ "]*\2)"""
)
_HEAD_CHARS = 4096
_MARKET_TIME = "+10:00"
"""The market keeps Eastern Standard Time, in every state and all year."""
_DIRECTIONS = {"E": "import", "D": "import", "N": "import", "B": "export", "A": "export"}
"""By the first letter of the NMI's suffix. The market's own words are the other way round."""
_NO_ENERGY = re.compile(r"[km]?(?:varh?|vah?|v|a)|pf")
_NO_DATA = "N"
_FIELDS_AFTER_VALUES = 5
_QUALITY = re.compile(r"[AEFNSV](\d\d)?", re.IGNORECASE)


def is_nem(head: str) -> bool:
    return _FIRST_RECORD.search(head, 0, _HEAD_CHARS) is not None


def read_nem(head: str, lines: Iterable[str], provider: str) -> Iterator[Block]:
    """`lines` are all of the file's, and `head` its beginning."""
    first = _FIRST_RECORD.search(head, 0, _HEAD_CHARS)
    assert first
    separator = first[1] or first[2]
    records = _records(lines, separator, head.count("\n", 0, first.start()))
    return export_blocks("NEM12", provider, records, points_expected=separator == ",")


def _records(lines: Iterable[str], separator: str, title_lines: int) -> Iterator[Found]:
    from nemreader import nem_reader

    channel, kind = None, ""
    day: tuple[int, str, list[str], list[Any]] | None = None
    for number, line in enumerate(lines, 1):
        if number <= title_lines or not line.strip(f'\r\n\t "{separator}'):
            continue
        line = line.rstrip("\r\n")
        try:
            fields = [field.strip() for field in next(csv.reader([line], delimiter=separator))]
        except csv.Error:
            fields = [line]
        kind = fields[0]
        if day and kind != "400":
            yield from _intervals(channel, *day)
            day = None
        # A spreadsheet leaves off the empty fields at a record's end.
        fields += [""] * _FIELDS_AFTER_VALUES
        try:
            if kind == "200":
                channel = None
                channel = _checked(nem_reader.parse_200_row(fields))
            elif kind == "300":
                texts = _values(channel, fields)
                record = nem_reader.parse_300_row(fields, channel.interval_length, channel.uom, "")  # type: ignore[union-attr]
                day = number, line, texts, record.interval_values
            elif kind == "400" and day and channel:
                nem_reader.update_reading_events(
                    day[3], nem_reader.parse_400_row(fields, channel.interval_length)
                )
            elif kind == "250":
                yield Row(number, line, _accumulation(nem_reader.parse_250_row(fields)))
            elif kind not in ("100", "400", "500", "550", "900"):
                raise ValueError("it is of no kind that NEM12 or NEM13 has")
        except (ValueError, IndexError) as cause:
            yield Rejection(number, f"The record cannot be read: {str(cause).rstrip('.')}.", line)
    if day:
        yield from _intervals(channel, *day)
    if kind != "900":
        yield "It does not end with a 900 record, so it may be cut short."


def _checked(channel: Any) -> Any:
    if not (channel.nmi and channel.nmi_suffix and channel.uom):
        raise ValueError("it lacks its NMI, suffix or unit")
    if channel.interval_length <= 0 or 1440 % channel.interval_length:
        raise ValueError(f"a day has no whole number of intervals of {channel.interval_length} minutes")
    if channel.nmi_suffix[0].upper() in _DIRECTIONS:
        _known_unit(channel.uom)
    return channel


def _unit(text: str) -> str:
    return re.sub(r"[\W_]", "", text).casefold()


def _known_unit(text: str) -> str:
    """Energy in another would be in no total, with nothing there to show the lack."""
    if not (find_unit(unit := _unit(text)) or _NO_ENERGY.fullmatch(unit)):
        raise ValueError(f"its unit {text} is not known")
    return unit


def _values(channel: Any, fields: list[str]) -> list[str]:
    if channel is None:
        raise ValueError("no good 200 record above it names its meter")
    count = 1440 // channel.interval_length
    if len(fields) <= count + 2 or not _QUALITY.fullmatch(fields[count + 2]):
        raise ValueError(f"it does not have {count} values and then their quality")
    try:
        datetime.strptime(fields[1] if len(fields[1]) == 8 else "", "%Y%m%d")
    except ValueError:
        raise ValueError(f"{fields[1]!r} is not a date such as 20240331") from None
    return fields[2 : count + 2]


def _intervals(channel: Any, line: int, raw: str, texts: list[str], readings: list[Any]) -> Iterator[Row]:
    suffix = channel.nmi_suffix.upper()
    direction, unit = _DIRECTIONS.get(suffix[0]), _unit(channel.uom)
    # A check meter, or a net or average channel beside the master's, tells of the same energy again.
    is_again = suffix[0] not in "EB" and {"E", "B"} & set(channel.nmi_configuration.upper()[::2])
    measure = f"repeated_{unit}" if find_unit(unit) and (is_again or not direction) else unit
    series = {"meterId": channel.nmi, "eventId": suffix, "direction": direction}
    for text, reading in zip(texts, readings, strict=True):
        if text and not reading.quality_method.upper().startswith(_NO_DATA):
            cells = {
                "startAt": reading.t_start.isoformat() + _MARKET_TIME,
                "endAt": reading.t_end.isoformat() + _MARKET_TIME,
                f"measurement.{measure}": text,
                "quality": reading.quality_method,
            }
            yield Row(line, raw, series | cells)


def _accumulation(record: Any) -> dict[str, str | None]:
    start, end = record.previous_register_read_datetime, record.current_register_read_datetime
    if not (start and end):
        raise ValueError("the time of a reading is not one such as 20240331093000")
    is_export = record.direction_indicator.upper() == "I"
    return {
        "meterId": record.nmi,
        "eventId": record.nmi_suffix,
        "direction": "export" if is_export else "import",
        "startAt": start.isoformat() + _MARKET_TIME,
        "endAt": end.isoformat() + _MARKET_TIME,
        f"measurement.{_known_unit(record.uom)}": repr(
            abs(record.quantity) if is_export else record.quantity
        ),
        "quality": record.current_quality_method,
    }
