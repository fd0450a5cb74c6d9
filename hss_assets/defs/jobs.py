"""A stage as Dagster sees it: partitioned assets with checks, in one step of one job."""

import datetime as dt
import inspect
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import dagster as dg

from hss_assets.defs.materialize import LOOSE_FILES, carry_out
from hss_assets.defs.resources import SiteResource
from hss_assets.defs.specs import Job
from hss_assets.defs.tables import column_schema
from hss_assets.errors import HssError
from hss_assets.measurements.settings import MeasurementsSettings
from hss_assets.reconcile.asset_graph import GRAPH, STAGE_OF
from hss_assets.settings import load_settings

IO_MANAGER = "hss_io_manager"

_LATE_DAYS = 40
"""A little more than lies between two monthly exports."""
_LOOSE_FILES = "No file lies beside the partitions' folders, where it would not be read."


def define_job(job: Job, site: SiteResource) -> dg.Definitions:
    """One step holds the partition's lock and writes its receipt, whichever executor runs it."""
    name = job.stage.name

    def build(context: dg.AssetExecutionContext, config: Any, hss_site: SiteResource) -> Iterator[Any]:
        yield from carry_out(context, job, hss_site, config.model_dump(exclude_defaults=True))

    build.__annotations__["config"] = job.options
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dg.PreviewWarning)
        warnings.simplefilter("ignore", dg.BetaWarning)
        assets = dg.multi_asset(
            name=f"build_{name}",
            description=job.description,
            specs=[_spec(job, key, site) for key in GRAPH[name]],
            check_specs=list(_check_specs(job)),
            can_subset=True,
        )(build)
    # A process for the step costs seconds. Partitions run side by side instead.
    whole = dg.define_asset_job(
        name, [assets], description=job.description, executor_def=dg.in_process_executor
    )
    return dg.Definitions(assets=[assets], jobs=[whole])


def _spec(job: Job, key: str, site: SiteResource) -> dg.AssetSpec:
    asset = job.assets[key]
    source = dg.LocalFileCodeReference(
        file_path=inspect.getfile(asset.build), line_number=asset.build.__code__.co_firstlineno
    )
    metadata: dict[str, Any] = {
        "dagster/code_references": dg.CodeReferencesMetadataValue(code_references=[source])
    }
    if asset.rows:
        metadata |= {
            "dagster/table_name": asset.rows.view,
            "dagster/column_schema": column_schema(asset.rows),
        }
    return dg.AssetSpec(
        key.split("/"),
        description=inspect.getdoc(asset.build),
        kinds=asset.kinds,
        group_name=job.stage.flow,
        deps=[_dependency(job, source) for source in GRAPH[job.stage.name][key]],
        partitions_def=job.partitions,
        code_version=str(job.recipe),
        freshness_policy=_freshness(site) if asset.is_stream else None,
        metadata=metadata,
        # A withdrawn partition emits nothing.
        skippable=True,
    ).with_io_manager_key(IO_MANAGER)


def _dependency(job: Job, source: str) -> dg.AssetDep:
    """Where partitions do not pair up by name, the edge names none, and the reconciler knows which matter.

    If it named all, one changed group would leave every other archive "Unsynced" for good, and one failed
    group would stop them all in a backfill.
    """
    is_paired = STAGE_OF[source] in (job.stage.name, job.paired_with)
    mapping = dg.IdentityPartitionMapping() if is_paired else dg.SpecificPartitionsPartitionMapping([])
    return dg.AssetDep(source.split("/"), partition_mapping=mapping)


def _check_specs(job: Job) -> Iterator[dg.AssetCheckSpec]:
    for key, asset in job.assets.items():
        for name, text in asset.checks.items():
            yield dg.AssetCheckSpec(
                name, asset=key.split("/"), description=text, partitions_def=job.partitions
            )
        if asset.has_input_folder:
            yield dg.AssetCheckSpec(LOOSE_FILES, asset=key.split("/"), description=_LOOSE_FILES)


def _freshness(site: SiteResource) -> dg.FreshnessPolicy:
    config = MeasurementsSettings()
    # The sensors report a wrong setting, which they could not if it kept the definitions from loading.
    with suppress(HssError):
        config = load_settings(site.data).section(MeasurementsSettings)
    # Dagster takes no window under a minute.
    silent = dt.timedelta(hours=min(max(config.silent_after_hours, 1 / 60), 1e6))
    return dg.FreshnessPolicy.time_window(max(2 * silent, dt.timedelta(days=_LATE_DAYS)), silent)
