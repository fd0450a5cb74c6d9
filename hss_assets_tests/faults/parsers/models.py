"""The parsers of building and plant models, and of what places them."""

from unittest import mock

import numpy as np
from pyproj import CRS

from hss_assets.bim.ifc.source import open_source
from hss_assets.bim.placement.overrides import read_overrides
from hss_assets.bim.plant import companions
from hss_assets.bim.plant.readers import read_gltf, read_mdb2, read_obj
from hss_assets.geo.crs import read_prj
from hss_assets_tests.bim.plant.files import Gltf, moniker, write_mdb2
from hss_assets_tests.faults.models import write_walls
from hss_assets_tests.faults.mutations import zipped
from hss_assets_tests.tiles.scenes import box, image

_PNG = image(np.full((2, 2, 3), 200, np.uint8))


def ifc(site):
    def read(file):
        # Our checks alone. IfcOpenShell does crash on some damage, which is why a worker process runs it.
        with mock.patch("ifcopenshell.open"):
            open_source(file)

    file = write_walls(site.data / "a.ifc", "a", 1)
    yield file, read
    yield site.write("a.ifczip", zipped({"a.ifc": file.read_bytes()})), read


def prj(site):
    yield site.write("esri.prj", CRS(25832).to_wkt("WKT1_ESRI")), read_prj
    yield site.write("compound.prj", CRS("EPSG:28992+5709").to_wkt()), read_prj
    yield site.write("code.prj", "EPSG:2263"), read_prj


def group_toml(site):
    text = (
        'crs = "EPSG:25832"\norigin = { easting = 513000, northing = 5403000, height_m = 250 }\n'
        'rotation_deg = 30\nheights = "ellipsoid"\n[obj]\nunit = "mm"\nup_axis = "z"\n'
    )
    yield site.write("group.toml", text), read_overrides


def gltf(site):
    def read(file):
        companions.of_gltf(file, site.data)
        read_gltf(file, site.data)

    made, corners = Gltf(), len(box()[0])
    picture = made.add("images", bufferView=made.view(_PNG), mimeType="image/png")
    texture = made.add("textures", source=picture, sampler=made.add("samplers", wrapS=33071))
    moved = {"KHR_texture_transform": {"offset": [0, 1], "scale": [2, 2], "rotation": 1}}
    paint = {"baseColorFactor": [1, 0, 0, 1], "baseColorTexture": {"index": texture, "extensions": moved}}
    material = made.add("materials", pbrMetallicRoughness=paint, alphaMode="BLEND", doubleSided=True)
    attributes = {
        "NORMAL": made.accessor([[0, 1, 0]] * corners),
        "TEXCOORD_0": made.accessor([[0, 1]] * corners),
        "COLOR_0": made.accessor([[9, 9, 9, 255]] * corners, "u1", normalized=True),
    }
    mesh = made.mesh(attributes=attributes, material=material, mode=4)
    sparse = {
        "count": 1,
        "indices": {"bufferView": made.view(b"\1"), "componentType": 5121},
        "values": {"bufferView": made.view(bytes(12))},
    }
    shifts = made.accessor([[0, 0, 0], [5, 0, 0]], sparse=sparse)
    copies = {"EXT_mesh_gpu_instancing": {"attributes": {"TRANSLATION": shifts}}}
    children = [
        made.add("nodes", name="a", mesh=mesh, rotation=[0, 0, 0, 1], scale=[1, 2, 1], extras={"k": [1]}),
        made.add("nodes", mesh=made.mesh(mode=5), matrix=np.eye(4).ravel().tolist(), extensions=copies),
    ]
    root = made.add("nodes", name="root", children=children, translation=[1, 2, 3])
    made.json["scene"] = made.add("scenes", nodes=[root])
    yield made.write(site.data / "a.glb"), read
    site.write("b.bin", made.buffer)
    site.write("b.png", _PNG)
    made.json["images"] = [{"uri": "b.png"}]
    yield made.write(site.data / "b.gltf", "b.bin"), read


def obj(site):
    def read(_):
        companions.of_obj(model, site.data)
        read_obj(model, site.data)

    model = site.write(
        "a.obj",
        "# Units: meters\nmtllib a.mtl\no pump\nv 0 0 0 1 0 0\nv 1 0 0 1 0 0\nv 1 1 0 1 0 0\nv 0 1 1 1 0 0\n"
        "v 0.5 0.5 0 0 0 1\nvt 0 0\nvt 1 1\nvn 0 0 1\nusemtl red\nf 1/1/1 2/2/1 3/1/1\ng body lid\ns 1\n"
        "usemtl glass\nf -1//1 -2//1 \\\n -3//1\nf 1 2 3 5 4\nl 1 2\n",
    )
    library = "newmtl red\nKd 1 0 0\nmap_Kd -s 2 2 -o 0 1 -clamp on a.png\nnewmtl glass\nd 0.5\nTr 0.5\n"
    yield from [(model, read)] * 2
    yield site.write("a.mtl", library), read
    yield site.write("a.png", _PNG), read


def mdb2(site):
    objects = {moniker(n): {"Name": f"P-{n}", "Note": "泵" * 900 * n} for n in range(1, 4)}
    write_mdb2(site.data / "a.mdb2", objects)
    yield site.data / "a.mdb2", lambda file: read_mdb2(file, site.data)


PARSERS = (ifc, prj, group_toml, gltf, obj, mdb2)
