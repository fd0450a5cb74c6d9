"""Building models small enough to convert in a moment."""

from hss_assets.demo.buildings import BRICK
from hss_assets.demo.ifc import Building


def write_walls(path, name, count, north_m=0):
    """`count` walls, whose storey, height and properties each tell the count."""
    building = Building(name, (513_000.0, 5_403_000.0, 250.0))
    building.storey(f"{name} {count}", 0)
    shape = building.shape(building.box((0, 0, 0), (2, 0.3, count), BRICK))
    for number in range(count):
        properties = {"Pset_Test": {"Walls": count, "Maker": "Müller"}}
        building.add("IfcWall", f"{name}_{number}", shape, (3 * number, north_m, 0), properties=properties)
    building.write(path)
    return path
