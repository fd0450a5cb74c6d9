import gzip
import json
import subprocess
import sys

import pytest

from hss_assets.city.datasets import folders
from hss_assets.city.datasets.attribution import read_attribution
from hss_assets.errors import InputError
from hss_assets_tests.city.files import attribution, block, cityjson, gml

HOUSE = {"A": block()}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (json.dumps(attribution(schema_version="1")), ["schema_version must be"]),
        (json.dumps(attribution(schema_version=True)), ["schema_version must be"]),
        (
            json.dumps(
                attribution("DE_x", provider=" ", licence="CC BY", licence_url="www.a.org", changes=None)
            ),
            [
                'dataset_id "DE_x"',
                "provider must not",
                'licence "CC BY"',
                "licence_url",
                "changes is required",
            ],
        ),
        (
            json.dumps(attribution("a\n", terms_url="https://", credit=5)),
            ["dataset_id", "terms_url", "credit must be text"],
        ),
        (json.dumps(attribution(license="MIT")), ['unknown key "license" (did you mean "licence"?)']),
        (json.dumps(attribution()) + "{}", ["not valid JSON", "line 1"]),
        (json.dumps(attribution()).replace("{", '{"credit": "x", '), ['"credit" twice']),
        ("[]", ["one JSON object"]),
    ],
)
def test_every_broken_rule_of_an_attribution_is_in_one_error(tmp_path, text, said):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(InputError, match=r"^the/file") as refusal:
        read_attribution(tmp_path / "a.json", "the/file")
    assert [words for words in said if words not in str(refusal.value)] == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_attribution_as_notepad_saves_it(tmp_path, encoding):
    (tmp_path / "a.json").write_text(json.dumps(attribution(credit_url=""), ensure_ascii=False), encoding)
    credit = read_attribution(tmp_path / "a.json", "")
    assert (credit.credit, credit.credit_url) == ("© Survey office", None)


@pytest.mark.parametrize(
    ("path", "content", "named"),
    [
        ("lod2/germany/stray.GML.gz", "", "lod2/germany/stray.GML.gz lies directly"),
        ("lod2/germany/b/gml/t.gml", "", "lod2/germany/b/attribution.json is missing"),
        ("lod2/germany/b/attribution.json", json.dumps(attribution()), "lod2/germany/b has neither"),
        (
            "lod3/germany/b/attribution.json",
            json.dumps(attribution("a-lod2")),
            "lod2/germany/a and lod3/germany/b share",
        ),
    ],
)
def test_one_invalid_folder_stops_its_country(city, path, content, named):
    city.put("t.gml", HOUSE)
    city.site.write(path, content)
    with pytest.raises(InputError, match=named):
        city.update()
    assert city.rows() == []


def test_hidden_folders_and_other_files_are_skipped_and_what_looks_meant_is_noted(city):
    city.put("deep/er/T.XML.GZ", gzip.compress(gml(HOUSE).encode()))
    for path in (
        ".upload/gml/t.gml",
        "README.md",
        "a/gml/.t.gml",
        "a/gml/t.gfs",
        "a/gml/t.zip",
        "a/GML/t.gml",
        "a/t.gml",
    ):
        city.site.write(f"lod2/germany/{path}", "not a model")
    assert (city.update().buildings, city.errors) == (1, [])
    noted = folders.overlooked(city.readings["lod2/germany/a"].dataset)
    assert [note.split()[0].removeprefix("lod2/germany/a/") for note in noted] == [
        "t.gml",
        "GML/t.gml",
        "gml/t.zip",
    ]


STAGED = "data/lod2/germany/.upload"


def stage(site, credit=None, **files):
    site.write("lod2/germany/.upload/attribution.json", json.dumps(credit or attribution()))
    for name, content in {"gml/ok.gml": gml(HOUSE), **files}.items():
        site.write(f"lod2/germany/.upload/{name}", content)


def test_check_data_passes_a_good_folder_without_loading_or_writing_anything_heavy(site):
    stage(
        site,
        **{
            "gml/utf16.xml": gml(HOUSE).replace("UTF-8", "UTF-16").replace('"', "'").encode("utf-16"),
            "cityjson/last.json.gz": gzip.compress(
                json.dumps({"pad": "x" * (2 << 20), **cityjson(HOUSE)}).encode()
            ),
        },
    )
    script = (
        "import sys; from hss_assets.cli.c2t import main; code = main(sys.argv[1:]);"
        "print(code, {'dagster', 'numpy', 'pyarrow', 'polars', 'pyproj'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, "-check-data", STAGED]
    done = subprocess.run(
        command, env={"COUNTRY": "Germany"}, cwd=site.data.parent, capture_output=True, text=True, check=True
    )
    assert done.stdout == f"{STAGED}: ready to publish\n0 set()\n"
    assert not (site.data / "var").exists()


def test_check_data_lists_every_problem_with_its_file(site, c2t):
    site.write("lod2/germany/broken/gml/t.gml", "")
    bad = {
        "stray.gml": gml(HOUSE),
        "gml/utm33.gml": gml(HOUSE, crs="EPSG:25833"),
        "gml/none.gml": gml(HOUSE, crs=None),
        "gml/json.json": json.dumps(cityjson(HOUSE)),
        "gml/plain.gml.gz": gml(HOUSE),
        "cityjson/xml.gml": gml(HOUSE),
        "cityjson/geo.json": '{"type": "FeatureCollection"}',
        "cityjson/dutch.json": json.dumps(cityjson(HOUSE, crs="EPSG:7415")),
    }
    stage(site, attribution(licence=""), **bad, **{"gml/compound.gml": gml(HOUSE, crs="EPSG:5555")})
    code, said = c2t("-check-data", STAGED)
    assert [name for name in [*bad, "attribution.json"] if f"- {STAGED}/{name}" not in said] == []
    assert (code, "germany/broken/attribution.json" in said, said.endswith(": 10 problems\n")) == (
        1,
        True,
        True,
    )


def test_check_data_lets_equal_attribution_extend_a_published_dataset(city, c2t):
    city.put("t.gml", HOUSE)
    stage(city.site, dict(reversed(attribution("a-lod2", terms_url="").items())))
    assert c2t("-check-data", STAGED)[0] == c2t("-check-data", "data/lod2/germany/a")[0] == 0
    stage(city.site, attribution("a-lod2", provider="Another"))
    code, said = c2t("-check-data", STAGED)
    assert (code, "published in lod2/germany/a with other attribution (provider" in said) == (1, True)


def test_check_data_holds_files_to_their_regions(site, c2t):
    listed = {name: {"name": name, "bbox": [9, 48, 10, 49]} for name in ("ulm", "empty")}
    stage(
        site,
        **{"regions.json": json.dumps({"schema_version": 1, "regions": listed}), "gml/ulm/t.gml": gml(HOUSE)},
    )
    code, said = c2t("-check-data", STAGED)
    assert (code, "region empty, which has no folder" in said, "ok.gml is in no region" in said) == (
        1,
        True,
        True,
    )
    assert said.endswith(": 2 problems\n")
    stage(
        site,
        **{"regions.json": json.dumps({"schema_version": 1, "regions": {"ulm": {"bbox": [10, 48, 9, 49]}}})},
    )
    assert "region ulm needs a name; region ulm needs a bbox" in c2t("-check-data", STAGED)[1]


def test_check_data_refuses_a_missing_or_empty_folder(site, c2t):
    assert c2t("-check-data", "nowhere") == (1, "- nowhere is not a folder.\nnowhere: 1 problem\n")
    stage(site)
    (site.data.parent / STAGED / "gml/ok.gml").rename(site.data.parent / STAGED / "gml/ok.zip")
    assert "holds no model file" in c2t("-check-data", STAGED)[1]
