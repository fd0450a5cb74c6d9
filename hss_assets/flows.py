"""The flows, with their settings, stages and SQL views."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any

from hss_assets.bim import flow as bim
from hss_assets.bim.formats import is_photo, matters
from hss_assets.city import flow as city
from hss_assets.errors import HssError, SettingsError
from hss_assets.measurements import flow as measurements
from hss_assets.measurements.sources import files as collector_files
from hss_assets.ngsi import flow as ngsi
from hss_assets.operations import server_settings as server
from hss_assets.operations import settings as operations
from hss_assets.operations import viewer_settings as viewer
from hss_assets.publish import flow as publish
from hss_assets.reconcile.graph import GRAPH, stages_feeding, stages_upstream
from hss_assets.reconcile.listing import list_names
from hss_assets.reconcile.stage import Stage
from hss_assets.settings import Section, Settings
from hss_assets.site import flow as site
from hss_assets.storage.cluster import settings as cluster
from hss_assets.storage.names import printable
from hss_assets.storage.stores.s3_access import S3Settings
from hss_assets.storage.tables.views import View

if TYPE_CHECKING:
    from hss_assets.operations.stores import Store

log = logging.getLogger(__name__)

_FLOWS: tuple[Any, ...] = (bim, city, publish, ngsi, measurements, site)

SECTIONS: tuple[type[Section], ...] = tuple(
    s for module in (*_FLOWS, server, viewer, operations, cluster) for s in module.SECTIONS
)
_STAGES = {stage.name: stage for flow in _FLOWS for stage in flow.STAGES}
STAGES: tuple[type[Stage], ...] = tuple(_STAGES[name] for name in GRAPH)
site.SiteStage.awaits = tuple(
    stage for stage in STAGES if stage.name in stages_upstream("site") and stage.flow in ("bim", "city")
)


def refuse_unknown_settings(settings: Settings) -> None:
    """For a command's start. A table that no flow knows, or a mistyped variable, is an error."""
    from hss_assets.operations.variables import find_strays

    settings.refuse_unknown_tables(SECTIONS)
    strays = find_strays(settings, SECTIONS)
    if mistyped := [stray.message for stray in strays if stray.kind == "mistyped"]:
        raise SettingsError(" ".join(mistyped))
    for stray in strays:
        if stray.kind == "undeclared":
            log.warning("%s", stray.message)


def open_maintenance() -> list[Any]:
    """Each flow's `maintenance.py`. They are loaded here, since few commands need them."""
    return [import_module(f"{flow.__package__}.maintenance") for flow in _FLOWS]


def all_stores() -> list["Store"]:
    from hss_assets.operations.own_stores import STORES

    return [*STORES, *(store for maintenance in open_maintenance() for store in maintenance.STORES)]


def open_stages(settings: Settings) -> list[Stage]:
    return [stage(settings, connect_s3) for stage in STAGES]


def followers_of(stage: Stage) -> list[Stage]:
    return [other(stage.settings, stage.s3) for other in STAGES if stage.name in stages_feeding(other.name)]


def all_views(settings: Settings) -> Iterator[View]:
    for flow in _FLOWS:
        yield from flow.views(settings)


def views_of(stage: Stage) -> list[View]:
    """Those of its own flow."""
    return [view for flow in _FLOWS if type(stage) in flow.STAGES for view in flow.views(stage.settings)]


def loose_files(settings: Settings, flow: str) -> list[str]:
    """A file beside the groups or the collectors is in no partition, so nothing else would speak of it."""
    mend = "and is not read. Move it into a folder there."
    # The survey reports a folder that cannot be read.
    with suppress(HssError):
        if flow == "bim":
            inbox = bim.BimStage(settings, connect_s3).input_folder()
            names = [
                name for name in list_names(inbox, folders=False) if matters(name) and not is_photo(name)
            ]
            return [printable(f"{inbox / name} is in no group, {mend}") for name in names]
        if flow == "measurements":
            return [
                printable(f"{file} is in no collector, {mend}")
                for file in collector_files.loose_files(settings)
            ]
    return []


def connect_s3(config: S3Settings) -> Any:
    # Imported here, so that only those who use a bucket wait for Dagster to load.
    from hss_assets.runtime.s3 import s3_client

    return s3_client(config)
