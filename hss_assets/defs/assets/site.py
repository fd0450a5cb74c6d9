"""The site flow's assets."""

from dataclasses import asdict

from hss_assets.defs.specs import Job, Report, Rows
from hss_assets.flows import all_views
from hss_assets.reconcile.attempt import Attempt
from hss_assets.reconcile.stage import fingerprint
from hss_assets.site.linking import Linked, link_meters
from hss_assets.site.stage import RECIPE, SiteStage
from hss_assets.site.table import KINDS, store_links
from hss_assets.site_buildings import store_buildings

_SITE_JOB = Job(SiteStage, "Links meters to buildings and elements.", RECIPE)
JOBS = [_SITE_JOB]


def _link(attempt: Attempt[SiteStage]) -> Linked:
    from hss_assets.measurements.estate.buildings import read_buildings
    from hss_assets.measurements.estate.shares import read_shares

    settings = attempt.settings
    return link_meters(
        all_views(settings), read_buildings(settings).to_dicts(), read_shares(settings).to_dicts()
    )


@_SITE_JOB.asset(
    "site/meter_links",
    {"duckdb", "deltalake"},
    {"links_lead_somewhere": "Every building, element and position that a meter names is found."},
    rows=Rows("meter_links", None),
)
def _meter_links(attempt: Attempt[SiteStage]) -> Report:
    """Each meter's building and element, from its location, its supplemental values or its position."""
    linked = attempt.once(_link)
    store_links(attempt.settings, linked.links)
    metadata = {
        "meters": linked.meters,
        "linked meters": len({(link.provider_id, link.meter_id) for link in linked.links}),
        **{
            f"{kind}s with meters": len({link.target_id for link in linked.links if link.kind == kind})
            for kind in KINDS
        },
    }
    return Report(fingerprint(linked.links), metadata, {"links_lead_somewhere": linked.dead_ends})


@_SITE_JOB.asset(
    "site/buildings",
    {"duckdb", "deltalake"},
    {"lists_lead_somewhere": "The meters and models that buildings.csv and shares.csv name are found."},
    rows=Rows("site_buildings", None),
)
def _buildings(attempt: Attempt[SiteStage]) -> Report:
    """The buildings that are listed or metered, each with its floor area and its shares of meters."""
    linked = attempt.once(_link)
    rows = list(map(asdict, linked.buildings))
    store_buildings(attempt.settings, rows)
    metadata = {
        "listed": sum(building.is_listed for building in linked.buildings),
        "with a floor area": sum(bool(building.floor_area_m2) for building in linked.buildings),
    }
    return Report(fingerprint(rows), metadata, {"lists_lead_somewhere": linked.faults})
