"""IFC files as they really arrive."""

import io
import re
import zipfile

import pytest

from hss_assets.bim.ifc import source
from hss_assets.bim.ifc.reader import read_ifc
from hss_assets.errors import InputError
from hss_assets_tests.bim.ifc_files import box_model

TEXT = box_model(2)
GOOD = TEXT.encode()


def zipped(**members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "a.ifc").write_bytes(content)
        return read_ifc(tmp_path / "a.ifc")

    return read


SAME = {
    "byte order mark": b"\xef\xbb\xbf" + GOOD,
    "CRLF": GOOD.replace(b"\n", b"\r\n"),
    "one line": GOOD.replace(b"\n", b""),
    "spaces": GOOD.replace(b"=IFC", b" = IFC").replace(b",#", b", #"),
    "comments": GOOD.replace(b"DATA;", b"DATA;\n/* it's #1=IFCWALL(); */") + b"/* ENDSEC; signed */",
    "a Windows path": GOOD.replace(b"FILE_NAME(''", rb"FILE_NAME('C:\temp\Site\x.ifc'"),
    "zipped": zipped(**{"sub/Model.IFC": GOOD, "__MACOSX/._Model.IFC": b"x", "readme.txt": b"x"}),
    **{
        schema: GOOD.replace(b"'IFC4'", f"'{schema}'".encode())
        for schema in ("Ifc4", "IFC4_ADD2", "IFC4X1", "IFC4X3", "IFC4X3_RC4", "IFC4X3_ADD1", "IFC4X3_ADD2")
    },
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_spellings_give_the_same_model(read, content):
    model, clean = read(content), read(GOOD)
    assert (model.elements, model.properties, model.notices) == (clean.elements, clean.properties, ())
    assert model.georeference == clean.georeference
    assert model.meshes.positions.tolist() == clean.meshes.positions.tolist()


@pytest.mark.parametrize(
    "written",
    [rb"K\X2\00FC\X0\che", rb"K\X\FCche", rb"K\S\|che", "Küche".encode(), "Küche".encode("latin-1")],
)
def test_accents(read, written):
    assert read(GOOD.replace(b"Wall 0", written)).elements["name"][0].as_py() == "Küche"


def test_an_emoji_escaped_as_a_surrogate_pair(read):
    assert read(GOOD.replace(b"Wall 0", rb"\X2\D83EDDF1\X0\ 1")).elements["name"][0].as_py() == "🧱 1"


def test_text_beyond_latin(read):
    assert (
        read(GOOD.replace(b"Wall 0", "壁 – Стена 🧱".encode())).elements["name"][0].as_py() == "壁 – Стена 🧱"
    )


REFUSED = {
    "is empty": b"",
    "is truncated": GOOD[: len(GOOD) // 2],
    "is not an IFC file: it does not begin": b"<?xml version='1.0'?><ifcXML/>",
    "its schema is AUTOMOTIVE_DESIGN": GOOD.replace(b"'IFC4'", b"'AUTOMOTIVE_DESIGN'"),
    "is damaged": GOOD[:900] + bytes(200) + GOOD[1100:],
    "is damaged, half copied": zipped(**{"a.ifc": GOOD})[:-30],
    "holds a.ifc, b.ifc": zipped(**{"a.ifc": GOOD, "b.ifc": GOOD}),
    "holds notes.txt": zipped(**{"notes.txt": b"x"}),
}


@pytest.mark.parametrize(("message", "content"), REFUSED.items(), ids=REFUSED)
def test_refusals(read, message, content):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_zip_is_refused_by_its_unpacked_size(read, monkeypatch):
    monkeypatch.setattr(source, "MAX_BYTES", len(GOOD) - 1)
    with pytest.raises(InputError, match="the limit is"):
        read(zipped(**{"a.ifc": GOOD}))


def test_a_record_that_cannot_be_read_is_reported_with_its_line(read):
    model = read(GOOD.replace(b"=IFCWALL(", b"=IFCWALLOFSOUND(", 1))
    line = next(number for number, text in enumerate(TEXT.splitlines(), 1) if "=IFCWALL(" in text)
    assert model.elements["name"].to_pylist() == ["Wall 1"]
    assert f"line {line}" in model.notices[0].message


def test_no_single_missing_record_loses_an_element_silently(read):
    for record in re.findall(rb"#\d+=IFC(?!WALL)[^\n]*\n", GOOD):
        try:
            model = read(GOOD.replace(record, b""))
        except InputError:
            continue
        assert len(model.elements) == 2 or any(n.topic == "meshing" for n in model.notices), record
