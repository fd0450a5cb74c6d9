"""Dagster assets, checks, sensors and resources.

The reconciler decides what is stale, since Dagster's own ways do not fit:
- A run key is spent for ever, so A, B, A would leave B published, and a failed run would not be repeated.
- A sensor's cursor is saved before the run does anything.
- `AutomationCondition.eager()` skips partitions that are missing at its first tick, and never retries.
- An asset whose blocking check fails still counts as materialised. So hss validates before it renames.
- A process for each asset costs seconds, and a partition's lock must span its assets. So they share a step.
- Run monitoring cannot see a killed run under the default launcher. So each run holds a lock that dies with
  it.
"""
