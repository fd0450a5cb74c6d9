import os

import pytest

from hss_assets.errors import OutageError
from hss_assets.reconcile.listing import list_bucket, list_folder, list_names


def make(root, *paths):
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text("x")


def paths(listing):
    return [entry.path for entry in listing.entries]


def test_hidden_and_temporary_names_are_skipped(tmp_path):
    skipped = [".a.ifc", ".stage/a.ifc", "a.ifc.PART", "~$a.ifc", "Thumbs.db", "__MACOSX/a.ifc", "a.ifc~"]
    make(tmp_path, "b.ifc", "deep/er/é, 1.IFC", *skipped)
    assert paths(list_folder(tmp_path)) == ["b.ifc", "deep/er/é, 1.IFC"]


def test_a_copy_under_a_temporary_name_is_seen_arriving_and_leaves_the_digest_alone(tmp_path):
    make(tmp_path, "a.ifc")
    before = list_folder(tmp_path)
    make(tmp_path, ".b.ifc.Xy12Zq", "c.ifc.filepart", ".DS_Store")
    after = list_folder(tmp_path)
    assert after.digest == before.digest
    assert [entry.path for entry in after.arriving] == [".b.ifc.Xy12Zq", "c.ifc.filepart"]


def test_links_are_followed_and_a_loop_ends(tmp_path):
    make(tmp_path, "group/a.ifc", "share/b.ifc")
    (tmp_path / "group" / "linked").symlink_to(tmp_path / "share")
    (tmp_path / "share" / "back").symlink_to(tmp_path / "group")
    assert paths(list_folder(tmp_path / "group")) == ["a.ifc", "linked/b.ifc"]


@pytest.mark.parametrize("name", ["b.ifc", "structure"])
def test_a_link_into_a_mount_that_is_down_is_an_outage(tmp_path, name):
    make(tmp_path, "a.ifc")
    (tmp_path / name).symlink_to(tmp_path / "unmounted" / name)
    with pytest.raises(OutageError, match=name):
        list_folder(tmp_path, lambda path: path.endswith(".ifc"))


def test_an_unreadable_subfolder_is_an_outage_not_a_removal(tmp_path, monkeypatch):
    make(tmp_path, "a.ifc", "private/b.ifc")
    real = os.open

    def guarded(folder, flags):
        # Permissions do not stop root, whom CI runs as.
        if folder.endswith("private"):
            raise PermissionError(13, "Permission denied", folder)
        return real(folder, flags)

    monkeypatch.setattr(os, "open", guarded)
    with pytest.raises(OutageError, match="private cannot be read: Permission denied"):
        list_folder(tmp_path)


def test_a_pipe_is_no_file_and_a_name_need_not_be_utf_8(tmp_path):
    os.mkfifo(tmp_path / "pipe.ifc")
    latin = os.fsdecode(b"B\xe2timent.ifc")
    make(tmp_path, latin)
    listing = list_folder(tmp_path)
    assert paths(listing) == [latin]
    assert len(listing.digest) == 64


def test_changes_are_named(tmp_path):
    make(tmp_path, "kept", "edited", "removed")
    before = list_folder(tmp_path)
    (tmp_path / "edited").write_text("longer")
    (tmp_path / "removed").rename(tmp_path / "added")
    assert str(list_folder(tmp_path).changes_since(before)) == "added added; changed edited; removed removed"


def test_first_level_names(tmp_path):
    make(tmp_path, "b/x", "a/x", ".staging/x", "loose.zip")
    assert list_names(tmp_path, folders=True) == ["a", "b"]
    assert list_names(tmp_path, folders=False) == ["loose.zip"]
    assert list_names(tmp_path / "never there", folders=True) == []


def test_a_bucket_shows_an_overwrite_of_the_same_size(s3_server):
    client, bucket = s3_server.client(), s3_server.create_bucket()
    for key in ("in/a.csv", "in/sub/b.csv", "in/.hidden/c.csv", "other/d.csv"):
        client.put_object(Bucket=bucket, Key=key, Body=b"1")
    before = list_bucket(client, bucket, "in/")
    assert paths(before) == ["a.csv", "sub/b.csv"]
    client.put_object(Bucket=bucket, Key="in/a.csv", Body=b"2")
    assert list_bucket(client, bucket, "in/").changes_since(before).changed == ("a.csv",)
    with pytest.raises(OutageError, match="s3://absent/in/"):
        list_bucket(client, "absent", "in/")
