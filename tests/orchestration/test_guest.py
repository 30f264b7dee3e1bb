"""Our definitions, merged into another Dagster project."""

import os

import dagster as dg
import numpy as np
import pandas as pd
import pytest

from rag_ingest_dagster import SetupError, build_definitions, capture_partitions
from rag_ingest_dagster.orchestration.build import definitions_for
from rag_ingest_dagster.orchestration.dispatch import Dispatcher
from rag_ingest_dagster.orchestration.history import is_ours
from rag_ingest_dagster.orchestration.instance import sync_partitions
from rag_ingest_dagster.upkeep.erase import erase
from tests.orchestration import host_project
from tests.support.events import channel, deleted, doc, message
from tests.support.fakes import FakeEmbedder


@pytest.fixture
def host(make_home):
    home = make_home({"embedder": FakeEmbedder()})
    return home, host_project.merged(settings=home.settings, embedder=FakeEmbedder())


def test_both_projects_run_and_a_command_reports_to_the_prefixed_assets(host):
    home, merged = host
    dg.Definitions.validate_loadable(merged)
    instance, sensor = home.instance, merged.resolve_sensor_def("rag_bucket_sensor")
    home.put("orchard/a.txt", "found by the scan")
    with dg.partition_loading_context(dynamic_partitions_store=instance):
        (request,) = sensor.evaluate_tick(dg.build_sensor_context(instance=instance, definitions=merged)).run_requests
    ours = merged.resolve_job_def(request.job_name)
    home.execute(ours, request.run_config, partition_key=request.partition_key, tags=request.tags)
    with home.runner.working("test") as lease:
        home.runner.finish(lease, home.capture(message("m", "by a command")).subjects)
    assert home.texts() == {"a.txt": ["found by the scan"], "m": ["by a command"]}
    merged.resolve_sensor_def("rag_health_sensor").evaluate_tick(dg.build_sensor_context(instance=instance))
    assert {key.path[0] for key in instance.get_asset_keys()} == {"rag"}
    assert len(instance.get_materialized_partitions(dg.AssetKey(["rag", "milvus_index"]))) == 2

    assets = merged.resolve_implicit_global_asset_job_def()
    theirs = home.execute(assets, asset_selection=[host_project.raw_events.key])
    assert theirs.output_for_node("raw_events") == 3
    audited = merged.resolve_job_def("rag_audit").asset_layer.asset_graph.asset_check_keys
    assert {key.asset_key.path[0] for key in audited} == {"rag"}


@pytest.mark.slow
def test_under_the_other_project_s_executor_every_step_has_a_process_of_its_own(host, monkeypatch):
    home, merged = host
    for name in ("home", "milvus_uri", "milvus_alias"):
        monkeypatch.setenv(f"RAG_{name.upper()}", str(home.options[name]))
    instance = home.instance
    with dg.execute_job(dg.reconstructable(host_project.their_job), instance) as result:
        (output,) = (event for event in result.all_events if event.is_successful_output)
        assert output.step_output_data.metadata["process"].value != os.getpid()

    home.capture(message("m", "pears"), message("n", "not for all", visibility="team"))
    sensor = merged.resolve_sensor_def("rag_health_sensor")
    sensor.evaluate_tick(dg.build_sensor_context(instance=instance, definitions=merged))
    (partition,) = sync_partitions(instance, home.ledger)
    job, tags = dg.reconstructable(host_project.their_asset_job), {"dagster/partition": partition}
    with dg.execute_job(job, instance, tags=tags, raise_on_error=True) as result:
        (report,) = result.asset_materializations_for_node("texts")
    assert report.metadata["texts"].value == "pears"
    home.settle()
    assert home.texts() == {"m": ["pears"], "n": ["not for all"]}

    # Such a run has no lease while the other project's step works, and is not dead for that.
    run = instance.get_run_by_id(result.run_id)
    going = instance.add_run(run._replace(run_id="0" * 8 + run.run_id[8:], status=dg.DagsterRunStatus.STARTED))
    Dispatcher(instance, home.ledger, []).fail_dead_runs(lease_seconds=-1)
    assert not is_ours(instance, run)
    assert not instance.get_run_by_id(going.run_id).is_finished


def test_definitions_of_the_first_release_still_load_and_keep_their_executor(home):
    @dg.job
    def weigh_job():
        host_project.weigh()

    @dg.asset(deps=["milvus_index"], required_resource_keys={"services"})
    def report(context):
        return context.resources.services.ledger.installation_id

    theirs = dg.Definitions(assets=[report], jobs=[weigh_job], executor=dg.multiprocess_executor)
    merged = dg.Definitions.merge(theirs, definitions_for(home.settings, lambda: home.services))
    dg.Definitions.validate_loadable(merged)
    assert merged.resolve_job_def("weigh_job").executor_def.name == "multiprocess"
    assert merged.resolve_job_def("ingest").executor_def.name == "in_process"
    assert dg.validate_run_config(
        merged.resolve_job_def("ingest"), {"resources": {"batch": {"config": {"bypass_caches": True}}}}
    )
    result = home.execute(merged.resolve_implicit_global_asset_job_def(), asset_selection=[report.key])
    assert result.output_for_node("report") == home.services.ledger.installation_id


def test_a_downstream_asset_gets_public_rows_unless_it_asks(home):
    frames = {}

    def reader(name, upstream, **asked):
        @dg.asset(name=name, partitions_def=capture_partitions(), ins={"rows": dg.AssetIn(upstream, metadata=asked)})
        def read(rows: pd.DataFrame) -> None:
            frames[name] = rows

        return read

    readers = [
        reader("public", "normalized_chunks"),
        reader("embedded", "chunk_embeddings", team_id="orchard"),
        reader("asked", "normalized_chunks", visibilities=["channel-members", "confidential"]),
        reader("none", "chunk_embeddings", team_id="nobody"),
    ]
    home.ingest(
        doc("open", "pears"),
        doc("theirs", "plums", team="grove"),
        doc("secret", "quince", visibility="confidential"),
        message("hidden", "figs", channel_id="c"),
        doc("gone", "medlars"),
        deleted("doc", "gone", at=1),
        doc("erased", "sloes"),
    )
    erase(home.services, "orchard", source_id="erased")
    home.capture(channel("updated", "c", private=True, at=2))
    merged = dg.Definitions.merge(dg.Definitions(readers), definitions_for(home.settings, lambda: home.services))
    (partition,) = sync_partitions(home.instance, home.ledger)
    job = merged.resolve_implicit_global_asset_job_def()
    home.execute(job, asset_selection=[each.key for each in readers], partition_key=partition)

    assert sorted(frames["public"].text) == ["pears", "plums"]
    assert sorted(frames["asked"][["source_id", "visibility", "text"]].values.tolist()) == [
        ["hidden", "channel-members", "figs"],
        ["secret", "confidential", ""],
    ]
    live = home.ledger.generations.live()
    (stored,) = home.services.vectors.fetch(live, list(frames["embedded"].chunk_id))
    assert np.allclose(frames["embedded"].embedding.item(), stored.vector, atol=1e-3)
    assert (len(frames["none"]), list(frames["none"])) == (0, list(frames["embedded"]))


@pytest.mark.parametrize("prefix", [{"key_prefix": "my rag"}, {"key_prefix": ["a", ""]}, {"name_prefix": "rag-"}])
def test_a_prefix_that_dagster_would_refuse_is_named(make_settings, prefix):
    with pytest.raises(SetupError, match="letters, digits and underscores"):
        build_definitions(settings=make_settings(), **prefix)
