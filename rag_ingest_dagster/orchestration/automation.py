"""Asks Dagster how our schedules and sensors stand, for those who read the record of health and cannot ask it."""

import dagster as dg

from rag_ingest_dagster.domain.clock import SECOND, now
from rag_ingest_dagster.engine.ticks import AUTOMATION, Automation, Trigger
from rag_ingest_dagster.health.automation import TRIGGERS
from rag_ingest_dagster.health.signs import TRUSTED_SECONDS
from rag_ingest_dagster.orchestration.history import ENDED
from rag_ingest_dagster.orchestration.names import Names
from rag_ingest_dagster.stores.ledger import Ledger

_PAUSE_SECONDS = 20
# The slowest sensor ticks every 30 s, and Dagster gives a tick a minute.
_SILENT_SECONDS = 180


def note_automation(instance: dg.DagsterInstance, ledger: Ledger) -> None:
    """Every sensor may call it at each tick, so that any one of them tells of the others."""
    last = ledger.facts.get(AUTOMATION)
    if (pause := (now() - last.at) / SECOND) < _PAUSE_SECONDS:
        return
    # While the daemon was down no sensor could tick.
    since, names = last.watched_since if pause < TRUSTED_SECONDS else now(), Names.in_force(ledger)
    ours, triggers = {names.of(name): name for name in TRIGGERS}, {}
    # A code location that was renamed leaves states behind, so one that runs has the last word.
    for state in sorted(instance.all_instigator_state(), key=lambda each: each.is_running):
        if not (name := ours.get(state.name)):
            continue
        ticks = instance.get_ticks(state.instigator_origin_id, state.selector_id, limit=3)
        failed = [tick.is_failure for tick in ticks if tick.status.value != "STARTED"]
        if name.endswith("_schedule"):
            job = names.of(name.removesuffix("_schedule"))
            triggers[name] = Trigger(state.is_running, failed[:1] == [True], False, _failed_run_at(instance, job))
        else:
            switched_on_at = getattr(state.instigator_data, "last_sensor_start_timestamp", None) or 0
            heard_at = max(since / SECOND, switched_on_at, *(tick.timestamp for tick in ticks))
            # One tick fails whenever the code server is started again.
            triggers[name] = Trigger(
                state.is_running, failed[:2] == [True, True], now() / SECOND - heard_at > _SILENT_SECONDS
            )
    ledger.facts.put(AUTOMATION, Automation(now(), since, triggers))


def _failed_run_at(instance: dg.DagsterInstance, job: str) -> int | None:
    for last in instance.get_run_records(dg.RunsFilter(job_name=job, statuses=ENDED), limit=1):
        if not last.dagster_run.is_success:
            return int(last.create_timestamp.timestamp() * SECOND)
    return None
