"""Real files, as another export of the same project would be."""

import ifcopenshell
import ifcopenshell.guid

from hss_assets_tests.support import needs

HOUSE, DUPLEX = "ifc/AC20-FZK-Haus.ifc", "ifc/Duplex_A_20110907.ifc"


def exported(name, keep=None, *, new_ids=True, site=None, shift=None, east=None):
    """`site` is a latitude and a longitude. `shift` moves the building, and `east` its map conversion."""
    file = ifcopenshell.open(needs.shared(f"data/{name}"))
    for entity in file.by_type("IfcRoot") if new_ids else ():
        entity.GlobalId = ifcopenshell.guid.new()
    for element in file.by_type("IfcElement") if keep else ():
        if not (keep(element) or element.is_a("IfcOpeningElement")):
            element.Representation = None
    if site:
        [record] = file.by_type("IfcSite")
        record.RefLatitude, record.RefLongitude = site
    if shift:
        axes = file.createIfcAxis2Placement3D(file.createIfcCartesianPoint(tuple(map(float, shift))))
        file.by_type("IfcBuilding")[0].ObjectPlacement.RelativePlacement = axes
    if east:
        file.by_type("IfcMapConversion")[0].Eastings += east
    return file.to_string()


def of_class(*classes):
    return lambda element: any(map(element.is_a, classes))
