"""Small IFC files, written as text so that a test can say exactly what an exporter would."""

import math
from pathlib import Path

UNITS = {"m": 1.0, "mm": 0.001, "ft": 0.3048, "us-ft": 1200 / 3937, "in": 0.0254}


class Ref(int):
    pass


class Raw(str):
    """Written as it is: an enumeration such as .AREA., or a typed value such as IFCLABEL('x')."""


T, F, AREA, DERIVED = Raw(".T."), Raw(".F."), Raw(".AREA."), Raw("*")


def step(value):
    match value:
        case None:
            return "$"
        case Raw():
            return str(value)
        case Ref():
            return f"#{int(value)}"
        case str():
            return "'" + value.replace("'", "''") + "'"
        case float():
            return f"{value:.15E}"
        case int():
            return str(value)
    return f"({','.join(map(step, value))})"


class Ifc:
    """Lengths are in the file's unit. `ifc.Wall(...)` adds IFCWALL(...) and returns its reference."""

    def __init__(self, schema="IFC4", unit="m", true_north=None, world=(0, 0, 0), degrees=False, seed="0"):
        self.schema, self.seed, self.records = schema, seed, []
        self.up = self.direction(0, 0, 1)
        north = true_north and self.direction(*true_north)
        self.context = self.GeometricRepresentationContext(None, "Model", 3, 1e-5, self.axes(world), north)
        angle = self.SIUnit(DERIVED, Raw(".PLANEANGLEUNIT."), None, Raw(".RADIAN."))
        if degrees:
            angle = self._converted("PLANEANGLE", "DEGREE", math.pi / 180, angle)
        units = self.UnitAssignment([self.length_unit(unit), angle])
        self.project = self.Project(self.guid(), None, "Project", *[None] * 4, [self.context], units)

    def __getattr__(self, kind):
        def add(*attributes):
            self.records.append(f"#{len(self.records) + 1}=IFC{kind.upper()}{step(attributes)};")
            return Ref(len(self.records))

        return add

    def text(self):
        header = "FILE_DESCRIPTION((''),'2;1');\nFILE_NAME('','',(''),(''),'','','');\n"
        header += f"FILE_SCHEMA(('{self.schema}'));"
        data = "\n".join(self.records)
        return f"ISO-10303-21;\nHEADER;\n{header}\nENDSEC;\nDATA;\n{data}\nENDSEC;\nEND-ISO-10303-21;\n"

    def save(self, path):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(self.text(), encoding="utf-8")
        return Path(path)

    def guid(self):
        return f"0{self.seed}{len(self.records):0{21 - len(self.seed)}}"

    def length_unit(self, name):
        metre = self.SIUnit(
            DERIVED, Raw(".LENGTHUNIT."), Raw(".MILLI.") if name == "mm" else None, Raw(".METRE.")
        )
        return metre if name in ("m", "mm") else self._converted("LENGTH", name, UNITS[name], metre)

    def _converted(self, kind, name, factor, base):
        measure = self.MeasureWithUnit(Raw(f"IFC{kind}MEASURE({factor!r})"), base)
        return self.ConversionBasedUnit(
            self.DimensionalExponents(*[0] * 7), Raw(f".{kind}UNIT."), name, measure
        )

    def point(self, *coordinates):
        return self.CartesianPoint([float(value) for value in coordinates])

    def direction(self, *ratios):
        return self.Direction([float(value) for value in ratios])

    def axes(self, at=(0, 0, 0), z=None, x=None):
        if len(at) == 2:
            return self.Axis2Placement2D(self.point(*at), x and self.direction(*x))
        return self.Axis2Placement3D(self.point(*at), z and self.direction(*z), x and self.direction(*x))

    def placement(self, at=(0, 0, 0), turn_deg=0, within=None):
        x = (math.cos(math.radians(turn_deg)), math.sin(math.radians(turn_deg)), 0)
        return self.LocalPlacement(within, self.axes(at, (0, 0, 1), x))

    def polyline(self, *points):
        made = {point: self.point(*point) for point in points}
        return self.Polyline([made[point] for point in points])

    def extrude(self, profile, height=1, at=(0, 0, 0)):
        return self.ExtrudedAreaSolid(profile, self.axes(at), self.up, float(height))

    def box(self, size=(1, 1, 1), at=(0, 0, 0)):
        """From its lowest corner."""
        x, y, z = map(float, size)
        return self.extrude(self.RectangleProfileDef(AREA, None, self.axes((x / 2, y / 2)), x, y), z, at)

    def faces(self, size=1, at=(0, 0, 0)):
        """The six of a cube, the bottom and the top first."""
        corners = [self.point(*(at[axis] + size * (i >> axis & 1) for axis in range(3))) for i in range(8)]
        loops = ((0, 2, 3, 1), (4, 5, 7, 6), (0, 1, 5, 4), (2, 6, 7, 3), (0, 4, 6, 2), (1, 3, 7, 5))
        return [
            self.Face([self.FaceOuterBound(self.PolyLoop([corners[i] for i in loop]), T)]) for loop in loops
        ]

    def representation(self, items, name="Body"):
        return self.ShapeRepresentation(self.context, name, "SolidModel", items)

    def shared(self, items, origin=(0, 0, 0)):
        return self.RepresentationMap(self.axes(origin), self.representation(items))

    def mapped(self, source, at=(0, 0, 0), x=None, y=None, scale=None):
        x, y = x and self.direction(*x), y and self.direction(*y)
        return self.MappedItem(
            source, self.CartesianTransformationOperator3D(x, y, self.point(*at), scale, None)
        )

    def element(self, items, kind="BuildingElementProxy", name=None, placement=None, guid=None, body="Body"):
        shape = items and self.ProductDefinitionShape(None, None, [self.representation(items, body)])
        head = guid or self.guid(), None, name, None, None, placement or self.placement(), shape
        rest = {"Window": 6, "Door": 6, "Space": 4}.get(kind, 2)
        return getattr(self, kind)(*head, *[None] * rest)

    def cut(self, host, items, placement=None, body="Body"):
        self.relate(
            "VoidsElement", host, self.element(items, "OpeningElement", placement=placement, body=body)
        )

    def relate(self, kind, *ends):
        return getattr(self, f"Rel{kind}")(self.guid(), None, None, None, *ends)

    def style(self, item, rgb, transparency=0.0):
        shading = self.SurfaceStyleShading(self.ColourRgb(None, *map(float, rgb)), transparency)
        return self.StyledItem(item, [self.SurfaceStyle(None, Raw(".BOTH."), [shading])], None)

    def material(self, name, rgb=None, transparency=0.0):
        material = self.Material(name, None, None)
        if rgb:
            styled = self.StyledRepresentation(
                self.context, None, None, [self.style(None, rgb, transparency)]
            )
            self.MaterialDefinitionRepresentation(None, None, [styled], material)
        return material

    def pset(self, name, **values):
        members = [self.PropertySingleValue(key, None, Raw(value), None) for key, value in values.items()]
        return self.PropertySet(self.guid(), None, name, None, members)

    def site(self, latitude=None, longitude=None, elevation=None, placement=None):
        head = self.guid(), None, "Site", None, None, placement or self.placement(), None, None, None
        return self.Site(*head, latitude, longitude, elevation, None, None)

    def map_conversion(
        self, crs, eastings, northings, height=0, turn_deg=0, scale=None, unit=None, datum=None
    ):
        target = self.ProjectedCRS(crs, None, None, datum, None, None, unit and self.length_unit(unit))
        axis = math.cos(math.radians(turn_deg)), math.sin(math.radians(turn_deg))
        self.MapConversion(
            self.context, target, float(eastings), float(northings), float(height), *axis, scale
        )


def box_model(boxes=1, seed="0", height=3):
    """A row of named walls in Stuttgart. Models with different seeds share no GlobalId."""
    ifc = Ifc(seed=seed)
    ifc.map_conversion("EPSG:25832", 513000, 5403000, 250)
    for number in range(boxes):
        guid = f"1{seed}{number:0{21 - len(seed)}}"
        wall = ifc.element([ifc.box((1, 1, height), (2 * number, 0, 0))], "Wall", f"Wall {number}", guid=guid)
        ifc.relate("DefinesByProperties", [wall], ifc.pset("Data", Number=f"IFCINTEGER({number})"))
    return ifc.text()
