"""The flow's one partition. Its inputs are other flows' tables, watched without opening them."""

import os
from pathlib import Path
from typing import Any

from hss_assets.changes.stage import Observation, Stage, fingerprint
from hss_assets.files.locks import is_held
from hss_assets.settings import Settings
from hss_assets.site.table import links_folder

SITE = "site"
RECIPE = 1
"""Raise it when the same tables give other links."""

_REST_SECONDS = 30
_BUILDING_THINGS = ("bim", "city_dataset", "city")


class SiteStage(Stage):
    flow = SITE
    name = SITE
    follows = ("bim", "city", "measurements", "measurements_usage")

    def partitions(self) -> list[str]:
        has_input = _stamp(_meter_index(self.settings)) or links_folder(self.settings).exists()
        return [SITE] if has_input else []

    def observe(self, partition: str) -> Observation:
        settings = self.settings
        tables = [
            settings.derived / "measurements" / "usage",
            settings.derived / "lake" / "elements",
            *sorted((settings.kept / "city").glob("*/buildings")),
        ]
        token = fingerprint(_stamp(_meter_index(settings)), [latest_commit(table) for table in tables])
        return Observation(token=token, recipe={"recipe": RECIPE}, hold=self._awaited())

    def _awaited(self) -> str | None:
        """Or the check would report buildings as unknown that are being imported just now."""
        for stage in _BUILDING_THINGS:
            if any(map(is_held, (self.settings.locks / stage).glob("*.lock"))):
                return f"waiting for {stage}"
        return None

    def rest_seconds(self) -> float:
        return _REST_SECONDS

    def output_state(self, partition: str) -> Any:
        folder = links_folder(self.settings)
        return [latest_commit(folder), sorted(file.name for file in folder.glob("*.parquet"))]


def latest_commit(table: Path) -> tuple[str, int | None] | None:
    newest = max((table / "_delta_log").glob("[0-9]*.json"), default=None)
    return (newest.name, _stamp(newest)) if newest else None


def _meter_index(settings: Settings) -> Path:
    return settings.derived / "measurements" / "rows" / "_index.json"


def _stamp(file: Path) -> int | None:
    try:
        return os.stat(file).st_mtime_ns
    except FileNotFoundError:
        return None
