"""One of each kind of solid and surface that exporters write, in metres and degrees."""

from hss_assets_tests.bim.ifc_files import AREA, F, Raw, T

PARAMETER, CARTESIAN = Raw(".PARAMETER."), Raw(".CARTESIAN.")
SMOOTH = Raw(".CONTINUOUS.")

PROFILES = {
    "RectangleHollow": (1.0, 2.0, 0.1, None, None),
    "RectangleHollow rounded": (1.0, 2.0, 0.1, 0.2, 0.3),
    "RoundedRectangle": (1.0, 2.0, 0.4),
    "Circle": (0.5,),
    "Circle large": (20.0,),
    "CircleHollow": (0.5, 0.1),
    "Ellipse": (1.0, 0.5),
    "IShape": (1.0, 2.0, 0.1, 0.2, 0.1, None, None),
    "AsymmetricIShape": (1.0, 2.0, 0.1, 0.2, None, 0.5, 0.1, None, None, None, None, None),
    "LShape": (2.0, 1.0, 0.1, 0.1, 0.05, None),
    "LShape equal": (1.0, None, 0.1, None, None, None),
    "TShape": (2.0, 1.0, 0.1, 0.2, None, None, None, None, None),
    "UShape": (2.0, 1.0, 0.1, 0.2, 0.1, None, None),
    "CShape": (2.0, 1.0, 0.1, 0.3, None),
    "ZShape": (2.0, 1.0, 0.1, 0.2, None, None),
    "Trapezium": (2.0, 1.0, 1.0, 0.2),
}


def _profile(name):
    def make(ifc):
        position = ifc.axes((1, 2), x=(0.6, 0.8))
        return ifc.extrude(
            getattr(ifc, f"{name.split()[0]}ProfileDef")(AREA, None, position, *PROFILES[name])
        )

    return make


def _closed(ifc, curve):
    return ifc.ArbitraryClosedProfileDef(AREA, None, curve)


def _wedge(ifc):
    return _closed(ifc, ifc.polyline((0, 0), (0.6, 0), (0, 0.3), (0, 0)))


def _angle(degrees):
    return [Raw(f"IFCPARAMETERVALUE({degrees:.1f})")]


def _composite(ifc, *curves, senses=(T, T, T)):
    return ifc.CompositeCurve(
        [ifc.CompositeCurveSegment(SMOOTH, s, c) for s, c in zip(senses, curves, strict=False)], F
    )


def _arc(ifc, start, end, sense=T, radius=2.0, at=(0, 0)):
    return ifc.TrimmedCurve(ifc.Circle(ifc.axes(at), radius), _angle(start), _angle(end), sense, PARAMETER)


def _sector(ifc, arc, sense=T):
    return ifc.extrude(
        _closed(ifc, _composite(ifc, arc, ifc.polyline((0, 2), (0, 0), (2, 0)), senses=(sense, T)))
    )


def _bend(ifc):
    arc = _arc(ifc, 0, 90, at=(0, 0, 0))
    return _composite(ifc, ifc.polyline((2, -3, 0), (2, 0, 0)), arc, ifc.polyline((0, 2, 0), (-3, 2, 0)))


def _indexed(ifc, points):
    listed = getattr(ifc, f"CartesianPointList{len(points[0])}D")([[float(v) for v in p] for p in points])
    last = "IFCLINEINDEX((4,1))" if len(points[0]) == 2 else "IFCLINEINDEX((4,5))"
    return ifc.IndexedPolyCurve(
        listed, [Raw("IFCLINEINDEX((1,2))"), Raw("IFCARCINDEX((2,3,4))"), Raw(last)], F
    )


def _spline(ifc):
    points = [ifc.point(*p) for p in ((0, 0), (1, 2), (3, 2), (4, 0))]
    unspecified = Raw(".UNSPECIFIED.")
    return ifc.BSplineCurveWithKnots(3, points, unspecified, F, F, [4, 4], [0.0, 1.0], unspecified)


def _boolean(ifc, operator, second, kind="BooleanResult", first=None):
    return getattr(ifc, kind)(Raw(f".{operator}."), first or ifc.box((2, 2, 2)), second)


def _clip(ifc, half_space, first=None):
    return _boolean(ifc, "DIFFERENCE", half_space, "BooleanClippingResult", first)


def _slope(ifc, x=0.6):
    return ifc.Plane(ifc.axes((1, 1, 1.2), (x, 0, 0.8), (0, 1, 0)))


def _points(ifc):
    corners = [
        (0, 0, 0),
        (3, 0, 0),
        (3, 3, 0),
        (0, 3, 0),
        (1, 1, 0),
        (1, 2, 0),
        (2, 2, 0),
        (2, 1, 0),
        (0, 0, 5),
    ]
    return ifc.CartesianPointList3D([[float(v) for v in p] for p in corners])


def _rectangle(ifc, x=0.4, y=0.2):
    return ifc.RectangleProfileDef(AREA, None, ifc.axes((0, 0)), x, y)


def _hinge(ifc):
    return ifc.Axis1Placement(ifc.point(-2, 0, 0), ifc.direction(0, 1, 0))


def _operator_2d(ifc, y):
    return ifc.CartesianTransformationOperator2D(ifc.direction(0, 1), ifc.direction(*y), ifc.point(1, 0), 2.0)


def _trimmed_line(ifc):
    line = ifc.Line(ifc.point(0, 0), ifc.Vector(ifc.direction(1, 0), 2.0))
    return ifc.TrimmedCurve(line, _angle(0), _angle(2), T, PARAMETER)


def _elbow(ifc):
    """A quarter bend: two curved faces, each over half of the pipe's section."""
    a, b, c, d = (ifc.VertexPoint(ifc.point(*at, 0)) for at in ((1.2, 0), (0.8, 0), (0, 1.2), (0, 0.8)))
    ends = ifc.axes((1, 0, 0), (0, -1, 0), (1, 0, 0)), ifc.axes((0, 1, 0), (1, 0, 0), (0, 1, 0))
    first, last = (ifc.Circle(end, 0.2) for end in ends)
    outer, inner = ifc.Circle(ifc.axes(), 1.2), ifc.Circle(ifc.axes(), 0.8)
    runs = (a, b, first), (b, a, first), (c, d, last), (d, c, last), (a, c, outer), (b, d, inner)
    torus = ifc.ToroidalSurface(ifc.axes(), 1.0, 0.2)
    caps = (ifc.Plane(ends[0]), 1, 2), (ifc.Plane(ends[1]), 3, 4)
    return _advanced_brep(ifc, runs, (torus, 5, 3, -6, -1), (torus, 6, 4, -5, -2), *caps)


def _half_round(ifc):
    a, b, c, d = (ifc.VertexPoint(ifc.point(x, 0, z)) for z in (0, 1) for x in (1, -1))
    low, high = (ifc.Circle(ifc.axes((0, 0, z)), 1.0) for z in (0, 1))
    sides = ((a, c, (1, 0, 0), (1, 0, 1)), (b, d, (-1, 0, 0), (-1, 0, 1)))
    chords = ((b, a, (-1, 0, 0), (1, 0, 0)), (d, c, (-1, 0, 1), (1, 0, 1)))
    runs = [(a, b, low), (c, d, high), *((p, q, ifc.polyline(*line)) for p, q, *line in (*sides, *chords))]
    profile = ifc.ArbitraryOpenProfileDef(Raw(".CURVE."), None, _arc(ifc, 0, 180, radius=1.0))
    return _advanced_brep(
        ifc,
        runs,
        (ifc.SurfaceOfLinearExtrusion(profile, ifc.axes(), ifc.up, 1.0), 1, 4, -2, -3),
        (ifc.Plane(ifc.axes(z=(0, -1, 0), x=(1, 0, 0))), 5, 3, -6, -4),
        (ifc.Plane(ifc.axes(z=(0, 0, -1), x=(1, 0, 0))), -5, -1),
        (ifc.Plane(ifc.axes((0, 0, 1))), 2, 6),
    )


def _advanced_brep(ifc, runs, *faces):
    """A face is its surface and its edges, which count from 1 and are negative where they run backwards."""
    edges = {number: ifc.EdgeCurve(*run, T) for number, run in enumerate(runs, 1)}

    def face(surface, *loop):
        sides = [ifc.OrientedEdge(Raw("*"), Raw("*"), edges[abs(n)], T if n > 0 else F) for n in loop]
        return ifc.AdvancedFace([ifc.FaceOuterBound(ifc.EdgeLoop(sides), T)], surface, T)

    return ifc.AdvancedBrep(ifc.ClosedShell([face(*described) for described in faces]))


def _square_bound(ifc, low, high, sense):
    corners = (low, low), (high, low), (high, high), (low, high)
    return ifc.FaceBound(ifc.PolyLoop([ifc.point(*corner, 0) for corner in corners]), sense)


def drilled_plate(ifc, holes):
    plate = ifc.box((0.3 * holes + 1, 1, 0.2))
    for hole in range(holes):
        drill = ifc.CircleProfileDef(AREA, None, ifc.axes((0, 0)), 0.12)
        plate = _boolean(ifc, "DIFFERENCE", ifc.extrude(drill, 1, (0.3 * hole + 0.3, 0.5, -0.4)), first=plate)
    return plate


SOLIDS = {name: _profile(name) for name in PROFILES} | {
    "oblique extrusion": lambda i: i.ExtrudedAreaSolid(_wedge(i), i.axes(), i.direction(0, 0.6, 0.8), 2.0),
    "downward extrusion": lambda i: i.ExtrudedAreaSolid(_wedge(i), i.axes(), i.direction(0, 0, -1), 2.0),
    "extrusion along x": lambda i: i.ExtrudedAreaSolid(
        _wedge(i), i.axes(z=(1, 0, 0), x=(0, 0, 1)), i.up, 2.0
    ),
    "tapered extrusion": lambda i: i.ExtrudedAreaSolidTapered(
        _rectangle(i), i.axes(), i.up, 2.0, _rectangle(i, 2.0, 1.0)
    ),
    "profile with voids": lambda i: i.extrude(
        i.ArbitraryProfileDefWithVoids(
            AREA, None, i.polyline((-3, -3), (3, -3), (0, 5), (-3, -3)), [i.Circle(i.axes((0, 0)), 1.0)]
        )
    ),
    "derived profile": lambda i: i.extrude(
        i.DerivedProfileDef(AREA, None, _wedge(i), _operator_2d(i, (-1, 0)), None)
    ),
    "derived mirrored": lambda i: i.extrude(
        i.DerivedProfileDef(AREA, None, _wedge(i), _operator_2d(i, (1, 0)), None)
    ),
    "mirrored profile": lambda i: i.extrude(i.MirroredProfileDef(AREA, None, _wedge(i), Raw("*"), None)),
    "composite profile": lambda i: i.extrude(
        i.CompositeProfileDef(
            AREA, None, [_wedge(i), i.CircleProfileDef(AREA, None, i.axes((3, 0)), 0.5)], None
        )
    ),
    "centre line profile": lambda i: i.extrude(
        i.CenterLineProfileDef(AREA, None, i.polyline((0, 0), (2, 0)), 0.2)
    ),
    "arc": lambda i: _sector(i, _arc(i, 0, 90)),
    "arc the long way": lambda i: _sector(i, _arc(i, 0, 90, F)),
    "arc reversed": lambda i: _sector(i, _arc(i, 90, 0, F), F),
    "arc between points": lambda i: _sector(
        i, i.TrimmedCurve(i.Circle(i.axes((0, 0)), 2.0), [i.point(2, 0)], [i.point(0, 2)], T, CARTESIAN)
    ),
    "elliptic arc": lambda i: i.extrude(
        _closed(
            i,
            _composite(
                i,
                i.TrimmedCurve(i.Ellipse(i.axes((0, 0)), 2.0, 1.0), _angle(0), _angle(180), T, PARAMETER),
                i.polyline((-2, 0), (2, 0)),
            ),
        )
    ),
    "trimmed line": lambda i: i.extrude(
        _closed(i, _composite(i, _trimmed_line(i), i.polyline((4, 0), (0, 3), (0, 0))))
    ),
    "indexed curve": lambda i: i.extrude(_closed(i, _indexed(i, [(0, 0), (2, 0), (3, 1), (2, 2)]))),
    "indexed curve large": lambda i: i.extrude(
        _closed(i, _indexed(i, [(0, 0), (50, 0), (30, 40), (-14, 48)]))
    ),
    "spline profile": lambda i: i.extrude(_closed(i, _composite(i, _spline(i), i.polyline((4, 0), (0, 0))))),
    "revolution": lambda i: i.RevolvedAreaSolid(_wedge(i), i.axes((1, 1, 1)), _hinge(i), 90.0),
    "full revolution": lambda i: i.RevolvedAreaSolid(_wedge(i), i.axes(), _hinge(i), 360.0),
    "hollow elbow": lambda i: i.RevolvedAreaSolid(
        i.CircleHollowProfileDef(AREA, None, i.axes((0, 0)), 0.5, 0.1), i.axes(), _hinge(i), 90.0
    ),
    "pipe": lambda i: i.SweptDiskSolid(_bend(i), 0.2, None, None, None),
    "hollow pipe": lambda i: i.SweptDiskSolid(_bend(i), 0.2, 0.15, None, None),
    "pipe with corners": lambda i: i.SweptDiskSolid(
        i.polyline((0, 0, 0), (3, 0, 0), (3, 3, 0), (3, 3, 3)), 0.1, None, 0.0, 3.0
    ),
    "pipe from 0 to 1": lambda i: i.SweptDiskSolid(_bend(i), 0.2, None, 0.0, 1.0),
    "elbow on a torus": _elbow,
    "extruded faces": _half_round,
    "face with its hole first": lambda i: i.ShellBasedSurfaceModel(
        [i.OpenShell([i.Face([_square_bound(i, 1, 2, F), _square_bound(i, 0, 4, T)])])]
    ),
    "indexed pipe": lambda i: i.SweptDiskSolid(
        _indexed(i, [(0, 0, 0), (2, 0, 0), (3, 0, 1), (2, 0, 2), (0, 0, 2)]), 0.1, None, None, None
    ),
    "fixed reference sweep": lambda i: i.FixedReferenceSweptAreaSolid(
        _wedge(i), i.axes(), _bend(i), None, None, i.up
    ),
    "surface curve sweep": lambda i: i.SurfaceCurveSweptAreaSolid(
        _wedge(i), i.axes(), _bend(i), None, None, i.Plane(i.axes())
    ),
    "block": lambda i: i.CsgSolid(i.Block(i.axes((1, 1, 1)), 1.0, 2.0, 3.0)),
    "sphere": lambda i: i.CsgSolid(i.Sphere(i.axes((1, 1, 1)), 1.0)),
    "cylinder": lambda i: i.CsgSolid(i.RightCircularCylinder(i.axes(), 2.0, 1.0)),
    "cone": lambda i: i.CsgSolid(i.RightCircularCone(i.axes(), 2.0, 1.0)),
    "pyramid": lambda i: i.CsgSolid(i.RectangularPyramid(i.axes(), 1.0, 2.0, 3.0)),
    "difference": lambda i: _boolean(i, "DIFFERENCE", i.box((2, 1, 4), (1, 0.5, -1))),
    "union": lambda i: _boolean(i, "UNION", i.box((2, 2, 2), (1, 1, 1))),
    "intersection": lambda i: _boolean(i, "INTERSECTION", i.box((2, 2, 2), (1, 1, 1))),
    "difference with a cylinder": lambda i: _boolean(
        i, "DIFFERENCE", i.RightCircularCylinder(i.axes((1, 1, -1)), 4.0, 0.6)
    ),
    "difference with a sweep": lambda i: _boolean(
        i, "DIFFERENCE", i.SweptDiskSolid(i.polyline((1, 1, -1), (1, 1, 3)), 0.6, None, None, None)
    ),
    "difference with a brep": lambda i: _boolean(
        i, "DIFFERENCE", i.FacetedBrep(i.ClosedShell(i.faces(3, (1, -0.5, -0.5))))
    ),
    "clipping": lambda i: _clip(i, i.HalfSpaceSolid(_slope(i), F)),
    "clipping below": lambda i: _clip(i, i.HalfSpaceSolid(_slope(i), T)),
    "gable": lambda i: _clip(
        i, i.HalfSpaceSolid(_slope(i, -0.6), F), _clip(i, i.HalfSpaceSolid(_slope(i), F))
    ),
    "boxed clipping": lambda i: _clip(
        i, i.BoxedHalfSpace(_slope(i), F, i.BoundingBox(i.point(-1, -1, -1), 4.0, 4.0, 4.0))
    ),
    "bounded clipping": lambda i: _clip(
        i,
        i.PolygonalBoundedHalfSpace(
            _slope(i), F, i.axes(), i.polyline((1, -1), (3, -1), (3, 3), (1, 3), (1, -1))
        ),
    ),
    "brep": lambda i: i.FacetedBrep(i.ClosedShell(i.faces())),
    "shells": lambda i: i.ShellBasedSurfaceModel(
        [i.OpenShell(i.faces()[:3]), i.ClosedShell(i.faces(at=(3, 0, 0)))]
    ),
    "face sets": lambda i: i.FaceBasedSurfaceModel([i.ConnectedFaceSet(i.faces()[:3])]),
    "triangles": lambda i: i.TriangulatedFaceSet(_points(i), None, F, [(1, 2, 3), (1, 2, 9)], None),
    "triangles through an index": lambda i: i.TriangulatedFaceSet(
        _points(i), None, F, [(1, 2, 3)], [9, 2, 3]
    ),
    "polygons with a hole": lambda i: i.PolygonalFaceSet(
        _points(i), F, [i.IndexedPolygonalFaceWithVoids((1, 2, 3, 4), [(5, 6, 7, 8)])], None
    ),
    "polygons through an index": lambda i: i.PolygonalFaceSet(
        _points(i), F, [i.IndexedPolygonalFace((1, 2, 3))], [9, 2, 3]
    ),
    "bounded plane": lambda i: i.CurveBoundedPlane(_slope(i), i.polyline((0, 0), (2, 0), (0, 2), (0, 0)), []),
    "extruded surface": lambda i: i.SurfaceOfLinearExtrusion(
        i.ArbitraryOpenProfileDef(Raw(".CURVE."), None, i.polyline((0, 0), (2, 0), (2, 2))),
        i.axes(),
        i.up,
        2.0,
    ),
    "mapped": lambda i: i.mapped(
        i.shared([i.extrude(_wedge(i))], (1, 2, 3)), (5, 0, 0), x=(0, 1, 0), y=(-1, 0, 0), scale=2.0
    ),
    "mapped mirrored": lambda i: i.mapped(i.shared([i.extrude(_wedge(i))]), x=(-1, 0, 0), y=(0, 1, 0)),
    "mapped twice": lambda i: i.mapped(
        i.shared([i.mapped(i.shared([i.box()]), (1, 0, 0))]), x=(0, 1, 0), y=(-1, 0, 0)
    ),
    "mapped and stretched": lambda i: i.MappedItem(
        i.shared([i.box()]),
        i.CartesianTransformationOperator3DnonUniform(None, None, i.point(1, 0, 0), 2.0, None, 3.0, 4.0),
    ),
}
