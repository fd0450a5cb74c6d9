"""The ngsi flow's assets."""

import dagster as dg

from hss_assets.changes.attempt import Attempt
from hss_assets.changes.stage import fingerprint
from hss_assets.defs.stages import Report, StageAsset, stage_definitions
from hss_assets.ngsi.rule_book import RuleBook
from hss_assets.ngsi.stages import HistoryStage, SinkStage
from hss_assets.settings import Settings

_RULES_APPLY = "No pattern ran out of time, and every value suited its content mapping."
_DESTINATIONS_SHOWN = 20


def build(settings: Settings) -> dg.Definitions:
    history = StageAsset(
        "ngsi/history",
        _build_history,
        "The notifications of a FIWARE service, one row for each attribute: the view `ngsi_history`. "
        "A backfill or a run by hand routes the service's whole past again, by today's rules.",
        {"deltalake"},
        checks={
            "rule_files_load": "The rule files can be read. While one is broken, its last good rules apply.",
            "rules_are_sound": "No rule is discarded, no id is repeated and no key is ignored.",
            "rules_apply": _RULES_APPLY,
        },
    )
    sink = StageAsset(
        "ngsi/sink",
        _build_sink,
        "A PostgreSQL database, a folder or a bucket that takes the notifications in Cygnus's layout. "
        "Only `hss ngsi reroute --sink NAME` rewrites what it holds.",
        {"postgres", "s3"},
        deps=[dg.AssetDep(["ngsi", "history"], partition_mapping=dg.AllPartitionMapping())],
        checks={"nothing_left_out": "The sink could hold every entity.", "rules_apply": _RULES_APPLY},
    )
    return dg.Definitions.merge(
        stage_definitions(HistoryStage, settings, [history], "Stores and routes a service's notifications."),
        stage_definitions(SinkStage, settings, [sink], "Writes the notifications that a sink lacks."),
    )


def _build_history(attempt: Attempt[HistoryStage]) -> Report:
    from hss_assets.ngsi.history import update_history
    from hss_assets.ngsi.raw_table import empty_spool

    reroute = bool(attempt.options.get("reroute") or attempt.options.get("manual"))
    empty_spool(attempt.settings)
    update = update_history(attempt.settings, attempt.partition, attempt.scratch, reroute=reroute)
    state = RuleBook(attempt.settings).current()
    busiest = update.destinations.most_common(_DESTINATIONS_SHOWN)
    return Report(
        fingerprint(update.total_rows, update.last_routed_us),
        {
            "dagster/partition_row_count": update.total_rows,
            "notifications": update.notifications,
            "rows_written": update.rows,
            "routed_again": reroute,
            "busiest_destinations": dg.MetadataValue.json(dict(busiest)),
            "files": update.files,
            "grouping_rules": len(state.rules.grouping),
            "service_mappings": len(state.rules.names),
            "content_mappings": len(state.rules.content),
        },
        {"rule_files_load": state.errors, "rules_are_sound": state.warnings, "rules_apply": update.problems},
        reused=not update.notifications,
    )


def _build_sink(attempt: Attempt[SinkStage]) -> Report:
    from hss_assets.ngsi.sinks.delivery import deliver

    reroute = bool(attempt.options.get("reroute"))
    delivery = deliver(attempt.settings, attempt.partition, attempt.stage.s3, reroute=reroute)
    return Report(
        fingerprint(delivery.progress.model_dump()),
        {
            "address": delivery.address,
            "notifications": delivery.notifications,
            "notifications_routed_again": delivery.rerouted,
            "tables_or_files_written": delivery.targets,
            "left_out_so_far": sum(delivery.progress.refused.values()),
        },
        {"nothing_left_out": delivery.refusals, "rules_apply": delivery.problems},
        reused=not (delivery.notifications or delivery.rerouted),
    )
