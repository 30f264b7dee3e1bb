"""The findings of the schedules, the sensors and housekeeping, from the states and ticks in a real Dagster instance."""

import time

import dagster as dg
import pytest
from dagster._core.remote_origin import RegisteredCodeLocationOrigin, RemoteRepositoryOrigin
from dagster._core.scheduler import instigation as stored

from rag_ingest_dagster import build_definitions
from rag_ingest_dagster.domain.clock import DAY, HOUR, SECOND, now
from rag_ingest_dagster.domain.errors import IngestError, TransientError
from rag_ingest_dagster.engine.ticks import AUTOMATION, record_tick
from rag_ingest_dagster.health.automation import TRIGGERS
from rag_ingest_dagster.health.health import health
from rag_ingest_dagster.health.watch import Watch
from rag_ingest_dagster.orchestration.automation import note_automation
from rag_ingest_dagster.upkeep.housekeeping import HOUSEKEEPING, Kept, keep_house
from tests.support.events import doc

REPOSITORY = RemoteRepositoryOrigin(RegisteredCodeLocationOrigin("ours"), "__repository__")


def switch(home, name, on=True, *ticks):
    """Stores what Dagster's daemon and UI would."""
    instance, origin = home.instance, REPOSITORY.get_instigator_origin(name)
    kind, data = stored.InstigatorType.SENSOR, stored.SensorInstigatorData()
    if name.endswith("_schedule"):
        kind, data = stored.InstigatorType.SCHEDULE, stored.ScheduleInstigatorData("0 1 * * *")
    state = stored.InstigatorState(origin, kind, stored.InstigatorStatus["RUNNING" if on else "STOPPED"], data)
    known = instance.get_instigator_state(state.instigator_origin_id, state.selector_id)
    (instance.update_instigator_state if known else instance.add_instigator_state)(state)
    for status in ticks:
        error = dg._utils.error.SerializableErrorInfo("broken", [], None) if status == "FAILURE" else None
        fields = {"status": stored.TickStatus[status], "timestamp": time.time(), "selector_id": state.selector_id}
        instance.create_tick(stored.TickData(state.instigator_origin_id, name, kind, error=error, **fields))


def asked_anew(home, watched_for=0):
    home.ledger.facts.put(AUTOMATION, (now() - 30 * SECOND, now() - watched_for, {}))
    note_automation(home.instance, home.ledger)


def troubles(home, watched_for=0):
    asked_anew(home, watched_for)
    found = health(home.services, only=[*TRIGGERS, "housekeeping"])
    return {each.name: each.state for each in found if each.state != "ok"}


@pytest.fixture
def running(home):
    home.ingest(doc("d", "apples"))
    for name in TRIGGERS:
        switch(home, name)
    for sensor in ("nats", "bucket"):
        record_tick(home.ledger.facts, sensor, None)
    return home


def test_every_schedule_and_sensor_is_watched(make_settings, tmp_path):
    definitions = build_definitions(settings=make_settings(backup_url=str(tmp_path / "backup")))
    assert {each.name for each in (*definitions.schedules, *definitions.sensors)} == set(TRIGGERS)


def test_one_that_is_off_fails_or_is_silent_is_told_of(running):
    home = running
    assert health(home.services, only=["audit_schedule"])[0].state == "unknown"
    assert troubles(home) == {}
    switch(home, "housekeeping_schedule", False)
    switch(home, "audit_schedule", True, "FAILURE", "STARTED")
    switch(home, "nats_sensor", True, "FAILURE", "FAILURE")
    switch(home, "health_sensor", True, "SKIPPED", "FAILURE")
    expected = {"housekeeping_schedule": "off", "audit_schedule": "warning", "nats_sensor": "warning"}
    assert troubles(home) == expected
    assert troubles(home, watched_for=HOUR) == expected | {"failed_run_sensor": "warning"}

    for name in (*expected, "failed_run_sensor"):
        switch(home, name, True, "SKIPPED")
    assert troubles(home, watched_for=HOUR) == {}
    # With the health sensor off, it is another that tells.
    switch(home, "health_sensor", False)
    home.ledger.facts.remove(AUTOMATION)
    home.as_if_ticking("bucket_sensor")
    home.tick("bucket_sensor")
    assert health(home.services, only=["health_sensor"])[0].state == "off"


def test_housekeeping_that_fails_is_killed_or_never_comes_is_told_of_until_it_is_done(running, monkeypatch):
    def away(_):
        raise TransientError("the lake cannot be written")

    home = running
    with monkeypatch.context() as patch, pytest.raises(IngestError):
        patch.setattr("rag_ingest_dagster.upkeep.housekeeping.apply_rules", away)
        keep_house(home.services)
    assert troubles(home) == {"housekeeping": "failed"}
    assert "the lake cannot be written" in health(home.services, only=["housekeeping"])[0].summary
    keep_house(home.services)
    assert troubles(home) == {}

    # A run that is killed records nothing of its own. Dagster on SQLite dates runs to the second.
    home.ledger.facts.put(HOUSEKEEPING, Kept(now() - HOUR, now() - HOUR))
    home.instance.report_run_failed(home.instance.add_run(dg.DagsterRun("housekeeping")))
    assert troubles(home) == {"housekeeping_schedule": "warning"}
    keep_house(home.services)
    assert troubles(home) == {}

    home.ledger.facts.remove(HOUSEKEEPING)
    Watch(home.services, "api").round()
    monkeypatch.setattr("rag_ingest_dagster.health.automation.now", lambda: now() + 3 * DAY)
    for cron, states in (("0 1 * * 0", ["ok", "unknown"]), ("off", ["warning", "off"])):
        monkeypatch.setattr(home.services, "settings", home.settings.model_copy(update={"housekeeping_cron": cron}))
        assert [each.state for each in health(home.services, only=["housekeeping", "housekeeping_schedule"])] == states
