"""What Dagster's UI shows of a check, by Dagster's own rule for whether an evaluation still counts."""

import asyncio

import dagster as dg
from dagster._core.loader import LoadingContextForTest

from rag_ingest_dagster.capture.positions import Unread
from rag_ingest_dagster.domain.clock import HOUR, SECOND, now
from rag_ingest_dagster.engine.hosts import LIVE
from rag_ingest_dagster.engine.ticks import note_switched_off, record_tick
from rag_ingest_dagster.health.signs import UNREAD
from rag_ingest_dagster.orchestration.instance import sync_partitions
from rag_ingest_dagster.orchestration.shown_checks import CHECKED_ASSETS, show_checks
from rag_ingest_dagster.upkeep.proof import prove
from tests.support.events import doc


def execution(instance, name):
    key = dg.AssetCheckKey(dg.AssetKey(CHECKED_ASSETS[name]), name)
    return instance.event_log_storage.get_latest_asset_check_execution_by_key([key]).get(key)


def passes(instance, name):
    """None for Not Evaluated."""
    last = execution(instance, name)
    counts = last and asyncio.run(last.targets_latest_materialization(LoadingContextForTest(instance)))
    return last.evaluation.passed if counts else None


def test_a_result_outlasts_the_materializations_of_every_kind_of_run(home):
    instance, services = home.instance, home.services
    home.ingest(doc("d", "apples"), b"broken")
    prove(services)
    record_tick(home.ledger.facts, "nats", None)
    home.capture(doc("d2", "pears"))
    home.execute("ingest", partition_key=sync_partitions(instance, home.ledger)[0])
    assert {name: passes(instance, name) for name in CHECKED_ASSETS} == {
        name: name != "dead_letters" for name in CHECKED_ASSETS
    }

    assert execution(instance, "dead_letters").evaluation.severity == dg.AssetCheckSeverity.ERROR

    live = instance.add_run(dg.DagsterRun(LIVE)).run_id
    home.ledger.leases.start("lease", LIVE, 3600, live)

    def materialize():
        data = dg._core.events.StepMaterializationData(dg.AssetMaterialization("raw_events"))
        instance.report_dagster_event(dg.DagsterEvent("ASSET_MATERIALIZATION", LIVE, event_specific_data=data), live)

    show_checks(instance, services)
    materialize()
    assert passes(instance, "dead_letters") is False
    events = len(instance.all_logs(live))
    show_checks(instance, services)
    assert len(instance.all_logs(live)) == events

    # As the audit job's evaluation does, this comes after the live run's.
    instance.report_runless_asset_event(execution(instance, "dead_letters").evaluation)
    materialize()
    assert passes(instance, "dead_letters") is None
    show_checks(instance, services)
    assert passes(instance, "dead_letters") is False

    note_switched_off(home.ledger.facts, ["nats_sensor"])
    for waited in (4, 90):
        home.ledger.facts.put(UNREAD, Unread(at := now(), {"consumer": 5}, at - waited * SECOND))
        show_checks(instance, services)
        assert f"the oldest for {waited} s" in execution(instance, "consumer_lag").evaluation.description

    home.ledger.health.note_proof("graph", sampled_at=now() - HOUR)
    show_checks(instance, services, unknown=True)
    assert passes(instance, "graph_matches_ledger") is False
    unknown = execution(instance, "graph_matches_ledger").evaluation
    assert (unknown.description.startswith("Unknown"), unknown.severity) == (True, dg.AssetCheckSeverity.WARN)
