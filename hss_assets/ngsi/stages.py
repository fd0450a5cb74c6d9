"""The flow's two stages. A sink is a partition of its own, so one that is down holds nothing else back."""

from dataclasses import astuple, replace
from typing import Any

from hss_assets.ngsi.history.decisions import read_decisions, write_decisions
from hss_assets.ngsi.receive.spool import Spool
from hss_assets.ngsi.settings import PARTITION_COLUMN, NgsiSettings, history_path
from hss_assets.reconcile.ledger import recorded_partitions
from hss_assets.reconcile.listing import list_names
from hss_assets.reconcile.stage import Observation, Stage, Withdrawal
from hss_assets.storage.names import slug


def _folder_name(service: str) -> str:
    return f"{PARTITION_COLUMN}={slug(service)}"


class _StreamStage(Stage):
    flow = "ngsi"

    def rest_seconds(self) -> float:
        return self.settings.section(NgsiSettings).batch_seconds


class HistoryStage(_StreamStage):
    name = "ngsi"

    def partitions(self) -> list[str]:
        """With the services that only the history knows, as after a restore, so that their rows go."""
        services = list(Spool(self.settings).services())
        others = set(list_names(history_path(self.settings), folders=True))
        others -= {"_delta_log", *map(_folder_name, services)}
        recorded = recorded_partitions(self.settings, self.name) if others else []
        return services + [service for service in recorded if _folder_name(service) in others]

    def observe(self, partition: str) -> Observation:
        from hss_assets.ngsi.rules.rule_book import RuleBook

        # An edit to the rules starts a run that routes nothing, so that the checks speak of it at once.
        rules = RuleBook(self.settings).stamps()
        last = Spool(self.settings).services(partition).get(partition)
        time_attribute = self.settings.section(NgsiSettings).time_attribute
        return Observation(token=str(last), recipe={"rules": rules, "time_attribute": time_attribute})

    def output_state(self, partition: str) -> Any:
        has_rows = (history_path(self.settings) / _folder_name(partition)).exists()
        return has_rows, astuple(read_decisions(self.settings, partition))

    def withdrawal(self, partition: str, file: str | None) -> Withdrawal | None:
        from hss_assets.ngsi.history.table import count_rows, remove_service

        if file or partition not in self.partitions():
            return None
        rows = f"{count_rows(self.settings, partition):,} rows of ngsi_history (the raw notifications stay)"
        return Withdrawal([rows], lambda: remove_service(self.settings, partition))

    def reinstatement(self, partition: str, file: str | None) -> Withdrawal | None:
        before = read_decisions(self.settings, partition)
        if file or not before.withdrawn_until:
            return super().reinstatement(partition, file)
        decisions = replace(before, withdrawn_until=0)
        rows = f"the rows in ngsi_history of all that {partition} has notified"
        return Withdrawal([rows], lambda: write_decisions(self.settings, partition, decisions))


class SinkStage(_StreamStage):
    name = "ngsi_sinks"

    def partitions(self) -> list[str]:
        return sorted(self.settings.section(NgsiSettings).sinks)

    def observe(self, partition: str) -> Observation:
        last = Spool(self.settings).last_released()
        config = self.settings.section(NgsiSettings).sinks[partition]
        idle = None if last else "no notification has arrived"
        return Observation(token=str(last), recipe=config.model_dump(mode="json"), idle=idle)
