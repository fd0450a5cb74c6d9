import tempfile
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hss_assets.bim.feature_ids import assign_feature_ids
from hss_assets.errors import HssError


def number(register, revisions=(), **files):
    """Each element is written as its GlobalId and then, if it has one, its name."""
    tables = {
        file: pa.table({"global_id": [e[0].strip() or None for e in own], "name": [e[1:] for e in own]})
        for file, own in files.items()
    }
    return {file: ids.tolist() for file, ids in assign_feature_ids(register, tables, revisions).items()}


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ({"a": "xyz"}, {"a": "wzx"}, {"a": [4, 3, 1]}),
        ({"a": "xy"}, {"renamed": "yx"}, {"renamed": [2, 1]}),
        ({"a": ["xold"]}, {"a": ["xnew"]}, {"a": [1]}),
        ({"b": "xy"}, {"a": "xy", "b": "xy"}, {"a": [3, 4], "b": [1, 2]}),
        ({"a": "x", "b": "x"}, {"b": "x"}, {"b": [2]}),
        ({"a": ["xleft", "xright"]}, {"a": ["xright"]}, {"a": [2]}),
        ({"a": [" pump", " tank"]}, {"a": [" valve", " tank"]}, {"a": [3, 2]}),
    ],
    ids=["edited", "file renamed", "element renamed", "copy added", "copy removed", "repeated id", "no id"],
)
def test_an_element_keeps_its_number(tmp_path, before, after, expected):
    number(tmp_path / "ids.json", **before)
    assert number(tmp_path / "ids.json", **after) == expected


def test_an_element_that_returns_gets_its_number_back(tmp_path):
    for elements in ("xy", "xz"):
        number(tmp_path / "ids.json", a=elements)
    assert number(tmp_path / "ids.json", a="yzx") == {"a": [2, 3, 1]}


@pytest.mark.parametrize(
    ("builds", "expected"),
    [
        ([{"a": "xy"}, {"a": "xy", "b": "zyx"}, {"b": "zyx"}], {"b": [3, 2, 1]}),
        ([{"b": "xy"}, {"a": "xy", "b": "xy"}, {"a": "xy", "b": "xy"}], {"a": [3, 4], "b": [1, 2]}),
        ([{"a": ["xold"]}, {"a": ["xold"], "b": ["xnew"]}, {"b": ["xnew"]}], {"b": [1]}),
        ([{"a": "x"}, {"a": "x", "b": "x"}, {"a": "x", "b": "x", "c": "x"}, {"c": "x"}], {"c": [1]}),
        ([{"a": "x"}, {"a": "x", "b": "x"}, {"b": "x"}, {"a": "x", "b": "x"}, {"a": "x"}], {"a": [1]}),
        ([{"a": "x", "b": "x"}, {"b": "x"}], {"b": [2]}),
    ],
    ids=["replaced", "both stay", "element renamed", "two revisions", "rolled back", "came together"],
)
def test_a_revision_takes_over_the_numbers_of_its_original(tmp_path, builds, expected):
    for files in builds:
        ids = number(tmp_path / "ids.json", files if len(files) > 1 else (), **files)
    assert ids == expected


def test_a_marker_that_another_discipline_shares_keeps_its_own_number(tmp_path):
    for files in ({"a": "ox"}, {"a": "ox", "b": "oy"}, {"b": "oy"}):
        ids = number(tmp_path / "ids.json", **files)
    assert ids == {"b": [3, 4]}


@given(
    st.lists(st.dictionaries(st.sampled_from("abc"), st.text("wxyz", max_size=6), min_size=1), max_size=5),
    st.sets(st.sampled_from("abc")),
)
def test_numbers_are_unique_stable_and_never_pass_to_another_global_id(builds, revisions):
    owners = {}
    with tempfile.TemporaryDirectory() as folder:
        for files in builds:
            ids = number(Path(folder, "ids.json"), revisions, **files)
            pairs = [pair for file in files for pair in zip(ids[file], files[file], strict=True)]
            assert len(dict(pairs)) == len(pairs)
            assert all(
                owners.setdefault(feature_id, global_id) == global_id for feature_id, global_id in pairs
            )
            assert number(Path(folder, "ids.json"), revisions, **files) == ids
    assert sorted(owners) == list(range(1, len(owners) + 1))


@pytest.mark.parametrize(
    ("text", "message"),
    [('{"format": 99}', "Upgrade hss")]
    + [
        (text, "ids.json is damaged")
        for text in (
            '{"form',
            "[]",
            "{}",
            '{"format": "x"}',
            '{"format": 1}',
            '{"format": 1, "elements": [["x"]]}',
        )
    ],
)
def test_a_register_that_cannot_be_read_is_not_overwritten(tmp_path, text, message):
    (tmp_path / "ids.json").write_text(text)
    with pytest.raises(HssError, match=message):
        number(tmp_path / "ids.json", a="x")
    assert (tmp_path / "ids.json").read_text() == text
