"""The flows, with their settings, stages and SQL views."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from itertools import chain
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from hss_assets.bim.formats import IDS, is_photo, matters, suffix_of
from hss_assets.bim.plant.settings import ConverterSettings
from hss_assets.bim.settings import BimSettings
from hss_assets.bim.stage import BimStage
from hss_assets.city.database.stages import DatabaseStage, DatasetStage
from hss_assets.city.features.inputs import tabula_countries, tabula_file
from hss_assets.city.features.stages import FeaturesStage
from hss_assets.city.links.stages import LinksStage
from hss_assets.city.outputs.stages import ArchiveStage, PostgisStage
from hss_assets.city.settings import CitySettings
from hss_assets.energy.stages import HeatStage, ReportStage, YearStage
from hss_assets.errors import HssError, SettingsError
from hss_assets.geo.settings import GeoSettings
from hss_assets.measurements import for_energy
from hss_assets.measurements.settings import MeasurementsSettings
from hss_assets.measurements.sources import files as collector_files
from hss_assets.measurements.stages import CollectorStage, UsageStage
from hss_assets.ngsi.settings import NgsiSettings
from hss_assets.ngsi.stages import HistoryStage, SinkStage
from hss_assets.operations.housekeeping import COMMON_STORES
from hss_assets.operations.settings import AlertSettings, RetentionSettings, ServerSettings, ViewerSettings
from hss_assets.operations.stores import Store
from hss_assets.operations.variables import find_strays
from hss_assets.publish.settings import PublishSettings
from hss_assets.publish.stages import ClearingStage, PublishStage
from hss_assets.reconcile.asset_graph import GRAPH, stages_feeding, stages_upstream
from hss_assets.reconcile.stage import Stage
from hss_assets.reconcile.survey import survey
from hss_assets.settings import Section, Settings
from hss_assets.site.stage import SiteStage
from hss_assets.storage.cluster.settings import ClusterSettings
from hss_assets.storage.names import printable
from hss_assets.storage.stores.access import S3Settings
from hss_assets.storage.tables.views import View
from hss_assets.tiles.settings import TilesSettings
from hss_assets.wording import first_few

if TYPE_CHECKING:
    from hss_assets.energy.report.annual import Annual

log = logging.getLogger(__name__)

SECTIONS: tuple[type[Section], ...] = (
    *(BimSettings, ConverterSettings, GeoSettings, TilesSettings, CitySettings, PublishSettings),
    *(NgsiSettings, MeasurementsSettings, ServerSettings, ViewerSettings),
    *(RetentionSettings, AlertSettings, ClusterSettings),
)
_STAGES: tuple[type[Stage], ...] = (
    *(BimStage, DatasetStage, DatabaseStage, FeaturesStage, LinksStage, ArchiveStage, PostgisStage),
    *(PublishStage, ClearingStage, HistoryStage, SinkStage, CollectorStage, UsageStage, SiteStage),
    *(YearStage, HeatStage, ReportStage),
)
STAGES = tuple(stage for name in GRAPH for stage in _STAGES if stage.name == name)
SiteStage.awaits = tuple(
    stage for stage in STAGES if stage.name in stages_upstream("site") and stage.flow in ("bim", "city")
)
SiteStage.users_tables = for_energy.building_tables
SiteStage.meters_version = for_energy.meters_version
YearStage.measurements = for_energy
HeatStage.countries, HeatStage.table_of = tabula_countries, tabula_file
_VIEWS = {
    "bim": ["bim.element_table:views"],
    "city": ["city.database.views:city_views", "city.features.views:feature_views"],
    "ngsi": ["ngsi.history.table:views"],
    "measurements": ["measurements.views:build_views"],
    "site": ["site.table:views"],
    "energy": ["energy.tables:views"],
}
"""By name, since they load Arrow and most commands need none."""


def refuse_unknown_settings(settings: Settings) -> None:
    """For a command's start. A table that no flow knows, or a mistyped variable, is an error."""
    settings.refuse_unknown_tables(SECTIONS)
    strays = find_strays(settings, SECTIONS)
    if mistyped := [stray.message for stray in strays if stray.kind == "mistyped"]:
        raise SettingsError(" ".join(mistyped))
    for stray in strays:
        if stray.kind == "undeclared":
            log.warning("%s", stray.message)


def maintenance(part: str) -> dict[str, Any]:
    """The `STORES`, `chores` or `checks` of each flow that has any. Few commands need to load them."""
    modules = {stage.flow: import_module(f"hss_assets.{stage.flow}.maintenance") for stage in STAGES}
    return {flow: getattr(module, part) for flow, module in modules.items() if hasattr(module, part)}


def all_stores() -> list[Store]:
    return [*COMMON_STORES, *chain.from_iterable(maintenance("STORES").values())]


def open_stages(settings: Settings) -> list[Stage]:
    return [stage(settings, connect_s3) for stage in STAGES]


def followers_of(stage: Stage) -> list[Stage]:
    return [other(stage.settings, stage.s3) for other in STAGES if stage.name in stages_feeding(other.name)]


def all_views(settings: Settings, *flows: str) -> list[View]:
    names = [name for owner, own in _VIEWS.items() if owner in flows or not flows for name in own]
    return [view for name in names for view in resolve_name(f"hss_assets.{name}")(settings)]


def annual_report(settings: Settings, year: int, lacks: Sequence[str] = ()) -> "Annual":
    """From the stored figures, with what the measurements flow could not read."""
    from hss_assets.energy.report.annual import read_annual
    from hss_assets.measurements.usage.carbon_total import unread

    lacks = [*lacks, *(f"The figures lack {lack}." for lack in unread(settings))]
    views = [*all_views(settings, "energy"), *all_views(settings, "site")]
    return read_annual(views, year, settings.section(ViewerSettings).title, lacks)


def late_figures(settings: Settings, year: int) -> list[str]:
    """A sentence, if a year's figures are not yet made from the inputs as they are now."""
    late = [
        f"{stage.name} {status.partition or ''}".strip()
        for kind in (CollectorStage, UsageStage, SiteStage, YearStage)
        for stage in [kind(settings, connect_s3)]
        for status in survey(stage)
        # A collector that fails is named among what could not be read.
        if status.state in ("waiting", "running") or (status.error and kind is not CollectorStage)
        if kind in (CollectorStage, SiteStage)
        or (status.partition or str(year))[:4] in (str(year - 1), str(year))
    ]
    return [
        f"The figures lack the latest changes to {first_few(late)} (run hss sync, or see hss status)."
    ] * bool(late)


def loose_files(settings: Settings, flow: str) -> list[str]:
    """A file beside the groups or the collectors is in no partition, so nothing else would speak of it."""
    mend = "and is not read. Move it into a folder there."
    # The survey reports a folder that cannot be read.
    with suppress(HssError):
        if flow == "bim":
            inbox = BimStage(settings, connect_s3).inbox
            return [
                printable(f"{inbox.address(name)} is in no group, {mend}")
                for name in inbox.loose_files()
                if matters(name) and not is_photo(name) and suffix_of(name) != IDS
            ]
        if flow == "measurements":
            return [
                printable(f"{file} is in no collector, {mend}")
                for file in collector_files.loose_files(settings)
            ]
    return []


def connect_s3(config: S3Settings) -> Any:
    # Imported here, so that only those who use a bucket wait for boto3 to load.
    from hss_assets.storage.stores.s3_client import s3_client

    return s3_client(config, {})
