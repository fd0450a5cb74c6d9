"""From a model in the INBOX to its clients: through hss's server, OpenSSH with MapServer, and S3."""

import asyncio
import io
import json
import os
import re
import zipfile
from urllib.parse import quote, urljoin, urlsplit

import asyncssh
import httpx
import pyogrio
import pytest
from lxml import etree
from owslib.fes import PropertyIsEqualTo
from owslib.wfs import WebFeatureService

from hss_assets.publish.backends.interface import NameTaken
from hss_assets.publish.items import Datasource, Publication
from hss_assets_tests.publish.archives import (
    EAST,
    NORTH,
    contents,
    drop,
    entries,
    glb,
    publish,
    publisher,
    seen,
)
from hss_assets_tests.publish.mapserver import mapserver
from hss_assets_tests.support import needs
from hss_assets_tests.support.gltf import read_tileset
from hss_assets_tests.support.http import client_for, serving
from hss_assets_tests.support.site import Site


def properties_of(url, feature_type, number):
    """Through OWSLib, in version 1.1: its 2.0 sends a filter under a name that MapServer ignores."""
    condition = etree.tostring(PropertyIsEqualTo("FeatureID", str(number)).toXML(), encoding="unicode")
    answer = WebFeatureService(url, version="1.1.0").getfeature(
        [feature_type], f"<Filter>{condition}</Filter>"
    )
    (found,) = etree.fromstring(answer.read()).iterfind(".//{*}properties")
    return json.loads(found.text)


def use_sftp(site, sshd, remote, cgi="http://127.0.0.1/unused"):
    access = f"""host = "{sshd.host}"
        port = {sshd.port}
        user = "{sshd.user}"
        key_file = "{sshd.key_file}"
        known_hosts = "{sshd.known_hosts}"
        """
    site.write(
        "hss.toml",
        f"""[publish]
        wfs.backend = "mapserver"
        [publish.tiles]
        root = "{remote}/www"
        path = "models/{{name}}"
        public_url = "https://x.example/{{path}}"
        [publish.data]
        root = "{remote}/maps"
        public_url = "{cgi}?map={remote}/maps/{{name}}/{{name}}.map"
        [publish.tiles.sftp]
        {access}
        [publish.data.sftp]
        {access}""",
    )


@pytest.fixture
def remote(site, sshd, tmp_path):
    """The folder on the far side of OpenSSH, with MapServer on it."""
    with mapserver(tmp_path / "remote") as cgi:
        use_sftp(site, sshd, tmp_path / "remote", cgi)
        yield tmp_path / "remote"


@pytest.fixture
def bucket(site, s3_server):
    name = s3_server.create_bucket()
    s3 = f'{{bucket = "{name}", endpoint_url = "{s3_server.url}", region = "us-east-1"}}'
    site.write(
        "hss.toml",
        f"""[publish]
        tiles = {{root = "tiles", public_url = "{s3_server.url}/{name}/tiles/{{path}}", s3 = {s3}}}
        data = {{root = "data", s3 = {s3}}}
        """,
    )
    for store in ("TILES", "DATA"):
        site.variables[f"HSS_PUBLISH_{store}_S3_ACCESS_KEY_ID"] = s3_server.access_key_id
        site.variables[f"HSS_PUBLISH_{store}_S3_SECRET_ACCESS_KEY"] = s3_server.secret_access_key
    return name


@pytest.mark.parametrize("target", ["builtin", "remote", "bucket"])
def test_a_real_ifc_file_ends_as_a_publication_that_clients_read(site, request, target, tmp_path):
    place = None if target == "builtin" else request.getfixturevalue(target)
    site.write("inbox/house/house.ifc", needs.shared("data/ifc/AC20-FZK-Haus.ifc"))
    assert site.sync("bim", "publish") == {("bim", "house"): None, ("publish", "house"): None}
    with serving(site) as url:
        (publication,) = httpx.get(f"{url}/api/v1/publications").json()
        (source,) = publication["datasources"]
        info = source["feature_info"]

        def fetch(path):
            address = urljoin(source["url"], path)
            if target == "remote":
                return (place / "www" / urlsplit(address).path[1:]).read_bytes()
            if target == "bucket":
                s3 = request.getfixturevalue("s3_server").client()
                return s3.get_object(Bucket=place, Key=address.partition(f"{place}/")[2])["Body"].read()
            return httpx.get(address).raise_for_status().content

        for path in ["tileset.json", *re.findall(r'"uri": ?"([^"]+)"', fetch("tileset.json").decode())]:
            Site(tmp_path / "fetched").write(path, fetch(path))
        drawn = read_tileset(tmp_path / "fetched").features
        frame = pyogrio.read_dataframe(f"WFS:{info['wfs_url']}", layer=info["feature_type"])
        assert len(drawn) > 80
        assert set(drawn) <= set(frame[info["id_property"]])
        # The file's site is at 49.10 N, 8.44 E.
        assert frame.total_bounds == pytest.approx([8.44, 49.10] * 2, abs=0.01)
        (number,) = frame.FeatureID[frame.Name == "Haustuer"]
        properties = properties_of(info["wfs_url"], info["feature_type"], number)
    assert {row["name"]: row["value"] for row in properties if row["pset"] == "BaseQuantities"}[
        "Height"
    ] == "2.01"


def test_openssh_into_mapserver(site, remote):
    name = 'Hall "é" 1'
    publish(site, name)
    (source,) = (entry.item for entry in entries(site, Datasource))
    assert source.url == f"https://x.example/models/{quote(name)}/tileset.json"
    assert seen(lambda path: (remote / "www/models" / name / path).read_bytes()) == ["same", "A"]
    info = source.feature_info
    wfs = WebFeatureService(info.wfs_url, version="2.0.0")
    assert (wfs.identification.title, wfs.identification.keywords) == (name, ["NIFI"])
    assert properties_of(info.wfs_url, info.feature_type, 103) == [
        {"pset": "Pset_Door", "name": "Note", "value": "<script>"}
    ]
    frame = pyogrio.read_dataframe(
        f"WFS:{info.wfs_url}", layer="features_plain", bbox=(EAST, NORTH, EAST + 15, NORTH + 1)
    )
    assert (frame.FeatureID.tolist(), frame.crs.to_epsg()) == ([101, 102], 25832)
    tiles, data, _ = publish(site, name)
    assert (tiles.uploaded, data.uploaded) == ((), False)
    publisher(site, name).withdraw()
    assert [path for path in remote.rglob("*") if path.is_file()] == []


def rows_of(url, query):
    """As GDAL reads an answer. MapServer cannot tell an empty text from null, or true from 1 in JSON."""
    answer = httpx.get(f"{url}service=WFS&version=2.0.0&request=GetFeature&{query}", timeout=60)
    frame = pyogrio.read_dataframe(io.BytesIO(answer.raise_for_status().content), DOWNLOAD_SCHEMA="NO")
    plain = {"": None, "true": 1, "false": 0}
    names = [name for name in frame if not re.match("gml_id|id$|geom|.*Corner$|Built|timePosition", name)]
    values = frame[names].astype(object).where(frame[names].notna(), None).to_dict("records")
    rows = [
        {n: plain.get(str(v).lower(), v) for n, v in row.items() if v not in (None, "")} for row in values
    ]
    return rows, list(frame.geometry) if "geometry" in frame else []


@pytest.mark.parametrize("name", ["plant", "house"])
def test_mapserver_answers_as_our_own_wfs_does(site, remote, tmp_path, name):
    files = contents()
    if name == "house":
        archive = tmp_path / "house.zip"
        assert site.hss("convert", needs.shared("data/ifc/AC20-FZK-Haus.ifc"), "-o", archive).returncode == 0
        with zipfile.ZipFile(archive) as made:
            files = {member: made.read(member) for member in made.namelist()}
    own = Site(tmp_path / "own")
    for each in (site, own):
        publish(each, name, files)
    theirs = entries(site, Datasource)[0].item.feature_info.wfs_url + "&"
    number = "105" if name == "plant" else "5"
    equal = f"<PropertyIsEqualTo><ValueReference>FeatureID</ValueReference><Literal>{number}</Literal>"
    queries = [
        "typeNames=features",
        "typeNames=features&outputFormat=application/json",
        "typeNames=features&srsName=urn:ogc:def:crs:EPSG::4326",
        "typeNames=features&srsName=urn:ogc:def:crs:EPSG::3857",
        "typeNames=features&startIndex=3&count=2",
        f"typeNames=features&resourceId=features.{number}",
        f"typeNames=features&filter=<Filter>{equal}</PropertyIsEqualTo></Filter>",
        "typeNames=properties&count=3",
    ]
    if name == "plant":
        queries.append(f"typeNames=features&bbox={EAST},{NORTH},{EAST + 15},{NORTH + 1}")
    with serving(own) as url:
        for query in queries:
            (rows, shapes), (expected, ours) = (
                rows_of(theirs, query),
                rows_of(f"{url}/ogc/wfs/{name}?", query),
            )
            if "srsName" in query and name == "plant":
                # MapServer drops what it cannot reproject.
                assert (expected.pop()["FeatureID"], ours.pop()) == (105, None)
            assert rows == expected != [], query
            tolerance = 1e-3 if "3857" in query else 1e-9
            for shape, our in zip(shapes, ours, strict=True):
                assert shape is our is None or shape.normalize().equals_exact(our.normalize(), tolerance), (
                    query
                )


def test_a_persons_changes_to_a_mapfile_stay_and_a_strangers_mapfile_is_not_touched(site, remote):
    publish(site)
    mapfile = remote / "maps/plant/plant.map"
    mapfile.write_text(mapfile.read_text().replace('"wfs_title" "plant"', '"wfs_title" "Mine"'))
    publish(site, files=contents("B"))
    url = entries(site, Datasource)[0].item.feature_info.wfs_url
    assert WebFeatureService(url, version="2.0.0").identification.title == "Mine"
    assert pyogrio.read_dataframe(f"WFS:{url}", layer="features").Version[0] == "B"
    mapfile.write_text("MAP END")
    with pytest.raises(NameTaken, match="lacks NIFI"):
        publish(site)
    publisher(site).withdraw()
    assert mapfile.read_text() == "MAP END"


def test_sshd_killed_in_mid_upload_leaves_the_last_version_and_heals_unasked(
    site, sshd, tmp_path, monkeypatch
):
    use_sftp(site, sshd, tmp_path / "remote")
    folder = tmp_path / "remote/www/models/plant"
    publish(site)
    (first,) = entries(site, Publication)
    long_text = os.urandom(1 << 20).hex()
    drop(site, files={**contents("B"), "3dtiles/tiles/changing.glb": glb(long_text)})
    write, turn = asyncssh.SFTPClientFile.write, asyncio.Lock()

    async def write_until_killed(file, data, offset):
        async with turn:
            if offset >= 1 << 20:
                sshd.stop()
            await write(file, data, offset)

    try:
        with monkeypatch.context() as patch:
            patch.setattr(asyncssh.SFTPClientFile, "write", write_until_killed)
            assert "Cannot write sftp://" in site.sync("publish")["publish", "plant"]
        assert [file.stat().st_size for file in folder.glob("tiles/.*")] == [1 << 20]
        assert seen(lambda path: (folder / path).read_bytes()) == ["same", "A"]
        assert (site.status("publish")["publish", "plant"].retry, entries(site, Publication)) == (
            True,
            [first],
        )
    finally:
        sshd.start()
    assert site.sync("publish") == {("publish", "plant"): None}
    assert seen(lambda path: (folder / path).read_bytes()) == ["same", long_text]
    assert list(folder.glob("tiles/.*")) == []


def test_s3(site, s3_server, bucket):
    s3 = s3_server.client()
    drop(site)
    assert site.sync("publish") == {("publish", "plant"): None}
    assert entries(site, Datasource)[0].item.url == f"{s3_server.url}/{bucket}/tiles/plant/tileset.json"
    assert len(publish(site, files=contents("B"))[0].uploaded) == 2
    assert seen(lambda path: s3.get_object(Bucket=bucket, Key=f"tiles/plant/{path}")["Body"].read()) == [
        "same",
        "B",
    ]
    assert s3.get_object(Bucket=bucket, Key="data/plant/plant.gpkg")["Body"].read(6) == b"SQLite"
    with client_for(site.settings) as client:
        assert "<hss:Version>B<" in client.get("/ogc/wfs/plant?request=GetFeature&typeNames=features").text
    tiles, data, _ = publish(site, files=contents("B"))
    assert (tiles.uploaded, data.uploaded) == ((), False)
    publisher(site).withdraw()
    assert "Contents" not in s3.list_objects_v2(Bucket=bucket)


@pytest.mark.parametrize("name", ["Hall 1, east", "Acme Inc.", "v1.2"])
def test_a_name_that_mapserver_refuses_by_default_gets_the_mend(site, remote, name):
    outcome = publish(site, name)[1].outcome
    url = entries(site, Datasource)[0].item.feature_info.wfs_url
    answer = httpx.get(f"{url}&service=WFS&request=GetCapabilities", trust_env=False).text
    assert ("MS_MAP_BAD_PATTERN" in str(outcome.to_do)) == ("fails to validate" in answer) == (name != "v1.2")
