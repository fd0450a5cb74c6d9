"""The publish flow's assets."""

import dagster as dg

from hss_assets.settings import Settings


def build(settings: Settings) -> dg.Definitions:
    return dg.Definitions()
