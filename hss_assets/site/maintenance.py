"""The site flow's stores."""

from hss_assets.operations.stores import Store

STORES = (
    Store.table("meter links", "derived/site/meter_links", 1),
    Store.table("the site's buildings", "derived/site/buildings", 1),
)
