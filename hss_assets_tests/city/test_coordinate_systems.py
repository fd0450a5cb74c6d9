import pytest
from pyproj import Transformer

from hss_assets.city.countries import KNOWN
from hss_assets.city.readers.reproject import fits
from hss_assets.geo.crs_names import epsg_code
from hss_assets_tests.city.driving import Refused, footprint, read
from hss_assets_tests.city.files import block, building, cityjson, document, gml, plain_solid, surfaces


def swapped(shape):
    return [(kind, [[(y, x, z) for x, y, z in ring] for ring in rings]) for kind, rings in shape]


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("EPSG:25832", 25832),
        ("epsg:25832+7837", 25832),
        ("urn:ogc:def:crs:EPSG::7415", 7415),
        ("urn:ogc:def:crs:EPSG:6.12:3068", 3068),
        ("urn:x-ogc:def:crs:EPSG:2056", 2056),
        ("urn:ogc:def:crs,crs:EPSG:6.12:25833,crs:EPSG:6.12:5783", 25833),
        ("urn:ogc:def:crs,crs:EPSG::28992,crs:EPSG::5709", 28992),
        ("https://www.opengis.net/def/crs/EPSG/0/6697", 6697),
        ("http://www.opengis.net/gml/srs/epsg.xml#31256", 31256),
        ("urn:adv:crs:ETRS89_UTM33*DE_DHHN2016_NH", 25833),
        ("urn:adv:crs:DE_DHDN_3GK4*DE_DHHN92_NH", 31468),
        ("urn:ogc:def:crs:OGC:1.3:CRS84", 4326),
        ("local", None),
    ],
)
def test_names(name, code):
    assert epsg_code(name) == code


def test_each_countrys_system_is_meant_for_its_capital():
    capitals = {
        "AT": (16.4, 48.2), "BE": (4.4, 50.8), "BG": (23.3, 42.7), "CY": (33.4, 35.2), "CZ": (14.4, 50.1),
        "DK": (12.6, 55.7), "FR": (2.4, 48.9), "DE": (13.4, 52.5), "GR": (23.7, 38.0), "HU": (19.0, 47.5),
        "IE": (-6.3, 53.3), "IT": (12.5, 41.9), "NL": (4.9, 52.4), "NO": (10.8, 59.9), "PL": (21.0, 52.2),
        "RS": (20.5, 44.8), "SI": (14.5, 46.1), "ES": (-3.7, 40.4), "SE": (18.1, 59.3), "GB": (-0.1, 51.5),
    }  # fmt: skip
    for iso, srid in KNOWN.values():
        assert fits(srid, *Transformer.from_crs(4326, srid, always_xy=True).transform(*capitals[iso])), iso


def test_a_compound_code_is_its_horizontal_part(tmp_path):
    assert read(tmp_path, gml({"B": block()}, crs="EPSG:5555"))[1]["B"]["xmin"] == 500_000


def test_another_system_is_refused_until_it_may_be_converted(tmp_path):
    content = gml({"B": block(origin=(391_000, 5_820_000))}, crs="urn:adv:crs:ETRS89_UTM33*DE_DHHN2016_NH")
    with pytest.raises(
        Refused, match=r"(?s)EPSG:25833.*germany is EPSG:25832.*datasets.de-x]\nreproject = true"
    ):
        read(tmp_path, content)
    corners = footprint(read(tmp_path, content, reproject=True)[1]["B"]).geoms[0].exterior.coords
    expected = Transformer.from_crs(25833, 25832).transform(391_000, 5_820_000)
    assert min(corners, key=lambda corner: corner[1]) == pytest.approx(expected, abs=1e-6)


def test_feet_become_metres_in_height_too(tmp_path):
    content = gml({"B": block(width=100, depth=100, height=100, origin=(985_000, 200_000))}, crs="EPSG:2263")
    row = read(tmp_path, content, srid=32618, reproject=True)[1]["B"]
    assert (row["zmax"], footprint(row).area) == pytest.approx((30.48, 929), rel=1e-3)


@pytest.mark.parametrize("content", [gml({"B": block()}, crs=None), cityjson({"B": block()}, crs=None)])
def test_no_crs_is_refused_with_how_to_give_one(tmp_path, content):
    with pytest.raises(Refused, match=r'(?s)declares no CRS.*\[city.datasets.de-x]\ncrs = "EPSG:25832"'):
        read(tmp_path, content)
    assert read(tmp_path, content, given=25832)[0].buildings == 1


ZURICH = 683_303, 247_425


@pytest.mark.parametrize("name", ["CH1903", "CH1903 / LV03", "ch1903_lv03", "LV03", "EPSG:21781"])
def test_a_plain_name_is_the_system_that_the_coordinates_fit(tmp_path, name):
    content = gml({"B": block(origin=ZURICH, base=410)}, crs=name)
    assert read(tmp_path, content, srid=21781)[1]["B"]["xmin"] == ZURICH[0]
    with pytest.raises(Refused, match="EPSG:21781") as refusal:
        read(tmp_path, content, srid=2056, reproject=False)
    assert 'crs = "EPSG:2056"' not in str(refusal.value)
    row = read(tmp_path, content, srid=2056)[1]["B"]
    # LV95 adds 2,000 and 1,000 km, and mends distortions of under 1.6 m.
    assert (row["xmin"], row["ymin"]) == pytest.approx((2_683_303, 1_247_425), abs=1.6)


@pytest.mark.parametrize(
    ("name", "origin", "code"),
    [
        ("ETRS89 / UTM zone 32N", (356_000, 5_700_000), 25832),
        ("ETRS89 / UTM zone 32N + DHHN2016 height", (830_000, 5_390_000), 25832),
        ("ETRS89/UTM32", (356_000, 5_700_000), 25832),
        ("ETRS89 / UTM zone 33N", (390_000, 5_820_000), 25833),
        ("DHDN", (3_513_035, 5_403_005), 31467),
    ],
)
def test_the_names_in_the_register(tmp_path, name, origin, code):
    row = read(tmp_path, gml({"B": block(origin=origin)}, crs=name), reproject=True)[1]["B"]
    expected = Transformer.from_crs(code, 25832, always_xy=True).transform(*origin)
    assert (row["xmin"], row["ymin"]) == pytest.approx(expected, abs=2)


@pytest.mark.parametrize("name", ["ETRS89 / UTM zone 33N", "UTM33"])
def test_a_file_in_the_next_zone_is_not_advised_to_take_its_countrys(tmp_path, name):
    with pytest.raises(Refused, match='crs = "EPSG:25833"'):
        read(tmp_path, gml({"B": block(origin=(390_000, 5_820_000))}, crs=name))


@pytest.mark.parametrize(("crs", "origin"), [(31467, (500_000, 5_400_000)), (28992, (85_000, 447_000))])
def test_coordinates_that_do_not_bear_out_their_crs_in_the_country_are_not_converted(tmp_path, crs, origin):
    with pytest.raises(Refused, match=f"EPSG:{crs}"):
        read(tmp_path, gml({"B": block(origin=origin)}, crs=f"EPSG:{crs}"))


def test_a_name_that_fits_several_zones_is_not_guessed(tmp_path):
    with pytest.raises(Refused, match='"ETRS89" is not known'):
        read(tmp_path, gml({"B": block()}, crs="ETRS89"), reproject=True)


@pytest.mark.parametrize("name", [None, "Landeskoordinaten"])
def test_only_a_system_that_the_coordinates_fit_is_suggested(tmp_path, name):
    with pytest.raises(Refused, match='crs = "EPSG:21781"'):
        read(tmp_path, gml({"B": block(origin=ZURICH)}, crs=name), srid=2056)
    with pytest.raises(Refused, match="fits none"):
        read(tmp_path, gml({"B": block(origin=(9e8, 9e8))}, crs=name), srid=2056)


def test_a_name_on_the_geometry_alone_is_enough_and_a_second_one_late_in_the_file_is_refused(
    tmp_path, monkeypatch
):
    def house(name, crs):
        return building(name, surfaces(block()).replace("<gml:Polygon", f'<gml:Polygon srsName="{crs}"'))

    monkeypatch.setattr("hss_assets.city.readers.parse_file.BATCH_FACES", 1)
    assert read(tmp_path, document(house("A", "EPSG:25832"), crs=None))[0].buildings == 1
    with pytest.raises(Refused, match="mixes the CRSs EPSG:25832 and EPSG:25833"):
        read(tmp_path, document(house("A", "EPSG:25832"), house("B", "EPSG:25833"), crs=None))
    with pytest.raises(Refused, match='its CRS "EPSG:99999" is not known'):
        read(tmp_path, document(house("A", "EPSG:99999"), crs=None))


@pytest.mark.parametrize(("srid", "origin"), [(3006, (674_000, 6_580_000)), (31256, (1000, 340_000))])
@pytest.mark.parametrize("arrange", [list, swapped])
def test_a_north_first_system_is_read_in_either_order(tmp_path, srid, origin, arrange):
    row = read(tmp_path, gml({"B": arrange(block(origin=origin))}, crs=f"EPSG:{srid}"), srid=srid)[1]["B"]
    assert (row["xmin"], row["ymin"]) == origin


def test_where_both_orders_fit_east_comes_first_unless_the_settings_say_otherwise(tmp_path):
    content = gml({"B": block(origin=(637_000, 486_000))}, crs="EPSG:2180")
    assert read(tmp_path, content, srid=2180)[1]["B"]["xmin"] == 637_000
    assert read(tmp_path, content, srid=2180, axis_order="north_first")[1]["B"]["xmin"] == 486_000


def test_where_both_orders_fit_a_mirrored_building_is_not_put_in_the_wrong_one(tmp_path):
    content = gml({"B": swapped(block(origin=(637_000, 486_000)))}, crs="EPSG:2180")
    with pytest.raises(Refused, match='axis_order = "north_first"'):
        read(tmp_path, content, srid=2180)
    assert read(tmp_path, content, srid=2180, axis_order="north_first")[1]["B"]["xmin"] == 637_000


def test_degrees_are_stored_longitude_first_and_their_walls_are_told_from_roofs(tmp_path):
    shape = swapped(block(width=0.0001, depth=0.0001, origin=(139.7, 35.2)))
    row = read(tmp_path, document(building("B", plain_solid(shape)), crs="EPSG:6697"), srid=6697)[1]["B"]
    assert (row["xmin"], row["ymin"]) == (139.7, 35.2)
    assert [face["type"] for face in row["faces"]] == [kind for kind, _ in shape]


def test_coordinates_far_from_the_country_are_imported_with_a_warning(tmp_path):
    parsed, _ = read(tmp_path, gml({"B": block(origin=(0, 0))}))
    assert (parsed.buildings, "far outside the area of EPSG:25832" in parsed.notes[0]) == (1, True)


def test_metres_declared_as_degrees_are_refused(tmp_path):
    with pytest.raises(Refused, match="cannot be in EPSG:6697"):
        read(tmp_path, gml({"B": block()}, crs="EPSG:6697"), srid=6697)


@pytest.mark.parametrize("write", [gml, cityjson])
@pytest.mark.parametrize("arrange", [list, swapped])
def test_the_country_decides_the_order_of_degrees_that_fit_the_world_either_way(tmp_path, write, arrange):
    shape = arrange(block(width=0.001, depth=0.001, origin=(9, 48)))
    parsed, rows = read(tmp_path, write({"B": shape}, crs="EPSG:4326"), reproject=True)
    # On the zone's central meridian: 0.9996 times the length of the meridian from the equator.
    assert (rows["B"]["xmin"], rows["B"]["ymin"]) == pytest.approx((500_000, 5_316_300), abs=1)
    assert parsed.notes == ()


@pytest.mark.parametrize(("zone", "srid"), [(32, 25832), (33, 25833)])
def test_the_utm_zone_before_an_easting_is_taken_off(tmp_path, zone, srid):
    shape = block(origin=(zone * 1_000_000 + 400_000, 5_700_000))
    content = gml({"B": shape}, crs=f"urn:adv:crs:ETRS89_UTM{zone}*DE_DHHN92_NH")
    parsed, rows = read(tmp_path, content, srid=srid)
    assert (footprint(rows["B"]).bounds, parsed.notes) == ((400_000, 5_700_000, 400_010, 5_700_008), ())


def test_an_empty_name_is_no_name(tmp_path):
    content = gml({"B": block()}).replace("<gml:MultiSurface>", '<gml:MultiSurface srsName="">')
    assert read(tmp_path, content)[0].buildings == 1
