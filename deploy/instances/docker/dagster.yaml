# Dagster's instance for docker-compose.yml: a container for each run.
# Secrets are only ever named here, because the UI shows this file.
run_launcher:
  module: rag_ingest_dagster.orchestration.docker_launcher
  class: SettingsDockerRunLauncher
  config:
    image: rag-ingest:local
    network: rag-ingest
    env_vars:
      - DAGSTER_HOME
      - DAGSTER_POSTGRES_URL
      # The container's own output goes when the container does.
      - RAG_LOG_TO=file
    container_kwargs:
      auto_remove: true
      init: true
      cap_drop: [ALL]
      security_opt: ["no-new-privileges:true"]
      volumes:
        - rag-ingest-models:/var/lib/rag/models
        - rag-ingest-logs:/var/lib/rag/home/logs

run_monitoring:
  enabled: true
  poll_interval_seconds: 30
  start_timeout_seconds: 180

storage:
  postgres:
    postgres_url:
      env: DAGSTER_POSTGRES_URL

local_artifact_storage:
  module: dagster._core.storage.root
  class: LocalArtifactStorage
  config:
    base_dir:
      env: RAG_HOME

# A backfill's run starts again when its worker dies. Live runs opt out: the sensors ask for their work again.
run_retries:
  enabled: true
  max_retries: 2
  retry_on_asset_or_op_failure: false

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

# The product writes its own log, which never holds text or secrets.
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
