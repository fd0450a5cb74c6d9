"""Which columns say when a reading was, and the settings that follow from them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import polars as pl

from hss_assets.errors import InputError
from hss_assets.measurements.model.fields import DAY_MS, HOUR_MS
from hss_assets.measurements.proposal import vocabulary as words
from hss_assets.measurements.proposal.questions import Answers, Question
from hss_assets.measurements.proposal.sample import Column, Sample, times_in
from hss_assets.measurements.reading.timestamps import Timestamps

_CLOCK = r"\d{1,2}:\d\d(?::\d\d)?(?: ?[AaPp][Mm])?"
_LEAST_SLOTS = 23
_SLOT_COUNTS = {24: 60, 48: 30, 96: 15, 144: 10, 288: 5}
"""The minutes that each of a day's columns lasts."""
_MINUTE_MS = 60_000
_BILL_MS = 7 * DAY_MS


@dataclass(frozen=True)
class Stamp:
    template: str
    columns: list[Column]
    times: Timestamps
    has_clock: bool
    text: pl.Series

    @property
    def ms(self) -> pl.Series:
        """By the order of day and month that fits most, or else that gives the least steps."""
        sides = [side for side in (self.times.readings.first, self.times.readings.second) if side is not None]
        return max(sides, key=lambda side: (side.count(), -side.drop_nulls().diff().abs().sum()))

    def says(self, pattern: re.Pattern[str]) -> bool:
        return any(pattern.search(column.words) for column in self.columns)


@dataclass
class Timing:
    settings: dict[str, Any]
    lead: Stamp
    used: list[Column]
    """Those that hold times, and so no values."""
    slots: list[Column] = field(default_factory=list)
    """A column for each part of the day, where each line is a day."""
    slot_pattern: str = ""

    @property
    def keys(self) -> list[pl.Series]:
        return [column.text for column in self.used]


def find_timing(sample: Sample, answers: Answers) -> Timing:
    stamps = _stamps(sample.columns, answers.get("date_order"))
    if not stamps:
        raise InputError(
            "no column of it has dates that hss can read. Set `start` and `time_format` by hand."
        )
    used = [column for stamp in stamps for column in stamp.columns]
    own = [stamp for stamp in stamps if not stamp.says(words.NOT_OF_READING)] or stamps
    own.sort(key=lambda stamp: (not stamp.has_clock, not stamp.times.zoned.any()))
    rest = [column for column in sample.columns if column not in used]
    if wide := _wide(own[-1], rest, answers):
        wide.used += used
        return wide
    starts = [stamp for stamp in own if not stamp.says(words.END) or stamp.says(words.START)]
    start = next((stamp for stamp in starts if stamp.says(words.START)), (starts or own)[0])
    later = [s for s in own if s is not start and ((s.ms > start.ms) | (s.ms % DAY_MS == 0)).mean() > 0.8]  # type: ignore[operator]
    later = [s for s in later if s.says(words.END) or (len(own) == 2 and (s.ms > start.ms).all())]
    if later:
        return Timing(_between(start, later[0]), start, used)
    if not start.has_clock and (slot := _slot_column(start, rest)):
        return Timing(slot[1], start, [*used, slot[0]])
    return Timing(_alone(start), start, used)


def _stamps(columns: Sequence[Column], order: str | None) -> list[Stamp]:
    dated, clocks = [], []
    for at, column in enumerate(columns):
        if column.is_mostly(rf"^{_CLOCK}(?:\s*(?:-|–|to)\s*{_CLOCK})?$"):
            clocks.append((at, column))
        elif found := _dated(column, columns, order):
            dated.append((at, found))
    # A first column of long numbers is a time only if nothing else is: a meter's id may look like one.
    dated = [each for each in dated if not _is_bare_number(each[1].columns[0])] or dated
    stamps = [stamp for _, stamp in dated]
    days = [(at, stamp) for at, stamp in dated if not stamp.has_clock]
    for at, clock in clocks if days else ():
        _, day = min(days, key=lambda each: (each[0] > at, abs(each[0] - at)))
        text = day.text + " " + clock.text
        is_range = clock.is_mostly(r"\d\s*(?:[AaPp][Mm])?\s*(?:-|–|to)\s*\d")
        first = text.str.replace(rf"(\s{_CLOCK})\s*(?:-|–|to)\s*{_CLOCK}$", "$1") if is_range else text
        if times := times_in(first, order):
            stamps = [stamp for stamp in stamps if stamp is not day]
            stamps.append(Stamp(f"{day.template} {{{clock.name}}}", [clock, *day.columns], times, True, text))
        elif words.TIME.search(clock.words):
            raise InputError(
                f"{text.drop_nulls()[0]} is no date and time. Set `start` and `time_format` by hand."
            )
    return stamps


def _is_bare_number(column: Column) -> bool:
    is_number = column.is_mostly(r"^[\d.,]*$") and not column.is_mostly(r"\d\.\d+\.\d|^\d\d?\.\d{4}$")
    return is_number and not words.TIME.search(column.words)


def _dated(column: Column, columns: Sequence[Column], order: str | None) -> Stamp | None:
    name, text, own = f"{{{column.name}}}", column.text, [column]
    if _is_bare_number(column) and column is not columns[0]:
        return None
    year = next((c for c in columns if words.YEAR.search(c.words) and c.is_mostly(r"^(19|20)\d\d$")), None)
    if year and words.MONTH.search(column.words) and column.is_mostly(r"^(\d\d?|\p{L}{3,9})$"):
        name, text, own = f"{{{year.name}}}-{name}-01", year.text + "-" + text + "-01", [column, year]
    elif column.is_mostly(r"^\p{L}{3,9}[ -]\d\d(\d\d)?$"):
        name, text = f"1 {name}", "1 " + text
    elif column.is_mostly(r"^\d\d?[/.]\d{4}$"):
        name, text = f"1.{name}", "1." + text
    first = text.str.replace(r"^(.{8,}?)\s(?:-|–|to|bis)\s.{4,}$", "$1")
    if not (times := times_in(first, order)):
        return None
    ms = (
        times.readings.first
        if times.readings.second is None
        else times.readings.first.fill_null(times.readings.second)
    )
    return Stamp(name, own, times, bool((ms % DAY_MS != 0).any() or times.zoned.any()), text)


def _between(start: Stamp, end: Stamp) -> dict[str, Any]:
    settings = {"start": start.template, "end": end.template}
    first, last = start.ms.drop_nulls(), end.ms.drop_nulls()
    if not end.has_clock:
        follows = [(last + shift).is_in(first.implode()).sum() for shift in (0, DAY_MS)]
        is_month_end = (last + DAY_MS).cast(pl.Datetime("ms")).dt.day() == 1
        if follows[1] > follows[0] or (start.ms == end.ms).any() or (not follows[0] and is_month_end.all()):
            settings["end"] += " 24:00"
    lengths = (end.ms - start.ms).drop_nulls()
    # As in 00:00 to 00:14, where the last minute is included.
    for short in (_MINUTE_MS, 1000):
        whole = lengths + short
        if end.has_clock and whole.n_unique() <= 2 and (whole % (5 * _MINUTE_MS) == 0).all():
            usual = whole.mode()[0]
            return {
                "start": start.template,
                "duration": "1 day" if usual == DAY_MS else f"{usual // _MINUTE_MS}min",
            }
    return settings


def _alone(stamp: Stamp) -> dict[str, Any]:
    """A file that begins one step into its day and ends at midnight is stamped at its periods' ends."""
    if (
        stamp.text.str.contains(rf"\s(?:-|–|to|bis)\s|\s{_CLOCK}[-–]\d\d?:\d\d$").all()
        and not stamp.times.zoned.any()
    ):
        return _between(stamp, _second_half(stamp))
    ms = stamp.ms.drop_nulls().unique().sort()
    step = ms.diff().median() if len(ms) > 1 else 0
    is_closing = not stamp.times.zoned.any() and ms[0] % DAY_MS == step and ms[-1] % DAY_MS == 0 and step
    is_end = is_closing or stamp.text.str.contains(r"\s24:00").any()
    is_end = is_end or (stamp.says(words.END) and not stamp.says(words.START))
    settings = {"end" if is_end else "start": stamp.template}
    if len(ms) == 1 and not stamp.has_clock:
        settings["duration"] = "1 month" if stamp.says(words.MONTH) else "1 day"
    return settings


def _second_half(stamp: Stamp) -> Stamp:
    text = stamp.text.str.replace(r"^.{8,}?\s(?:-|–|to|bis)\s(.{8,})$", "$1")
    text = text.str.replace(rf"\s{_CLOCK}\s*(?:-|–|to)\s*({_CLOCK})$", " $1")
    return Stamp(stamp.template, stamp.columns, times_in(text) or stamp.times, stamp.has_clock, text)


def ask_about_stamp(timing: Timing, answers: Answers) -> None:
    """For amounts, since a register's reading is of its instant. A bill's one date may be either edge."""
    lead, settings = timing.lead, timing.settings
    if timing.slots or "slot" in settings or {"start", "end"} <= settings.keys():
        return
    ms = lead.ms.drop_nulls().unique().sort()
    days = ms.cast(pl.Datetime("ms")).dt.day()
    is_bill = len(ms) > 1 and ms.diff().median() > _BILL_MS  # type: ignore[operator]
    edge = answers.get("stamp")
    if is_bill and not (lead.says(words.START) or lead.says(words.END) or (days == 1).all()):
        text = f"Is {lead.columns[0].title or 'the date'} the start of each period, or its end?"
        edge = answers.ask(Question("stamp", text, "end"))
    if edge:
        settings.pop("end" if edge == "start" else "start", None)
        settings[edge] = lead.template
    is_last_day = ((ms + DAY_MS).cast(pl.Datetime("ms")).dt.day() == 1).all()
    if "end" in settings and is_bill and is_last_day:
        settings["end"] += " 24:00"


def _slot_column(day: Stamp, columns: Sequence[Column]) -> tuple[Column, dict[str, Any]] | None:
    for column in columns:
        if words.SLOT.search(column.words) and column.is_mostly(r"^\d{1,3}$") and column.numbers is not None:
            least, count = column.numbers.min(), column.numbers.n_unique()
            minutes = next((m for n, m in _SLOT_COUNTS.items() if n <= count <= n + n // 24), None)
            if least == 0 and count == 24:
                return column, {"start": f"{day.template} {{{column.name}}}:00", "duration": "60min"}
            if least == 1 and minutes:
                return column, {
                    "start": day.template,
                    "slot": f"{{{column.name}}}",
                    "duration": f"{minutes}min",
                }
    return None


def _wide(day: Stamp, columns: Sequence[Column], answers: Answers) -> Timing | None:
    """Columns that are named alike but for a time of day, or for a number."""
    shapes: dict[str, list[Column]] = {}
    for column in (column for column in columns if column.numbers is not None or not column.text.count()):
        shape = re.sub(_CLOCK, "{to}", re.sub(_CLOCK, "{time}", column.title, count=1))
        shape = shape if "{time}" in shape else re.sub(r"\d+", "{number}", shape, count=1)
        shapes.setdefault(shape, []).append(column)
    filled = [(shape, own) for shape, own in shapes.items() if any(c.numbers is not None for c in own)]
    shape, slots = max(filled, key=lambda item: len(item[1]), default=("", []))
    if len(slots) < _LEAST_SLOTS or day.has_clock or "{" not in shape:
        return None
    date = day.template
    if "{time}" in shape:
        clocks = [re.search(r"(\d+):(\d\d)", column.title) for column in slots]
        minutes = [int(clock[1]) * 60 + int(clock[2]) for clock in clocks if clock]
        steps = [(after - before) % 1440 for before, after in pairwise(minutes)]
        step = max(set(steps), key=steps.count)
        if not step or sum(steps) > 1440 + 60:
            raise InputError(
                "the times at the head of its columns do not run through one day. Put them in order."
            )
        is_end = "{to}" not in shape and (minutes[0] == step or answers.get("stamp") == "end")
        settings = {"end" if is_end else "start": f"{date} {{time}}", "duration": f"{step}min"}
        # The pattern must not take another column, such as the day's total.
        shape = shape.replace("{time}", "{hour}:{minute}").replace("{to}", "*")
        settings = {key: text.replace("{time}", "{hour}:{minute}") for key, text in settings.items()}
    elif length := next((m for n, m in _SLOT_COUNTS.items() if n <= len(slots) <= n + n // 24), None):
        settings = {"start": date, "slot": "{nth}", "duration": f"{length}min"}
    else:
        return None
    return Timing(settings, day, [], slots, shape)


def zone_shown(stamp: Stamp) -> str | None:
    """Europe's clocks all change at one instant, so the hour that is skipped or repeated tells the zone."""
    ms = stamp.ms.drop_nulls()
    counts = dict(ms.filter(ms % HOUR_MS == 0).value_counts().rows())
    shown = set()
    for at, count in counts.items():
        hour = at % DAY_MS // HOUR_MS
        if hour > 2 or counts.get(at + 2 * HOUR_MS) != count or (at // DAY_MS + 4) % 7:
            continue
        day = pl.Series([at]).cast(pl.Datetime("ms"))[0]
        if day.day > 24 and counts.get(at + HOUR_MS, 0) == {3: 0, 10: 2 * count}.get(day.month):
            shown.add(("Europe/London", "Europe/Berlin", "Europe/Helsinki")[hour])
    return shown.pop() if len(shown) == 1 else None
