import hashlib
import json
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hss_assets.errors import OutageError
from hss_assets.publish.tile_store import INDEX, TileFolder
from hss_assets.storage.archives import UnpackedFile
from hss_assets.storage.stores.store import FolderStore
from hss_assets.tiles.validation import validate_tileset
from hss_assets_tests.publish.archives import glb, said, seen, tileset

GRACE = 100


class Watched(FolderStore):
    """Notes each put, and goes down after `puts_left` of them."""

    parallel_puts = 1
    puts_left = None
    seconds_per_put = 0

    def __init__(self, root):
        super().__init__(root / "store")
        self.sources = root / "source"
        self.puts = []

    def put(self, key, content):
        if self.puts_left is not None and len(self.puts) >= self.puts_left:
            raise OutageError("down")
        super().put(key, content)
        self.puts.append(key.removeprefix("m/"))

    def publish(self, files, now=0):
        self.puts = []
        for path, content in files.items():
            (self.sources / path).parent.mkdir(parents=True, exist_ok=True)
            (self.sources / path).write_bytes(content)
        listed = {path: UnpackedFile(len(c), hashlib.sha256(c).hexdigest()) for path, c in files.items()}
        folder = TileFolder(self, "m")
        return folder.publish(
            self.sources, listed, lambda: now + self.seconds_per_put * len(self.puts), GRACE
        )

    def get(self, path):
        return self.read(f"m/{path}")

    def names(self):
        return sorted(self.list("m").keys() - {INDEX})


@pytest.fixture
def store(tmp_path):
    return Watched(tmp_path)


def flat(**tiles):
    return {"tileset.json": tileset(*(f"{n}.glb" for n in tiles))} | {
        f"{n}.glb": glb(t) for n, t in tiles.items()
    }


def nested(top, deep):
    return {
        "tileset.json": tileset("top%20tile.glb", "./sub/more.json"),
        "top tile.glb": glb(top),
        "sub/more.json": tileset("../deep/a.glb"),
        "deep/a.glb": glb(deep),
    }


def test_only_what_changed_is_uploaded_and_the_tileset_last(store):
    store.publish(flat(a="1", b="2"))
    assert store.puts == [INDEX, "a.glb", "b.glb", "tileset.json"]
    assert store.publish(flat(a="1", b="2")).uploaded == ()
    assert store.puts == []
    assert store.publish(flat(a="1", c="3")).uploaded == ("c.glb", "tileset.json")
    assert store.get("tileset.json") == flat(a="1", c="3")["tileset.json"]


def test_old_tiles_go_when_the_grace_period_has_passed_since_they_went_out_of_use(store):
    store.publish(flat(a="1"), now=0)
    assert store.publish(flat(b="2"), now=1000).oldest_retired_at == 1000
    store.publish(flat(b="2"), now=1000 + GRACE - 1)
    assert store.names() == ["a.glb", "b.glb", "tileset.json"]
    assert store.publish(flat(b="2"), now=1000 + GRACE).cleared == 1
    assert store.names() == ["b.glb", "tileset.json"]


def test_a_slow_upload_does_not_use_up_the_grace_period(store):
    store.publish(flat(a="1"))
    store.seconds_per_put = GRACE
    assert store.publish(flat(b="2")).oldest_retired_at == 3 * GRACE
    assert store.puts[:3] == [INDEX, "b.glb", "tileset.json"]


def test_a_changed_tile_with_an_old_name_does_not_disturb_an_open_viewer(store):
    store.publish(nested("top", "old"))
    opened = store.get("tileset.json")
    assert len(store.publish(nested("top", "new")).uploaded) == 3
    assert (seen(store.get, content=opened), seen(store.get)) == (["top", "old"], ["top", "new"])
    for now in (GRACE, 2 * GRACE):
        assert store.publish(nested("top", "new"), now).uploaded == ()
    assert len(store.names()) == 4


def test_a_changed_texture_moves_the_new_version_into_a_folder_of_its_own(store):
    def textured(image):
        return {**flat(a=""), "a.glb": glb("a", images=[{"uri": "skin.png"}]), "skin.png": image}

    store.publish(textured(b"old"))
    store.publish(textured(b"new"))
    uri = json.loads(store.get("tileset.json"))["root"]["children"][0]["content"]["uri"]
    assert (store.get("skin.png"), store.get(uri.replace("a.glb", "skin.png"))) == (b"old", b"new")
    assert store.publish(textured(b"new"), now=GRACE).uploaded == ()
    assert list(validate_tileset(store.root / "m").files) == store.names()


def test_an_implicit_tileset_keeps_its_templates(store):
    def implicit(text):
        tiling = {"subdivisionScheme": "QUADTREE", "subtrees": {"uri": "s/{level}.{x}.{y}.subtree"}}
        root = tileset(content={"uri": "c/{level}/{x}/{y}.glb"}, implicitTiling=tiling)
        subtree = struct.pack("<4sIQQ", b"subt", 1, 8, 0) + b"{}      "
        return {"tileset.json": root, "s/0.0.0.subtree": subtree, "c/0/0/0.glb": glb(text)}

    store.publish(implicit("old"))
    store.publish(implicit("new"))
    template = json.loads(store.get("tileset.json"))["root"]["content"]["uri"]
    assert said(store.get(template.format(level=0, x=0, y=0))) == "new"
    assert said(store.get("c/0/0/0.glb")) == "old"
    assert len(validate_tileset(store.root / "m").files) == 3


@pytest.mark.parametrize("paths", [("0", "0/1"), ("0/1", "0")])
def test_a_name_may_be_a_file_in_one_version_and_a_folder_in_the_next(store, tmp_path, paths):
    for number, path in enumerate(paths):
        store.sources = tmp_path / f"version {number}"
        store.publish({"tileset.json": tileset(path), path: glb(path)})
        assert seen(store.get) == [path]


def test_a_tile_in_a_format_of_its_own_is_stored_as_it_is(store):
    store.publish({"tileset.json": tileset("a.xyz"), "a.xyz": b"\0\xff"})
    assert store.get("a.xyz") == b"\0\xff"


def test_a_lost_or_cut_tile_is_uploaded_again(store):
    store.publish(flat(a="1", b="2", c="3"))
    store.delete(["m/a.glb"])
    (store.root / "m" / "b.glb").write_bytes(b"glTF")
    assert TileFolder(store, "m").lost_files() == ["a.glb"]
    assert store.publish(flat(a="1", b="2", c="3")).uploaded == ("a.glb", "b.glb")


def test_a_damaged_index_that_is_deleted_is_made_anew(store):
    store.publish(flat(a="1"))
    store.put(f"m/{INDEX}", b"{")
    with pytest.raises(OutageError, match=r"damaged\. Delete it"):
        store.publish(flat(a="1"))
    store.delete([f"m/{INDEX}"])
    assert TileFolder(store, "m").lost_files() == [INDEX]
    assert store.publish(flat(a="1")).uploaded == ()
    assert TileFolder(store, "m").own_files() == ["tileset.json", "a.glb"]


def test_files_that_someone_else_put_there_are_never_changed_or_removed(store):
    for path, content in {"a.glb": glb("theirs"), "b.glb": glb("2"), "notes.txt": b"theirs"}.items():
        store.put(f"m/{path}", content)
    assert "b.glb" not in store.publish(flat(a="1", b="2")).uploaded
    assert seen(store.get) == ["1", "2"]
    TileFolder(store, "m").remove()
    assert (sorted(store.list("m")), said(store.get("a.glb"))) == (["a.glb", "notes.txt"], "theirs")


_TEXT = st.sampled_from("xyz")


@given(
    st.lists(st.tuples(_TEXT, _TEXT, st.none() | st.integers(0, 5), st.integers(0, 2 * GRACE)), max_size=7)
)
def test_no_history_of_versions_and_outages_breaks_a_viewer(tmp_path_factory, history):
    store = Watched(tmp_path_factory.mktemp("history"))
    viewers, now = [], 0
    for top, deep, store.puts_left, pause in history:
        now += pause
        if before := store.get("tileset.json"):
            viewers.append((now, before, seen(store.get)))
        try:
            store.publish(nested(top, deep), now)
        except OutageError:
            assert store.get("tileset.json") == before or seen(store.get) == [top, deep]
        else:
            assert seen(store.get) == [top, deep]
        for opened_at, root, texts in viewers:
            if now - opened_at < GRACE:
                assert seen(store.get, content=root) == texts
    store.puts_left = None
    for later in (now, now + GRACE):
        store.publish(nested("x", "x"), later)
    assert len(store.names()) == 4


@pytest.mark.parametrize(
    ("document", "root"),
    [
        ({"schemaUri": None}, {}),
        ({}, {"extensions": None}),
        ({}, {"extensions": {"3DTILES_multiple_contents": None}}),
        ({}, {"extensions": {"3DTILES_multiple_contents": {"contents": None}}}),
        ({}, {"content": {"uri": None, "url": "a.glb"}}),
    ],
)
def test_a_null_in_a_tileset_counts_as_absent_as_it_does_for_viewers(store, document, root):
    written = json.dumps(json.loads(tileset("a.glb", **root)) | document).encode()
    store.publish({"tileset.json": written, "a.glb": glb("one")})
    assert validate_tileset(store.root / "m").files == ("a.glb", "tileset.json")
