"""The energy flow's stores."""

from hss_assets.operations.stores import Store

STORES = (
    Store.table("yearly figures", "derived/energy/years", 1),
    Store.table("heat demand", "derived/energy/heat", 1),
)
