"""Dagster's home inside the data folder, and its configuration."""

import os
import sqlite3
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hss_assets.cluster.settings import BROKER_VARIABLE, DATABASE_VARIABLE, ClusterSettings
from hss_assets.files.atomic import write_atomically
from hss_assets.files.locks import hold
from hss_assets.operations.stores import unusable_history
from hss_assets.settings import Settings

if TYPE_CHECKING:
    from dagster import DagsterInstance


def dagster_home(settings: Settings) -> Path:
    return settings.var / "dagster"


def instance_config(per_stage: int) -> dict[str, Any]:
    """With so many runs of one job at once. The total leaves room for other flows beside two busy ones."""
    per_value = {"applyLimitPerUniqueValue": True}
    return {
        "concurrency": {
            "runs": {
                "max_concurrent_runs": 2 * per_stage + 1,
                "tag_concurrency_limits": [
                    {"key": "dagster/partition", "value": dict(per_value), "limit": 1},
                    {"key": "hss/stage", "value": dict(per_value), "limit": per_stage},
                ],
            }
        },
        "run_coordinator": {
            "module": "dagster.core.run_coordinator",
            "class": "QueuedRunCoordinator",
            "config": {"dequeue_interval_seconds": 1},
        },
        # Capturing output costs two processes for each asset. What hss logs goes to the run's events.
        "compute_logs": {
            "module": "dagster.core.storage.noop_compute_log_manager",
            "class": "NoOpComputeLogManager",
        },
        "python_logs": {"managed_python_loggers": ["hss_assets"], "python_log_level": "INFO"},
        "sensors": {"use_threads": True, "num_workers": 4},
        "retention": {"sensor": {"purge_after_days": {"skipped": 2, "success": 30, "failure": 30}}},
        "freshness": {"enabled": False},
        "telemetry": {"enabled": False},
        "nux": {"enabled": False},
    }


def write_config(settings: Settings) -> None:
    """For the processes that Dagster starts. It names the variables that hold passwords, not their values."""
    import yaml

    text = "# Written by hss at each start.\n" + yaml.safe_dump(_whole_config(settings))
    write_atomically(dagster_home(settings) / "dagster.yaml", text.encode(), durable=False)


def open_instance(settings: Settings) -> "DagsterInstance":
    from dagster import DagsterInstance
    from dagster._core.instance import InstanceRef
    from sqlalchemy.exc import DatabaseError

    home = dagster_home(settings)
    # Two processes that create Dagster's databases at once break each other's migrations.
    with hold(settings.locks / "dagster-home.lock"):
        # Among several machines, the file is that of `hss up`, and others go by their own settings.
        if not settings.section(ClusterSettings).database_url:
            write_config(settings)
        home.mkdir(parents=True, exist_ok=True)
        reference = InstanceRef.from_dir(
            str(home), config_filename=os.devnull, overrides=_whole_config(settings)
        )
        try:
            instance = DagsterInstance.from_ref(reference)
            instance.get_runs_count()
            instance.all_instigator_state()
        except DatabaseError as error:
            if not isinstance(error.orig, sqlite3.Error):
                raise
            raise unusable_history(home, error.orig) from error
    return instance


def _whole_config(settings: Settings) -> dict[str, Any]:
    cluster = settings.section(ClusterSettings)
    if cluster.broker_url:
        launcher = _class("launcher", "WorkerLauncher", broker={"env": BROKER_VARIABLE})
        config = instance_config(cluster.parallel_runs) | {"run_launcher": launcher}
    else:
        # A run uses several cores by itself.
        config = instance_config(max(2, settings.workers // 2))
    for kind, name in (("run", "Runs"), ("event_log", "Events"), ("schedule", "Ticks")):
        config[f"{kind}_storage"] = (
            _class("postgres_storage", name, postgres_url={"env": DATABASE_VARIABLE})
            if cluster.database_url
            else _class("storage", name, base_dir=str(dagster_home(settings) / "history"))
        )
    return config


def _class(module: str, name: str, **config: Any) -> dict[str, Any]:
    return {"module": f"hss_assets.defs.{module}", "class": name, "config": config}
