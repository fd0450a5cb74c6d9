"""The site flow's asset."""

import dagster as dg

from hss_assets.changes.attempt import Attempt
from hss_assets.changes.stage import fingerprint
from hss_assets.defs.stages import Report, StageAsset, stage_definitions
from hss_assets.flows import all_views
from hss_assets.settings import Settings
from hss_assets.site.linking import link_meters
from hss_assets.site.stage import SiteStage
from hss_assets.site.table import KINDS, store_links

_UPSTREAM = ("measurements/meters", "measurements/usage", "city/database", "bim/geopackage")


def build(settings: Settings) -> dg.Definitions:
    links = StageAsset(
        "site/meter_links",
        _meter_links,
        "Each meter's building and element, from its location, its supplemental values or its position.",
        {"duckdb", "deltalake"},
        deps=[dg.AssetDep(key.split("/"), partition_mapping=dg.AllPartitionMapping()) for key in _UPSTREAM],
        checks={"links_lead_somewhere": "Every building, element and position that a meter names is found."},
    )
    return stage_definitions(SiteStage, settings, [links], "Links meters to buildings and elements.")


def _meter_links(attempt: Attempt[SiteStage]) -> Report:
    linked = link_meters(all_views(attempt.settings))
    store_links(attempt.settings, linked.links)
    metadata = {
        "meters": linked.meters,
        "linked meters": len({(link.provider_id, link.meter_id) for link in linked.links}),
        **{
            f"{kind}s with meters": len({link.target_id for link in linked.links if link.kind == kind})
            for kind in KINDS
        },
        "dagster/row_count": len(linked.links),
    }
    return Report(fingerprint(linked.links), metadata, {"links_lead_somewhere": linked.dead_ends})
