"""The assets, checks, sensors and schedules, evaluated in this process."""

import dagster as dg
import pytest

from rag_ingest_dagster import build_definitions
from rag_ingest_dagster.domain.errors import IngestError, TransientError
from rag_ingest_dagster.engine import tracking
from rag_ingest_dagster.engine.worker import Worker
from rag_ingest_dagster.indexing.steps.sequence import STEPS
from rag_ingest_dagster.orchestration.build import definitions_for
from rag_ingest_dagster.orchestration.history import housekeeping, is_ours, prune_history
from rag_ingest_dagster.orchestration.instance import sync_partitions
from tests.support.events import doc, message
from tests.support.webhook import listening


@pytest.fixture
def definitions(home):
    return definitions_for(home.settings, lambda: home.services)


def test_loading_opens_nothing_and_gives_the_lineage_sensors_and_schedules(make_settings):
    settings = make_settings(reindex_cron="0 4 * * 6", schedule_timezone="Europe/Kyiv", audit_cron="off")
    definitions = build_definitions(settings=settings)
    dg.Definitions.validate_loadable(definitions)
    specs = definitions.resolve_all_asset_specs()
    assert {spec.key.path[0]: [dep.asset_key.path[0] for dep in spec.deps] for spec in specs} == {
        "connections": [],
        "raw_events": ["connections"],
        "normalized_chunks": ["raw_events"],
        "chunk_embeddings": ["normalized_chunks"],
        "milvus_index": ["chunk_embeddings"],
        "neo4j_graph": ["normalized_chunks"],
    }
    assert all(spec.description and bool(spec.partitions_def) == bool(spec.deps) for spec in specs)
    assert {sensor.default_status for sensor in definitions.sensors} == {dg.DefaultSensorStatus.RUNNING}
    weekly, *_ = definitions.schedules
    assert (weekly.cron_schedule, weekly.execution_timezone) == ("0 4 * * 6", "Europe/Kyiv")
    assert not settings.home.exists()


def test_a_tick_asks_for_a_run_until_the_work_is_done(make_home):
    # By default the pause grows with the time that a scan took.
    home = make_home(bucket_scan_seconds=0.01)
    assert not home.tick("bucket_sensor")
    home.put("orchard/a.txt", "found by the scan")
    (request,) = home.tick("bucket_sensor")
    (again,) = home.tick("bucket_sensor")
    assert (again.partition_key, again.run_key) == (request.partition_key, None)
    home.launch(request)
    assert home.texts() == {"a.txt": ["found by the scan"]}
    assert not home.tick("bucket_sensor")


def test_a_rerun_of_one_asset_rewrites_its_store_and_records_no_text(home, definitions):
    home.ingest(doc("d", "quince", title="quince"))
    home.services.vectors.delete(home.ledger.generations.live(), [home.chunks()[0].chunk_id])
    (partition,) = sync_partitions(home.instance, home.services.ledger)
    result = home.execute(
        definitions.resolve_job_def("ingest"), partition_key=partition, asset_selection=[dg.AssetKey("milvus_index")]
    )
    (report,) = result.asset_materializations_for_node("milvus_index")
    assert (report.metadata["chunks_written"].value, home.texts()) == (1, {"d": ["quince"]})
    assert report.metadata["preview"].records[0].data["source_id"] == "d"
    assert "quince" not in repr(home.instance.all_logs(result.run_id))


@pytest.mark.parametrize(("error", "attempts"), [(TransientError("away"), 2), (KeyError("quince"), 1)])
def test_only_a_transient_error_is_retried_and_no_other_is_quoted(home, monkeypatch, error, attempts):
    write, calls = home.services.graph.write, []

    def failing_once(*arguments):
        calls.append(arguments)
        if len(calls) == 1:
            raise error
        write(*arguments)

    monkeypatch.setattr(home.services.graph, "write", failing_once)
    home.capture(message("m", "text"))
    (partition,) = sync_partitions(home.instance, home.ledger)
    try:
        home.execute("ingest", partition_key=partition)
    except IngestError as failure:
        assert "KeyError" in str(failure)
    (run,) = home.instance.get_runs()
    assert (len(calls), run.is_success, home.texts()) == (attempts, attempts == 2, {"m": ["text"]})
    assert "quince" not in repr(home.instance.all_logs(run.run_id)) + home.settings.log_file.read_text()


def test_a_damaged_segment_fails_the_run_and_blames_no_document(home):
    subjects = home.capture(message("m", "text")).subjects
    (segment,) = (home.settings.home / "lake/segments").rglob("*.parquet")
    segment.write_bytes(segment.read_bytes()[::-1])
    with pytest.raises(IngestError, match="damaged"), home.runner.working("test") as lease:
        home.runner.finish(lease, subjects)
    assert home.statuses()["m"][0] == "Pending"


def test_the_audit_job_reports_and_mends_nothing(home, definitions):
    home.ingest(doc("d", "text"), b"not JSON")
    home.services.vectors.delete(home.ledger.generations.live(), [home.chunks()[0].chunk_id])
    result = home.execute(definitions.resolve_job_def("audit"))
    assert {check.check_name: check.passed for check in result.get_asset_check_evaluations()} == {
        "milvus_matches_ledger": False,
        "graph_matches_ledger": True,
        "lake_is_whole": True,
        "backlog_age": True,
        "consumer_lag": True,
        "expired_messages": True,
        "dead_letters": False,
    }
    assert home.texts() == {}


def test_another_project_s_asset_of_the_same_name_is_not_ours_and_its_runs_are_never_pruned(home, definitions):
    @dg.asset(name="raw_events")
    def theirs():
        pass

    home.ingest(doc("d", "text"))
    instance = home.instance
    (partition,) = sync_partitions(instance, home.ledger)
    by_hand = {"asset_selection": [theirs.key], "partition_key": partition}
    older, newest = (home.execute(definitions.resolve_implicit_global_asset_job_def(), **by_hand).run_id for _ in "ab")
    job = dg.Definitions([theirs]).resolve_implicit_global_asset_job_def()
    foreign = [home.execute(job, asset_selection=[theirs.key]).run_id for _ in "ab"]
    assert {run.run_id for run in instance.get_runs() if is_ours(instance, run)} == {older, newest}

    assert (prune_history(instance, days=1), prune_history(instance, days=0)) == (0, 1)
    assert (set(instance.get_run_ids()), instance.all_logs(older)) == ({newest, *foreign}, [])
    assert instance.get_materialized_partitions(theirs.key) == {partition}


def test_nothing_links_to_a_run_that_is_gone(home):
    def runs():
        documents = {name: view["run_id"] for name, view in home.documents().items()}
        return documents | {"repair": tracking.latest(home.ledger, "repair").run_id}

    def by_a_run(*events):
        run_id = home.instance.add_run(dg.DagsterRun("ingest")).run_id
        subjects, worker = home.capture(*events).subjects, Worker(home.services, STEPS, "dagster", run_id)
        with worker.operation("repair"), worker.working("test") as lease:
            worker.finish(lease, subjects)
        return run_id

    kept, pruned = by_a_run(doc("kept", "text")), by_a_run(doc("old", "text"))
    assert runs() == {"kept": kept, "old": pruned, "repair": pruned}
    home.instance.delete_run(pruned)
    housekeeping(home.services, home.instance)
    assert runs() == {"kept": kept, "old": None, "repair": None}


def test_a_sensor_takes_the_queues_of_one_whose_lease_has_lapsed(home):
    home.capture(message("m", "text"))
    # Not at its first tick, when the other is most likely starting too.
    assert not home.tick("bucket_sensor")
    home.as_if_ticking("nats_sensor")
    assert not home.tick("bucket_sensor")
    home.ledger.leases.renew("nats_sensor", -1)
    home.ledger.leases.start("dead", "run", -1)
    (request,) = home.tick("bucket_sensor")
    home.launch(request)
    assert (home.texts(), [each.id for each in home.ledger.leases.all()]) == ({"m": ["text"]}, ["bucket_sensor"])


def test_a_live_run_gives_way_where_it_has_the_only_worker(make_home, monkeypatch):
    home = make_home(live=True)
    home.as_if_ticking("bucket_sensor")
    assert [request.job_name for request in home.tick("bucket_sensor")] == ["live"]
    monkeypatch.setattr("rag_ingest_dagster.orchestration.live_run._CROWDED_SECONDS", -5)
    home.instance.add_run(dg.DagsterRun("ingest", tags={"rag/job": "ingest"}))
    assert not home.tick("bucket_sensor")
    result = home.launch(dg.RunRequest(job_name="live"))
    assert "Another run needs this worker." in repr(home.instance.all_logs(result.run_id))


def test_a_run_that_fails_twice_in_the_log_reaches_the_webhook_once(make_home):
    with listening() as (url, told):
        home = make_home(alert_webhook=url)
        instance = home.instance
        run = home.execute("repair").dagster_run
        for _ in range(2):
            # As after a restart of the code server.
            sensor = definitions_for(home.settings, lambda: home.services).resolve_sensor_def("failed_run_sensor")
            event = instance.report_run_failed(run, "Its lease lapsed.")
            sensor(dg.build_run_status_sensor_context(sensor.name, event, instance, run).for_run_failure())
    assert [(each["kind"], each["run_id"]) for each in told] == [("run_failed", run.run_id)]
