"""The assets of each flow."""

from hss_assets.defs.assets import bim, city, energy, measurements, ngsi, publish, site

JOBS = [job for flow in (bim, city, measurements, ngsi, publish, site, energy) for job in flow.JOBS]
