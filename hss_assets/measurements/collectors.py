"""A collector by its name: what decides its rows, and a reader that applies it."""

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hss_assets.errors import SettingsError
from hss_assets.measurements.settings import MeasurementsSettings
from hss_assets.settings import Settings

if TYPE_CHECKING:
    from hss_assets.measurements.reading.reader import Reader

RECIPE = 2
"""Raise it when the same delivery and settings give other rows: every delivery is then read again."""


def collector_recipe(settings: Settings, name: str) -> dict[str, Any]:
    collector = settings.section(MeasurementsSettings).collector(name)
    recipe = {"version": RECIPE, **collector.transform()}
    if collector.function:
        file = _function_place(settings, collector.function)[0]
        try:
            recipe["code"] = hashlib.sha256(file.read_bytes()).hexdigest()
        except OSError as cause:
            raise SettingsError(f"The `function` of {name} is in {file}: {cause.strerror}.") from cause
    return recipe


def open_reader(settings: Settings, name: str, scratch: Path | None = None) -> "Reader":
    from hss_assets.measurements.reading.plugins import load_function
    from hss_assets.measurements.reading.reader import Reader

    collector = settings.section(MeasurementsSettings).collector(name)
    function = load_function(*_function_place(settings, collector.function)) if collector.function else None
    return Reader(name, collector, function, scratch)


def _function_place(settings: Settings, setting: str) -> tuple[Path, str]:
    file, _, name = setting.rpartition(":")
    return settings.path(file), name
