"""The measurements flow's assets."""

import dagster as dg

from hss_assets.defs.specs import Job, Report, Rows
from hss_assets.measurements import collector_run
from hss_assets.measurements.sources.collectors import RECIPE
from hss_assets.measurements.stages import CollectorStage, UsageStage
from hss_assets.measurements.store.index import rows_folder
from hss_assets.measurements.usage.receipts import RECIPE as USAGE_RECIPE
from hss_assets.measurements.usage.receipts import count_hours
from hss_assets.reconcile.attempt import Attempt
from hss_assets.wording import first_few

_MOST_NAMED = 50

_COLLECTOR_JOB = Job(CollectorStage, "Reads a collector's new deliveries.", RECIPE)
_USAGE_JOB = Job(UsageStage, "Sums up a month whose rows changed.", USAGE_RECIPE)
JOBS = [_COLLECTOR_JOB, _USAGE_JOB]


@_COLLECTOR_JOB.asset(
    "measurements/source",
    {"csv", "s3"},
    {"files_known": "Every file in the source is of a kind that the collector reads."},
    is_stream=True,
    has_input_folder=True,
)
def _source(attempt: Attempt[CollectorStage]) -> Report:
    """A collector's deliveries: every version of its files and requests, kept compressed."""
    fetched = attempt.once(collector_run.fetch)
    metadata = {
        "source": attempt.stage.source(attempt.partition).address,
        "files": len(attempt.listing.entries),
        "new deliveries": len(fetched.new),
        "new bytes": sum(arrival.size for arrival in fetched.new),
        "files with only a new time": fetched.unchanged,
        "delivered": first_few([arrival.path for arrival in fetched.new], _MOST_NAMED),
    }
    problems = {"files_known": collector_run.skipped_files(attempt)}
    return Report(collector_run.deliveries_version(attempt), metadata, problems, reused=not fetched.new)


@_COLLECTOR_JOB.asset(
    "measurements/table",
    {"polars", "deltalake"},
    {
        "rows_accepted": "No row is in rejected_rows. If some are, it gives their share.",
        "nothing_assumed": "No file was read on an assumption, such as UTC for a site with no zone.",
    },
    rows=Rows("measurements", "collector"),
)
def _table(attempt: Attempt[CollectorStage]) -> Report:
    """Measurements in the model's form. Each reading is there once, from its latest delivery."""
    loaded = attempt.once(collector_run.load)
    problems = {"rows_accepted": loaded.rejections, "nothing_assumed": loaded.warnings}
    if loaded.unreadable or loaded.held:
        attempt.warn([*loaded.rejections, *loaded.warnings])
    collector_run.refuse_faults(attempt)
    metadata = {
        "files read": len(loaded.files_read),
        "rows read": loaded.rows_read,
        "rows in all deliveries": loaded.rows,
        "rejected rows": loaded.rejected,
        "read": first_few(loaded.files_read, _MOST_NAMED),
        "months changed": first_few(loaded.changed_months, _MOST_NAMED),
    }
    return Report(loaded.version, metadata, problems, reused=not loaded.files_read)


@_COLLECTOR_JOB.asset(
    "measurements/meters",
    {"polars", "deltalake"},
    {
        "providers_agree": "Measurements and meter records spell their provider the same way.",
        "parents_known": "Every parent is one known meter, and no meter is its own ancestor.",
    },
    rows=Rows("meters", "collector"),
)
def _meters(attempt: Attempt[CollectorStage]) -> Report:
    """Meter records: purpose, location, carrier, direction and parent."""
    loaded = attempt.once(collector_run.load)
    found = collector_run.meter_findings(attempt.settings)
    problems = {"providers_agree": found.loose_joins, "parents_known": found.wrong_parents}
    metadata = {
        "path": dg.MetadataValue.path(rows_folder(attempt.settings)),
        "meter records on the site": found.records,
        "meters that report": found.reporting,
    }
    return Report(found.version, metadata, problems, reused=not loaded.files_read)


@_USAGE_JOB.asset(
    "measurements/usage",
    {"polars", "deltalake"},
    {
        "no_overlaps": "Rows that cover the same time agree, and no energy is there under two events.",
        "registers_continue": "No register falls or leaps as if its meter was changed.",
        "no_silent_meters": "Every meter is still reporting. The newest month checks this.",
    },
    rows=Rows("usage_hourly", "strftime(period_start, '%Y-%m')", count_hours),
)
def _usage(attempt: Attempt[UsageStage]) -> Report:
    """Energy and other measures for each series and hour of one month, in UTC."""
    from hss_assets.measurements.usage.build import build_month

    built, reused = build_month(attempt.settings, attempt.partition, force="manual" in attempt.options)
    metadata = {"series": built.series, "coverage by day": dg.MetadataValue.md(f"`{built.profile}`")}
    problems = {
        "no_overlaps": built.overlaps,
        "registers_continue": list(built.leaps.values()),
        "no_silent_meters": attempt.observation.recipe["silent"],
    }
    return Report(built.digest, metadata, problems, reused)
