"""The flow's two stages. A sink is a partition of its own, so one that is down holds nothing else back."""

from pathlib import Path
from typing import Any

from hss_assets.changes.stage import Observation, Stage, Withdrawal
from hss_assets.files.names import slug
from hss_assets.ngsi.settings import NgsiSettings
from hss_assets.ngsi.spool import Spool
from hss_assets.settings import Settings

PARTITION_COLUMN = "service_key"


def history_path(settings: Settings) -> Path:
    return settings.derived / "ngsi" / "history"


class _StreamStage(Stage):
    flow = "ngsi"

    def rest_seconds(self) -> float:
        return self.settings.section(NgsiSettings).batch_seconds


class HistoryStage(_StreamStage):
    name = "ngsi"

    def partitions(self) -> list[str]:
        return list(Spool(self.settings).services())

    def observe(self, partition: str) -> Observation:
        from hss_assets.ngsi.rule_book import RuleBook

        # An edit to the rules starts a run that routes nothing, so that the checks speak of it at once.
        rules = RuleBook(self.settings).stamps()
        last = Spool(self.settings).services(partition).get(partition)
        return Observation(token=str(last), recipe={"rules": rules})

    def output_state(self, partition: str) -> Any:
        return (history_path(self.settings) / f"{PARTITION_COLUMN}={slug(partition)}").exists()

    def withdrawal(self, partition: str, file: str | None) -> Withdrawal | None:
        from hss_assets.ngsi.history import count_rows, remove_service

        if file or partition not in self.partitions():
            return None
        rows = f"{count_rows(self.settings, partition):,} rows of ngsi_history (the raw notifications stay)"
        return Withdrawal([rows], lambda: remove_service(self.settings, partition))


class SinkStage(_StreamStage):
    name = "ngsi_sinks"
    follows = (HistoryStage.name,)

    def partitions(self) -> list[str]:
        return sorted(self.settings.section(NgsiSettings).sinks)

    def observe(self, partition: str) -> Observation:
        last = Spool(self.settings).last_released()
        config = self.settings.section(NgsiSettings).sinks[partition]
        idle = None if last else "no notification has arrived"
        return Observation(token=str(last), recipe=config.model_dump(mode="json"), idle=idle)
