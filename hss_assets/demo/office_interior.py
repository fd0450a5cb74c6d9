"""The inside of the demo's office: rooms and their partitions, a heating system, and socket circuits."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from hss_assets.demo.ifc import Building, Material

PLASTERBOARD = Material("Plasterboard", (0.93, 0.93, 0.91))
COPPER = Material("Copper", (0.72, 0.42, 0.22))
ENAMEL = Material("Enamelled steel", (0.95, 0.95, 0.95))
PLASTIC = Material("Plastic", (0.95, 0.75, 0.20))

_FLOOR, _HEIGHT, _PARTITION = 0.3, 3.2, 0.1
# From west to east, and from south to north. The partitions stand between the windows.
_BAYS = ((0.3, 11.3), (11.4, 18.6), (18.7, 29.7))
_SOUTH, _CORRIDOR, _NORTH = (0.3, 5.3), (5.4, 8.6), (8.7, 13.7)
_PIPE_Y, _PIPE_Z = 13.55, 0.45


def furnish(building: Building, storeys: Sequence[str]) -> None:
    for level, storey in enumerate(storeys):
        building.enter(storey)
        _rooms(building, level)
        _partitions(building, storey)
        _circuit(building, level, storey)
    building.enter(storeys[0])
    _heating(building)


def _rooms(building: Building, level: int) -> None:
    uses = ["Office", "Meeting room" if level else "Reception", "Office"]
    uses += ["Office", "Kitchen", "Office" if level else "Plant room", "Corridor"]
    plans = [(bay, side) for side in (_SOUTH, _NORTH) for bay in _BAYS] + [((0.3, 29.7), _CORRIDOR)]
    for number, (use, ((west, east), (south, north))) in enumerate(zip(uses, plans, strict=True), 1):
        shape = building.shape(
            building.box((west, south, _FLOOR), (east - west, north - south, _HEIGHT), None)
        )
        properties = {"Pset_SpaceCommon": {"IsExternal": False, "PubliclyAccessible": use == "Reception"}}
        building.add("IfcSpace", f"{level}.{number:02}", shape, properties=properties).LongName = use


def _partitions(building: Building, storey: str) -> None:
    walls = [((0.3, y), (29.4, _PARTITION)) for y in (_SOUTH[1], _CORRIDOR[1])]
    walls += [((x, y), (_PARTITION, 5.0)) for _, x in _BAYS[:2] for y, _ in (_SOUTH, _NORTH)]
    inner = {"Pset_WallCommon": {"IsExternal": False}}
    for number, (corner, size) in enumerate(walls, 1):
        shape = building.shape(building.box((*corner, _FLOOR), (*size, _HEIGHT), PLASTERBOARD))
        building.add(
            "IfcWall", f"{storey} partition {number}", shape, material=PLASTERBOARD, properties=inner
        )


def _circuit(building: Building, level: int, storey: str) -> None:
    """Its cable is not drawn, as is usual."""
    box = building.shape(building.box((0, 0, 0), (0.6, 0.2, 0.8), ENAMEL))
    board = building.add("IfcElectricDistributionBoard", f"Board DB-{level}", box, (27, 8.4, 1.4))
    cable = building.add("IfcCableSegment", f"Cable W-{level}", None)
    plate = building.shape(building.box((0, 0, 0), (0.15, 0.04, 0.08), PLASTIC))
    sockets = [
        building.add("IfcOutlet", f"Socket {level}.{number:02}", plate, (west + 2, 5.26, 0.6))
        for number, (west, _) in enumerate(_BAYS, 1)
    ]
    building.connect(board, cable)
    for socket in sockets:
        building.connect(cable, socket)
    building.system("IfcDistributionCircuit", f"{storey} sockets", "ELECTRICAL", [board, cable, *sockets])


def _heating(building: Building) -> None:
    """One pipe from the plant room along the north wall, with a radiator under some of the windows."""
    cabinet = building.shape(building.box((0, 0, 0), (1.2, 0.8, 1.8), ENAMEL))
    nameplate = {"Nameplate": {"Tag": "HP-1", "RatedPower_kW": 40.0}}
    feeder = building.add(
        "IfcUnitaryEquipment",
        "Heat pump",
        cabinet,
        (25.2, 12.85, _FLOOR),
        material=ENAMEL,
        properties=nameplate,
    )
    panel = building.shape(building.box((0, -0.05, 0.02), (1.6, 0.1, 0.55), ENAMEL))
    members: list[Any] = [feeder]
    for number, (east, west) in enumerate(pairwise((25.2, 16.0, 8.8, 1.6)), 1):
        run = building.shape(
            building.cylinder((west, _PIPE_Y, _PIPE_Z), (east, _PIPE_Y, _PIPE_Z), 0.02, COPPER)
        )
        pipe = building.add("IfcPipeSegment", f"Heating pipe {number}", run, material=COPPER)
        radiator = building.add(
            "IfcSpaceHeater", f"Radiator {number}", panel, (west, _PIPE_Y, _PIPE_Z), material=ENAMEL
        )
        building.connect(feeder, pipe)
        building.connect(pipe, radiator)
        members += [pipe, radiator]
        feeder = pipe
    building.system("IfcDistributionSystem", "Heating", "HEATING", members)
