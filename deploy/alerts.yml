# Prometheus alert rules for the API's /metrics, scraped as the job `rag-ingest`. See docs/monitoring.md.
groups:
  - name: rag-ingest
    rules:
      - alert: RagApiDown
        expr: up{job="rag-ingest"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The API does not answer, its ledger is away, or the scrape's token was revoked.
      - alert: RagPartDown
        expr: rag_part_up{part!~".*_sensor|disk"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.part }} does not answer; `rag-ingest status` gives the cause."
      - alert: RagSensorStopped
        expr: time() - rag_sensor_last_tick_timestamp_seconds > 180 unless rag_sensor_off == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.sensor }} sensor has stopped ticking; look at Dagster's daemon."
      - alert: RagSensorOff
        expr: rag_sensor_off == 1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "The {{ $labels.sensor }} sensor is off, so its source is not read; switch it on in the Dagster UI."
      - alert: RagDiskFull
        expr: rag_check_state{check="disk", state="failed"} == 1
        labels: {severity: critical}
        annotations:
          summary: A local disk is full, so events are refused or wait; make room.
      - alert: RagDiskFilling
        expr: >
          rag_check_state{check="disk", state="warning"} == 1
          or on (job, instance) (predict_linear(rag_disk_free_bytes[1h], 4 * 3600) < 0 and rag_disk_free_bytes > 0)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A local disk is nearly full, or will be within four hours; make room.
      - alert: RagIndexDamaged
        expr: sum without (fault) (rag_index_faults) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} faults in {{ $labels.store }}; run `rag-ingest audit --repair`."
      - alert: RagLakeNotWhole
        expr: rag_check_state{check="lake_is_whole", state="failed"} == 1
        labels: {severity: critical}
        annotations:
          summary: The lake has lost a file; `rag-ingest audit` names it.
      - alert: RagBackupTooOld
        expr: rag_check_state{check="backup", state="failed"} == 1
        labels: {severity: warning}
        annotations:
          summary: The scheduled backup is too old; run `rag-ingest backup`.
      - alert: RagConnectionFailing
        expr: rag_check_state{check="connections", state="failed"} == 1
        labels: {severity: critical}
        annotations:
          summary: A chat service refuses a connection's token, or has long been away; see `rag-ingest connections`.
      - alert: RagHealthUnknown
        expr: rag_check_state{state="unknown", check!~".*_sensor|.*_schedule"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Nothing recent is known of {{ $labels.check }}; `rag-ingest status --json` gives the reason."
      - alert: RagReindexStopped
        expr: rag_check_state{check="reindex", state="warning"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A reindex has stopped or is held back; `rag-ingest status` says how to resume or discard it.
      - alert: RagHousekeepingNotDone
        expr: rag_check_state{check="housekeeping", state=~"failed|warning"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Housekeeping has failed or is overdue, so retention is not applied; `rag-ingest status` says why.
      - alert: RagAutomationStopped
        expr: rag_check_state{check=~".*_schedule|health_sensor|failed_run_sensor", state=~"off|warning"} == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.check }} is off or fails; see Automation in the Dagster UI."
      - alert: RagMessagesWaiting
        expr: rag_consumer_wait_seconds > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A message has waited in NATS for {{ $value | humanizeDuration }}; see that nats_sensor is on."
      - alert: RagConsumerLagging
        expr: rag_consumer_lag > 10000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} messages wait in NATS for {{ $labels.consumer }}."
      - alert: RagMessagesExpired
        expr: increase(rag_expired_messages_total[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: "Messages left {{ $labels.consumer }} before they were captured; send them again."
      - alert: RagBacklogOld
        expr: rag_backlog_age_seconds > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A document has waited {{ $value | humanizeDuration }}; `rag-ingest status` gives the reason."
      - alert: RagNewDeadLetters
        expr: rag_dead_letters > min_over_time(rag_dead_letters[1h])
        labels: {severity: warning}
        annotations:
          summary: Events could not be understood in the last hour; `rag-ingest dead-letters` lists them.
      - alert: RagDocumentsFailing
        expr: rag_documents{status="Failed"} > min_over_time(rag_documents{status="Failed"}[1h])
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Documents failed in the last hour; `rag-ingest dead-letters` lists them.
      - alert: RagSearchSlow
        expr: histogram_quantile(0.95, sum by (le) (rate(rag_search_seconds_bucket[10m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One search in twenty takes over {{ $value | humanizeDuration }}."
      - alert: RagApiFailing
        expr: sum(rate(rag_http_responses_total{status=~"5.."}[5m])) / sum(rate(rag_http_responses_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than one request in twenty fails on the API's side.
