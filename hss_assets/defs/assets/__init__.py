"""The assets of each flow."""

from hss_assets.defs.assets import bim, city, city_features, measurements, ngsi, publish, site

JOBS = [job for flow in (bim, city, city_features, measurements, ngsi, publish, site) for job in flow.JOBS]
