"""The demo's building models: an office, and a pump station whose plant is a file of its own."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hss_assets.demo.ifc import Building, Material, Point
from hss_assets.demo.office_interior import furnish

RENDER = Material("Lime render", (0.90, 0.87, 0.80))
BRICK = Material("Brick", (0.62, 0.33, 0.25))
CONCRETE = Material("Concrete", (0.66, 0.66, 0.64))
FRAME = Material("Aluminium", (0.20, 0.22, 0.25))
GLASS = Material("Glass", (0.55, 0.75, 0.85), 0.6)
SEDUM = Material("Sedum roof", (0.47, 0.56, 0.36))
SOLAR = Material("Solar cells", (0.10, 0.15, 0.32))
ZINC = Material("Zinc", (0.40, 0.44, 0.48))
STEEL = Material("Stainless steel", (0.76, 0.78, 0.80))
PUMP = Material("Cast iron", (0.10, 0.35, 0.70))
VALVE = Material("Painted steel", (0.80, 0.15, 0.12))

_WALL = 0.3
_PUMP_STATION = (513042.0, 5403000.0, 250.0)

_Opening = tuple[str, float, float, float, float]
"""The class of what fills it, its distance along the wall, its sill, width and height."""


def write(data: Path) -> None:
    office().write(data / "inbox" / "office" / "office.ifc")
    pump_house().write(data / "inbox" / "pump-station" / "building.ifc")
    pump_plant().write(data / "inbox" / "pump-station" / "plant.ifc")


def office() -> Building:
    building = Building("Office", (512996.0, 5403000.0, 250.0))
    length, depth, height = 30.0, 14.0, 3.5
    fillings: dict[_Opening, Any] = {}
    floor = building.shape(building.box((0, 0, 0), (length, depth, 0.3), CONCRETE))
    column = building.shape(building.cylinder((0, 0, 0.3), (0, 0, height), 0.2, CONCRETE))
    storeys = ["Ground floor", "First floor", "Second floor"]
    for level, name in enumerate(storeys):
        building.storey(name, level * height)
        slab = {"Pset_SlabCommon": {"LoadBearing": True, "FireRating": "REI 90"}}
        building.add("IfcSlab", f"{name} slab", floor, material=CONCRETE, properties=slab)
        long: list[_Opening] = [("IfcWindow", 1.2 + 3.6 * bay, 1.1, 2.4, 1.8) for bay in range(8)]
        short: list[_Opening] = [("IfcWindow", 1.9 + 3.6 * bay, 1.1, 2.4, 1.8) for bay in range(3)]
        entrance: list[_Opening] = [*long[:3], ("IfcDoor", 12.0, 0.3, 6.0, 2.6), *long[5:]]
        sides = [long if level else entrance, short, long, short]
        _walls(building, name, (length, depth, height), RENDER if level else BRICK, sides, fillings)
        for index in range(4):
            building.add(
                "IfcColumn", f"{name} column {index + 1}", column, (6 * index + 6, 7, 0), material=CONCRETE
            )
        if not level:
            canopy = building.shape(building.box((11.4, -2.2, 3.0), (7.2, 2.2, 0.15), FRAME))
            building.add("IfcSlab", "Entrance canopy", canopy, material=FRAME)

    building.storey("Roof", 3 * height)
    roof = building.shape(
        building.box((0, 0, 0), (length, depth, 0.3), CONCRETE),
        building.box((_WALL, _WALL, 0.3), (length - 0.6, depth - 0.6, 0.1), SEDUM),
    )
    building.add(
        "IfcRoof",
        "Green roof",
        roof,
        material=SEDUM,
        properties={"Pset_RoofCommon": {"ThermalTransmittance": 0.15}},
    )
    _walls(building, "Parapet", (length, depth, 1.0), RENDER, [[]] * 4, fillings)
    panel = building.shape(building.prism([(0, 0), (1.6, 0), (1.6, 0.6), (0, 0.1)], 3.4, SOLAR, along_x=True))
    for index in range(15):
        at = (1.6 + 3.8 * (index % 5), 2.2 + 3.8 * (index // 5), 0.4)
        rating = {"Nameplate": {"PeakPower_W": 1200.0}}
        building.add(
            "IfcSolarDevice", f"Solar array {index + 1}", panel, at, material=SOLAR, properties=rating
        )
    unit = building.shape(
        building.box((0, 0, 0), (4.5, 2.2, 1.7), STEEL),
        *(building.cylinder((x, 1.1, 1.7), (x, 1.1, 1.9), 0.7, FRAME) for x in (1.2, 3.3)),
    )
    air = {"Nameplate": {"Tag": "AHU-1", "AirFlow_m3h": 9000.0}}
    building.add(
        "IfcUnitaryEquipment", "Air handling unit", unit, (23, 6, 0.4), material=STEEL, properties=air
    )
    furnish(building, storeys)
    return building


def pump_house() -> Building:
    building = Building("Pump house", _PUMP_STATION)
    length, depth, eave, rise = 12.0, 7.0, 3.8, 2.0
    building.storey("Ground floor", 0)
    slab = building.shape(building.box((0, 0, 0), (length, depth, 0.3), CONCRETE))
    building.add("IfcSlab", "Floor slab", slab, material=CONCRETE)
    yard = building.shape(building.box((0, -8, 0), (length + 5, 8, 0.1), CONCRETE))
    building.add("IfcSlab", "Pump yard", yard, material=CONCRETE)
    windows: list[_Opening] = [("IfcWindow", 1.4 + 3.6 * bay, 1.8, 2.0, 1.3) for bay in range(3)]
    _walls(
        building,
        "Hall",
        (length, depth, eave),
        BRICK,
        [windows, [], windows, [("IfcDoor", 2, 0.3, 2.4, 2.8)]],
        {},
    )

    building.storey("Roof", eave)
    gable = building.shape(
        building.prism([(0, 0), (depth, 0), (depth / 2, rise)], _WALL, BRICK, along_x=True)
    )
    for name, x in (("West", 0.0), ("East", length - _WALL)):
        building.add("IfcWall", f"{name} gable", gable, (x, 0, 0), material=BRICK)
    drop = -0.5 * rise / (depth / 2)
    underside = [(-0.5, drop), (depth / 2, rise), (depth + 0.5, drop)]
    outline = [*underside, *((y, z + 0.2) for y, z in reversed(underside))]
    roof = building.shape(building.prism(outline, length + 0.8, ZINC, (-0.4, 0, 0), along_x=True))
    building.add("IfcRoof", "Pitched roof", roof, material=ZINC)
    return building


def pump_plant() -> Building:
    building = Building("Pump plant", _PUMP_STATION)
    building.storey("Ground floor", 0)
    pump = building.shape(
        building.box((-0.5, -1.1, 0.1), (1.0, 2.2, 0.25), CONCRETE),
        building.cylinder((0, -1.0, 0.8), (0, 0.1, 0.8), 0.36, PUMP),
        building.cylinder((0, 0.1, 0.8), (0, 0.4, 0.8), 0.1, STEEL),
        building.cylinder((0, 0.4, 0.8), (0, 0.85, 0.8), 0.48, PUMP),
    )
    suction = building.shape(building.cylinder((0, 0.85, 0.8), (0, 4.5, 0.8), 0.16, STEEL))
    riser = building.shape(building.cylinder((0, 0.62, 1.2), (0, 0.62, 2.8), 0.13, STEEL))
    valve = building.shape(
        building.cylinder((0, 0.62, 1.7), (0, 0.62, 2.05), 0.2, VALVE),
        building.cylinder((0, 0.42, 1.88), (0, 0.3, 1.88), 0.22, VALVE),
    )
    for index in range(3):
        tag, at = f"P-{101 + index}", (2.4 + 3.2 * index, -4.5, 0)
        nameplate = {"Nameplate": {"Tag": tag, "RatedPower_kW": 15.0, "Flow_m3h": 120.0, "Head_m": 32.0}}
        building.add("IfcPump", f"Pump {tag}", pump, at, material=PUMP, properties=nameplate)
        building.add("IfcPipeSegment", f"Suction of {tag}", suction, at, material=STEEL)
        building.add("IfcPipeSegment", f"Riser of {tag}", riser, at, material=STEEL)
        building.add("IfcValve", f"Valve V-{101 + index}", valve, at, material=VALVE)
    header = building.shape(building.cylinder((1.9, -3.88, 2.8), (12.4, -3.88, 2.8), 0.2, STEEL))
    building.add("IfcPipeSegment", "Discharge header", header, material=STEEL)
    tank = building.shape(
        building.cylinder((0, 0, 0.1), (0, 0, 6.0), 2.0, STEEL),
        building.cylinder((0, 0, 6.0), (0, 0, 6.3), 0.5, ZINC),
    )
    volume = {"Nameplate": {"Tag": "T-101", "Volume_m3": 74.0}}
    building.add("IfcTank", "Tank T-101", tank, (14.3, -3.88, 0), material=STEEL, properties=volume)
    return building


def _walls(
    building: Building,
    name: str,
    size: Point,
    material: Material,
    sides: Sequence[Sequence[_Opening]],
    fillings: dict[Any, Any],
) -> None:
    """Four outer walls on a slab, with the openings of the south, east, north and west sides."""
    x, y, height = size
    starts = [(0, 0, 0.0), (x, _WALL, 0.0), (x, y, 0.0), (0, y - _WALL, 0.0)]
    common = {"Pset_WallCommon": {"IsExternal": True, "ThermalTransmittance": 0.22}}
    for turn, (side, openings) in enumerate(zip(["south", "east", "north", "west"], sides, strict=True)):
        place = (starts[turn], 90 * turn)
        length = y - 2 * _WALL if turn % 2 else x
        body = building.shape(building.box((0, 0, 0.3), (length, _WALL, height - 0.3), material))
        wall = building.add(
            "IfcWall", f"{name} {side} wall", body, *place, material=material, properties=common
        )
        for number, opening in enumerate(openings, 1):
            if opening not in fillings:
                fillings[opening] = _filling(building, opening)
            hole, glazing = fillings[opening]
            kind = opening[0]
            label = f"{name} {side} {kind.removeprefix('Ifc').lower()} {number}"
            building.add("IfcOpeningElement", f"Opening for {label}", hole, *place, cuts=wall)
            values = {
                f"Pset_{kind.removeprefix('Ifc')}Common": {"IsExternal": True, "ThermalTransmittance": 0.9}
            }
            building.add(kind, label, glazing, *place, material=GLASS, properties=values)


def _filling(building: Building, opening: _Opening) -> tuple[Any, Any]:
    """The shapes of a hole, and of the framed glass in it."""
    _, x, z, width, height = opening
    bar = 0.07
    posts = (x, x + (width - bar) / 2, x + width - bar)
    glazing = building.shape(
        building.box((x + bar, 0.14, z + bar), (width - 2 * bar, 0.02, height - 2 * bar), GLASS),
        *(building.box((post, 0.1, z + bar), (bar, 0.1, height - 2 * bar), FRAME) for post in posts),
        *(building.box((x, 0.1, rail), (width, 0.1, bar), FRAME) for rail in (z, z + height - bar)),
    )
    return building.shape(building.box((x, -0.1, z), (width, _WALL + 0.2, height), None)), glazing
