"""A collector's settings for one file, tried on it, with what the file leaves open."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, BinaryIO

import polars as pl
from pydantic import ValidationError

from hss_assets.errors import InputError
from hss_assets.measurements.dry_run import DryRun, try_transform
from hss_assets.measurements.proposal import vocabulary as words
from hss_assets.measurements.proposal.questions import Answers, Question
from hss_assets.measurements.proposal.sample import Column, Sample, read_sample
from hss_assets.measurements.proposal.series import event_column, meter_column, splits_of, value_settings
from hss_assets.measurements.proposal.times import Timing, ask_about_stamp, find_timing, zone_shown
from hss_assets.measurements.proposal.values import find_values, with_carriers
from hss_assets.measurements.reading.documents import WrongEncoding
from hss_assets.measurements.settings import Collector, MeasurementsSettings
from hss_assets.measurements.sources.collectors import Transform
from hss_assets.settings import describe_mistakes
from hss_assets.wording import first_few

SETTINGS_ANSWERED = ("time_zone", "date_order", "decimal", "encoding", "duplicates")
"""Their answers are settings as they stand."""

_ASKED_BY_READER = {
    "date_order": ("Does the day come first in its dates (dmy), or the month (mdy)?", "dmy"),
    "decimal": ("Is its decimal mark a point or a comma?", ","),
    "duplicates": (
        "Do lines with the same period add up (add), or does the later correct the earlier (last)?",
        "add",
    ),
}
_OR_ZONE = " If they are in the hour that comes twice in autumn, give the file's `--time-zone` instead."
_ZONE = "In which time zone are its times? Until you say, they are read in the site's, which is UTC."


@dataclass(frozen=True)
class Proposal:
    settings: dict[str, Any]
    """To be added to those that the collector has."""
    dry_run: DryRun | None
    questions: list[Question]
    remarks: list[str]


@dataclass(frozen=True)
class Trial:
    config: MeasurementsSettings
    name: str
    path: str
    opener: Callable[[], BinaryIO]
    most_rows: int

    def collector(self, settings: dict[str, Any]) -> Collector:
        try:
            own = self.config.collector(self.name).model_dump(exclude_defaults=True)
            return self.config.in_site_zone(Collector(**own | settings))
        except ValidationError as error:
            raise InputError(describe_mistakes(Collector, error)) from error

    def run(self, settings: dict[str, Any]) -> DryRun:
        return try_transform(
            Transform(self.collector(settings)), self.name, self.path, self.opener, self.most_rows
        )


def answered_settings(answers: Answers) -> dict[str, Any]:
    settings = {key: answer for key in SETTINGS_ANSWERED if (answer := answers.get(key))}
    return settings | ({"location": f"building:{building}"} if (building := answers.get("building")) else {})


def propose(trial: Trial, answers: Answers) -> Proposal:
    answered = answered_settings(answers)
    collector = trial.collector(answered)
    try:
        sample = read_sample(trial.opener, trial.path, collector)
    except WrongEncoding:
        text = (
            "It is not UTF-8 text. "
            "Which encoding has it? Excel in Western Europe and the Americas uses cp1252."
        )
        return Proposal({}, None, [Question("encoding", text, "cp1252")], [])
    timing = find_timing(sample, answers)
    settings, remarks = _mapping(sample, timing, trial, answers)
    # What the collector already says stands.
    settings = {key: value for key, value in settings.items() if not getattr(collector, key)} | answered
    if not (timing.lead.times.zoned.all() or "time_zone" in settings):
        if any(re.search(r"\b(utc|gmt)\b", column.words) for column in timing.lead.columns):
            settings["time_zone"] = "UTC"
        elif not collector.time_zone and (zone := zone_shown(timing.lead)):
            settings["time_zone"] = zone
            remarks.append(f"Its clocks change as those of {zone} do.")
        elif not collector.time_zone:
            answers.ask(Question("time_zone", _ZONE, "Europe/Berlin", is_needed=False))
    if order := _order_shown(timing):
        settings.setdefault("date_order", collector.date_order or order)
    if timing.lead.text.str.contains(r"^\d\d?-\d\d?-\d\d\b").any() and not (order or collector.date_order):
        answers.ask(Question("date_order", "In which order are day, month and year: dmy, mdy or ymd?", "dmy"))
        return Proposal(settings, None, answers.open, remarks)
    dry_run = _tried(trial, settings, answers)
    if dry_run and dry_run.rejected["reason"].str.contains("the clocks went forward").any():
        text = (
            f"It has readings in the hour that the clocks of {trial.collector(settings).time_zone} "
            "skip. Are its "
            "times in UTC, or on winter time all year? Etc/GMT-1 is an hour ahead of UTC."
        )
        answers.ask(Question("time_zone", text, "UTC"))
    values = settings.pop("values")
    return Proposal(settings | {"values": values}, dry_run, answers.open, remarks)


def _tried(trial: Trial, settings: dict[str, Any], answers: Answers) -> DryRun | None:
    try:
        return trial.run(settings)
    except InputError as error:
        key = next((key for key in _ASKED_BY_READER if f"`{key}" in str(error)), None)
        if not key or answers.get(key):
            raise
        text, example = _ASKED_BY_READER[key]
        # The hour that comes twice looks like lines that share a period.
        if key == "duplicates" and (zone := next((q for q in answers.open if q.key == "time_zone"), None)):
            answers.open[answers.open.index(zone)] = Question(zone.key, zone.text, zone.example)
        else:
            text += _OR_ZONE * (key == "duplicates")
            answers.ask(Question(key, f"{str(error).partition('. ')[0].capitalize()}. {text}", example))
        return None


def _order_shown(timing: Timing) -> str | None:
    """So that a later file with only a month's first days is read the same way."""
    if timing.lead.template.startswith("1."):
        return "dmy"
    first, second = timing.lead.times.readings.first, timing.lead.times.readings.second
    if second is None or timing.lead.text.str.contains(r"^\d\d?-\d\d?-\d\d\b").any():
        return None
    only = [(one.is_not_null() & other.is_null()).any() for one, other in ((first, second), (second, first))]
    return None if only[0] == only[1] else "dmy" if only[0] else "mdy"


def _mapping(
    sample: Sample, timing: Timing, trial: Trial, answers: Answers
) -> tuple[dict[str, Any], list[str]]:
    def without(columns: list[Column], taken: list[Any]) -> list[Column]:
        return [column for column in columns if column not in taken]

    rest = without(sample.columns, [*timing.used, *timing.slots])
    meter = meter_column(rest, timing.keys)
    rest = without(rest, [meter])
    splits, kinds = splits_of(rest)
    keys = [column.text for column in (meter, *kinds) if column]
    event = event_column(without(rest, kinds), [*timing.keys, *keys])
    keys += [event.text] if event else []
    series = (
        pl.select(pl.concat_str(*keys, ignore_nulls=True)).to_series()
        if keys
        else pl.repeat("", sample.height, eager=True)
    )
    slots = (timing.slots[0], timing.slot_pattern) if timing.slots else None
    has_periods = {"start", "end"} <= timing.settings.keys()
    values = find_values(without(rest, [event, *kinds]), slots, series, sample.title, has_periods, answers)
    if not any(split.carrier for split in splits):
        hints = [sample.title, PurePosixPath(trial.path).name, trial.name]
        values = with_carriers(values, sample.columns, hints, answers)
    if any(value.is_amount and not value.is_cumulative for value in values):
        ask_about_stamp(timing, answers)
    elif "end" in timing.settings and "start" not in timing.settings:
        timing.settings["start"] = timing.settings.pop("end")

    # Day and night registers count up apart, under one direction.
    flows = next((c for c in kinds if len(c.distinct) > len(splits)), None)
    event = event or (flows if any(value.is_cumulative for value in values) else None)
    entries = value_settings(values, splits, meter is not None, event)
    settings: dict[str, Any] = {"meter": f"{{{meter.name}}}" if meter else "{collector}", **timing.settings}
    if all("meter" in entry for entry in entries):
        del settings["meter"]
    places = [
        c
        for c in sample.columns
        if words.BUILDING.search(c.words) and not re.search("address|code|type", c.words)
    ]
    if places and places[0].text.count() and not any("/" in text for text in places[0].distinct):
        settings["location"] = f"building:{{{places[0].name}}}"
    if currency := next(
        (column for column in rest if column.words in ("currency", "wahrung", "valuta")), None
    ):
        settings["supplemental"] = {"currency": f"{{{currency.name}}}"}
    if sample.header_line == 0 or all(
        c.name.startswith("#") for c in (*timing.lead.columns, *(v.column for v in values))
    ):
        settings["header_line"] = sample.header_line

    unused = [c for c in without(rest, [event, *(value.column for value in values)]) if c.numbers is not None]
    remarks = [
        f"These columns of numbers are left out: {first_few([c.title or c.name for c in unused], 8)}."
    ] * bool(unused)
    if not meter and "meter" in settings:
        remarks.append(f"It names no meter, so all files of {trial.name} are taken to be of the same one.")
    return settings | {"values": entries}, [*remarks, *answers.remarks]
