"""The stores that belong to no flow."""

from hss_assets.operations import housekeeping, webhook
from hss_assets.operations.stores import Store
from hss_assets.reconcile import ledger
from hss_assets.storage.cluster import database

STORES = (
    Store("receipts", "derived/changes/*/*/[!.]*.json", ledger.FORMAT),
    Store("withdrawals", "kept/withdrawn/*/[!.]*.json", ledger.FORMAT),
    Store("accepted changes", "kept/accepted/*/[!.]*.json", ledger.FORMAT),
    Store("the cluster's mark", database.MARK, database.FORMAT),
    Store("the last housekeeping", housekeeping.RECORD, housekeeping.FORMAT),
    Store("the webhook's memory", "derived/alerts/[!.]*.json", webhook.FORMAT),
)
