"""Public exports from Revit, Archicad, SketchUp and civil design tools."""

import csv
import os
import shutil
import subprocess
from functools import cache

import ifcopenshell
import ifcopenshell.util.element
import numpy as np
import pytest

from hss_assets.bim.ifc.reader import read_ifc
from hss_assets_tests.bim.archives import converted
from hss_assets_tests.bim.ifcopenshell_data import compare_data, rooms_by_ifcopenshell
from hss_assets_tests.bim.measures import area, box, by_ifcopenshell, corners_of, parts_of
from hss_assets_tests.geo.formulas import east_north_up, from_utm, from_web_mercator
from hss_assets_tests.support import needs

PCERT = [
    f"pcert_{name}"
    for name in (
        "Building-Architecture",
        "Building-Hvac",
        "Building-Structural",
        "Infra-Bridge",
        "Infra-Plumbing",
    )
]
RAILWAY, SURVEY = "ifc4x3_railway_georeferenced", "ifc4x3_survey_us_foot"
HOUSE, DUPLEX, HUB = "AC20-FZK-Haus", "Duplex_A_20110907", "FM_ARC_DigitalHub"
FILES = [
    *PCERT,
    RAILWAY,
    SURVEY,
    HOUSE,
    DUPLEX,
    HUB,
    "AC20-Institute-Var-2",
    "Duplex_A_georeferenced",
    "example_project_location",
]
ARCHITECTURE, ELECTRICS, HEATING = (
    "buildingSMART-Anwenderhandbuch_AC13-V8",
    "Elektro_080729",
    "Heizung_080729",
)
TWINS = [ARCHITECTURE, ELECTRICS, HEATING, "AP14-Two-Building", "KIT-EDC_A", "KIT-EDC_B"]
WALLS = "SELECT round(sum(volume_m3), 3) FROM objects WHERE class LIKE 'IfcWall%'"


def path_of(name):
    if name in TWINS:
        return needs.shared(f"data/twin/{name}.{'Ifc' if name in (ELECTRICS, HEATING) else 'ifc'}")
    return needs.shared(f"data/ifc/{name}.ifc")


@cache
def model_of(name):
    return read_ifc(path_of(name))


@pytest.mark.parametrize("name", FILES)
def test_count_and_extent(name):
    with needs.shared("data/ifc/SOURCES.tsv").open() as table:
        [listed] = [row for row in csv.DictReader(table, delimiter="\t") if row["file"] == f"{name}.ifc"]
    model = model_of(name)
    # The railway's count includes its alignment and 23 of the alignment's segments, which are mere lines.
    assert len(model.elements) == int(listed["elements"]) - (24 if name == RAILWAY else 0)
    boxes = np.concatenate([box(corners_of(model, row)) for row in range(len(model.elements))])
    assert np.ptp(boxes, axis=0) == pytest.approx(list(map(float, listed["extent_m"].split("x"))), abs=0.015)
    # Revit has written that model's columns' areas in millimetres times feet.
    far_off = ["far off (20): IfcColumn"] * (name == "example_project_location")
    assert len(model.notices) == len(far_off)
    assert all(text in notice.message for text, notice in zip(far_off, model.notices, strict=True))


@pytest.mark.parametrize("name", [HOUSE, DUPLEX, RAILWAY, PCERT[0]])
def test_every_element_has_the_box_and_area_that_ifcopenshell_gives_it(name):
    model, theirs = model_of(name), by_ifcopenshell(path_of(name))
    assert model.elements["global_id"].to_pylist() == [global_id for global_id, _ in theirs]
    for row, (global_id, corners) in enumerate(theirs):
        np.testing.assert_allclose(
            box(corners_of(model, row)), box(corners), atol=0.01, rtol=0, err_msg=global_id
        )
        assert area(corners_of(model, row)) == pytest.approx(area(corners), rel=0.02), global_id


@pytest.mark.parametrize("name", [HOUSE, DUPLEX, "example_project_location"])
def test_every_property_that_ifcopenshell_finds_is_there(name):
    model, file = model_of(name), ifcopenshell.open(path_of(name))
    ours = {(row["element"], row["pset"], row["name"]): row["value"] for row in model.properties.to_pylist()}
    compared = 0
    for row, global_id in enumerate(model.elements["global_id"].to_pylist()):
        for pset, values in ifcopenshell.util.element.get_psets(file.by_guid(global_id)).items():
            for key, value in values.items():
                if key != "id" and type(value) in (str, int, bool, float) and value != "":
                    found = ours[row, pset, key]
                    assert (
                        float(found) == pytest.approx(value) if type(value) is float else found == str(value)
                    )
                    compared += 1
    assert compared > 1000


@pytest.mark.parametrize("name", [HOUSE, DUPLEX, HUB])
def test_windows_have_glass_and_frames(name):
    model = model_of(name)
    windows = [row for row, kind in enumerate(model.elements["class"].to_pylist()) if kind == "IfcWindow"]
    clear = [[colour[3] < 1 for colour, _ in parts_of(model, row)] for row in windows]
    assert len(windows) > 10
    # The duplex's two skylights are one solid each.
    assert all(any(parts) and (len(parts) == 1 or not all(parts)) for parts in clear)


@pytest.mark.parametrize(
    ("name", "place", "within_m", "warning"),
    [
        (HOUSE, (8.436539, 49.100435), 15, ""),
        ("Duplex_A_georeferenced", from_web_mercator(-9755973.38, 5142183.70), 15, ""),
        ("example_project_location", (5.3094, 51.7122), 150, "contradicts"),
        (RAILWAY, from_utm(33, 452_740, 4_539_580), 100, ""),
        (SURVEY, (-85.42251, 34.97949), 1000, ""),
    ],
)
def test_where_they_stand(tmp_path, name, place, within_m, warning):
    archive = converted(path_of(name), tmp_path)
    centre = np.median(archive.tileset().corners().reshape(-1, 3), axis=0)
    assert np.hypot(*east_north_up(centre, *place, 0)[:2]) < within_m
    assert warning in archive.warnings if warning else not archive.warnings


@pytest.fixture(scope="module")
def pcert(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pcert")
    for name in PCERT:
        shutil.copy(path_of(name), folder)
    return converted(folder, tmp_path_factory.mktemp("out"))


def test_the_pcert_files_convert_as_one_group(pcert):
    features, tileset = pcert.features(), pcert.tileset()
    assert sorted(features.FeatureID) == sorted(tileset.features) == list(range(1, 109))
    assert features.GlobalId.nunique() < 108
    assert pcert.warnings == ""
    origin = from_utm(60, 729_013.3488, 9_063_992.6847 - 10_000_000)
    for feature in features.itertuples():
        in_tiles = east_north_up(tileset.corners(feature.FeatureID), *origin, 1.3)
        degrees = (np.reshape(feature.geometry.bounds, (2, 2)) - origin) * (110_116, 110_598)
        np.testing.assert_allclose(box(in_tiles)[:, :2], degrees, atol=0.02)
        assert tileset.features[feature.FeatureID]["Class"] == feature.Class
    # The house's models mark their origin with a cube of one metre.
    [marker, *_] = features[
        (features.Name == "origin") & features.SourceFile.str.contains("Building")
    ].FeatureID
    assert np.linalg.norm(east_north_up(tileset.corners(marker), *origin, 1.3), axis=2).min() < 0.003


def test_the_geopackage_passes_gdals_validator(pcert):
    needs.file("/usr/lib/python3/dist-packages/osgeo_utils/samples/validate_gpkg.py")
    validator = [
        "/usr/bin/python3",
        "-m",
        "osgeo_utils.samples.validate_gpkg",
        "--extra",
        "--warning-as-error",
    ]
    result = subprocess.run([*validator, pcert.geopackage], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    assert pcert.features().is_valid.all()


def test_reading_placements_along_a_curve_prints_nothing(capfd):
    read_ifc(needs.shared(f"data/ifc/{RAILWAY}.ifc"))
    os.write(1, b"a result")
    assert tuple(capfd.readouterr()) == ("a result", "")


@pytest.mark.parametrize("name", [*FILES, *TWINS])
def test_the_data_is_what_ifcopenshell_finds(name):
    compare_data(model_of(name).data, ifcopenshell.open(path_of(name)))


def test_the_objects_of_every_small_case_are_those_that_ifcopenshell_finds():
    files = sorted(needs.shared("data/ids").rglob("*.ifc"))
    assert len(files) > 200
    for path in files:
        compare_data(read_ifc(path).data, ifcopenshell.open(path))


def test_the_rooms_and_walls_of_the_house_and_the_duplex(tmp_path):
    house, duplex = (converted(path_of(name), tmp_path) for name in (HOUSE, DUPLEX))
    assert house.sql("SELECT count(*), round(sum(area_m2), 2) FROM spaces") == [(7, 173.34)]
    assert house.sql(WALLS) == [(54.481,)]
    assert duplex.sql("SELECT (SELECT count(*) FROM spaces), count(space_id) FROM objects") == [(21, 61)]


def test_two_buildings_each_have_a_storey_of_one_name(tmp_path):
    archive = converted(path_of("AP14-Two-Building"), tmp_path)
    assert archive.sql("SELECT building, level, count(*) FROM objects GROUP BY 1, 2") == [
        ("Part 1", "Geschoss", 6),
        ("Part 2", "Geschoss", 6),
    ]


def test_three_disciplines_are_one_building(tmp_path):
    (tmp_path / "group").mkdir()
    for name in (ARCHITECTURE, ELECTRICS, HEATING):
        shutil.copy(path_of(name), tmp_path / "group")
    sql = converted(tmp_path / "group", tmp_path).sql
    electrics, heating = (f"source_file LIKE '{name}%'" for name in (ELECTRICS, HEATING))
    assert sql(WALLS) == [(174.602,)]
    assert sql(f"SELECT count(*), count(*) - count(feature_id) FROM objects WHERE {electrics}") == [(334, 64)]
    assert sql(f"SELECT count(DISTINCT system_id) FROM system_members WHERE {electrics}") == [(12,)]
    assert sql(f"SELECT count(*) FROM connections WHERE {heating}") == [(167,)]
    assert sql(
        "SELECT system, round(sum(length_m), 2) FROM system_members JOIN quantities q USING (global_id) "
        f"WHERE q.{heating} AND length_source = 'stated' GROUP BY 1"
    ) == [("1_RL  Rücklauf", 110.38), ("2_VL  Vorlauf", 123.08)]
    assert sql("SELECT level, count(*) FROM storeys GROUP BY building, level ORDER BY min(elevation_m)") == [
        (level, 3) for level in ("Kellergeschoss", "Erdgeschoss", "Obergeschoss", "Dachgeschoss")
    ]
    found = dict(sql(f"SELECT global_id, space_id FROM objects WHERE {electrics} OR {heating}"))
    expected = rooms_by_ifcopenshell(path_of(ARCHITECTURE), path_of(ELECTRICS))
    assert len(expected) > 100
    assert {global_id: found[global_id] for global_id in expected} == expected
