"""Dagster's UI in Chromium, and each job launched as the UI launches it, on the sample and with the real model."""

import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect, sync_playwright

from rag_ingest_dagster.local.processes import LOOPBACK
from rag_ingest_dagster.local.supervisor import LOCATION_NAME
from rag_ingest_dagster.locks import LockName
from rag_ingest_dagster.orchestration.names import PARTITION_TAG
from tests.support.dev import ASSETS, Dev
from tests.support.events import message

pytestmark = pytest.mark.services

PATIENCE_MILLISECONDS = 90_000
COUNTS = """query($id: ID!) {runOrError(runId: $id) {... on Run {
    assetMaterializations {metadataEntries {label ... on IntMetadataEntry {intValue}}}
}}}"""
CHECKS = """{assetNodes {assetChecksOrError {... on AssetChecks {
    checks {name executionForLatestMaterialization {status}}
}}}}"""


@pytest.fixture(scope="module")
def dev(tmp_path_factory):
    with Dev(tmp_path_factory.mktemp("dev")) as dev:
        dev.start("--sample").wait_until_idle()
        yield dev


@pytest.fixture(scope="module")
def exports(dev):
    chunks, edges = dev.exports()
    assert chunks
    assert edges
    return chunks, edges


@pytest.fixture
def page(dev, request):
    flags = ["--disable-background-networking", f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {LOOPBACK}"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page(base_url=dev.url("dagster"), viewport={"width": 1400, "height": 720})
        page.set_default_timeout(PATIENCE_MILLISECONDS)
        yield page
        page.screenshot(path=dev.folder / f"{request.node.name[:60]}.png")
        browser.close()


def expect_text(page, text):
    expect(page.get_by_text(text).filter(visible=True).first).to_be_visible(timeout=PATIENCE_MILLISECONDS)


def counted(dev, runs, label):
    materializations = [each for run in runs for each in dev.graphql(COUNTS, id=run["id"])["assetMaterializations"]]
    return [
        entry["intValue"] for each in materializations for entry in each["metadataEntries"] if entry["label"] == label
    ]


def shown_checks(dev):
    checks = [check for node in dev.graphql(CHECKS) for check in node["assetChecksOrError"]["checks"]]
    return {check["name"]: shown["status"] for check in checks if (shown := check["executionForLatestMaterialization"])}


def run_job(dev, name):
    return dev.wait_for_run(dev.launch_job(name))


def launch_backfill(dev, page):
    """Of every partition. Gives a function that says how it ended, once it has."""
    query = "{partitionBackfillsOrError {... on PartitionBackfills {results {status}}}}"
    earlier = len(dev.graphql(query)["results"])
    page.get_by_role("button", name="Materialize all").click()
    page.get_by_role("dialog").get_by_role("button", name="All", exact=True).click()
    page.get_by_role("button", name=re.compile("Launch.*backfill")).click()

    def ended():
        found = dev.graphql(query)["results"]
        return len(found) > earlier and found[0]["status"] != "REQUESTED" and found[0]["status"]

    return ended


def test_a_backfill_of_every_partition_from_the_ui_changes_nothing_and_embeds_nothing(dev, exports, page):
    partitions = dev.services.ledger.journal.partitions()
    page.goto("/assets/milvus_index?view=partitions")
    for text in (*partitions, f"Materialized ({len(partitions)})"):
        expect_text(page, text)
    page.goto("/asset-groups")
    for name in ("connections", *ASSETS):
        expect_text(page, name)

    assert dev.wait_for("the backfill", launch_backfill(dev, page), 300) == "COMPLETED_SUCCESS"
    runs = [run for run in dev.runs() if "dagster/backfill" in run["tags"]]
    assert len(runs) == len(partitions), [run["tags"].get(PARTITION_TAG) for run in runs]
    assert counted(dev, runs, "chunks_embedded") == [0] * len(partitions)
    assert sum(counted(dev, runs, "chunks_written")) == len(exports[0])
    assert dev.exports() == exports


def started_by(dev, click):
    earlier = {run["id"] for run in dev.runs()}
    click()
    return dev.wait_for("its run", lambda: [run["id"] for run in dev.runs() if run["id"] not in earlier])[0]


def test_a_rerun_of_one_partition_from_the_ui_writes_its_rows_again(dev, exports, page):
    partition = dev.services.ledger.journal.partitions()[0]
    page.goto("/asset-groups")
    page.get_by_role("button", name="Materialize all").click()
    page.get_by_role("dialog").get_by_text("Select a partition").first.click()
    page.get_by_text(partition, exact=True).filter(visible=True).last.click()
    page.get_by_role("dialog").get_by_text("Launch runs to materialize").click()

    run_id = started_by(dev, page.get_by_role("button", name="Launch 1 run").click)

    assert dev.wait_for_run(run_id) == "SUCCESS"
    assert sum(counted(dev, [{"id": run_id}], "chunks_written")) > 0
    assert dev.exports() == exports


def test_a_reindex_from_the_ui_shows_its_progress_and_is_terminated_and_re_executed(dev, exports, page):
    ledger = dev.services.ledger
    old = ledger.generations.live().name
    page.goto(f"/locations/{LOCATION_NAME}/jobs/reindex/playground")
    # It waits for this lock in the middle of its first partition.
    with ledger.lock(LockName.GRAPH):
        first = started_by(dev, page.get_by_role("button", name="Launch Run").click)
        page.goto(f"/runs/{first}")
        expect_text(page, re.compile(r"Filling: [1-9]\d* of \d+"))
        page.get_by_role("button", name=re.compile("Terminate$")).click()
        page.get_by_role("dialog").get_by_role("button", name="Terminate 1 run").click()
        assert dev.wait_for_run(first) == "CANCELED"
    assert (ledger.generations.live().name, dev.json("status")["reindex"]["state"]) == (old, "terminated")

    page.goto(f"/runs/{first}")
    second = started_by(dev, page.get_by_role("button", name="Re-execute all").first.click)

    assert dev.wait_for_run(second) == "SUCCESS"
    assert (ledger.generations.live().name != old, dev.exports()) == (True, exports)


def test_the_health_checks_are_shown_again_after_a_run(dev):
    health = dict.fromkeys(["backlog_age", "consumer_lag", "expired_messages", "dead_letters"], "SUCCEEDED")
    dev.wait_for("the health checks", lambda: shown_checks(dev).items() >= health.items())


def test_the_reindex_job_swaps_and_its_one_run_shows_what_it_wrote(dev, exports):
    old, earlier = dev.services.ledger.generations.live().name, dev.runs()

    assert run_job(dev, "reindex") == "SUCCESS"

    runs = [run for run in dev.runs() if run["id"] not in {each["id"] for each in earlier}]
    assert (dev.services.ledger.generations.live().name != old, len(runs)) == (True, 1)
    assert (set(counted(dev, runs, "chunks_embedded")), sum(counted(dev, runs, "chunks_written"))) == (
        {0},
        len(exports[0]),
    )
    assert dev.exports() == exports


@pytest.mark.parametrize("job", ["replay", "repair", "housekeeping"])
def test_an_upkeep_job_succeeds_and_changes_nothing(dev, exports, job):
    assert run_job(dev, job) == "SUCCESS"
    assert dev.exports() == exports


def test_the_audit_job_passes_both_indexes(dev):
    assert run_job(dev, "audit") == "SUCCESS"
    shown = shown_checks(dev)
    assert shown["milvus_matches_ledger"] == shown["graph_matches_ledger"] == "SUCCEEDED"


def test_a_command_s_work_shows_in_the_assets_with_no_run(dev):
    earlier = dev.runs()
    (dev.folder / "events.jsonl").write_text(json.dumps(message("commanded", "Quinces.", team="grove")))
    assert dev.json("ingest", "--events", "events.jsonl")["chunks_written"] == 1

    dev.wait_for(
        "its report",
        lambda: {node["assetMaterializations"][0]["runId"] for node in dev.newest_materializations()} == {""},
    )
    assert dev.runs() == earlier


def test_the_lineage_shows_the_live_run_s_partition_and_a_backfill_of_it_succeeds_while_traffic_flows(dev, page):
    [live], sent = dev.live_runs(), []

    def with_traffic(look):
        sent.append(f"flowing-{len(sent)}")
        # The browser has this thread's event loop.
        with ThreadPoolExecutor(1) as other:
            other.submit(dev.publish, message(sent[-1], f"Note number {len(sent)} about pears.", at=None)).result()
        return look()

    def reported():
        newest = [node["assetMaterializations"][0] for node in dev.newest_materializations()]
        return all(each["runId"] == live for each in newest) and newest[0]["partition"]

    partition = dev.wait_for("the live run's materializations", lambda: with_traffic(reported))
    page.goto(f"/assets/milvus_index?view=partitions&partition={partition}")
    expect_text(page, live[:8])
    page.goto("/asset-groups")
    expect_text(page, "milvus_index")
    ended = launch_backfill(dev, page)

    assert dev.wait_for("the backfill", lambda: with_traffic(ended), 300) == "COMPLETED_SUCCESS"
    dev.wait_for("the last messages", lambda: not dev.json("status")["pending"])
    assert set(sent) <= {chunk["source_id"] for chunk in dev.exports()[0]}
    assert (dev.json("audit")["findings"], dev.live_runs()) == ([], [live])
