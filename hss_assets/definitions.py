"""The one place where assets, sensors and resources are assembled."""

import gc

import dagster as dg

from hss_assets.defs import bim, city, housekeeping, measurements, ngsi, publish, site
from hss_assets.defs.sensors import build_sensors
from hss_assets.settings import Settings, load_settings


def build_definitions(settings: Settings) -> dg.Definitions:
    flows = dg.Definitions.merge(
        *(flow.build(settings) for flow in (bim, publish, city, measurements, ngsi, site))
    )
    return dg.Definitions.merge(
        flows,
        housekeeping.build(settings),
        dg.Definitions(sensors=build_sensors(settings, flows.jobs or ())),
        # A process for each asset costs seconds. Partitions run side by side instead.
        dg.Definitions(executor=dg.in_process_executor),
    )


@dg.definitions
def defs() -> dg.Definitions:
    definitions = build_definitions(load_settings())
    # What is loaded stays. Searching it for garbage, again and again and at exit, costs a run a second.
    gc.freeze()
    return definitions
