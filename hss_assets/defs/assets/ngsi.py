"""The ngsi flow's assets."""

import dagster as dg
from pydantic import Field

from hss_assets.defs.specs import Job, Report, Rows
from hss_assets.ngsi.rules.rule_book import RuleBook
from hss_assets.ngsi.stages import HistoryStage, SinkStage
from hss_assets.reconcile.attempt import Attempt
from hss_assets.reconcile.stage import fingerprint

_RECIPE = 1
_RULES_APPLY = "No pattern ran out of time, and every value suited its content mapping."
_DESTINATIONS_SHOWN = 20


class RerouteConfig(dg.Config):
    reroute: bool = Field(False, description="Route the past again, by today's rules.")


_HISTORY_JOB = Job(HistoryStage, "Stores and routes a service's notifications.", _RECIPE, RerouteConfig)
_SINK_JOB = Job(SinkStage, "Writes the notifications that a sink lacks.", _RECIPE, RerouteConfig)
JOBS = [_HISTORY_JOB, _SINK_JOB]


@_HISTORY_JOB.asset(
    "ngsi/history",
    {"deltalake"},
    {
        "rule_files_load": "The rule files can be read. While one is broken, its last good rules apply.",
        "rules_are_sound": "No rule is discarded, no id is repeated and no key is ignored.",
        "rules_apply": _RULES_APPLY,
    },
    rows=Rows("ngsi_history", "service"),
    is_stream=True,
)
def _build_history(attempt: Attempt[HistoryStage]) -> Report:
    """The notifications of a FIWARE service, one row for each attribute: the view `ngsi_history`.

    A backfill or a run by hand routes the service's whole past again, by today's rules.
    """
    from hss_assets.ngsi.history.table import update_history
    from hss_assets.ngsi.receive.raw_table import empty_spool

    reroute = bool(attempt.options.get("reroute") or attempt.options.get("manual"))
    empty_spool(attempt.settings)
    update = update_history(attempt.settings, attempt.partition, attempt.scratch, reroute=reroute)
    state = RuleBook(attempt.settings).current()
    busiest = update.destinations.most_common(_DESTINATIONS_SHOWN)
    return Report(
        fingerprint(update.total_rows, update.last_routed_us),
        {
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


@_SINK_JOB.asset(
    "ngsi/sink",
    {"postgres", "s3"},
    {"nothing_left_out": "The sink could hold every entity.", "rules_apply": _RULES_APPLY},
)
def _build_sink(attempt: Attempt[SinkStage]) -> Report:
    """A PostgreSQL database, a folder or a bucket that takes the notifications in Cygnus's layout.

    Only `hss ngsi reroute --sink NAME` rewrites what it holds.
    """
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
