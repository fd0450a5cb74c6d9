"""The assets of each flow."""

from hss_assets.defs.assets import bim, city, measurements, ngsi, publish, site

JOBS = [job for flow in (bim, city, measurements, ngsi, publish, site) for job in flow.JOBS]
