"""Every way to place a model. Expected positions come from textbook formulas, not from PROJ."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyproj import CRS

from hss_assets.bim.georeference import Axes, Georeference, MapConversion, SitePosition
from hss_assets.bim.ifc.reader import read_ifc
from hss_assets.bim.placement.frame import Subject
from hss_assets.bim.placement.overrides import Overrides, read_overrides
from hss_assets.bim.placement.rules import place_group
from hss_assets.errors import InputError
from hss_assets.geo.crs import map_system
from hss_assets_tests.bim.ifc_files import Ifc
from hss_assets_tests.geo.formulas import east_north_up, ecef, from_utm, from_web_mercator

E, N = 513_000.0, 5_403_000.0
UTM = "EPSG:25832"
STUTTGART = from_utm(32, E, N)
US_FOOT = 1200 / 3937
# Georgia West has its origin, easting 700,000 m, at 30 N, 84 10' W.
GEORGIA, GEORGIA_MERIDIAN = "EPSG:2240", -(84 + 10 / 60)


def subject(centre=(5.0, 5.0, 1.0), file="a.ifc", **georeference):
    low, high = (tuple(value + side for value in centre) for side in (-5, 5))
    return Subject(file, Georeference(**georeference), centre, low, high)


def conversion(eastings=E, northings=N, height=0.0, crs=UTM, **more):
    return MapConversion((crs,), eastings, northings, height, **more)


class Placed:
    def __init__(self, *subjects, prj=None, **overrides):
        self.placements, notices = place_group(subjects, prj and map_system(prj), Overrides(**overrides))
        self.warnings = "\n".join(map(str, notices))

    def at(self, *point, file="a.ifc"):
        return self.placements[file].frame.to_ecef(np.array([point], float), None)[0]

    def size(self, point=(0, 0, 0), length=100):
        return [math.dist(self.at(*point), self.at(*(point + length * axis))) for axis in np.eye(3)]


def utm(easting, northing, height=0):
    return pytest.approx(ecef(*from_utm(32, easting, northing), height), abs=0.002)


def from_file(ifc, tmp_path, centre=(5.0, 5.0, 1.0), **options):
    ifc.element([ifc.box()])
    model = read_ifc(ifc.save(tmp_path / "a.ifc"))
    placed = Placed(subject(centre, **vars(model.georeference)), **options)
    placed.warnings = "\n".join(filter(None, [*map(str, model.notices), placed.warnings]))
    return placed


def typed_in(crs=UTM, unit=None, **values):
    """IFC2x3's property sets, with every value as text."""
    ifc = Ifc("IFC2X3")
    ifc.pset("ePSet_MapConversion", **{key: f"IFCLABEL('{value}')" for key, value in values.items()})
    ifc.pset("ePSet_ProjectedCRS", Name=f"IFCLABEL('{crs}')", MapUnit=f"IFCLABEL('{unit or ''}')")
    return ifc


@given(st.floats(-180, 180), st.floats(-3000, 3000), st.floats(-3000, 3000))
def test_a_turned_map_conversion_reprojects_every_point(turn_deg, x, y):
    placed = Placed(subject(conversion=conversion(height=250, rotation_deg=turn_deg)))
    turned = complex(x, y) * np.exp(1j * math.radians(turn_deg))
    assert placed.at(x, y, 7) == utm(E + turned.real, N + turned.imag, 257)
    assert not placed.warnings


@pytest.mark.parametrize(
    ("map_unit", "per_m", "scale"),
    [("m", 1, None), ("m", 1, 0.001), ("m", 1, 1.0), ("m", 1, 1000.0), (None, 1, None), (None, 1, 0.001),
     ("mm", 1000, 1.0), ("mm", 1000, None), (None, 1000, None)],
)  # fmt: skip
def test_a_millimetre_project_keeps_its_size(tmp_path, map_unit, per_m, scale):
    ifc = Ifc(unit="mm")
    ifc.map_conversion(UTM, E * per_m, N * per_m, 250 * per_m, 90, scale, map_unit)
    placed = from_file(ifc, tmp_path)
    assert placed.at(1, 0, 1) == utm(E, N + 1, 251)
    assert not placed.warnings


def test_a_grid_scale_factor_is_applied_to_the_plan():
    placed = Placed(subject(length_unit_m=0.001, conversion=conversion(scale=0.0009996)))
    assert placed.at(1000, 0, 10) == utm(E + 999.6, N, 10)


@pytest.mark.parametrize(("map_unit", "per_m"), [("us-ft", 1 / US_FOOT), (None, 1 / US_FOOT), ("m", 1)])
def test_eastings_in_survey_feet(tmp_path, map_unit, per_m):
    ifc = Ifc(unit="us-ft")
    ifc.map_conversion(GEORGIA, 700_000 * per_m, 400_000 * per_m, 100 * per_m, unit=map_unit)
    placed = from_file(ifc, tmp_path)
    assert placed.placements["a.ifc"].frame.locate((0, 0, 0))[0] == pytest.approx(GEORGIA_MERIDIAN, abs=1e-7)
    assert placed.placements["a.ifc"].frame.position[2] == pytest.approx(100)
    assert placed.size() == pytest.approx([100] * 3, abs=0.02)


@pytest.mark.parametrize("name", ["ePSet_MapConversion", "ePset_MapConversion", "EPset_MapConversion"])
def test_ifc2x3_property_sets_stand_in_for_the_conversion(tmp_path, name):
    ifc = Ifc("IFC2X3", unit="mm")
    numbers = {
        "Eastings": E,
        "Northings": N,
        "OrthogonalHeight": 250.0,
        "XAxisAbscissa": 0.0,
        "XAxisOrdinate": 1.0,
    }
    ifc.pset(name, **{key: f"IFCREAL({value})" for key, value in numbers.items()})
    ifc.pset("ePSet_ProjectedCRS", Name=f"IFCLABEL('{UTM}')")
    assert from_file(ifc, tmp_path).at(10, 0, 0) == utm(E, N + 10, 250)


@pytest.mark.parametrize("site_turn_deg", [0, 90])
def test_an_offset_that_is_in_the_site_and_the_conversion_is_applied_once(site_turn_deg):
    axes = Axes((E, N, 250), site_turn_deg)
    placed = Placed(
        subject((E + 5, N + 5, 251), conversion=conversion(height=250, rotation_deg=90), site_axes=axes)
    )
    assert placed.at(E + 10, N, 251) == (utm(E + 10, N, 251) if site_turn_deg else utm(E, N + 10, 251))
    assert "applied once" in placed.warnings


def test_a_zero_conversion_is_real_for_a_model_at_map_coordinates():
    placed = Placed(subject((E, N, 0), conversion=conversion(0, 0)))
    assert (placed.at(E, N, 0), placed.warnings) == (utm(E, N), "")


@pytest.mark.parametrize("crs", [UTM, "EPSG:27700", "EPSG:3857", "Unknown"])
def test_a_placeholder_conversion_yields_to_the_site(crs):
    placed = Placed(subject(conversion=conversion(0, 0, crs=crs), site=SitePosition(52.5, 13.4, 35)))
    assert placed.at(0, 0, 0) == pytest.approx(ecef(13.4, 52.5, 35), abs=0.001)
    assert "placeholder" in placed.warnings


@pytest.mark.parametrize(("site", "warned"), [((42.0, -70.0), True), (STUTTGART[::-1], False)])
def test_a_conversion_wins_over_the_site(site, warned):
    placed = Placed(subject(conversion=conversion(), site=SitePosition(*site)))
    assert placed.at(0, 0, 0) == utm(E, N)
    assert ("contradicts" in placed.warnings) == warned


@pytest.mark.parametrize(
    ("slip", "told"),
    [({"eastings": N, "northings": E}, "swapped"), ({"eastings": 32e6 + E}, "zone's number"),
     ({"map_unit_m": 0.001}, "units of 1 m"), ({"scale": 7.0}, "Scale of 7")],
)  # fmt: skip
def test_slips_in_a_conversion_are_mended_and_told(slip, told):
    placed = Placed(subject(conversion=conversion(**slip)))
    assert placed.at(10, 0, 0) == utm(E + 10, N)
    assert told in placed.warnings


def test_a_conversion_outside_its_area_places_nothing():
    astray = conversion(northings=2_000_000)
    alone = Placed(subject(conversion=astray))
    assert alone.at(0, 0, 0) == pytest.approx(ecef(0, 0, 0), abs=0.001)
    assert alone.warnings.startswith("Position unknown")
    assert "outside the area" in alone.warnings
    with_a_site = Placed(subject(conversion=astray, site=SitePosition(48, 9)))
    assert with_a_site.at(0, 0, 0) == pytest.approx(ecef(9, 48, 0), abs=0.001)


def test_a_conversion_to_an_unknown_crs_takes_that_of_the_prj():
    model = subject(conversion=conversion(crs="Site grid"))
    assert Placed(model, prj=UTM).at(0, 0, 0) == utm(E, N)
    assert "unknown CRS ('Site grid')" in Placed(model).warnings


@pytest.mark.parametrize("longitude", [(-87, -38, -24, 0), (-87, 38, 24)])
def test_a_site_is_turned_by_true_north(tmp_path, longitude):
    ifc = Ifc(unit="mm", true_north=(1, 0))
    ifc.site((41, 52, 30), longitude, 180_000.0)
    placed = from_file(ifc, tmp_path)
    assert east_north_up(placed.at(100, 0, 10), -87.64, 41.875, 180) == pytest.approx((0, 100, 10), abs=0.002)
    assert not placed.warnings


@pytest.mark.parametrize(
    ("ratios", "east_north"),
    [((2, 6.12303176911189e-17, 1), (0, 100)), ((2, 0.6, 0.8), (-60, 80)), ((2, -1, 0), (100, 0)),
     ((0.6, 0.8, 0), (-60, 80)), ((2, 2), (-70.711, 70.711)), ((2, 0, 0), (-100, 0))],
)  # fmt: skip
def test_true_north_may_have_its_count_before_it_as_revit_2013_writes(tmp_path, ratios, east_north):
    ifc = Ifc(true_north=ratios)
    ifc.site((48, 0, 0), (9, 0, 0))
    found = east_north_up(from_file(ifc, tmp_path).at(0, 100, 0), 9, 48, 0)
    assert found[:2] == pytest.approx(east_north, abs=0.002)


def test_the_sites_position_is_that_of_its_own_origin():
    placed = Placed(subject((E, N, 251), site=SitePosition(48.0, 9.0, 250), site_axes=Axes((E, N, 250))))
    assert placed.at(E, N, 250) == pytest.approx(ecef(9, 48, 250), abs=0.001)


@pytest.mark.parametrize("through", ["conversion", "prj"])
@pytest.mark.parametrize("y", [6_700_000.0, 200_000.0])
def test_web_mercator_keeps_the_true_size(through, y):
    x = 1_000_000.0
    if through == "prj":
        placed, origin = Placed(subject((x, y, 0)), prj="EPSG:3857"), np.array((x, y, 0))
    else:
        placed, origin = Placed(subject(conversion=conversion(x, y, crs="EPSG:3857"))), np.zeros(3)
    assert placed.at(*origin) == pytest.approx(ecef(*from_web_mercator(x, y), 0), abs=0.001)
    assert placed.size(origin) == pytest.approx([100] * 3, abs=0.001)


def test_the_models_of_one_building_stay_together_in_web_mercator():
    placed = Placed(subject((1e6, 6.7e6, 0)), subject((1e6 + 8, 6.7e6, 0), "b.ifc"), prj="EPSG:3857")
    assert placed.at(1e6, 6.7e6, 0) == pytest.approx(placed.at(1e6, 6.7e6, 0, file="b.ifc"), abs=0.001)


def test_the_prj_places_models_in_its_area_that_have_no_conversion():
    site = SitePosition(48.78, 9.18)
    placed = Placed(
        subject((E, N, 0), site=SitePosition(42.0, -70.0)),
        subject(file="converted.ifc", conversion=conversion(E + 100)),
        subject(file="local.ifc", site=site),
        prj=UTM,
    )
    assert placed.at(E, N, 0) == utm(E, N)
    assert placed.at(0, 0, 0, file="converted.ifc") == utm(E + 100, N)
    assert placed.at(0, 0, 0, file="local.ifc") == pytest.approx(ecef(9.18, 48.78, 0), abs=0.001)
    assert placed.warnings.startswith("local.ifc: has coordinates")


@pytest.mark.parametrize("prj", [UTM, "EPSG:27700", "EPSG:3857", "EPSG:4326", "EPSG:32632"])
def test_local_coordinates_never_pass_for_map_coordinates(prj):
    placed = Placed(subject(), prj=prj)
    assert placed.placements["a.ifc"].method == "not placed"
    assert "not in the area of" in placed.warnings


@pytest.mark.parametrize("unit_m", [1.0, 0.3048, US_FOOT])
def test_a_prj_in_feet(unit_m):
    """A model in either foot holds the map's own numbers."""
    x_m = 700_000 if unit_m == 1 else 700_000 / US_FOOT * unit_m
    frame = Placed(subject((x_m, 4e5, 0), length_unit_m=unit_m), prj=GEORGIA).placements["a.ifc"].frame
    assert frame.locate((x_m, 4e5, 0))[0] == pytest.approx(GEORGIA_MERIDIAN, abs=1e-7)


def test_an_offset_in_the_world_coordinate_system(tmp_path):
    assert from_file(Ifc(world=(E, N, 250)), tmp_path, prj=UTM).at(1, 2, 3) == utm(E + 1, N + 2, 253)


def test_a_model_without_a_position_shares_the_frame_of_the_others():
    placed = Placed(subject(), subject(file="b.ifc", conversion=conversion(rotation_deg=90)))
    assert (placed.at(10, 0, 0), placed.warnings) == (utm(E, N + 10), "")


def test_revits_default_site_yields_to_a_neighbours_real_position():
    boston = subject(site=SitePosition(42.358662, -71.05674))
    assert Placed(boston, subject(file="b.ifc", conversion=conversion())).at(0, 0, 0) == utm(E, N)
    alone = Placed(boston)
    assert alone.warnings.startswith("Position unknown")
    assert "Revit's default" in alone.warnings


def test_a_local_model_beside_one_at_map_coordinates_is_brought_near_with_a_warning():
    placed = Placed(subject(), subject((E, N, 0), "b.ifc"), prj=UTM)
    assert placed.at(0, 0, 0) == utm(E, N)
    assert "a.ifc: has no position" in placed.warnings


def test_a_group_with_no_position_says_how_to_place_it():
    placed = Placed(subject((E, N, 0)))
    assert placed.at(E, N, 0) == pytest.approx(ecef(0, 0, 0), abs=0.001)
    assert "directory.prj" in placed.warnings
    assert "group.toml" in placed.warnings


def test_models_far_from_one_another_are_told():
    placed = Placed(
        subject(conversion=conversion()), subject(file="b.ifc", conversion=conversion(E + 50_000))
    )
    assert "b.ifc: stands 50 km from a.ifc" in placed.warnings


def test_group_toml_overrides_all():
    model = subject(conversion=conversion(E + 9_000), site=SitePosition(1, 1))
    by_degrees = Placed(model, origin={"latitude": 50, "longitude": 8, "height_m": 90}, rotation_deg=90)
    assert east_north_up(by_degrees.at(10, 0, 0), 8, 50, 90) == pytest.approx((0, 10, 0), abs=0.001)
    on_the_map = Placed(model, crs=UTM, origin={"easting": E, "northing": N}, height_offset_m=-2)
    assert (on_the_map.at(1, 2, 3), on_the_map.warnings) == (utm(E + 1, N + 2, 1), "")
    assert Placed(subject((E, N, 0)), crs=25832, prj="EPSG:25833").at(E, N, 0) == utm(E, N)
    assert Placed(subject(conversion=conversion(crs="EPSG:25833")), crs=UTM).at(0, 0, 0) == utm(E, N)
    assert not Placed(model, heights="ellipsoid").placements["a.ifc"].frame.above_sea_level


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("crs = EPSG:25832", "not valid TOML"),
        ('crs = "EPSG:99999"', "not a coordinate system"),
        ("height_ofset_m = 1", "did you mean `height_offset_m`"),
        ("origin = [9.18, 48.78]", "name the numbers"),
        ("origin = { latitude = 48.78 }", "needs `latitude` and `longitude`"),
        ("origin = { easting = 513000, northing = 5403000 }", "with `crs`"),
        ("crs = 25832\norigin = { latitude = 9.18, longitude = 48.78 }", "outside the area"),
        ("rotation_deg = 3", "needs an `origin`"),
        ("crs = 25832\norigin = { easting = 5403000, northing = 513000 }", "outside the area"),
    ],
)
def test_mistakes_in_group_toml(tmp_path, text, message):
    (tmp_path / "group.toml").write_text(text)
    with pytest.raises(InputError, match=f"group.toml.*{message}"):
        read_overrides(tmp_path / "group.toml")


def test_an_origin_in_degrees_may_come_with_a_crs():
    origin = {"longitude": STUTTGART[0], "latitude": STUTTGART[1]}
    assert Placed(subject(), crs=UTM, origin=origin).at(0, 100, 0) == utm(E, N + 100)
    in_degrees = Placed(subject(), crs="EPSG:4326", origin=origin).at(0, 100, 0)
    assert east_north_up(in_degrees, *STUTTGART, 0) == pytest.approx((0, 100, 0), abs=0.002)


@pytest.mark.parametrize("eastings", ["513000,5", " 513000.5 ", "5.130005E5"])
def test_numbers_typed_in_as_text(tmp_path, eastings):
    ifc = typed_in(Eastings=eastings, Northings=N, XAxisAbscissa="0,000", XAxisOrdinate="1,0")
    placed = from_file(ifc, tmp_path)
    assert (placed.at(10, 0, 0), placed.warnings) == (utm(E + 0.5, N + 10), "")


@pytest.mark.parametrize("eastings", ["513,000", "513.000,5", "tbd", "nan"])
def test_a_conversion_that_cannot_be_read_is_named_and_yields(tmp_path, eastings):
    ifc = typed_in(Eastings=eastings, Northings=N)
    ifc.site((48, 0, 0), (9, 0, 0))
    placed = from_file(ifc, tmp_path)
    assert placed.at(0, 0, 0) == pytest.approx(ecef(9, 48, 0), abs=0.001)
    assert f"=IFCPROPERTYSET: eastings is '{eastings}'" in placed.warnings


def test_a_site_that_is_not_on_earth_is_told(tmp_path):
    ifc = Ifc()
    ifc.site((151, 0, 0), (-33, 0, 0))
    assert "=IFCSITE: latitude 151" in from_file(ifc, tmp_path).warnings


@pytest.mark.parametrize(
    ("unit", "unit_m"),
    [("US survey foot", US_FOOT), ("Foot_US", US_FOOT), ("FEET", US_FOOT), ("ft", US_FOOT), ("Meters", 1),
     ("international foot", 0.3048), (".MILLI.METRE.", 0.001)],
)  # fmt: skip
def test_a_map_unit_in_words(tmp_path, unit, unit_m):
    numbers = {"Eastings": 700_000, "Northings": 400_000, "OrthogonalHeight": 100}
    placed = from_file(typed_in(GEORGIA, unit, **{k: v / unit_m for k, v in numbers.items()}), tmp_path)
    assert placed.placements["a.ifc"].frame.position == pytest.approx(
        (700_000 / US_FOOT, 400_000 / US_FOOT, 100), abs=0.001
    )
    assert not placed.warnings


def test_feet_on_a_map_in_metres(tmp_path):
    placed = from_file(typed_in(UTM, "FOOT", Eastings=E / 0.3048, Northings=N / 0.3048), tmp_path)
    assert (placed.at(0, 0, 0), placed.warnings) == (utm(E, N), "")


def test_a_crs_named_by_its_datum_and_zone(tmp_path):
    ifc = Ifc()
    target = ifc.ProjectedCRS("Site survey", None, "ETRS89", None, "UTM", "32N", None)
    ifc.MapConversion(ifc.context, target, E, N, 0.0, None, None, None)
    assert from_file(ifc, tmp_path).at(0, 0, 0) == utm(E, N)


@pytest.mark.parametrize(
    ("named", "prj", "warning"),
    [(UTM, None, ""), (UTM, UTM, ""), ("EPSG:25833", UTM, "names ETRS89 / UTM zone 33N as its CRS")],
)
def test_a_crs_with_no_conversion_yields_to_the_prj(tmp_path, named, prj, warning):
    ifc = Ifc()
    ifc.ProjectedCRS(named, *[None] * 6)
    placed = from_file(ifc, tmp_path, (E, N, 0), prj=prj)
    assert placed.at(E, N, 0) == utm(E, N)
    assert warning in placed.warnings if warning else not placed.warnings


def test_a_crs_with_no_conversion_does_not_hide_the_property_set(tmp_path):
    ifc = Ifc()
    ifc.ProjectedCRS(UTM, *[None] * 6)
    ifc.pset("ePSet_MapConversion", Eastings=f"IFCREAL({E})", Northings=f"IFCREAL({N})")
    assert from_file(ifc, tmp_path).at(0, 0, 0) == utm(E, N)


@pytest.mark.parametrize(
    ("crs", "is_raised"),
    [(UTM, True), ("EPSG:25832+7837", True), ("EPSG:5555", True), (CRS(UTM).to_3d().to_wkt(), False),
     (CRS(UTM).to_3d().to_wkt("WKT1_ESRI"), False)],
    ids=["2D", "compound", "compound code", "3D", "3D by Esri"],
)  # fmt: skip
def test_ellipsoidal_heights_are_not_raised_by_the_geoid(crs, is_raised):
    for placed in (
        Placed(subject((E, N, 0)), prj=crs),
        Placed(subject(conversion=conversion(crs=crs))),
        Placed(subject(), crs=crs, origin={"easting": E, "northing": N}),
    ):
        assert placed.placements["a.ifc"].frame.above_sea_level == is_raised
    assert Placed(subject((E, N, 0)), prj=crs, heights="sea level").placements["a.ifc"].frame.above_sea_level


def test_a_height_in_the_wrong_unit_is_told():
    assert "height of 250,001 m" in Placed(subject(conversion=conversion(height=250_000))).warnings


def test_models_of_one_site_that_do_not_line_up_share_the_exact_frame():
    site = SitePosition(STUTTGART[1] + 0.003, STUTTGART[0])
    exact = subject(file="b.ifc", conversion=conversion(), site=site)
    placed = Placed(subject(site=site), exact)
    assert placed.at(1, 2, 0) == utm(E + 1, N + 2)
    assert "a.ifc: has the same site as b.ifc" in placed.warnings
    other = Placed(subject(site=SitePosition(site.latitude, site.longitude + 0.001)), exact)
    assert other.at(0, 0, 0) == pytest.approx(ecef(site.longitude + 0.001, site.latitude, 0), abs=0.001)
    assert "each stands where it says" in other.warnings


def test_a_turn_about_the_maps_own_origin_is_told_and_can_be_overridden():
    model = subject((E, N, 0), conversion=conversion(0, 0, rotation_deg=0.5))
    assert "turns it by 0.5°" in Placed(model).warnings
    assert Placed(model, crs=UTM).at(E, N, 0) == utm(E, N)
