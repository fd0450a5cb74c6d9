import json
import shutil

import pytest

from hss_assets.errors import OutageError, SettingsError
from hss_assets.flows import connect_s3
from hss_assets.ngsi.sinks import file_places
from hss_assets.ngsi.sinks.delivery import deliver
from hss_assets.ngsi.sinks.files import FileSink
from hss_assets.storage.stores.s3_store import S3Store
from hss_assets.storage.stores.store import FolderStore
from hss_assets_tests.ngsi.samples import RECEIVED, RECEIVED_MS, entity, rule, store, write_rules

PUMP = "plant/hall/pump1_Pump/pump1_Pump.txt"
GROUPED = "plant/water/pumps/pumps.txt"
SINK = '[ngsi.files.out]\nfolder = "history"\nenable_grouping = true\n'


def folder_of(site, options=""):
    site.write("hss.toml", SINK + options)
    return FolderStore(site.data / "history")


def bucket_of(site, server):
    bucket = server.create_bucket()
    site.write(
        "hss.toml", f'{SINK}s3 = {{bucket = "{bucket}", endpoint_url = "{server.url}", region = "us-east-1"}}'
    )
    site.variables["HSS_NGSI_FILES_OUT_S3_ACCESS_KEY_ID"] = server.access_key_id
    site.variables["HSS_NGSI_FILES_OUT_S3_SECRET_ACCESS_KEY"] = server.secret_access_key
    return S3Store(server.client(), bucket, "history")


@pytest.fixture(params=["folder", "s3"])
def place(site, request):
    return (
        folder_of(site)
        if request.param == "folder"
        else bucket_of(site, request.getfixturevalue("s3_server"))
    )


def run(site, reroute=False):
    return deliver(site.settings, "out", connect_s3, reroute=reroute)


def values(place):
    return {
        key: [int(json.loads(line)["attrValue"]) for line in place.read(key).splitlines()]
        for key in place.list()
    }


HEAD = f'"recvTime":"{RECEIVED}","fiwareServicePath":"/hall","entityId":"pump1","entityType":"Pump"'
UNIT = '[{"name":"unit","type":"Text","value":"l/s"}]'
BESIDE = "plant/hall/pump1_Pump_flow_Number/pump1_Pump_flow_Number.txt"
CSV_HEAD = f"{RECEIVED},/hall,pump1,Pump"
FORMATS = {
    "json-row": [
        f'{{"recvTimeTs":"{RECEIVED_MS}",{HEAD},"attrName":"flow","attrType":"Number","attrValue":"-1.5","attrMd":{UNIT}}}',
        f'{{"recvTimeTs":"{RECEIVED_MS}",{HEAD},"attrName":"note","attrType":"Number","attrValue":"=a,\\n","attrMd":[]}}',
    ],
    "json-column": [f'{{{HEAD},"flow":"-1.5","flow_md":{UNIT},"note":"=a,\\n","note_md":[]}}'],
    "csv-row": [
        f"{RECEIVED_MS},{CSV_HEAD},flow,Number,-1.5,{BESIDE}",
        f'{RECEIVED_MS},{CSV_HEAD},note,Number,"\'=a,\\n",',
    ],
    "csv-column": [f'{CSV_HEAD},-1.5,{BESIDE},"\'=a,\\n",'],
}


@pytest.mark.parametrize("file_format", FORMATS)
def test_file_formats(site, file_format):
    place = folder_of(site, f'file_format = "{file_format}"')
    sent = entity(flow=-1.5, note="=a,\n")
    sent["flow"]["metadata"] = {"unit": {"type": "Text", "value": "l/s"}}
    store(site, sent)
    run(site)
    beside = {BESIDE: [f"{RECEIVED_MS},unit,Text,l/s"]} if "csv" in file_format else {}
    assert {key: place.read(key).decode().splitlines() for key in place.list()} == {
        PUMP: FORMATS[file_format],
        **beside,
    }


def test_files_grow_and_a_reroute_leaves_the_lines_of_cygnus(site, place):
    place.put(PUMP, b'{"attrValue":"99"}\n')
    for number in (1, 2):
        store(site, entity(flow=number), entity("pump2", flow=-number))
        run(site)
    assert values(place)[PUMP] == [99, 1, 2]
    write_rules(site, rule())
    for _ in range(2):
        run(site, reroute=True)
        assert values(place) == {PUMP: [99], GROUPED: [1, -1, 2, -2]}


@pytest.mark.parametrize("reroute", [False, True])
def test_a_commit_that_is_cut_off_is_finished_by_the_next_run(site, place, monkeypatch, reroute):
    store(site, entity(flow=1))
    run(site)
    write_rules(site, rule(path="/hall", destination="pump1_Pump" if not reroute else "pumps"))
    store(site, entity(flow=2))
    kind = file_places.FolderPlace if isinstance(place, FolderStore) else file_places.BucketPlace
    apply = kind.apply

    def tearing(self, splice):
        apply(self, splice._replace(content=splice.content[:30]))
        if splice.content:
            raise OutageError("The disk is full.")

    with monkeypatch.context() as patched, pytest.raises(OutageError):
        patched.setattr(kind, "apply", tearing)
        run(site, reroute)
    run(site)
    assert values(place) == {"plant/hall/pumps/pumps.txt" if reroute else PUMP: [1, 2]}


def test_a_large_object_goes_on_in_numbered_parts(site, s3_server, monkeypatch):
    monkeypatch.setattr(file_places, "PART_BYTES", 300)
    place = bucket_of(site, s3_server)
    for number in range(5):
        store(site, entity(flow=number))
        run(site)
    assert values(place) == {
        PUMP: [0, 1],
        PUMP.replace(".txt", ".1.txt"): [2, 3],
        PUMP.replace(".txt", ".2.txt"): [4],
    }
    write_rules(site, rule())
    run(site, reroute=True)
    assert values(place) == {GROUPED: [0, 1, 2, 3, 4]}


def test_a_folder_that_is_gone_is_an_outage(site):
    place = folder_of(site)
    store(site, entity(flow=1))
    run(site)
    shutil.move(place.root, site.data / "unmounted")
    store(site, entity(flow=2))
    with pytest.raises(OutageError, match="is gone"):
        run(site)
    shutil.move(site.data / "unmounted", place.root)
    run(site)
    assert values(place) == {PUMP: [1, 2]}


def test_two_sinks_cannot_share_a_folder(site):
    folder_of(site, '[ngsi.files.csv]\nfolder = "./history/"\nfile_format = "csv-row"')
    with pytest.raises(SettingsError, match="the sinks out and csv write to one folder"):
        run(site)


def test_a_reroute_in_many_batches_reads_each_file_once_and_keeps_repeated_lines(site, place, monkeypatch):
    monkeypatch.setattr(file_places, "PART_BYTES", 700)
    monkeypatch.setattr(FileSink, "most_targets", 1)
    flows = [1, 2, 2, 3, 2, 4, 5, 6, 7, 8]
    for flow in flows:
        store(site, entity(flow=flow))
    run(site)
    first = place.read(PUMP).splitlines(keepends=True)
    place.put(PUMP, b"".join([first[0], b'{"attrValue":"99"}\n' * 60, first[1], *first[1:]]))
    kind, read = file_places.FolderPlace if isinstance(place, FolderStore) else file_places.BucketPlace, []
    lines = kind._lines
    monkeypatch.setattr(kind, "_lines", lambda self, part: read.append(part) or lines(self, part))
    run(site, reroute=True)
    assert PUMP in read and len(read) == len(set(read))
    parts = sorted(values(place).items(), key=lambda part: (len(part[0]), part[0]))
    assert [value for _, own in parts for value in own] == [*[99] * 60, 2, *flows]


def test_a_reroute_that_fails_leaves_the_files_as_they_were(site, monkeypatch):
    place = folder_of(site)
    monkeypatch.setattr(FileSink, "most_targets", 1)
    for flow in (1, 2, 3):
        store(site, entity(flow=flow))
    run(site)
    write_rules(site, rule())
    records = FileSink.records

    def failing(self, layout, event):
        if event.attributes[0][2] == 3:
            raise KeyboardInterrupt
        return records(self, layout, event)

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(FileSink, "records", failing)
        run(site, reroute=True)
    run(site)
    assert values(place) == {PUMP: [1, 2, 3]}
    run(site, reroute=True)
    assert values(place) == {GROUPED: [1, 2, 3]}
