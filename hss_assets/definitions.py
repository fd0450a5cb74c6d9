"""The one place where assets, sensors and resources are assembled."""

import gc
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import dagster as dg

from hss_assets.defs import housekeeping
from hss_assets.defs.assets import JOBS
from hss_assets.defs.io_manager import site_io_manager
from hss_assets.defs.jobs import IO_MANAGER, define_job
from hss_assets.defs.resources import ConvertersResource, SiteResource, StoresResource
from hss_assets.defs.sensors import build_sensors
from hss_assets.errors import SettingsError
from hss_assets.runtime.deadlines import limit_dagsters_waits
from hss_assets.settings import Settings

__all__ = ["ConvertersResource", "HssComponent", "SiteResource", "StoresResource", "build_definitions"]

_PARTS = {"hss_stores": "stores", "hss_converters": "converters", "hss_s3": "s3"}


def build_definitions(
    data: Path | str | Settings | None = None, resources: Mapping[str, Any] | None = None
) -> dg.Definitions:
    """hss's definitions for a data folder: the given one, else `HSS_DATA`, else `./data`.

    `resources` replaces `hss_stores`, `hss_converters`, `hss_s3` or `hss_io_manager`.
    """
    given = dict(resources or {})
    if unknown := {key for key in given if key.startswith("hss_")} - {*_PARTS, IO_MANAGER}:
        raise SettingsError(
            f"{min(unknown)} cannot be replaced. These can: {', '.join(_PARTS)}, {IO_MANAGER}."
        )
    site = SiteResource.of(data, **{field: given[key] for key, field in _PARTS.items() if key in given})
    given = {key: getattr(site, field) for key, field in _PARTS.items()} | given
    flows = dg.Definitions.merge(*(define_job(job, site) for job in JOBS))
    return dg.Definitions.merge(
        flows,
        dg.Definitions(
            jobs=[housekeeping.job],
            schedules=[housekeeping.housekeeping_schedule],
            sensors=build_sensors(site, JOBS, flows.jobs or ()),
            resources={"hss_site": site, IO_MANAGER: site_io_manager, **given},
        ),
    )


class HssComponent(dg.Component, dg.Model, dg.Resolvable):
    """hss's assets, jobs and sensors for one data folder. A relative `data` starts at the project's root."""

    data: str

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        return build_definitions(context.project_root / Path(self.data).expanduser())


@dg.definitions
def defs() -> dg.Definitions:
    limit_dagsters_waits()
    # Here, where every asset is hss's, a backfill's runs need no second process either.
    definitions = dg.Definitions.merge(build_definitions(), dg.Definitions(executor=dg.in_process_executor))
    # What is loaded stays. Searching it for garbage, again and again and at exit, costs a run a second.
    gc.freeze()
    return definitions
