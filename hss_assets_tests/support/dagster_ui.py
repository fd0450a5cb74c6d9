"""What Dagster's UI shows of a site, asked through the same GraphQL API, in this process."""

import sys
from contextlib import contextmanager, nullcontext

import dagster as dg
from dagster._core.definitions.asset_checks.asset_check_evaluation import AssetCheckEvaluationPlanned
from dagster._core.remote_origin import (
    InProcessCodeLocationOrigin,
    RegisteredCodeLocationOrigin,
    RemoteJobOrigin,
    RemoteRepositoryOrigin,
)
from dagster._core.test_utils import InProcessTestWorkspaceLoadTarget
from dagster._core.types.loadable_target_origin import LoadableTargetOrigin
from dagster._core.workspace.context import WorkspaceProcessContext
from dagster_graphql.test.utils import execute_dagster_graphql

from hss_assets.definitions import build_definitions
from hss_assets.reconcile.asset_graph import GRAPH
from hss_assets.reconcile.keys import from_key
from hss_assets.runtime.instance import open_instance

# The UI reads no more than the graph from them, which is the same for every site.
DEFINITIONS = build_definitions()

_MARKS = """query($keys: [AssetKeyInput!]) { assetNodes(assetKeys: $keys) {
    assetKey { path } partitionKeys staleStatusByPartition
    assetPartitionStatuses { ... on DefaultPartitionStatuses { materializedPartitions failedPartitions } }
} }"""


@contextmanager
def graphql(site):
    """Gives a function that asks, and returns the answer's one field."""

    def ask(query, **variables):
        answer = execute_dagster_graphql(workspace.create_request_context(), query, variables)
        return next(iter(answer.data.values()))

    code = LoadableTargetOrigin(executable_path=sys.executable, module_name=__name__, attribute="DEFINITIONS")
    target = InProcessTestWorkspaceLoadTarget(InProcessCodeLocationOrigin(code, location_name="hss"))
    with open_instance(site.settings) as instance, WorkspaceProcessContext(instance, target) as workspace:
        yield ask


def marks(ask, stages):
    """{(stage, partition): its assets' marks}, each "synced", "unsynced", "failed" or "missing"."""
    stage_of = {key: stage for stage in stages for key in GRAPH[stage]}
    found = {}
    for node in ask(_MARKS, keys=[{"path": key.split("/")} for key in stage_of]):
        statuses = node["assetPartitionStatuses"]
        for key, staleness in zip(node["partitionKeys"], node["staleStatusByPartition"], strict=True):
            mark = "failed" if key in statuses["failedPartitions"] else "missing"
            if key in statuses["materializedPartitions"] and mark != "failed":
                mark = "synced" if staleness == "FRESH" else "unsynced"
            found.setdefault((stage_of["/".join(node["assetKey"]["path"])], from_key(key)), set()).add(mark)
    return found


def assert_marks_agree_with_status(site, *flows, up=None):
    """One that waits for a run may show anything, as may one that is only built on request."""
    statuses, stages = site.status(*flows), {stage.name: stage for stage in site.stages(*flows)}
    with nullcontext(up.ask) if up else graphql(site) as ask:
        shown = marks(ask, stages)
    for (stage, partition), status in statuses.items():
        found = shown.pop((stage, partition), None)
        if partition is None:
            shown = {key: value for key, value in shown.items() if key[0] != stage}
        elif status.state == "withdrawn" or (status.idle and not stages[stage].builds_on_request):
            assert found is None, (stage, partition, status, found)
        elif status.state in ("failed", "held"):
            assert "failed" in found, (stage, partition, status, found)
        elif status.state == "fresh" and not status.idle:
            assert found == {"synced"}, (stage, partition, status, found)
    assert shown == {}


def tick_and_run(site, flow, cursor=None):
    """A tick of the flow's sensor, and the runs that it asks for."""
    definitions = build_definitions(site.settings)
    with open_instance(site.settings) as instance:
        result = definitions.resolve_sensor_def(f"{flow}_sensor")(dg.build_sensor_context(instance, cursor))
        for request in result.run_requests or ():
            job = definitions.resolve_job_def(request.job_name)
            job.execute_in_process(
                instance=instance,
                partition_key=request.partition_key,
                tags=request.tags,
                raise_on_error=False,
            )
    return result


def add_run(instance, job, status, location=None, assets=(), tags=None):
    """A run that no process stands behind. One that a command started has no location."""
    repository = location and RemoteRepositoryOrigin(RegisteredCodeLocationOrigin(location), "__repository__")
    run = dg.DagsterRun(
        job,
        status=status,
        tags=tags,
        asset_selection=frozenset(map(dg.AssetKey.from_user_string, assets)) or None,
        remote_job_origin=repository and RemoteJobOrigin(repository, job),
    )
    return instance.add_run(run)


def plan_check(instance, run, asset, step):
    """As Dagster notes of each check when it makes a run."""
    planned = AssetCheckEvaluationPlanned(asset_key=dg.AssetKey.from_user_string(asset), check_name="check")
    kind = dg.DagsterEventType.ASSET_CHECK_EVALUATION_PLANNED.value
    event = dg.DagsterEvent(kind, run.job_name, event_specific_data=planned, step_key=step)
    instance.report_dagster_event(event, run.run_id)
