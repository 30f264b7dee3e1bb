"""The assets, checks, sensors and schedules, evaluated in this process."""

import dagster as dg
import pytest

from rag_ingest_dagster import build_definitions
from rag_ingest_dagster.domain.errors import IngestError, TransientError
from rag_ingest_dagster.orchestration.build import definitions_for
from rag_ingest_dagster.orchestration.instance import sync_partitions
from tests.support.events import doc, message


@pytest.fixture
def definitions(home):
    return definitions_for(home.settings, lambda: home.services)


def test_loading_opens_nothing_and_gives_the_lineage_sensors_and_schedules(make_settings):
    settings = make_settings(reindex_cron="0 4 * * 6", schedule_timezone="Europe/Kyiv", audit_cron="off")
    definitions = build_definitions(settings=settings)
    dg.Definitions.validate_loadable(definitions)
    specs = definitions.resolve_all_asset_specs()
    assert {spec.key.path[0]: [dep.asset_key.path[0] for dep in spec.deps] for spec in specs} == {
        "raw_events": [],
        "normalized_chunks": ["raw_events"],
        "chunk_embeddings": ["normalized_chunks"],
        "milvus_index": ["chunk_embeddings"],
        "neo4j_graph": ["normalized_chunks"],
    }
    assert all(spec.description and spec.partitions_def for spec in specs)
    assert {sensor.default_status for sensor in definitions.sensors} == {dg.DefaultSensorStatus.RUNNING}
    weekly, _ = definitions.schedules
    assert (weekly.cron_schedule, weekly.execution_timezone) == ("0 4 * * 6", "Europe/Kyiv")
    assert not settings.home.exists()


def test_a_tick_asks_for_a_run_until_the_work_is_done(home):
    assert not home.tick("bucket_sensor")
    home.put("orchard/a.txt", "found by the scan")
    (request,) = home.tick("bucket_sensor")
    (again,) = home.tick("bucket_sensor")
    assert (again.partition_key, again.run_key) == (request.partition_key, None)
    home.runner.materialize([request.partition_key], dict(request.tags))
    assert home.texts() == {"a.txt": ["found by the scan"]}
    assert not home.tick("bucket_sensor")


def test_a_rerun_of_one_asset_rewrites_its_store_and_records_no_text(home, definitions):
    home.ingest(doc("d", "quince", title="quince"))
    home.services.vectors.delete(home.ledger.generations.live(), [home.chunks()[0].chunk_id])
    (partition,) = sync_partitions(home.runner.instance, home.services)
    result = home.runner.execute(
        definitions.resolve_job_def("ingest"), partition_key=partition, asset_selection=[dg.AssetKey("milvus_index")]
    )
    (report,) = result.asset_materializations_for_node("milvus_index")
    assert (report.metadata["chunks_written"].value, home.texts()) == (1, {"d": ["quince"]})
    assert report.metadata["preview"].records[0].data["source_id"] == "d"
    assert "quince" not in repr(home.runner.instance.all_logs(result.run_id))


@pytest.mark.parametrize(("error", "attempts"), [(TransientError("away"), 2), (KeyError("quince"), 1)])
def test_only_a_transient_error_is_retried_and_no_other_is_quoted(home, monkeypatch, error, attempts):
    write, calls = home.services.graph.write, []

    def failing_once(*arguments):
        calls.append(arguments)
        if len(calls) == 1:
            raise error
        write(*arguments)

    monkeypatch.setattr(home.services.graph, "write", failing_once)
    try:
        with home.runner.working("test") as lease:
            home.runner.finish(lease, home.capture(message("m", "text")).subjects)
    except IngestError as failure:
        assert "KeyError" in str(failure)
    (run,) = home.runner.instance.get_runs()
    assert (len(calls), run.is_success, home.texts()) == (attempts, attempts == 2, {"m": ["text"]})
    assert "quince" not in repr(home.runner.instance.all_logs(run.run_id)) + home.settings.log_file.read_text()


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
    result = home.runner.execute(definitions.resolve_job_def("audit"))
    assert {check.check_name: check.passed for check in result.get_asset_check_evaluations()} == {
        "milvus_matches_ledger": False,
        "graph_matches_ledger": True,
        "backlog_age": True,
        "consumer_lag": True,
        "expired_messages": True,
        "dead_letters": False,
    }
    assert home.texts() == {}
