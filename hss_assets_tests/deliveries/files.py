"""Small models and IDS files."""

import io
import zipfile

from hss_assets_tests.bim.ifc_files import Ifc

GROUP = ("bim", "hall")
WALLS = "<entity><name><simpleValue>IFCWALL</simpleValue></name></entity>"


def wall_id(seed, number):
    return f"1{seed}{number:0{21 - len(seed)}}"


def walls(*places, seed="a", rating="F90", height=3):
    """A wall at each of these metres east, whose GlobalId ends in its index. None is no wall."""
    ifc = Ifc(seed=seed)
    ifc.map_conversion("EPSG:25832", 513000, 5403000, 250)
    for number, east in enumerate(places):
        if east is not None:
            shape = [ifc.box((1, 1, height), (east, 0, 0))]
            wall = ifc.element(shape, "Wall", f"Wall {number}", guid=wall_id(seed, number))
            if rating:
                values = ifc.pset("Pset_WallCommon", FireRating=f"IFCLABEL('{rating}')")
                ifc.relate("DefinesByProperties", [wall], values)
    return ifc.text()


def ids(
    value="", *, name="Walls have a fire rating", applies=WALLS, occurs='minOccurs="1" maxOccurs="unbounded"'
):
    return f"""<?xml version="1.0" encoding="utf-8"?>
<ids xmlns="http://standards.buildingsmart.org/IDS" xmlns:xs="http://www.w3.org/2001/XMLSchema">
<info><title>Client</title></info>
<specifications><specification name="{name}" ifcVersion="IFC4">
<applicability {occurs}>{applies}</applicability>
<requirements><property dataType="IFCLABEL" cardinality="required">
<propertySet><simpleValue>Pset_WallCommon</simpleValue></propertySet>
<baseName><simpleValue>FireRating</simpleValue></baseName>
{value and f"<value>{value}</value>"}
</property></requirements></specification></specifications></ids>"""


def zipped(members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def deliver(site, content, name="model.ifc"):
    """Returns the run's error."""
    site.write(f"inbox/hall/{name}", content)
    return site.sync("bim")[GROUP]


def states(site):
    return site.sql("SELECT state, is_published FROM revisions ORDER BY revision")


def numbers(site):
    return dict(site.sql("SELECT global_id, feature_id FROM elements"))
