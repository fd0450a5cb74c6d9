"""The site flow's one store. It has no chore, and nothing to check."""

from hss_assets.operations.maintenance import Check, Chore
from hss_assets.operations.stores import Store
from hss_assets.settings import Settings
from hss_assets.storage.stores.s3_access import S3Connector

STORES = (Store.table("meter links", "derived/site/meter_links", 1),)


def chores(settings: Settings, s3: S3Connector, now: float) -> list[Chore]:
    return []


def checks(settings: Settings, s3: S3Connector) -> list[Check]:
    return []
