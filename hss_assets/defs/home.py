"""Dagster's home inside the data folder, and its configuration."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from hss_assets.files.atomic import write_atomically
from hss_assets.files.locks import hold
from hss_assets.settings import Settings

if TYPE_CHECKING:
    from dagster import DagsterInstance


def dagster_home(settings: Settings) -> Path:
    return settings.var / "dagster"


def instance_config(workers: int) -> dict[str, Any]:
    # A run uses several cores by itself. The total leaves room for other flows beside two busy ones.
    per_stage = max(2, workers // 2)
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
        "telemetry": {"enabled": False},
        "nux": {"enabled": False},
    }


def open_instance(settings: Settings) -> "DagsterInstance":
    import yaml
    from dagster import DagsterInstance

    home = dagster_home(settings)
    config = "# Written by hss at each start.\n" + yaml.safe_dump(instance_config(settings.workers))
    # Two processes that create Dagster's databases at once break each other's migrations.
    with hold(settings.locks / "dagster-home.lock"):
        write_atomically(home / "dagster.yaml", config.encode(), durable=False)
        instance = DagsterInstance.from_config(str(home))
        instance.get_runs_count()
        instance.all_instigator_state()
    return instance
