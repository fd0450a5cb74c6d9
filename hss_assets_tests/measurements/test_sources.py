"""Folders, a real S3 server and NGSI entities as sources."""

import gzip
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from botocore.paginate import Paginator

from hss_assets.errors import OutageError
from hss_assets.measurements.sources.files import Source, loose_files
from hss_assets_tests.measurements.collecting import collect, deliver, row, table, usage
from hss_assets_tests.support.http import client_for
from hss_assets_tests.support.site import Site


def test_only_changed_files_are_opened(site, monkeypatch):
    for n in range(30):
        deliver(site, f"c/{n % 3}/{n}.CSV", row(meter=f"m{n}", watts=n))
    site.write("measurements/c/packed.csv.gz", gzip.compress(table(row(watts=100)).encode()))
    site.write("measurements/c/" + os.fsdecode(b"z\xe4hler.csv"), table(row(meter="latin", watts=0)))
    assert len(collect(site, usage=False)["c"].files_read) == 32
    deliver(site, "c/1/7.CSV", row(meter="m7", watts=1007))
    opened, opener = [], Source._opener
    monkeypatch.setattr(
        Source, "_opener", lambda *own: lambda entry: opened.append(entry.path) or opener(*own)(entry)
    )
    assert (collect(site, usage=False)["c"].files_read, opened) == (["1/7.CSV"], ["1/7.CSV"])
    assert site.sql("select count(*), sum(watts) from measurements") == [(32, sum(range(30)) + 1100)]


def test_a_table_beside_the_collectors_is_pointed_out(site):
    site.write("measurements/carbon_intensity.csv", "country,intensity\nde,400")
    deliver(site, "c/a.csv", row(kwh=1))
    loose = deliver(site, "readings.CSV", row(kwh=1))
    assert loose_files(site.settings) == [loose]


def test_a_lost_mount_is_noticed_after_the_data_folder_moved(tmp_path):
    here, there = Site(tmp_path / "here"), Site(tmp_path / "there")
    deliver(here, "c/a.csv", row(kwh=1))
    collect(here, usage=False)
    shutil.copytree(here.settings.kept, there.settings.kept)
    with pytest.raises(OutageError, match="is gone"):
        there.stages("measurements")[0].source("c").listing()


@pytest.mark.long
def test_a_bucket_of_over_a_thousand_objects_gives_every_row_once(site, s3_server):
    client, bucket = s3_server.client(), s3_server.create_bucket()
    site.write(
        "hss.toml",
        f'[measurements.collectors.cloud.s3]\nbucket = "{bucket}"\nprefix = "in"\n'
        f'endpoint_url = "{s3_server.url}"\nregion = "us-east-1"\nscan_seconds = 0',
    )
    site.variables["HSS_MEASUREMENTS_COLLECTORS_CLOUD_S3_ACCESS_KEY_ID"] = s3_server.access_key_id
    site.variables["HSS_MEASUREMENTS_COLLECTORS_CLOUD_S3_SECRET_ACCESS_KEY"] = s3_server.secret_access_key

    def put(key, name, watts):
        client.put_object(Bucket=bucket, Key=key, Body=table(row(meter=name, watts=watts)).encode())

    # S3 dates an object itself, so one with an old date is one that was stored early and shows late.
    put("in/late.csv", "late", 7)
    put("index/other.csv", "outside the prefix", 1)
    time.sleep(1.1)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: put(f"in/{n:04}.csv", f"m{n}", 1), range(1010)))
    paginate = Paginator.paginate

    def hiding(paginator, **arguments):
        for page in paginate(paginator, **arguments):
            yield {**page, "Contents": [item for item in page["Contents"] if item["Key"] != "in/late.csv"]}

    query = "select count(*), count(distinct meter_id), sum(watts) from measurements"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Paginator, "paginate", hiding)
        assert set(site.sync("measurements").values()) == {None}
    assert site.sql(query) == [(1010, 1010, 1010)]

    put("in/1005.csv", "m1005", 3)
    client.delete_object(Bucket=bucket, Key="in/0001.csv")
    assert sorted(collect(site, usage=False)["cloud"].files_read) == ["1005.csv", "late.csv"]
    assert site.sql(query) == [(1011, 1011, 1019)]


SUBMETERS = """
[measurements.collectors.submeters]
ngsi = { service = "Campus", entity_type = "Meter" }
location = "{room}"
values = [{ column = "total", unit = "{total.unit}", cumulative = true }]
"""


def test_an_entitys_attribute_counts_in_usage(site):
    def notify(hour, total, kind="Meter", service="campus"):
        metadata = {
            "TimeInstant": {"type": "DateTime", "value": f"2024-01-10T{hour}:00:00Z"},
            "unitCode": {"type": "Text", "value": "WHR"},
        }
        attributes = {"total": total, "room": "room:1", "noise": 5}
        entity = {
            name: {"type": "Text", "value": value, "metadata": metadata} for name, value in attributes.items()
        }
        body = {"data": [{"id": "urn:m1", "type": kind, **entity}]}
        client.post("/notify", json=body, headers={"Fiware-Service": service}).raise_for_status()

    def hours():
        assert set(site.sync("ngsi").values()) <= {None}
        collect(site)
        return [
            (r["meter_id"], r["location"], r["energy_kwh"])
            for r in usage(site, "hour,meter,location")["rows"]
        ]

    site.write("hss.toml", SUBMETERS)
    with client_for(site.settings) as client:
        notify(10, 1000)
        notify(11, 1400)
        notify(11, 1500)
        notify(12, 9999, kind="Door")
        assert hours() == [("urn:m1", "room:1", 0.5)]
        notify(12, 3500)
        assert hours() == [("urn:m1", "room:1", 0.5), ("urn:m1", "room:1", 2)]
    site.write("hss.toml", SUBMETERS.replace('"Meter"', '"Door"'))
    assert hours() == []
    assert site.sql("select value from measurement_values") == [(9.999,)]
