"""The measurements flow's assets."""

import dagster as dg

from hss_assets.changes.attempt import Attempt
from hss_assets.defs.stages import Report, StageAsset, stage_definitions
from hss_assets.measurements import runs
from hss_assets.measurements.stages import CollectorStage, UsageStage
from hss_assets.settings import Settings
from hss_assets.wording import first_few

_MOST_NAMED = 50


def build(settings: Settings) -> dg.Definitions:
    collector = [
        StageAsset(
            "measurements/source",
            _source,
            "A collector's deliveries: every version of its files and requests, kept compressed.",
            {"csv", "s3"},
            deps=[dg.AssetDep(["ngsi", "history"], partition_mapping=dg.AllPartitionMapping())],
            checks={"files_known": "Every file in the source is of a kind that the collector reads."},
        ),
        StageAsset(
            "measurements/table",
            _table,
            "Measurements in the model's form. Each reading is there once, from its latest delivery.",
            {"polars", "deltalake"},
            deps=["measurements/source"],
            checks={
                "rows_accepted": "No row is in rejected_rows. If some are, it gives their share.",
                "nothing_assumed": "No file was read on an assumption, such as UTC for a site with no zone.",
            },
        ),
        StageAsset(
            "measurements/meters",
            _meters,
            "Meter records: purpose, location, carrier, direction and parent.",
            {"polars", "deltalake"},
            deps=["measurements/source"],
            checks={
                "providers_agree": "Measurements and meter records spell their provider the same way.",
                "parents_known": "Every parent is one known meter, and no meter is its own ancestor.",
            },
        ),
    ]
    usage = StageAsset(
        "measurements/usage",
        _usage,
        "Energy and other measures for each series and hour of one month, in UTC.",
        {"polars", "deltalake"},
        deps=[
            dg.AssetDep(["measurements", name], partition_mapping=dg.AllPartitionMapping())
            for name in ("table", "meters")
        ],
        checks={
            "no_overlaps": "Rows that cover the same time agree, and no energy is there under two events.",
            "registers_continue": "No register falls or leaps as if its meter was changed.",
            "no_silent_meters": "Every meter is still reporting. The newest month checks this.",
        },
    )
    return dg.Definitions.merge(
        stage_definitions(CollectorStage, settings, collector, "Reads a collector's new deliveries."),
        stage_definitions(UsageStage, settings, [usage], "Sums up a month whose rows changed."),
    )


def _source(attempt: Attempt[CollectorStage]) -> Report:
    fetched = attempt.once(runs.fetch)
    metadata = {
        "source": attempt.stage.source(attempt.partition).address,
        "files": len(attempt.listing.entries),
        "new deliveries": len(fetched.new),
        "new bytes": sum(arrival.size for arrival in fetched.new),
        "files with only a new time": fetched.unchanged,
        "delivered": first_few([arrival.path for arrival in fetched.new], _MOST_NAMED),
    }
    problems = {"files_known": runs.skipped_files(attempt)}
    return Report(runs.deliveries_version(attempt), metadata, problems, reused=not fetched.new)


def _table(attempt: Attempt[CollectorStage]) -> Report:
    loaded = attempt.once(runs.load)
    problems = {"rows_accepted": loaded.rejections, "nothing_assumed": loaded.warnings}
    if loaded.unreadable or loaded.held:
        attempt.warn([*loaded.rejections, *loaded.warnings])
    runs.refuse_faults(attempt)
    metadata = {
        "files read": len(loaded.files_read),
        "rows read": loaded.rows_read,
        "rows in all deliveries": loaded.rows,
        "rejected rows": loaded.rejected,
        "read": first_few(loaded.files_read, _MOST_NAMED),
        "months changed": first_few(loaded.changed_months, _MOST_NAMED),
    }
    return Report(loaded.version, metadata, problems, reused=not loaded.files_read)


def _meters(attempt: Attempt[CollectorStage]) -> Report:
    loaded = attempt.once(runs.load)
    found = runs.meter_findings(attempt.settings)
    problems = {"providers_agree": found.loose_joins, "parents_known": found.wrong_parents}
    metadata = {"meter records on the site": found.records, "meters that report": found.reporting}
    return Report(found.version, metadata, problems, reused=not loaded.files_read)


def _usage(attempt: Attempt[UsageStage]) -> Report:
    from hss_assets.measurements.usage.build import build_month

    built, reused = build_month(attempt.settings, attempt.partition, force="manual" in attempt.options)
    metadata = {
        "series": built.series,
        "dagster/partition_row_count": built.hours,
        "coverage by day": dg.MetadataValue.md(f"`{built.profile}`"),
    }
    problems = {
        "no_overlaps": built.overlaps,
        "registers_continue": list(built.leaps.values()),
        "no_silent_meters": attempt.observation.recipe["silent"],
    }
    return Report(built.digest, metadata, problems, reused)
