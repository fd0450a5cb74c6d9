"""hss beside another team's assets and runs, and the manual's examples of that."""

import re
import runpy
import shutil
import sys
import time

import dagster as dg
import polars as pl
import pytest
from dagster_aws.s3 import S3Resource

from hss_assets import open_site
from hss_assets.bim.stage import BimStage
from hss_assets.cli.main import main
from hss_assets.definitions import ConvertersResource, StoresResource, build_definitions
from hss_assets.demo.buildings import pump_house
from hss_assets.errors import InputError, SettingsError
from hss_assets.runtime.instance import open_instance
from hss_assets.runtime.runs import PARTITION_TAG, alive_lock, fail_dead_runs, is_own, partitions_in_flight
from hss_assets.storage.locks import is_held
from hss_assets_tests.operations.helpers import DAY, tidy
from hss_assets_tests.support.dagster_ui import add_run, plan_check, tick_and_run
from hss_assets_tests.support.needs import ROOT

State = dg.DagsterRunStatus
EXAMPLES = dict(re.findall(r"```\w+\n# (\S+)\n(.*?)```", (ROOT / "docs/dagster.md").read_text(), re.DOTALL))
STRANGERS = [
    ("__ASSET_JOB", "hss", ["measurements/anomalies"]),
    ("__ASSET_JOB", "hss", ["bim/archive", "bim/costs"]),
    ("__ASSET_JOB", "theirs", ["bim/archive"]),
    ("site", "theirs", []),
    ("housekeeping", None, []),
]


def load(demo, key, partition=None, tags=None, **options):
    """What an asset of one's own is given for one of hss's."""
    given = []
    partitions = partition and dg.DynamicPartitionsDefinition(name=partition[0])

    @dg.asset(ins={"value": dg.AssetIn(key.split("/"), **options)}, partitions_def=partitions)
    def mine(value) -> None:
        given.append(value)

    definitions = dg.Definitions.merge(build_definitions(demo.data), dg.Definitions([mine]))
    with open_instance(demo.settings) as instance:
        definitions.resolve_implicit_global_asset_job_def().execute_in_process(
            instance=instance, asset_selection=[mine.key], partition_key=partition and partition[1], tags=tags
        )
    return given[0]


def test_only_hsss_own_runs_are_failed_when_quiet_and_deleted_when_old(site):
    def add_all(status):
        runs = [*STRANGERS, ("__ASSET_JOB", "hss", ["bim/archive"]), ("site", "hss", [])]
        return [add_run(instance, job, status, where, assets).run_id for job, where, assets in runs]

    with open_instance(site.settings) as instance:
        old, slow = add_all(State.SUCCESS), add_all(State.STARTED)
        add_all(State.SUCCESS)
        living = fail_dead_runs(instance, "hss", site.settings, patience_seconds=0)
        assert {run.run_id for run in living} == set(slow[: len(STRANGERS)])
        assert tidy(site, 91 * DAY) == {"Dagster's runs": 2}
        assert [instance.has_run(run_id) for run_id in old] == [True] * len(STRANGERS) + [False] * 2


def test_a_run_with_others_assets_holds_its_partition_until_it_is_killed_in_a_step_of_hss(site, monkeypatch):
    stage, tomorrow = BimStage(site.settings, None), time.time() + DAY
    with open_instance(site.settings) as instance:
        job, location, assets = STRANGERS[1]
        run = add_run(instance, job, State.STARTED, location, assets, {PARTITION_TAG: "a"})
        monkeypatch.setattr(time, "time", lambda: tomorrow)
        assert partitions_in_flight(instance, "hss", stage) == {"a"}
        site.write(alive_lock(site.settings, run.run_id), "")
        assert partitions_in_flight(instance, "hss", stage) == set()


@pytest.mark.parametrize("way", ["Python", "Component"])
def test_the_manuals_asset_runs_on_top_of_hsss(demo, tmp_path, monkeypatch, way):
    for name, code in EXAMPLES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(code.replace("/srv/hss", str(demo.data)))
    monkeypatch.syspath_prepend(tmp_path)
    if way == "Python":
        definitions = runpy.run_path(tmp_path / "definitions.py")["defs"]
    else:
        (tmp_path / "pyproject.toml").write_text(
            '[tool.dg]\ndirectory_type = "project"\n[tool.dg.project]\nroot_module = "team"\n'
        )
        definitions = dg.load_from_defs_folder(project_root=tmp_path)
    for name in [name for name in sys.modules if name.partition(".")[0] == "team"]:
        del sys.modules[name]
    dg.Definitions.validate_loadable(definitions)
    assert definitions.resolve_sensor_def("bim_sensor")
    job = definitions.resolve_implicit_global_asset_job_def()
    with open_instance(demo.settings) as instance:
        counted = job.execute_in_process(instance=instance, asset_selection=[dg.AssetKey("meters_by_kind")])
        walls = job.execute_in_process(
            instance=instance, asset_selection=[dg.AssetKey("walls")], partition_key="office"
        )
    kinds = demo.sql("SELECT kind, count(*) FROM meter_links GROUP BY ALL")
    assert kinds and dict(counted.output_for_node("meters_by_kind").rows()) == dict(kinds)
    ((count,),) = demo.sql("SELECT count(*) FROM elements WHERE group_name = 'office' AND class = 'IfcWall'")
    assert len(walls.output_for_node("walls")) == count > 0


@pytest.mark.parametrize(
    ("key", "view", "partition"),
    [
        ("city/database", "buildings", ("city", "germany")),
        ("city/features", "building_features", ("city_features", "germany")),
        ("measurements/table", "measurements", ("measurements", "demo")),
        ("measurements/meters", "meters", ("measurements", "demo")),
        ("measurements/usage", "usage_hourly", ("measurements_usage", "2025-04")),
    ],
)
def test_a_table_is_given_as_a_polars_frame(demo, key, view, partition):
    ((count,),) = demo.sql(f"SELECT count(*) FROM {view}")
    frame = load(demo, key, partition)
    assert (type(frame), len(frame)) == (pl.DataFrame, count)
    assert count


def test_a_file_is_given_as_its_path(demo):
    archives = {name: demo.data / f"outbox/{name}.zip" for name in ("office", "pump-station")}
    assert load(demo, "bim/archive") == archives
    assert load(demo, "bim/archive", ("bim", "office")) == archives["office"]
    assert load(demo, "bim/geopackage", ("bim", "office")).read_bytes().startswith(b"SQLite")
    assert [file.suffix for file in load(demo, "city/geopackage")["germany"]] == [".gpkg"]
    with pytest.raises(dg.Failure, match="Name it in `deps`"):
        load(demo, "publish/tiles")


def test_a_notebook_gets_frames_and_geometry_in_its_system(demo, monkeypatch):
    scope = {}
    exec(EXAMPLES["notebook.py"].replace("/srv/hss", str(demo.data)), scope)
    site, houses = scope["site"], scope["houses"]
    assert (len(houses), houses.crs.to_epsg()) == (17, 25832)
    assert list(houses.area) == pytest.approx(list(houses["footprint_area"]), abs=0.01)
    assert site.geo("surfaces").crs == houses.crs
    elements = site.geo("elements")
    assert (elements.crs.to_epsg(), elements.geometry.name) == (4326, "footprint")
    assert len(site.geo("building_links")) == 0
    assert site.table("buildings").schema["footprint"] == pl.Binary
    for mistake, told in [(site.geo, "meters"), (site.table, "nonesuch"), (site.sql, "nonsense")]:
        with pytest.raises(InputError, match=told):
            mistake(told)
    with pytest.raises(InputError, match="no data folder"):
        open_site(demo.data / "mistyped")


@pytest.mark.long
def test_resources_override_the_settings(site, s3_server, monkeypatch):
    bucket = s3_server.create_bucket()
    monkeypatch.setenv("TEAMS_SECRET", s3_server.secret_access_key)
    monkeypatch.setenv("HSS_SETTLE_SECONDS", "0")
    resources = {
        "hss_s3": S3Resource(
            endpoint_url=s3_server.url,
            region_name="us-east-1",
            aws_access_key_id=s3_server.access_key_id,
            aws_secret_access_key=dg.EnvVar("TEAMS_SECRET"),
        ),
        "hss_stores": StoresResource(tiles_s3_bucket=bucket, tiles_public_url="https://a.example/{name}"),
        "hss_converters": ConvertersResource(binz=["no such prögram", "{inputs}", "{output}"]),
    }
    pump_house().write(site.data / "inbox/house/house.ifc")
    site.write("inbox/plant/plant.binz", "x")
    definitions = build_definitions(site.data, resources)
    errors = {}
    with open_instance(site.settings) as instance:
        for flow in ("bim", "publish"):
            tick = definitions.resolve_sensor_def(f"{flow}_sensor")(dg.build_sensor_context(instance))
            for request in tick.run_requests:
                result = definitions.resolve_job_def(flow).execute_in_process(
                    instance=instance, partition_key=request.partition_key, raise_on_error=False
                )
                if not result.success:
                    errors[request.partition_key] = result.failure_data_for_node(
                        f"build_{flow}"
                    ).error.message
    assert list(errors) == ["plant"] and "no such prögram" in errors["plant"]
    assert s3_server.client().head_object(Bucket=bucket, Key="house/tileset.json")["ContentLength"]


def test_a_runs_options_are_typed(site):
    job = build_definitions(site.data).resolve_job_def("city")
    dg.validate_run_config(job, {"ops": {"build_city": {"config": {"limit": 3, "prune": True}}}})
    with pytest.raises(dg.DagsterInvalidConfigError, match="limit"):
        dg.validate_run_config(job, {"ops": {"build_city": {"config": {"limit": "three"}}}})


def test_a_resource_that_hss_cannot_replace_is_refused_and_the_others_serve_anyone(site):
    for key in ("hss_store", "hss_site"):
        with pytest.raises(SettingsError, match=f"{key} cannot be replaced"):
            build_definitions(site.data, {key: StoresResource()})

    @dg.asset
    def mine(hss_s3: S3Resource) -> None: ...

    dg.Definitions.validate_loadable(
        dg.Definitions.merge(build_definitions(site.data), dg.Definitions([mine]))
    )


def test_another_teams_check_keeps_hsss_job_alive_and_makes_any_other_run_theirs(site, monkeypatch):
    monkeypatch.setenv("HSS_SETTLE_SECONDS", "0")
    pump_house().write(site.data / "inbox/house/house.ifc")
    held = []

    @dg.asset_check(asset=["bim", "archive"])
    def theirs(context: dg.AssetCheckExecutionContext) -> dg.AssetCheckResult:
        held.append(is_held(alive_lock(site.settings, context.run.run_id)))
        return dg.AssetCheckResult(passed=True)

    definitions = dg.Definitions.merge(build_definitions(site.data), dg.Definitions(asset_checks=[theirs]))
    with open_instance(site.settings) as instance:
        instance.add_dynamic_partitions("bim", ["house"])
        definitions.resolve_job_def("bim").execute_in_process(instance=instance, partition_key="house")
        assert held == [True]
        for step, expected in [("build_bim", True), ("bim_archive_theirs", False)]:
            run = add_run(instance, "__ASSET_JOB", State.STARTED, "hss", ["bim/archive"])
            plan_check(instance, run, "bim/archive", step)
            assert is_own(instance, run, "hss") == expected


@pytest.mark.long
def test_an_input_has_just_what_was_asked_for_and_is_built(site):
    for name in ("a", "b", "gone", "withdrawn"):
        pump_house().write(site.data / f"inbox/{name}/house.ifc")
    site.write("inbox/broken/model.ifc", "not a model")
    site.sync("bim")
    shutil.rmtree(site.data / "inbox/gone")
    site.sync("bim")
    assert main(["--data", str(site.data), "withdraw", "bim", "withdrawn", "--yes"]) == 0
    # So that assets on top of the table follow, once.
    assert [run.tags["hss/reason"] for run in tick_and_run(site, "bim").run_requests] == [
        "rows were withdrawn"
    ]
    assert not tick_and_run(site, "bim").run_requests

    def groups(*where, **options):
        return set(load(site, "bim/archive", *where, metadata={"view": "elements"}, **options)["group_name"])

    assert (
        groups() == set(load(site, "bim/archive")) == set(load(site, "bim/geopackage")) == {"a", "b", "gone"}
    )
    assert groups(partition_mapping=dg.SpecificPartitionsPartitionMapping(["a", "b", "broken"])) == {"a", "b"}
    span = {"dagster/asset_partition_range_start": "a", "dagster/asset_partition_range_end": "broken"}
    assert groups(("bim", None), span) == {"a", "b"}
    with pytest.raises(dg.Failure, match="not built for broken"):
        load(site, "bim/archive", ("bim", "broken"))


def test_a_loose_file_is_named_by_a_run_that_fails_too(site, monkeypatch):
    monkeypatch.setenv("HSS_SETTLE_SECONDS", "0")
    site.write("inbox/broken/model.ifc", "not a model")
    site.write("inbox/loose.ifc", "")
    with open_instance(site.settings) as instance:
        instance.add_dynamic_partitions("bim", ["broken"])
        job = build_definitions(site.data).resolve_job_def("bim")
        result = job.execute_in_process(instance=instance, partition_key="broken", raise_on_error=False)
    (check,) = result.get_asset_check_evaluations()
    assert not result.success and "loose.ifc is in no group" in check.description


def test_a_check_of_what_nobody_asked_for_does_not_pass(demo):
    (demo.data / "hss.toml").write_text((demo.data / "hss.toml").read_text().replace("= true", "= false"))
    job = build_definitions(demo.data).resolve_implicit_global_asset_job_def()
    key = dg.AssetCheckKey(dg.AssetKey(["city", "links"]), "pylovo_covers_the_buildings")
    with open_instance(demo.settings) as instance:
        result = job.get_subset(asset_selection=set(), asset_check_selection={key}).execute_in_process(
            instance=instance
        )
    (check,) = result.get_asset_check_evaluations()
    assert not check.passed and "germany: Not checked" in check.description
