import gzip
import json
import struct

import pytest

from hss_assets.errors import InputError
from hss_assets.tiles.validation import validate_tileset
from hss_assets_tests.support.gltf import pack_glb
from hss_assets_tests.tiles.scenes import box, scene, write

GLB = pack_glb({"asset": {"version": "2.0"}})


def tile(uri=None, **more):
    content = {"content": {"uri": uri}} if uri else {}
    return {"boundingVolume": {"sphere": [0, 0, 0, 1]}, "geometricError": 1, **content, **more}


def tileset(root):
    return json.dumps({"asset": {"version": "1.1"}, "geometricError": 2, "root": root}).encode()


def b3dm(glb):
    return struct.pack("<4s6I", b"b3dm", 1, 28 + len(glb), 0, 0, 0, 0) + glb


def with_image(uri):
    return pack_glb({"asset": {"version": "2.0"}, "images": [{"uri": uri}]})


def lay_out(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


@pytest.mark.parametrize("version", ["1.0", "1.1"])
def test_our_own_tilesets_pass(tmp_path, version):
    folder, _ = write(tmp_path, scene([box()]), version=version)
    summary = validate_tileset(folder)
    assert (summary.version, summary.files) == (
        version,
        tuple(sorted(path.name for path in folder.iterdir())),
    )


def test_every_kind_of_reference_is_followed(tmp_path):
    inner = b3dm(with_image("../shared/brick.png"))
    i3dm = struct.pack("<4s7I", b"i3dm", 1, 40, 0, 0, 0, 0, 0) + b"tree.glb"
    children = [
        tile("a/nested.json?v=2"),
        tile(contents=[{"uri": "with%20space.glb"}, {"uri": "a/nested.json"}]),
        tile(content={"url": "a\\old.cmpt"}),
        tile("i/{level}/{x}.{y}.glb", implicitTiling={"subtrees": {"uri": "s/{level}.{x}.{y}.json"}}),
    ]
    files = {
        "tileset.json": b"\xef\xbb\xbf" + tileset(tile(children=children)),
        "a/nested.json": tileset(tile("text.gltf")),
        "a/text.gltf": b'{"asset": {}, "buffers": [{"uri": "text.bin"}, {"uri": "data:,"}]}',
        "a/text.bin": b"1",
        "a/old.cmpt": struct.pack("<4s3I", b"cmpt", 1, 16 + len(inner) + len(i3dm), 2) + inner + i3dm,
        "a/tree.glb": GLB,
        "shared/brick.png": b"1",
        "with space.glb": GLB,
        "i/0/0.0.glb": GLB,
        "i/1/1.0.glb": GLB,
        "s/0.0.0.json": b'{"buffers": [{"uri": "bits.bin"}]}',
        "s/bits.bin": b"1",
    }
    summary = validate_tileset(lay_out(tmp_path, files | {"unused.txt": b"1"}))
    assert summary.files == tuple(sorted(files))
    assert summary.size_bytes == sum(map(len, files.values()))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "tileset.json is missing"),
        ({"tileset.json": b""}, "tileset.json is empty"),
        ({"tileset.json": b'{"asset": '}, "tileset.json is not valid JSON"),
        ({"tileset.json": b"[]"}, "tileset.json is not a JSON object"),
        ({"tileset.json": b'{"asset": {"version": "1.1"}}'}, "tileset.json has no root tile"),
        ({"tileset.json": b'{"root": {}}'}, "tileset.json has no asset.version"),
        ({"tileset.json": tileset({"geometricError": 1})}, "no valid boundingVolume"),
        ({"tileset.json": tileset(tile(geometricError="1"))}, "no valid geometricError"),
        ({"tileset.json": tileset(tile(children=[3]))}, 'an item of "children" that is not an object'),
        ({"tileset.json": tileset(tile(extensions=[]))}, 'has "extensions" that is not an object'),
        ({"tileset.json": tileset(tile(content={"uri": 3}))}, 'has "uri" that is not text'),
        ({"tileset.json": tileset(tile(content={"uri": None}))}, "content has no uri"),
        ({"tileset.json": tileset(tile("a.glb")), "a.glb": GLB[:-1]}, "a.glb is cut short"),
        ({"tileset.json": tileset(tile("a.b3dm")), "a.b3dm": b3dm(GLB[:-4])}, "a.b3dm is cut short"),
        ({"tileset.json": tileset(tile("a.glb")), "a.glb": b""}, "a.glb is empty"),
        ({"tileset.json": tileset(tile("a.glb")), "a.glb": gzip.compress(GLB, mtime=0)}, "a.glb is gzipped"),
        (
            {"tileset.json": tileset(tile("a.glb")), "a.glb": with_image("b.png")},
            "a.glb refers to b.png, which is missing",
        ),
        (
            {"tileset.json": tileset(tile("a.json")), "a.json": tileset(tile("tileset.json"))},
            "includes itself",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_is_named_with_its_file(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        validate_tileset(lay_out(tmp_path, files))


@pytest.mark.parametrize(
    "uri", ["../a.glb", "%2e%2e/a.glb", "..\\a.glb", "/a.glb", "file:a.glb", "//127.0.0.1/a.glb", "link.glb"]
)
def test_nothing_may_leave_the_folder(tmp_path, uri):
    lay_out(tmp_path, {"a.glb": GLB, "set/a.glb": GLB, "set/tileset.json": tileset(tile(uri))})
    (tmp_path / "set/link.glb").symlink_to(tmp_path / "a.glb")
    with pytest.raises(InputError, match="outside the tileset's folder"):
        validate_tileset(tmp_path / "set")


def test_all_missing_tiles_are_counted(tmp_path):
    lay_out(tmp_path, {"tileset.json": tileset(tile(children=[tile(f"{row}.glb") for row in range(25)]))})
    with pytest.raises(InputError, match=r"24\.glb, which is missing.* and 5 more"):
        validate_tileset(tmp_path)


def test_content_of_an_unknown_format_is_listed_and_not_refused(tmp_path):
    files = {
        "tileset.json": tileset(tile("a.splat", children=[tile("b.glb")])),
        "a.splat": b"1234",
        "b.glb": GLB,
    }
    assert validate_tileset(lay_out(tmp_path, files)).unrecognised == ("a.splat",)


def test_null_is_the_same_as_absent(tmp_path):
    nulls = dict.fromkeys(("extensions", "children", "contents", "implicitTiling"))
    glb = pack_glb({"asset": {}, "extensions": None, "buffers": None, "images": [{"uri": None}]})
    files = {"a.glb": glb, "tileset.json": tileset(tile("a.glb", **nulls))}
    assert validate_tileset(lay_out(tmp_path, files)).files == tuple(files)
