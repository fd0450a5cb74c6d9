"""The graph of assets as Dagster has it. `UPDATE_SNAPSHOTS=1` writes the two snapshots again."""

import json
import os
from pathlib import Path

import dagster as dg
import pytest

from hss_assets import open_site
from hss_assets.definitions import build_definitions
from hss_assets.defs.assets import JOBS
from hss_assets.defs.tables import COLUMNS
from hss_assets.flows import STAGES
from hss_assets.reconcile.asset_graph import GRAPH, STAGE_OF


def assert_snapshot(file, text):
    if os.environ.get("UPDATE_SNAPSHOTS"):
        file.write_text(text)
    assert text == file.read_text(), "If the change is meant, run this test with UPDATE_SNAPSHOTS=1."


@pytest.fixture
def definitions(site):
    return build_definitions(site.data)


def test_the_graph_is_as_in_its_snapshot(definitions):
    graph, lines = definitions.resolve_asset_graph(), []
    for spec in sorted(definitions.resolve_all_asset_specs(), key=lambda spec: spec.key):
        lines.append(f"{spec.key.to_user_string()}, by {spec.partitions_def.name}")
        for dep in sorted(spec.deps, key=lambda dep: dep.asset_key):
            is_paired = isinstance(dep.partition_mapping, dg.IdentityPartitionMapping)
            lines.append(f"  from {dep.asset_key.to_user_string()}{', the same partition' * is_paired}")
        lines += sorted(f"  check {check.name}" for check in graph.get(spec.key).check_keys)
    assert_snapshot(Path(__file__).with_name("graph.txt"), "\n".join(lines) + "\n")


def test_the_columns_that_dagster_is_told_are_those_of_the_views(site):
    tables = open_site(site.data)
    views = sorted(asset.rows.view for job in JOBS for asset in job.assets.values() if asset.rows)
    columns = {view: dict(tables.sql(f"DESCRIBE {view}")[:, :2].rows()) for view in views}
    assert_snapshot(COLUMNS, json.dumps(columns, indent=1) + "\n")


def test_every_stage_has_a_job_and_comes_after_what_it_needs():
    assert {job.stage: set(job.assets) for job in JOBS} == {s: set(GRAPH[s.name]) for s in STAGES}
    order = list(STAGE_OF)
    for asset, stage in STAGE_OF.items():
        assert set(GRAPH[stage][asset]) <= set(order[: order.index(asset)])


def test_every_asset_has_a_description_a_code_version_and_its_source(definitions):
    for spec in definitions.resolve_all_asset_specs():
        (source,) = spec.metadata["dagster/code_references"].code_references
        line = Path(source.file_path).read_text().splitlines()[source.line_number - 1]
        assert (bool(spec.description), spec.code_version.isdecimal(), ".asset(" in line) == (
            True,
            True,
            True,
        )
        assert ("dagster/column_schema" in spec.metadata) == ("deltalake" in spec.kinds)


@pytest.mark.parametrize(("toml", "hours"), [("measurements.silent_after_hours = 6", 6), ("not TOML", 48)])
def test_streams_are_late_when_their_meters_would_be_silent(site, toml, hours):
    site.write("hss.toml", toml)
    windows = {
        spec.key.to_user_string(): spec.freshness_policy.warn_window.to_timedelta().total_seconds() / 3600
        for spec in build_definitions(site.data).resolve_all_asset_specs()
        if spec.freshness_policy
    }
    assert windows == {"measurements/source": hours, "ngsi/history": hours}
