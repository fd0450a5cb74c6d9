"""What decides a collector's rows: its settings and function, today's and those that it had before.

They are kept with its deliveries, which must read the same when the settings are gone or no longer fit.
"""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hss_assets.errors import SettingsError
from hss_assets.measurements.settings import Collector, MeasurementsSettings
from hss_assets.measurements.sources.deliveries import Deliveries
from hss_assets.measurements.sources.deliveries_schema import LAST_OF_FORMAT_1
from hss_assets.settings import Settings

if TYPE_CHECKING:
    from hss_assets.measurements.reading.reader import Reader

RECIPE = 6
"""Raise it when the same delivery and settings give other rows: every delivery is then read again."""
HISTORY = "settings"
"""A note: each of the collector's transforms in turn."""


@dataclass(frozen=True)
class Transform:
    collector: Collector
    file: Path | None = None
    """Where its function is, unless that is only kept."""
    code: str | None = None
    """The bytes of that file, as Latin-1."""
    until: int | None = None
    """The last delivery that it applies to."""

    def reader(self, name: str, scratch: Path | None = None) -> "Reader":
        from hss_assets.measurements.reading.plugins import load_function
        from hss_assets.measurements.reading.reader import Reader

        function = None
        if self.collector.function:
            place, _, called = self.collector.function.rpartition(":")
            file = self.file
            if file is None:
                assert scratch and self.code is not None
                file = scratch / Path(place).name
                file.write_bytes(self.code.encode("latin-1"))
            function = load_function(file, called)
        return Reader(name, self.collector, function, scratch)


def declared_transform(settings: Settings, name: str) -> Transform:
    config = settings.section(MeasurementsSettings)
    collector = config.in_site_zone(config.collector(name))
    if not collector.function:
        return Transform(collector)
    file = settings.path(collector.function.rpartition(":")[0])
    try:
        return Transform(collector, file, file.read_bytes().decode("latin-1"))
    except OSError as cause:
        raise SettingsError(f"The `function` of {name} is in {file}: {cause.strerror}.") from cause


def is_gone(settings: Settings, name: str) -> bool:
    """Whether a collector has neither settings nor a folder of its own."""
    config = settings.section(MeasurementsSettings)
    folder = settings.path(config.folder) / name
    return name not in config.collectors and (not folder.exists() or folder in claimed_folders(settings))


def claimed_folders(settings: Settings) -> set[Path]:
    collectors = settings.section(MeasurementsSettings).collectors.values()
    return {settings.path(collector.folder) for collector in collectors if collector.folder}


class Transforms:
    def __init__(self, settings: Settings, name: str) -> None:
        self.name = name
        self._settings, self._kept = settings, Deliveries(settings)
        self._config = settings.section(MeasurementsSettings)
        self._notes = self._kept.notes(name)
        self.history: list[dict[str, Any]] = self._notes.get(HISTORY, [])

    @cached_property
    def current(self) -> Transform:
        if self.history and is_gone(self._settings, self.name):
            return replace(self._kept_transform(self.history[-1]), until=None)
        return declared_transform(self._settings, self.name)

    @property
    def earlier(self) -> list[Transform]:
        """The latest first."""
        found = [self._kept_transform(entry) for entry in reversed(self.history) if entry != self._entry]
        if until := self._notes.get(LAST_OF_FORMAT_1):
            lenient = {"duplicates": "last"}
            found += [
                replace(
                    each,
                    collector=each.collector.model_copy(update=lenient),
                    until=min(until, each.until or until),
                )
                for each in (self.current, *found)
            ]
        return found

    @property
    def are_lost(self) -> bool:
        """It had settings, which went before they were kept."""
        return bool(self._notes.get("declared")) and not self.history and is_gone(self._settings, self.name)

    def recipe(self) -> dict[str, Any]:
        code = self.current.code and hashlib.sha256(self.current.code.encode()).hexdigest()
        return {"version": RECIPE, **self.current.collector.transform(), "code": code}

    def keep(self) -> None:
        """Call it before new deliveries are entered, which the earlier settings never applied to."""
        if self.history[-1:] != [self._entry] and not self.are_lost:
            last = self._kept.ids(self.name)[1]
            ended = [{"until": last} | entry for entry in self.history] if last else []
            self._kept.record(self.name, notes={HISTORY: [*ended, self._entry]})

    @cached_property
    def _entry(self) -> dict[str, Any]:
        if self.history and is_gone(self._settings, self.name):
            return self.history[-1]
        return {"collector": self._config.collector(self.name).transform(), "code": self.current.code}

    def _kept_transform(self, entry: dict[str, Any]) -> Transform:
        collector = self._config.in_site_zone(Collector(**entry["collector"]))
        return Transform(collector, None, entry["code"], entry.get("until"))
