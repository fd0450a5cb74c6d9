"""`/metrics`, for Prometheus."""

import shutil
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, get_args

from fastapi import APIRouter, Request, Response
from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector

from hss_assets.errors import OutageError
from hss_assets.flows import SECTIONS, open_stages
from hss_assets.ngsi.maintenance import spool_backlog
from hss_assets.operations import webhook
from hss_assets.operations.housekeeping import last_round
from hss_assets.reconcile.survey import BRIEFLY, State, Status, survey
from hss_assets.server.access import READER, guarded_router
from hss_assets.server.looks import SharedLook
from hss_assets.settings import Settings
from hss_assets.storage.locks import is_held

# A look lists every input folder, so however often it is asked for, it gets a hundredth of a core.
REUSE_SECONDS = 10
_CORE_SHARE = 0.01
_MOST_NAMED = 100
_LONGEST_LABEL = 500


def build_router(settings: Settings) -> APIRouter:
    router = guarded_router("metrics", READER)
    registry = CollectorRegistry()
    registry.register(_Site(settings))
    ProcessCollector(registry=registry)

    @router.get("/metrics", response_class=Response)
    def metrics(request: Request) -> Response:
        """The state of the flows, the disk and the housekeeping, in Prometheus's formats."""
        encode, media_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(registry), headers={"Content-Type": media_type})

    return router


class _Site(Collector):
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._look = SharedLook(partial(_look, settings), REUSE_SECONDS, _CORE_SHARE)

    def collect(self) -> list[Metric]:
        try:
            return self._look.get()
        except OutageError:
            return _look(self._settings, skipped=("partitions", "daemon"))


def _look(settings: Settings, skipped: Collection[str] = ()) -> list[Metric]:
    """A part that cannot be read is said to be so, since the rest matters most just then."""
    parts: dict[str, Callable[[], Iterable[Metric]]] = {
        "partitions": lambda: _partitions(settings.reload()),
        "settings": lambda: _validate(settings.reload()),
        "daemon": partial(_daemon, settings),
        "disk": partial(_disk, settings),
        "housekeeping": partial(_housekeeping, settings),
        "spool": partial(_spool, settings),
        "webhook": partial(_webhook, settings),
    }
    found: list[Metric] = []
    readable = {}
    for name, part in parts.items():
        readable[name,] = 0
        with suppress(Exception):
            if name not in skipped:
                found += list(part())
                readable[name,] = 1
    return [*found, _gauge("readable", "Whether this part could be read.", readable, "part")]


def _partitions(settings: Settings) -> Iterator[Metric]:
    counts, warnings, last_run, failing, held = (dict[tuple[str, ...], float]() for _ in range(5))
    for stage in open_stages(settings):
        # Prometheus keeps the label `job` for itself.
        own, statuses = (stage.flow, stage.name), survey(stage, patience=BRIEFLY)
        states = Counter(status.state for status in statuses)
        counts |= {(*own, state): states[state] for state in get_args(State)}
        records = [status.last for status in statuses if status.last]
        warnings[own] = sum(len(record.warnings) for record in records)
        if records:
            last_run[own] = max(record.at for record in records)
        for status in [status for status in statuses if _is_failing(status)][:_MOST_NAMED]:
            name = _label(status.partition or "")
            failing[*own, name] = 1
            if status.state == "held":
                held[*own, name, _label(status.error or "")] = 1
    labels = ("flow", "stage")
    yield _gauge("partitions", "Partitions in each state.", counts, *labels, "state")
    yield _gauge(
        "partition_failing", "Each partition whose last run failed or is held.", failing, *labels, "partition"
    )
    yield _gauge("partition_held", "What each held change would lose.", held, *labels, "partition", "loss")
    yield _gauge("warnings", "Warnings of the partitions' last runs.", warnings, *labels)
    yield _gauge("last_run_timestamp_seconds", "When a run last began or ended.", last_run, *labels)


def _label(text: str) -> str:
    return text[:_LONGEST_LABEL].encode(errors="replace").decode()


def _is_failing(status: Status) -> bool:
    """Also during a retry, or an alert that waits some minutes would start afresh with each."""
    is_retry = status.state == "running" and status.last is not None and status.last.attempts > 1
    return is_retry or webhook.failure_of(status) is not None


def _validate(settings: Settings) -> list[Metric]:
    settings.refuse_unknown_tables(SECTIONS)
    for section in SECTIONS:
        settings.section(section)
    return []


def _daemon(settings: Settings) -> Iterator[Metric]:
    yield _gauge("watching", "Whether `hss up` is running.", {(): is_held(settings.locks / "up.lock")})


def _disk(settings: Settings) -> Iterator[Metric]:
    usage = shutil.disk_usage(settings.var if settings.var.is_dir() else settings.data)
    yield _gauge("disk_free_bytes", "Free space on the disk of var/.", {(): usage.free})
    yield _gauge("disk_size_bytes", "The size of that disk.", {(): usage.total})


def _housekeeping(settings: Settings) -> Iterator[Metric]:
    if last := last_round(settings):
        sizes = {(folder,): size for folder, size in last.size_bytes.items()}
        yield _gauge("var_bytes", "Each folder of var/, as of the last housekeeping.", sizes, "folder")
        yield _gauge("housekeeping_timestamp_seconds", "When the housekeeping last ran.", {(): last.at})
        yield _gauge("housekeeping_errors", "The chores that failed then.", {(): len(last.errors)})


def _spool(settings: Settings) -> Iterator[Metric]:
    size, age = spool_backlog(settings, time.time())
    yield _gauge("ngsi_spool_bytes", "How much of the spool is in use.", {(): size})
    yield _gauge("ngsi_spool_oldest_seconds", "How long its oldest notification has waited.", {(): age})


def _webhook(settings: Settings) -> Iterator[Metric]:
    pending = webhook.count_pending(settings)
    yield _gauge("webhook_pending", "Failures that the webhook has not yet taken.", {(): pending})


def _gauge(name: str, text: str, values: Mapping[Any, float], *labels: str) -> Metric:
    gauge = GaugeMetricFamily(f"hss_{name}", text, labels=labels)
    for key, value in values.items():
        gauge.add_metric(key, float(value))
    return gauge
