"""The flows in the order that they feed each other, with their settings, stages and SQL views."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hss_assets.bim import flow as bim
from hss_assets.changes.stage import Stage
from hss_assets.city import flow as city
from hss_assets.files.s3_access import S3Settings
from hss_assets.lake.views import View
from hss_assets.measurements import flow as measurements
from hss_assets.ngsi import flow as ngsi
from hss_assets.publish import flow as publish
from hss_assets.server import settings as server
from hss_assets.server import viewer_settings as viewer
from hss_assets.settings import Section, Settings, load_settings
from hss_assets.site import flow as site

_FLOWS: tuple[Any, ...] = (bim, city, publish, ngsi, measurements, site)

SECTIONS: tuple[type[Section], ...] = tuple(
    s for module in (*_FLOWS, server, viewer) for s in module.SECTIONS
)
STAGES: tuple[type[Stage], ...] = tuple(stage for flow in _FLOWS for stage in flow.STAGES)


def open_settings(data: Path | str | None = None) -> Settings:
    """A data folder's settings, refused if `hss.toml` has a table that no flow knows."""
    settings = load_settings(data)
    settings.refuse_unknown_tables(SECTIONS)
    return settings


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
