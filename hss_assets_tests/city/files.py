"""City files built by code. A shape is a list of (surface type, rings), anticlockwise from outside."""

import json

EAST, NORTH = 500_000, 5_400_000


def prism(outline, height, base=0, origin=(EAST, NORTH)):
    low = [(origin[0] + x, origin[1] + y, base) for x, y in outline]
    high = [(x, y, base + height) for x, y, _ in low]
    walls = [[low[i - 1], low[i], high[i], high[i - 1]] for i in range(len(low))]
    return [("GroundSurface", [low[::-1]]), ("RoofSurface", [high]), *(("WallSurface", [w]) for w in walls)]


def block(x=0, y=0, width=10, depth=8, height=6, **place):
    return prism([(x, y), (x + width, y), (x + width, y + depth), (x, y + depth)], height, **place)


def numbers(ring):
    return " ".join(str(value) for point in ring for value in point)


def polygon(rings, name=None, tag="Polygon"):
    def boundary(kind, ring):
        text = ring if isinstance(ring, str) else f"<gml:posList>{numbers([*ring, ring[0]])}</gml:posList>"
        return f"<gml:{kind}><gml:LinearRing>{text}</gml:LinearRing></gml:{kind}>"

    inner = boundary("exterior", rings[0]) + "".join(boundary("interior", ring) for ring in rings[1:])
    return f"<gml:{tag}{identified(name)}>{inner}</gml:{tag}>"


def identified(name):
    return f' gml:id="{name}"' if name else ""


def member(geometry):
    if geometry.startswith("#"):
        return f'<gml:surfaceMember xlink:href="{geometry}"/>'
    return f"<gml:surfaceMember>{geometry}</gml:surfaceMember>"


def multi_surface(*geometries, lod=2):
    inner = f"<gml:MultiSurface>{''.join(map(member, geometries))}</gml:MultiSurface>"
    return f"<bldg:lod{lod}MultiSurface>{inner}</bldg:lod{lod}MultiSurface>"


def surface(kind, *geometries, lod=2, name=None, extra=""):
    inner = multi_surface(*geometries, lod=lod) + extra
    return f"<bldg:boundedBy><bldg:{kind}{identified(name)}>{inner}</bldg:{kind}></bldg:boundedBy>\n"


def surfaces(shape, prefix=None, lod=2):
    return "".join(
        surface(kind, polygon(rings, prefix and f"{prefix}{i}"), lod=lod)
        for i, (kind, rings) in enumerate(shape)
    )


def solid(geometries, lod=2, name=None):
    shell = f"<gml:CompositeSurface>{''.join(map(member, geometries))}</gml:CompositeSurface>"
    inner = f"<gml:Solid{identified(name)}><gml:exterior>{shell}</gml:exterior></gml:Solid>"
    return f"<bldg:lod{lod}Solid>{inner}</bldg:lod{lod}Solid>\n"


def plain_solid(shape, lod=2):
    return solid([polygon(rings) for _, rings in shape], lod)


def linked_solid(shape, prefix, name=None):
    return solid([f"#{prefix}{i}" for i in range(len(shape))], name=name) + surfaces(shape, prefix)


def part(name, body):
    inner = f"<bldg:BuildingPart{identified(name)}>{body}</bldg:BuildingPart>"
    return f"<bldg:consistsOfBuildingPart>{inner}</bldg:consistsOfBuildingPart>"


def building(name, body):
    return f"<cityObjectMember><bldg:Building{identified(name)}>\n{body}</bldg:Building></cityObjectMember>\n"


def document(*members, crs="EPSG:25832", extent=None, version="2.0"):
    corners = "<gml:lowerCorner>{} {} 0</gml:lowerCorner><gml:upperCorner>{} {} 99</gml:upperCorner>"
    inner = corners.format(*extent) if extent else ""
    envelope = f'<gml:boundedBy><gml:Envelope srsName="{crs}">{inner}</gml:Envelope></gml:boundedBy>'
    modules = {"bldg": "building", "gen": "generics", "con": "construction", "dem": "relief"}
    spaces = " ".join(f'xmlns:{p}="http://www.opengis.net/citygml/{m}/{version}"' for p, m in modules.items())
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n<CityModel '
        f'xmlns="http://www.opengis.net/citygml/{version}" {spaces} '
        f'xmlns:gml="http://www.opengis.net/gml{"/3.2" * (version == "3.0")}" '
        'xmlns:xlink="http://www.w3.org/1999/xlink" xmlns:xAL="urn:oasis:names:tc:ciq:xsdschema:xAL:2.0">\n'
        f"{envelope if crs else ''}\n{''.join(members)}</CityModel>\n"
    )


def gml(shapes, **options):
    """From {id: shape}, with the extent declared."""
    points = [point for shape in shapes.values() for _, rings in shape for point in rings[0]]
    extent = points and [end(point[axis] for point in points) for end in (min, max) for axis in (0, 1)]
    members = [building(name, linked_solid(shape, f"{name}_")) for name, shape in shapes.items()]
    return document(*members, **{"extent": extent, **options})


def geometry(shape, vertices, kind="Solid", lod="2", semantics=True):
    """A CityJSON geometry; its points are added to `vertices` in millimetres."""

    def number(point):
        scaled = [round(value * 1000) for value in point]
        if scaled not in vertices:
            vertices.append(scaled)
        return vertices.index(scaled)

    def nested(items):
        return {"Solid": [items], "MultiSolid": [[items]], "CompositeSolid": [[items]]}.get(kind, items)

    boundaries = nested([[list(map(number, ring)) for ring in rings] for _, rings in shape])
    found = {"type": kind, "lod": lod, "boundaries": boundaries}
    if semantics:
        found["semantics"] = {
            "surfaces": [{"type": t} for t, _ in shape],
            "values": nested([*range(len(shape))]),
        }
    return found


def json_document(objects, vertices, crs="https://www.opengis.net/def/crs/EPSG/0/25832"):
    return {
        "type": "CityJSON",
        "version": "2.0",
        "transform": {"scale": [0.001] * 3, "translate": [0, 0, 0]},
        "CityObjects": objects,
        "vertices": vertices,
        "metadata": {"referenceSystem": crs} if crs else {},
    }


def cityjson(shapes, **options):
    vertices = []
    objects = {name: {"type": "Building", "geometry": [geometry(s, vertices)]} for name, s in shapes.items()}
    return json_document(objects, vertices, **options)


def sequence(shapes, **options):
    lines = [json_document({}, [], **options)]
    for name, shape in shapes.items():
        one = cityjson({name: shape})
        lines.append(
            {"type": "CityJSONFeature", "id": name, **{k: one[k] for k in ("CityObjects", "vertices")}}
        )
    return "".join(json.dumps(line) + "\n" for line in lines)


def attribution(dataset_id="de-test-lod2", **changes):
    return {
        "schema_version": 1,
        "dataset_id": dataset_id,
        "provider": "Survey office",
        "dataset": "Test houses",
        "licence": "CC-BY-4.0",
        "licence_url": "https://example.org/licence",
        "credit": "© Survey office",
        "changes": "Imported",
        **changes,
    }
