"""The flows in the order that they feed each other, with their settings, stages and SQL views."""

import logging
from collections.abc import Iterator
from importlib import import_module
from typing import TYPE_CHECKING, Any

from hss_assets.bim import flow as bim
from hss_assets.changes.stage import Stage
from hss_assets.city import flow as city
from hss_assets.cluster import settings as cluster
from hss_assets.errors import SettingsError
from hss_assets.files.s3_access import S3Settings
from hss_assets.lake.views import View
from hss_assets.measurements import flow as measurements
from hss_assets.ngsi import flow as ngsi
from hss_assets.operations import settings as operations
from hss_assets.publish import flow as publish
from hss_assets.server import settings as server
from hss_assets.server import viewer_settings as viewer
from hss_assets.settings import Section, Settings
from hss_assets.site import flow as site

if TYPE_CHECKING:
    from hss_assets.operations.stores import Store

log = logging.getLogger(__name__)

_FLOWS: tuple[Any, ...] = (bim, city, publish, ngsi, measurements, site)

SECTIONS: tuple[type[Section], ...] = tuple(
    s for module in (*_FLOWS, server, viewer, operations, cluster) for s in module.SECTIONS
)
STAGES: tuple[type[Stage], ...] = tuple(stage for flow in _FLOWS for stage in flow.STAGES)
site.SiteStage.awaits = (bim.BimStage, city.DatasetStage, city.DatabaseStage)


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


def open_upkeeps() -> list[Any]:
    """Each flow's `upkeep.py`. They are loaded here, since few commands need them."""
    return [import_module(f"{flow.__package__}.upkeep") for flow in _FLOWS]


def all_stores() -> list["Store"]:
    from hss_assets.operations.own_stores import STORES

    return [*STORES, *(store for upkeep in open_upkeeps() for store in upkeep.STORES)]


def open_stages(settings: Settings) -> list[Stage]:
    return [stage(settings, connect_s3) for stage in STAGES]


def followers_of(stage: Stage) -> list[Stage]:
    return [other(stage.settings, connect_s3) for other in STAGES if stage.name in other.follows]


def all_views(settings: Settings) -> Iterator[View]:
    for flow in _FLOWS:
        yield from flow.views(settings)


def connect_s3(config: S3Settings) -> Any:
    # Imported here, so that only those who use a bucket wait for Dagster to load.
    from hss_assets.defs.s3 import s3_client

    return s3_client(config)
