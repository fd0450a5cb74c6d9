"""A block of houses east of the site's own buildings, as two CityGML tiles of a surveying office."""

import json
from dataclasses import dataclass
from pathlib import Path

from hss_assets.city.features.inputs import DEMO, DEMO_DATASET

DATASET = "lod2/germany/demo-block"
ORIGIN = (513085.0, 5402990.0, 250.0)

Point = tuple[float, float, float]
Faces = list[tuple[str, list[Point]]]

_RESIDENTIAL, _GARAGE, _SHOP_AND_FLATS = "31001_1000", "31001_2463", "31001_1123"
_ATTRIBUTION = {
    "schema_version": 1,
    "dataset_id": DEMO_DATASET,
    "provider": "The hss project",
    "dataset": "A made-up block of houses",
    "licence": "CC0-1.0",
    "licence_url": "https://creativecommons.org/publicdomain/zero/1.0/",
    "credit": "Demo block by the hss project",
    "changes": "Imported, measured and tiled by hss",
}
_NAMESPACES = {
    "core": "http://www.opengis.net/citygml/2.0",
    "bldg": "http://www.opengis.net/citygml/building/2.0",
    "gml": "http://www.opengis.net/gml",
    "xAL": "urn:oasis:names:tc:ciq:xsdschema:xAL:2.0",
    "xlink": "http://www.w3.org/1999/xlink",
}


@dataclass(frozen=True)
class Volume:
    """In metres from the block's south-west corner. A roof with no `rise` is flat."""

    x: float
    y: float
    width: float
    depth: float
    eave: float
    rise: float = 0
    hip: float = 0
    """How far each end of the ridge is set back; 0 gives gables."""
    is_ridge_north: bool = False

    @property
    def roof_type(self) -> int:
        return 1000 if not self.rise else 3200 if self.hip else 3100

    def faces(self) -> Faces:
        """Each anticlockwise from outside."""
        length, span = (self.depth, self.width) if self.is_ridge_north else (self.width, self.depth)
        plan = [(0, 0), (length, 0), (length, span), (0, span)]
        a, b, c, d = (self._point(u, v, 0) for u, v in plan)
        e, f, g, h = (self._point(u, v, self.eave) for u, v in plan)
        near, far = (self._point(u, span / 2, self.eave + self.rise) for u in (self.hip, length - self.hip))
        is_gabled = bool(self.rise) and not self.hip
        walls = [
            [a, b, f, e],
            [b, c, g, *[far] * is_gabled, f],
            [c, d, h, g],
            [d, a, e, *[near] * is_gabled, h],
        ]
        roofs = [[e, f, far, near], [g, h, near, far]] if self.rise else [[e, f, g, h]]
        roofs += [[f, g, far], [h, e, near]] if self.hip else []
        return [("Ground", [a, d, c, b]), *(("Wall", w) for w in walls), *(("Roof", r) for r in roofs)]

    def _point(self, along: float, across: float, up: float) -> Point:
        east, north = (self.width - across, along) if self.is_ridge_north else (along, across)
        return ORIGIN[0] + self.x + east, ORIGIN[1] + self.y + north, ORIGIN[2] + up


@dataclass(frozen=True)
class House:
    volumes: tuple[Volume, ...]
    year: int
    address: tuple[str, int] | None = None
    function: str = _RESIDENTIAL


def _south_side() -> list[House]:
    """A terrace of the 1920s with a shop on the corner; every other house has a kitchen wing behind."""
    houses = [House((Volume(0, 0, 12, 12, 9.6, 4, hip=4.5),), 1912, ("Lindenstraße", 1), _SHOP_AND_FLATS)]
    for index in range(7):
        x = 12 + 6.5 * index
        main = Volume(x, 0, 6.5, 10, 6.2 if index < 4 else 5.8, 4.2)
        wing = (Volume(x + 0.5, 10, 4, 4, 3),) if index % 2 else ()
        houses.append(House((main, *wing), 1926, ("Lindenstraße", 3 + 2 * index)))
    return houses


def _north_side() -> list[House]:
    """Gables to the street, a pair of semi-detached houses, garages and a small block of flats."""
    return [
        House((Volume(0, 36, 8.5, 11, 4.4, 4.6, is_ridge_north=True),), 1955, ("Gartenweg", 2)),
        House((Volume(8.5, 40, 3.2, 6, 2.6),), 1968, function=_GARAGE),
        House((Volume(15, 36, 8.5, 11, 4.4, 4.6, is_ridge_north=True),), 1957, ("Gartenweg", 4)),
        House((Volume(28, 37, 7, 10, 5.7, 3.4),), 1984, ("Gartenweg", 6)),
        House((Volume(35, 37, 7, 10, 5.7, 3.4),), 1984, ("Gartenweg", 8)),
        House((Volume(46.5, 23, 11, 24, 11.8),), 1972, ("Gartenweg", 10)),
        *(House((Volume(30 + 3 * index, 23, 3, 6, 2.5),), 1972, function=_GARAGE) for index in range(3)),
    ]


def write(data_dir: Path) -> None:
    folder = data_dir / DATASET
    (folder / "gml").mkdir(parents=True, exist_ok=True)
    (folder / "attribution.json").write_text(json.dumps(_ATTRIBUTION, indent=2) + "\n", encoding="utf-8")
    for tile, houses in (("south", _south_side()), ("north", _north_side())):
        (folder / "gml" / f"{tile}.gml").write_text(_document(tile, houses), encoding="utf-8")


def _document(tile: str, houses: list[House]) -> str:
    points = [p for house in houses for volume in house.volumes for _, ring in volume.faces() for p in ring]
    low, high = (" ".join(f"{end(axis):.2f}" for axis in zip(*points, strict=True)) for end in (min, max))
    namespaces = " ".join(f'xmlns:{prefix}="{name}"' for prefix, name in _NAMESPACES.items())
    lines = [
        '<?xml version="1.0" encoding="UTF-8"?>',
        f"<core:CityModel {namespaces}>",
        '<gml:boundedBy><gml:Envelope srsName="urn:adv:crs:ETRS89_UTM32*DE_DHHN2016_NH" srsDimension="3">',
        f"<gml:lowerCorner>{low}</gml:lowerCorner><gml:upperCorner>{high}</gml:upperCorner>",
        "</gml:Envelope></gml:boundedBy>",
        *(line for n, house in enumerate(houses, 1) for line in _building(f"{DEMO}_{tile}_{n:02}", house)),
        "</core:CityModel>\n",
    ]
    return "\n".join(lines)


def _building(name: str, house: House) -> list[str]:
    lines = [
        f'<core:cityObjectMember><bldg:Building gml:id="{name}">',
        _nest("bldg:function", house.function) + _nest("bldg:yearOfConstruction", house.year),
    ]
    if len(house.volumes) == 1:
        lines += _volume(name, house.volumes[0])
    else:
        for number, volume in enumerate(house.volumes, 1):
            part = f"{name}_part{number}"
            lines += [
                f'<bldg:consistsOfBuildingPart><bldg:BuildingPart gml:id="{part}">',
                *_volume(part, volume),
            ]
            lines.append("</bldg:BuildingPart></bldg:consistsOfBuildingPart>")
    if house.address:
        street = _nest("xAL:ThoroughfareNumber", house.address[1]) + _nest(
            "xAL:ThoroughfareName", house.address[0]
        )
        town = _nest("xAL:LocalityName", "Musterstadt") + _nest("xAL:Thoroughfare", street)
        lines.append(_nest("bldg:address core:Address core:xalAddress xAL:AddressDetails xAL:Locality", town))
    return [*lines, "</bldg:Building></core:cityObjectMember>"]


def _volume(name: str, volume: Volume) -> list[str]:
    faces = volume.faces()
    members = "".join(f'<gml:surfaceMember xlink:href="#{name}_{index}"/>' for index in range(len(faces)))
    lines = [
        _nest("bldg:roofType", volume.roof_type),
        f'<bldg:measuredHeight uom="m">{volume.eave + volume.rise:.2f}</bldg:measuredHeight>',
        _nest("bldg:storeysAboveGround", max(1, int(volume.eave / 2.8))),
        _nest("bldg:lod2Solid gml:Solid gml:exterior gml:CompositeSurface", members),
    ]
    for index, (kind, ring) in enumerate(faces):
        numbers = " ".join(f"{value:.2f}" for point in [*ring, ring[0]] for value in point)
        outline = _nest("gml:exterior gml:LinearRing gml:posList", numbers)
        polygon = f'<gml:Polygon gml:id="{name}_{index}">{outline}</gml:Polygon>'
        tags = f"bldg:boundedBy bldg:{kind}Surface bldg:lod2MultiSurface gml:MultiSurface gml:surfaceMember"
        lines.append(_nest(tags, polygon))
    return lines


def _nest(tags: str, content: object) -> str:
    names = tags.split()
    return "".join([*(f"<{name}>" for name in names), str(content), *(f"</{name}>" for name in names[::-1])])
