import uuid

import pytest

from hss_assets_tests.publish.archives import contents, glb, publish, seen, tileset
from hss_assets_tests.support.http import client_for

HASHED = "0123456789abcdef01234567.glb"


def test_hashed_names_are_cached_for_long_and_the_tileset_is_checked_each_time(site):
    big = glb("x" * 200_000)
    publish(site, files={"tileset.json": tileset(HASHED, "1.glb"), HASHED: big, "1.glb": glb("1")})
    with client_for(site.settings) as client:
        root, tile, plain = (client.get(f"/files/plant/{name}") for name in ("tileset.json", HASHED, "1.glb"))
        assert tile.headers["cache-control"] == "public, max-age=31536000, immutable"
        assert root.headers["cache-control"] == plain.headers["cache-control"] == "public, no-cache"
        assert (tile.content, tile.headers["content-type"]) == (big, "model/gltf-binary")
        assert (tile.headers["content-encoding"], tile.num_bytes_downloaded < 5000) == ("gzip", True)
        assert client.get(tile.url, headers={"Range": "bytes=0-3"}).content == b"glTF"
        assert client.head(tile.url).headers["content-length"] == str(len(big))
        known = {"If-None-Match": root.headers["etag"]}
        assert client.get(root.url, headers=known).status_code == 304
        publish(site, files=contents("B"))
        assert client.get(root.url, headers=known).status_code == 200
        assert seen(lambda path: client.get(f"/files/plant/{path}").content) == ["same", "B"]


@pytest.mark.parametrize(
    "path",
    [
        "none/tileset.json",
        "plant/tiles",
        "plant/",
        "plant/.hss-tiles.json",
        "plant/%00",
        "%2E%2E/data/plant/plant.gpkg",
        "plant/..%2F..%2Fdata%2Fplant%2Fplant.gpkg",
    ],
)
def test_nothing_but_published_tiles_is_served(client, path):
    assert client.get(f"/files/{path}").status_code == 404


def test_tiles_are_served_although_a_requested_region_is_damaged(site, caplog):
    publish(site)
    file = site.write(f"var/kept/city_runs/unfinished/{uuid.uuid4()}.json", "")
    with client_for(site.settings) as client:
        assert client.get("/files/plant/tileset.json").status_code == 200
    assert f"{file} is damaged" in caplog.text
