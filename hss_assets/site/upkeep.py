"""The site flow's one store. It has no chore, and nothing to check."""

from hss_assets.files.s3_access import S3Connector
from hss_assets.operations.stores import Store
from hss_assets.operations.upkeep import Check, Chore
from hss_assets.settings import Settings

STORES = (Store.table("meter links", "derived/site/meter_links", 1),)


def chores(settings: Settings, s3: S3Connector, now: float) -> list[Chore]:
    return []


def checks(settings: Settings, s3: S3Connector) -> list[Check]:
    return []
