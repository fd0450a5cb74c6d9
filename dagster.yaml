# For plain `dagster dev` in this folder. `hss up` writes the same into the data folder.
concurrency:
  runs:
    max_concurrent_runs: 5
    tag_concurrency_limits:
    - key: dagster/partition
      value:
        applyLimitPerUniqueValue: true
      limit: 1
    - key: hss/stage
      value:
        applyLimitPerUniqueValue: true
      limit: 2
run_coordinator:
  module: dagster.core.run_coordinator
  class: QueuedRunCoordinator
  config:
    dequeue_interval_seconds: 1
compute_logs:
  module: dagster.core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
python_logs:
  managed_python_loggers:
  - hss_assets
  python_log_level: INFO
sensors:
  use_threads: true
  num_workers: 6
retention:
  sensor:
    purge_after_days:
      skipped: 2
      success: 30
      failure: 30
telemetry:
  enabled: false
nux:
  enabled: false
