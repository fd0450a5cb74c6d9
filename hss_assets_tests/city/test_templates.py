import json

import pytest

from hss_assets.city.readers import templates
from hss_assets.city.readers.cityjson import reader
from hss_assets_tests.city import files
from hss_assets_tests.city.driving import Refused, areas, footprint, read, volume
from hss_assets_tests.city.files import EAST, NORTH, block, building, document, plain_solid

SHAPE = block(origin=(0, 0))
SAME = [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1]
TURNED_RAISED_AND_MOVED = [0, -1, 0, 3, 1, 0, 0, 0, 0, 0, 2, 0, 0, 0, 0, 1]
MIRRORED = [-1, *SAME[1:]]


def implicit(matrix, anchor, shape='<relativeGMLGeometry xlink:href="#shape"/>'):
    position = f"<gml:pos>{files.numbers([anchor])}</gml:pos>"
    point = f"<referencePoint><gml:Point>{position}</gml:Point></referencePoint>"
    inner = f"<transformationMatrix>{files.numbers([matrix])}</transformationMatrix>{shape}{point}"
    name = "bldg:lod2ImplicitRepresentation"
    return f"<{name}><ImplicitGeometry>{inner}</ImplicitGeometry></{name}>"


def drawn():
    solid = files.solid([files.polygon(rings) for _, rings in SHAPE], name="shape")
    return solid.replace("bldg:lod2Solid", "relativeGMLGeometry")


def as_gml(matrix, anchor):
    first = implicit(SAME, (anchor[0] + 50, *anchor[1:]), drawn())
    return document(building("A", first), building("B", implicit(matrix, anchor)))


def as_document(matrix, anchor, template=0):
    vertices = []
    shape = files.geometry(SHAPE, vertices)
    instance = {"type": "GeometryInstance", "template": template, "boundaries": [0]}
    objects = {"B": {"type": "Building", "geometry": [{**instance, "transformationMatrix": matrix}]}}
    shapes = {"templates": [shape], "vertices-templates": [[n / 1000 for n in point] for point in vertices]}
    return {**files.json_document(objects, [[n * 1000 for n in anchor]]), "geometry-templates": shapes}


def as_lines(matrix, anchor):
    whole = as_document(matrix, anchor)
    feature = {"type": "CityJSONFeature", "CityObjects": whole["CityObjects"], "vertices": whole["vertices"]}
    return f"{json.dumps({**whole, 'CityObjects': {}, 'vertices': []})}\n{json.dumps(feature)}\n"


@pytest.mark.parametrize(
    ("name", "write"), [("a.gml", as_gml), ("a.json", as_document), ("a.jsonl", as_lines)]
)
@pytest.mark.parametrize(
    ("matrix", "bounds", "height"),
    [(SAME, (0, 0, 10, 8), 6), (TURNED_RAISED_AND_MOVED, (-5, 0, 3, 10), 12), (MIRRORED, (-10, 0, 0, 8), 6)],
)
def test_a_template_is_placed_by_its_matrix_and_its_point(tmp_path, name, write, matrix, bounds, height):
    row = read(tmp_path, write(matrix, (EAST, NORTH, 100)), name)[1]["B"]
    assert footprint(row).bounds == tuple(a + b for a, b in zip(bounds, (EAST, NORTH) * 2, strict=True))
    assert (row["zmin"], row["zmax"], volume(row), row["issues"]) == (100, 100 + height, 80 * height, [])
    assert areas(row) == {"Ground": 80, "Roof": 80, "Wall": 36 * height}


def test_a_document_too_large_for_memory_has_its_templates(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "IN_MEMORY_BYTES", 64)
    assert volume(read(tmp_path, as_document(SAME, (EAST, NORTH, 0)))[1]["B"]) == 480


def test_each_window_gets_its_own_copy_and_a_building_with_a_solid_gets_none(tmp_path):
    pane = files.polygon([[(0, 0, 0), (1, 0, 0), (1, 0, 2), (0, 0, 2)]], "shape")
    windows = [
        implicit(SAME, (EAST + 1, NORTH, 1), f"<relativeGMLGeometry>{pane}</relativeGMLGeometry>"),
        implicit(SAME, (EAST + 4, NORTH, 1)),
    ]
    extra = "".join(f"<bldg:opening><bldg:Window>{window}</bldg:Window></bldg:opening>" for window in windows)
    body = files.surface("WallSurface", files.polygon(block()[3][1]), extra=extra)
    both = plain_solid(block()) + implicit(SAME, (EAST, NORTH, 0))
    rows = read(tmp_path, document(building("B", body), building("C", both)))[1]
    panes = [(f["rings"][0][0] - EAST, f["host"]) for f in rows["B"]["faces"] if f["type"] == "Window"]
    assert (panes, areas(rows["B"])["Window"], len(rows["C"]["faces"])) == ([(1, 0), (4, 0)], 4, 6)


@pytest.mark.parametrize(
    ("body", "issue"),
    [
        (implicit(SAME, (EAST, NORTH, 0), "<libraryObject>a.dae</libraryObject>"), "in another file"),
        (implicit(SAME, (11.5, 48.1, 0), drawn()), "in degrees"),
    ],
)
def test_a_template_that_cannot_be_used_is_reported(tmp_path, body, issue):
    row = read(tmp_path, document(building("B", body)))[1]["B"]
    assert (row["faces"], issue in row["issues"][0]) == ([], True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (as_gml(SAME[:12], (EAST, NORTH, 0)), r"line \d+: .* building B .* 16 numbers"),
        (as_document(SAME[:12], (EAST, NORTH, 0)), "building B .* 16 numbers"),
        (as_document(SAME, (EAST, NORTH, 0), template=1), "template 1, and there are 1"),
    ],
)
def test_a_faulty_instance_is_refused(tmp_path, content, message):
    with pytest.raises(Refused, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize("write", [as_gml, as_document])
def test_templates_cannot_multiply_without_end(tmp_path, monkeypatch, write):
    monkeypatch.setattr(templates, "MAX_FACES", 5)
    with pytest.raises(Refused, match="over 5 faces"):
        read(tmp_path, write(SAME, (EAST, NORTH, 0)))
