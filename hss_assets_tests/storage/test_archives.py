import hashlib
import stat
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hss_assets.errors import InputError
from hss_assets.storage.archives import Limits, unpack
from hss_assets_tests.publish.archives import LIMITS, write_zip


def unpacked(tmp_path, files, limits=LIMITS):
    return unpack(write_zip(tmp_path / "a.zip", files), tmp_path / "in" / "out", limits)


def test_files_come_out_with_their_hashes_and_without_litter(tmp_path):
    litter = {"__MACOSX/d/._ü.txt": "x", ".DS_Store": "x", "d/Thumbs.db": "x", "empty/": ""}
    files = unpacked(tmp_path, {"d/ü.txt": b"one", "./e\\f.txt": b"three", **litter})
    assert {path: file.size for path, file in files.items()} == {"d/ü.txt": 3, "e/f.txt": 5}
    assert files["d/ü.txt"].sha256 == hashlib.sha256(b"one").hexdigest()
    assert (tmp_path / "in/out/e/f.txt").read_bytes() == b"three"


@pytest.mark.parametrize("name", ["../x", "a/../../x", "..\\x", "C:\\x", "{tmp}/x"])
def test_a_path_that_leaves_the_folder_is_refused_before_anything_is_written(tmp_path, name):
    with pytest.raises(InputError, match="leaves the archive's folder"):
        unpacked(tmp_path, {"fine": "x", name.format(tmp=tmp_path): "x"})
    assert [path.name for path in tmp_path.rglob("*")] == ["a.zip"]


@pytest.mark.parametrize(
    ("files", "limits", "message"),
    [
        ({"a": "x", "./a": "y"}, LIMITS, "twice"),
        ({"a": "x", "a/b": "y"}, LIMITS, "both a file and a folder"),
        ({"n" * 300: "x"}, LIMITS, "too long"),
        ({"a": "x", "b": "x"}, Limits(1, 100), "max_files"),
        ({"a": "x" * 101}, Limits(1, 100), "max_unpacked_gb"),
    ],
)
def test_refusals_name_their_cause(tmp_path, files, limits, message):
    with pytest.raises(InputError, match=message):
        unpacked(tmp_path, files, limits)


def test_a_link_is_refused(tmp_path):
    link = zipfile.ZipInfo("link")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    with pytest.raises(InputError, match="is a link"):
        unpacked(tmp_path, {link: "elsewhere"})


def test_an_archive_that_swells_beyond_any_real_one_is_refused(tmp_path):
    with (
        zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("zeros", "w") as member,
    ):
        for _ in range(270):
            member.write(bytes(1 << 20))
    with pytest.raises(InputError, match="200 times"):
        unpack(tmp_path / "a.zip", tmp_path / "out", LIMITS)


@given(data=st.data(), method=st.sampled_from([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2]))
def test_a_cut_or_damaged_archive_never_gives_wrong_content(tmp_path_factory, data, method):
    folder = tmp_path_factory.mktemp("damage")
    content = bytes(range(200))
    whole = bytearray(write_zip(folder / "a.zip", {"tile": content}, method).read_bytes())
    place = data.draw(st.integers(0, len(whole) - 1))
    if data.draw(st.booleans()):
        del whole[place:]
    else:
        whole[place] ^= data.draw(st.integers(1, 255))
    (folder / "a.zip").write_bytes(whole)
    try:
        files = unpack(folder / "a.zip", folder / "out", LIMITS)
    except InputError as error:
        assert "a.zip" in str(error)
    else:
        assert all((folder / "out" / path).read_bytes() == content for path in files)
