import gzip
import json

import pytest
from pyproj import Transformer

from hss_assets.city.readers import extent, parse_dataset
from hss_assets.city.readers.import_options import Box
from hss_assets.errors import InputError
from hss_assets_tests.city.driving import as_bytes, read
from hss_assets_tests.city.files import EAST, NORTH, block, cityjson, gml, sequence
from hss_assets_tests.support import needs


def box(west, east, mode="intersects"):
    return Box(EAST + west, NORTH - 50, EAST + east, NORTH + 50, mode)


def row(*places, height=3):
    return {f"at{x}": block(x=x, height=height) for x in places}


@pytest.fixture
def parsed(monkeypatch):
    names = []

    def recording(job, parse=parse_dataset.parse_file):
        names.append(job.path.name)
        return parse(job)

    monkeypatch.setattr(parse_dataset, "parse_file", recording)
    return names


@pytest.mark.parametrize(
    ("mode", "expected"),
    [("intersects", {"at0", "at20", "at40"}), ("contains", {"at20"}), ("on_tile", {"at20", "at40"})],
)
def test_modes(city, mode, expected):
    city.put("t.gml", row(0, 20, 40, 60))
    city.update(box=box(5, 45, mode))
    assert set(city.heights()) == expected


def test_only_files_that_can_meet_the_box_are_parsed_and_only_once(city, parsed):
    far = cityjson(row(3000))
    far["metadata"]["geographicalExtent"] = [EAST + 3000, NORTH, 0, EAST + 3010, NORTH + 8, 3]
    city.put("near.gml", row(0))
    city.put("far.gml", row(1000))
    city.put("far.json", far)
    city.put("far-and-cut.gml", gml(row(*range(2000, 2200, 20)))[:-50])
    city.put("no-extent.gml", gml(row(4000), extent=None))
    city.put("zeros.gml", gml(row(20), extent=(0, 0, 0, 0)))
    version = city.update(box=box(-5, 50)).snapshot.version
    assert (sorted(parsed), set(city.heights())) == (
        ["near.gml", "zeros.gml"],
        {"at0", "at20"},
    )
    assert (city.update(box=box(-5, 50)).snapshot.version, len(parsed)) == (version, 2)
    with pytest.raises(InputError, match=r"far-and-cut\.gml, line"):
        city.update(box=box(1000, 2010))
    assert set(city.heights()) == {"at0", "at20", "at1000"}


FAR = (EAST + 5000, NORTH, EAST + 5010, NORTH + 8)
SHAPES = row(0, 5000)


def declaring_too_little(text):
    lines = text.split("\n")
    header = json.loads(lines[0])
    header["metadata"]["geographicalExtent"] = [*FAR[:2], 0, *FAR[2:], 3]
    return "\n".join([json.dumps(header), *lines[1:]])


WRONGLY_DECLARED = {
    "a.gml": gml(SHAPES, extent=FAR),
    "a.gml.gz": gzip.compress(gml(SHAPES, extent=FAR).encode()),
    "comment.gml": gml(SHAPES, extent=FAR)
    .replace(f"<gml:posList>{EAST}", f"<gml:posList><!-- x -->{EAST}")
    .replace(f"<gml:posList>{EAST + 10}", f"<gml:posList><![CDATA[{EAST + 10}]]>"),
    "utf16.gml": gml(SHAPES, extent=FAR).replace("UTF-8", "UTF-16").encode("utf-16"),
    "a.json": declaring_too_little(json.dumps(cityjson(SHAPES))),
    "indented.json": json.dumps(json.loads(declaring_too_little(json.dumps(cityjson(SHAPES)))), indent=1),
    "a.jsonl": declaring_too_little(sequence(SHAPES)),
}


@pytest.mark.parametrize("name", WRONGLY_DECLARED)
def test_a_box_finds_a_building_outside_the_extent_that_its_file_declares(city, monkeypatch, name):
    monkeypatch.setattr(extent, "CHUNK_BYTES", 333)
    city.put(name, as_bytes(WRONGLY_DECLARED[name]))
    city.update(box=box(-5, 50))
    assert set(city.heights()) == {"at0"}


@pytest.mark.parametrize(
    ("name", "srid"),
    [
        ("de-nw-essen.gml", 25832),
        ("de-hh-576_5950-2022.xml", 25832),
        ("nl-3dbag-delft.city.json", 28992),
        ("nl-3dbag-delft.city.jsonl", 28992),
    ],
)
def test_the_measured_extent_of_a_real_file_fits_its_buildings(tmp_path, name, srid):
    file = needs.shared(f"data/city/{name}")
    buildings = read(tmp_path, file.read_bytes(), name, srid=srid)[0].bounds
    measured = extent.measure_extent(file, "json" not in name)
    margins = [*(b - m for b, m in zip(buildings[:2], measured[:2], strict=True))]
    margins += [m - b for b, m in zip(buildings[2:], measured[2:], strict=True)]
    assert all(-1e-6 < margin < 5 for margin in margins)


def test_boxes_add_up_and_a_correction_applies_to_all_of_them(city):
    city.put("t.gml", row(0, 100, 200))
    city.update(box=box(-5, 50))
    city.update(box=box(95, 150))
    city.put("t.gml", row(20, 100, 200, height=4))
    city.update(box=box(95, 150))
    assert city.heights() == {"at20": 4, "at100": 4}
    assert (city.update().counts.added, len(city.rows())) == (1, 3)


def test_a_box_after_a_whole_import_does_nothing_and_never_thins_a_corrected_file(city, parsed):
    city.put("t.gml", row(0, 100))
    version = city.update().snapshot.version
    assert (city.update(box=box(-5, 50)).snapshot.version, parsed) == (version, ["t.gml"])
    assert {status.state for status in city.site.status("city").values()} == {"fresh"}
    city.put("t.gml", row(100, 120, height=4))
    city.update(box=box(-5, 50))
    assert city.heights() == {"at100": 4, "at120": 4}


def test_a_box_in_degrees(city):
    city.put("t.gml", row(0, 1000))
    longitude, latitude = Transformer.from_crs(25832, 4326, always_xy=True).transform(EAST, NORTH)
    city.update(
        box=Box.parse(f"{longitude - 0.001}, {latitude - 0.001} ,{longitude + 0.001},{latitude + 0.001},4326")
    )
    assert set(city.heights()) == {"at0"}


@pytest.mark.parametrize(
    "text", ["1,2,3", "1,2,3,4,5,6", "3,2,1,4", "a,b,c,d", "1,2,inf,4", "1;2;3;4", "1,2,3,4,5.5"]
)
def test_a_malformed_box(text):
    with pytest.raises(InputError, match="box"):
        Box.parse(text)


def test_a_limit_counts_for_each_model_folder_and_a_whole_import_completes_it(city, parsed):
    city.put("1.gml", row(0, 20))
    city.put("2.gml", row(40, 60))
    city.put("3.gml", row(80))
    city.put("1.jsonl", row(100, 120, 140, 160))
    city.update(limit=3)
    assert (set(city.heights()), "3.gml" in parsed) == (
        {"at0", "at20", "at40", "at100", "at120", "at140"},
        False,
    )
    assert city.update().buildings == 9
    assert city.update(limit=1).buildings == 9
