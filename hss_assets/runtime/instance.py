"""Dagster's home inside the data folder, and its configuration."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hss_assets.operations.stores import unusable_history
from hss_assets.runtime.deadlines import limit_dagsters_waits
from hss_assets.settings import Settings
from hss_assets.storage.atomic import write_atomically
from hss_assets.storage.cluster.broker import TRANSPORT_OPTIONS
from hss_assets.storage.cluster.settings import BROKER_VARIABLE, DATABASE_VARIABLE, ClusterSettings
from hss_assets.storage.locks import hold

if TYPE_CHECKING:
    from dagster import DagsterInstance

LOCATION = "hss"
"""The name of the code location under `hss up`."""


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
        "sensors": {"use_threads": True, "num_workers": 6},
        "retention": {"sensor": {"purge_after_days": {"skipped": 2, "success": 30, "failure": 30}}},
        "telemetry": {"enabled": False},
        "nux": {"enabled": False},
    }


def dagster_variables(settings: Settings) -> dict[str, str]:
    """What a Dagster process needs in its environment to work on this data folder."""
    url = settings.section(ClusterSettings).database_url
    # Respelled, since SQLAlchemy refuses `postgres://`.
    database = {DATABASE_VARIABLE: url.get_secret_value()} if url else {}
    return {
        "HSS_DATA": str(settings.data),
        "DAGSTER_HOME": str(dagster_home(settings)),
        **database,
        **_without_other_brokers(settings),
    }


def _without_other_brokers(settings: Settings) -> dict[str, str]:
    """Celery prefers these variables to what it is told, unless they are empty."""
    names = ("BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "RESULT_BACKEND")
    return {f"CELERY_{name}": "" for name in names} if settings.section(ClusterSettings).broker_url else {}


def write_config(settings: Settings) -> None:
    """It names the variables that hold passwords, not their values."""
    import yaml

    cluster = settings.section(ClusterSettings)
    # A run uses several cores by itself.
    config = instance_config(cluster.parallel_runs if cluster.broker_url else max(2, settings.workers // 2))
    if cluster.database_url:
        config["storage"] = {"postgres": {"postgres_url": {"env": DATABASE_VARIABLE}}}
    if cluster.broker_url:
        config["run_launcher"] = {
            "module": "dagster_celery.launcher",
            "class": "CeleryRunLauncher",
            "config": {
                "broker": {"env": BROKER_VARIABLE},
                "backend": None,
                "config_source": {"broker_transport_options": {**TRANSPORT_OPTIONS, "max_retries": 0}},
            },
        }
    text = "# Written by hss at each start.\n" + yaml.safe_dump(config)
    write_atomically(dagster_home(settings) / "dagster.yaml", text.encode(), durable=False)


def open_instance(settings: Settings) -> "DagsterInstance":
    from dagster import DagsterInstance
    from sqlalchemy.exc import DatabaseError

    home, url = dagster_home(settings), settings.section(ClusterSettings).database_url
    if url:
        os.environ[DATABASE_VARIABLE] = url.get_secret_value()
        os.environ.update(_without_other_brokers(settings))
        limit_dagsters_waits()
    # Two processes that create Dagster's databases at once break each other's migrations.
    with hold(settings.locks / "dagster-home.lock"):
        file = home / "dagster.yaml"
        # Among several machines, the file is that of `hss up`, whose other settings may differ.
        if not (url and file.exists() and "\nstorage:" in file.read_text()):
            write_config(settings)
        try:
            migrate_history(home)
            instance = DagsterInstance.from_config(str(home))
            instance.get_runs_count()
            instance.all_instigator_state()
        except (DatabaseError, sqlite3.Error) as error:
            if not isinstance(cause := getattr(error, "orig", error), sqlite3.Error):
                raise
            raise unusable_history(home, cause) from error
    return instance


def migrate_history(home: Path) -> None:
    """Moves the history of the first release, which had one file for all events, to where Dagster keeps it.

    Each step can be taken again after a kill.
    """
    if (ticks := home / "history/schedules.db").exists():
        _move(ticks, home / "schedules/schedules.db")
    if (events := home / "history/event_log.db").exists():
        _split_by_run(events, home / "history/runs")
        # The index numbers events across runs, and the records of assets and checks cite those numbers.
        _move(events, home / "history/runs/index.db")


def _split_by_run(events: Path, folder: Path) -> None:
    """Dagster adds its other tables to a run's file when it opens it."""
    folder.mkdir(exist_ok=True)
    with closing(sqlite3.connect(events)) as source:
        (table,) = source.execute("SELECT sql FROM sqlite_master WHERE name = 'event_logs'").fetchone()
        for (run_id,) in source.execute("SELECT DISTINCT run_id FROM event_logs").fetchall():
            file = folder / f"{run_id}.db"
            file.unlink(missing_ok=True)
            rows = source.execute("SELECT * FROM event_logs WHERE run_id = ?", [run_id])
            places = ", ".join("?" * len(rows.description))
            with closing(sqlite3.connect(file)) as own, own:
                own.execute(table)
                own.executemany(f"INSERT INTO event_logs VALUES ({places})", rows)


def _move(database: Path, target: Path) -> None:
    with closing(sqlite3.connect(database)) as connection:
        # Or what is still in the write-ahead log would stay behind.
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    target.parent.mkdir(exist_ok=True)
    database.replace(target)
