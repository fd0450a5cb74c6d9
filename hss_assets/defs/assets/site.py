"""The site flow's asset."""

from hss_assets.defs.specs import Job, Report, Rows
from hss_assets.flows import all_views
from hss_assets.reconcile.attempt import Attempt
from hss_assets.reconcile.stage import fingerprint
from hss_assets.site.linking import link_meters
from hss_assets.site.stage import RECIPE, SiteStage
from hss_assets.site.table import KINDS, store_links

_SITE_JOB = Job(SiteStage, "Links meters to buildings and elements.", RECIPE)
JOBS = [_SITE_JOB]


@_SITE_JOB.asset(
    "site/meter_links",
    {"duckdb", "deltalake"},
    {"links_lead_somewhere": "Every building, element and position that a meter names is found."},
    rows=Rows("meter_links", None),
)
def _meter_links(attempt: Attempt[SiteStage]) -> Report:
    """Each meter's building and element, from its location, its supplemental values or its position."""
    linked = link_meters(all_views(attempt.settings))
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
