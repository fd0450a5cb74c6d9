"""A small site with two of the demo's parts, and meters of the test's own."""

from pyproj import Transformer

from hss_assets.demo import city
from hss_assets_tests.bim.ifc_files import box_model

WALL = "1a00000000000000000000"
_TO_LONLAT = Transformer.from_crs(25832, 4326, always_xy=True)


def lonlat(easting, northing):
    return _TO_LONLAT.transform(easting, northing)


def build_things(site):
    """The demo's block of houses, and the group "hall" with the element `WALL`."""
    city.write(site.data)
    site.write("inbox/hall/hall.ifc", box_model(seed="a"))
    assert not any(site.sync("bim", "city").values())


def readings(*rows):
    """Each row is a meter, the start of an hour, its kWh and perhaps its own location."""
    lines = [f"p,{meter},e,{start}:00Z,3600000,{kwh},{''.join(place)}" for meter, start, kwh, *place in rows]
    return "\n".join(["providerId,meterId,eventId,startAt,duration,measurement.kwh,location", *lines])
