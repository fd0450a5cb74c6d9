"""A small site with two of the demo's parts, and meters of the test's own."""

import json

from pyproj import Transformer

from hss_assets.demo import city
from hss_assets_tests.bim.ifc_files import Ifc, box_model

WALL = "1a00000000000000000000"
_TO_LONLAT = Transformer.from_crs(25832, 4326, always_xy=True)


def lonlat(easting, northing):
    return _TO_LONLAT.transform(easting, northing)


def build_things(site):
    """The demo's block of houses, two more, the group "hall" with the element `WALL`, and "Boiler House"."""
    city.write(site.data)
    site.write(f"{city.DATASET}/cityjson/more.city.json", _cloister_and_namesake())
    ifc = Ifc(seed="c")
    ifc.map_conversion("EPSG:25832", 513020, 5403000, 250)
    ifc.element([ifc.box((10, 10, 0.3))], "Slab")
    site.write("inbox/Boiler House/floor.ifc", ifc.text())
    site.write("inbox/hall/hall.ifc", box_model(seed="a"))
    assert not any(site.sync("bim", "city").values())


def _cloister_and_namesake():
    """The cloister is 30 m square from (513200, 5403000), around a courtyard 10 m square."""
    squares = [(0, 30), (10, 20), (40, 50)]
    corners = [(x, y) for a, b in squares for x, y in ((a, a), (b, a), (b, b), (a, b))]
    vertices = [[x, y, z] for z in (0, 6) for x, y in corners]

    def building(*rings):
        roof = [[corner + len(corners) for corner in ring] for ring in rings]
        walls = [
            [[r[i - 1], r[i], r[i] + len(corners), r[i - 1] + len(corners)]] for r in rings for i in range(4)
        ]
        shell = [[ring[::-1] for ring in rings], roof, *walls]
        return {"type": "Building", "geometry": [{"type": "Solid", "lod": "2", "boundaries": [shell]}]}

    return json.dumps(
        {
            "type": "CityJSON",
            "version": "2.0",
            "metadata": {"referenceSystem": "https://www.opengis.net/def/crs/EPSG/0/25832"},
            "transform": {"scale": [1, 1, 1], "translate": [513200, 5403000, 250]},
            "CityObjects": {
                "cloister": building([0, 1, 2, 3], [7, 6, 5, 4]),
                "Cloister": building([8, 9, 10, 11]),
            },
            "vertices": vertices,
        }
    )


def readings(*rows):
    """Each row is a meter, the start of an hour, its kWh and perhaps its own location."""
    lines = [f"p,{meter},e,{start}:00Z,3600000,{kwh},{''.join(place)}" for meter, start, kwh, *place in rows]
    return "\n".join(["providerId,meterId,eventId,startAt,duration,measurement.kwh,location", *lines])
