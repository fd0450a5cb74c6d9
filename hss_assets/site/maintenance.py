"""The site flow's one store."""

from hss_assets.operations.stores import Store

STORES = (Store.table("meter links", "derived/site/meter_links", 1),)
