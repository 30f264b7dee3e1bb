# Dagster's instance on one machine. `rag-ingest dev` keeps a copy in RAG_HOME/dagster.
telemetry:
  enabled: false
nux:
  enabled: false

run_coordinator:
  module: dagster.core.run_coordinator
  class: QueuedRunCoordinator
  config:
    # Up to nine live runs and a successor, a run for each queue, and room for backfills and upkeep beside them.
    max_concurrent_runs: 20
    dequeue_interval_seconds: 2
    tag_concurrency_limits:
      - key: dagster/backfill
        limit: 2

# The product writes its own log. Capturing output as well would start two more processes for each run.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager

sensors:
  use_threads: true
  num_workers: 4

# The sensors tick every five seconds.
retention:
  sensor:
    purge_after_days:
      skipped: 1
      success: 7
      failure: 14
  schedule:
    purge_after_days: 90

auto_materialize:
  enabled: false
freshness:
  enabled: false
