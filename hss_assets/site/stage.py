"""The flow's one partition. Its inputs are other flows' tables, watched without opening them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

from hss_assets.reconcile.ledger import Ledger
from hss_assets.reconcile.listing import Listing
from hss_assets.reconcile.stage import Observation, Stage, fingerprint
from hss_assets.reconcile.survey import BRIEFLY, Status, survey
from hss_assets.settings import Settings
from hss_assets.site.table import links_folder
from hss_assets.site_buildings import buildings_folder
from hss_assets.storage.tables.delta import latest_commit, newest_file

SITE = "site"
RECIPE = 8
"""Raise it when the same tables give other links."""

_REST_SECONDS = 30


class SiteStage(Stage):
    flow = SITE
    name = SITE
    awaits: ClassVar[tuple[type[Stage], ...]]
    """The stages that bring buildings. `flows.py` names them, since flows do not import each other."""
    users_tables: ClassVar[Callable[[Settings], Listing]]
    """The list of buildings and the shares."""
    meters_version: ClassVar[Callable[[Settings], Any]]

    def partitions(self) -> list[str]:
        has_input = links_folder(self.settings).exists() or SiteStage.meters_version(self.settings)
        return [SITE] if has_input else []

    def observe(self, partition: str) -> Observation:
        settings = self.settings
        tables = [
            *(settings.derived / "lake" / name for name in ("elements", "objects")),
            *sorted((settings.kept / "city").glob("*/buildings")),
            *sorted((settings.derived / "city_features").glob("*/buildings")),
        ]
        token = fingerprint(SiteStage.meters_version(settings), [latest_commit(table) for table in tables])
        observation = Observation(SiteStage.users_tables(settings), {"recipe": RECIPE}, token=token)
        last = Ledger(settings, self.name, partition).last()
        if last and last.fingerprint == observation.fingerprint:
            return observation
        return replace(observation, hold=self._awaited())

    def _awaited(self) -> str | None:
        """Or the check would report buildings as unknown that are about to be imported."""
        for stage in self.awaits:
            if any(map(_is_coming, survey(stage(self.settings, self.s3), patience=BRIEFLY))):
                return f"waiting for {stage.name}"
        return None

    def rest_seconds(self) -> float:
        return _REST_SECONDS

    def output_state(self, partition: str) -> Any:
        folders = links_folder(self.settings), buildings_folder(self.settings)
        return [(latest_commit(folder), newest_file(folder)) for folder in folders]


def _is_coming(status: Status) -> bool:
    """Not a folder that was built before and is being written to, which may never rest."""
    return status.state == "running" or (status.state == "waiting" and (status.due or status.last is None))
