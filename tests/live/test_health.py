"""What an operator sees of a running `dev`: on the Activity page, in Dagster's checks, and at the webhook."""

import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from urllib.parse import urlsplit

import httpx
import pytest
from playwright.sync_api import expect

from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.local.supervisor import LOCATION_NAME
from rag_ingest_dagster.orchestration.shown_checks import CHECKED_ASSETS
from rag_ingest_dagster.searching.guarded import export_chunks
from tests.chaos.plugin import PLUGIN
from tests.support.dev import ENDED, Dev
from tests.support.events import TEAM, message, uploaded
from tests.support.webhook import listening
from tests.web.browser import browser, new_page, page  # noqa: F401

pytestmark = pytest.mark.services

SCHEDULED = ("reindex", "audit", "housekeeping")
CHECKS = """{assetNodes {assetChecksOrError {... on AssetChecks {
    checks {name executionForLatestMaterialization {status evaluation {description}}}
}}}}"""
NEWEST = """{assetNodeOrError(assetKey: {path: ["raw_events"]}) {... on AssetNode {
    assetMaterializations(limit: 1) {timestamp}
}}}"""
SWITCH = """query($of: InstigationSelector!) {
    instigationStateOrError(instigationSelector: $of) {... on InstigationState {id}}
}"""
REPOSITORY = {"repositoryLocationName": LOCATION_NAME, "repositoryName": "__repository__"}


@pytest.fixture(scope="module")
def webhook():
    with listening() as hook:
        yield hook


@pytest.fixture(scope="module")
def dev(tmp_path_factory, webhook):
    crons = {f"{job}_cron": "* * * * *" for job in SCHEDULED}
    with Dev(tmp_path_factory.mktemp("dev"), plugin=PLUGIN, proof_seconds=2, alert_webhook=webhook[0], **crons) as dev:
        dev.start()
        for job in SCHEDULED:
            switch_off(dev, "Schedule", f"{job}_schedule")
        dev.wait_until_idle()
        if any(run["jobName"] == "audit" for run in dev.runs()):
            # Until the next live run, a look could now fall between a materialization and its check's new event.
            (old,) = dev.live_runs()
            dev.terminate(old)
            dev.wait_for("another live run", lambda: dev.live_runs() not in ([], [old]))
        dev.admin = dev.services.ledger.tokens.issue(None, ["public"])[1]
        publish(dev, *(message(f"m{n}", f"Pear number {n}.", at=None) for n in range(6)))
        dev.wait_for_status("m5")
        yield dev


@pytest.fixture
def activity(dev, page):  # noqa: F811
    page.goto(f"{dev.url('api')}/#token={dev.admin}")
    page.locator("aside").get_by_role("link", name="Activity").click()
    return page


@pytest.fixture
def dagster(dev, browser):  # noqa: F811
    """Dagster's own UI. It is kept to this machine, and its script errors are not ours to fail on."""
    with browser.new_context(base_url=dev.url("dagster")) as context:
        context.route(lambda url: urlsplit(url).hostname != "127.0.0.1", lambda route: route.abort())
        context.set_default_timeout(60_000)
        yield context.new_page()


def switch_off(dev, kind, name):
    state = dev.graphql(SWITCH, of=REPOSITORY | {"name": name})
    stop = "stopRunningSchedule" if kind == "Schedule" else "stopSensor"
    assert (
        "Error" not in dev.graphql(f"mutation($id: String!) {{{stop}(id: $id) {{__typename}}}}", **state)["__typename"]
    )


def switch_on(dev, kind, name):
    word = kind.lower()
    mutation = f"mutation($of: {kind}Selector!) {{start{kind}({word}Selector: $of) {{__typename}}}}"
    assert "Error" not in dev.graphql(mutation, of=REPOSITORY | {f"{word}Name": name})["__typename"]


def publish(dev, *events):
    # The browser has this thread's event loop.
    with ThreadPoolExecutor(1) as other:
        other.submit(dev.publish, *events).result()


def get(dev, path):
    headers = {"Authorization": f"Bearer {dev.admin}"}
    return httpx.get(f"{dev.url('api')}/{path}", headers=headers, trust_env=False, timeout=60)


def executions(dev):
    checks = [check for node in dev.graphql(CHECKS) for check in node["assetChecksOrError"]["checks"]]
    return {check["name"]: check["executionForLatestMaterialization"] or {"status": None} for check in checks}


def shown(dev):
    return {name: execution["status"] for name, execution in executions(dev).items()}


def not_well(dev):
    return {name: state for name, state in get(dev, "health").json()["checks"].items() if state != "ok"}


def alerts(webhook, check):
    return [each for each in webhook[1] if each.get("check") == check]


def test_a_new_installation_is_well_but_for_the_schedules_that_were_switched_off(dev, activity, webhook):
    dev.wait_for("every check to pass", lambda: shown(dev) == dict.fromkeys(CHECKED_ASSETS, "SUCCEEDED"))
    expect(activity.locator("[data-trouble]")).to_contain_text([f"{job}_schedule is off" for job in SCHEDULED[::-1]])
    expect(activity.locator("[data-proof=milvus]")).to_contain_text("6 of 6 documents verified")
    expect(activity.locator("[data-finding=graph] .badge.good")).to_be_visible()
    off = {f"{job}_schedule": "off" for job in SCHEDULED}
    dev.wait_for("/health to agree", lambda: not_well(dev) == off)
    assert not any(alerts(webhook, name) for name in CHECKED_ASSETS)


def test_failed_checks_stay_failed_while_the_live_run_materializes(dev, activity, dagster, webhook):
    publish(dev, message("no-team", "A dead letter.", team=None))
    shutil.move(dev.settings.home / "graph", dev.folder / "graph-away")
    assert dev.command("audit").returncode == 1
    failing, sent, looks, materializations = {"dead_letters", "graph_matches_ledger"}, [], [], set()

    def failed_under_traffic():
        sent.append(message(f"traffic{len(sent)}", "Plums.", at=None))
        publish(dev, sent[-1])
        return {name for name, status in shown(dev).items() if status == "FAILED"} == failing

    def materialized_again():
        looks.append(failed_under_traffic())
        materializations.add(dev.graphql(NEWEST)["assetMaterializations"][0]["timestamp"])
        return len(materializations) > 1 and len(looks) >= 9

    dev.wait_for("both checks to fail", failed_under_traffic)
    dev.wait_for("another materialization", materialized_again)
    assert all(looks)
    assert "6 missing" in executions(dev)["graph_matches_ledger"]["evaluation"]["description"]
    for name, count in (("dead_letters", "1 dead letter"), ("graph_matches_ledger", "6 missing")):
        dagster.goto(f"/assets/{CHECKED_ASSETS[name]}?view=checks&checkDetail={name}")
        expect(dagster.locator("body")).to_contain_text(re.compile(f"{count}.*Evaluation resultFailed", re.DOTALL))
    trouble = activity.locator("[data-trouble=graph_matches_ledger]")
    expect(trouble).to_contain_text("6 missing")
    expect(trouble).to_contain_text("rag-ingest audit --repair")
    dev.wait_for("the alerts", lambda: all(alerts(webhook, name) for name in failing))


def test_rows_deleted_behind_our_back_are_reported_unasked_and_one_click_mends_them(dev, activity, webhook):
    dev.wait_for("the traffic", lambda: not get(dev, "status").json()["pending"])
    chunks = export_chunks(dev.services.ledger, dev.services.vectors, TEAM)
    dev.services.vectors.delete(dev.services.ledger.generations.live(), [chunk.chunk_id for chunk in chunks[:3]])

    expect(activity.locator("[data-trouble=milvus_matches_ledger]")).to_contain_text("3 missing")
    assert 'rag_index_faults{fault="missing",store="milvus"} 3.0' in get(dev, "metrics").text
    dev.wait_for("the alert", lambda: alerts(webhook, "milvus_matches_ledger"))
    activity.get_by_role("button", name="Repair").click()
    activity.get_by_role("dialog").get_by_role("button", name="Repair").click()

    expect(activity.locator("[data-operation=repair] .badge")).to_have_text("succeeded", timeout=180_000)
    expect(activity.locator("[data-trouble$=matches_ledger]")).to_have_count(0)
    assert export_chunks(dev.services.ledger, dev.services.vectors, TEAM) == chunks


def test_a_failed_document_warns_and_the_page_of_its_run_gives_its_id_and_reason(dev, activity, dagster):
    publish(dev, uploaded("lost", f"{TEAM}/absent.txt"))
    reason = dev.wait_for_status("lost", "Failed")["reason"]
    expect(activity.locator("[data-trouble=failed_documents]")).to_contain_text("1 document has failed")
    dagster.goto(get(dev, f"documents/lost?team_id={TEAM}").json()["run_url"] + "?logs=Failed")
    expect(dagster.locator("body")).to_contain_text(
        f"media '{DocumentKey(TEAM, 'media', 'lost').id}' of team '{TEAM}': {reason}"
    )


def test_each_schedule_fires_and_the_failed_audit_reaches_the_webhook_while_a_sensor_is_off(dev, activity, webhook):
    """Two things that each need a long wait, and so share it."""
    graph = dev.services.graph
    (known,) = graph.read([export_chunks(dev.services.ledger, dev.services.vectors, TEAM)[0].key]).values()
    # A node of no document at all, which neither a sample nor the reindex comes upon.
    graph.write([replace(known, key=replace(known.key, source_id="ghost"), edges=frozenset())])
    graph.close()
    earlier = {run["id"] for run in dev.runs()}
    for job in SCHEDULED:
        switch_on(dev, "Schedule", f"{job}_schedule")

    switch_off(dev, "Sensor", "nats_sensor")
    expect(activity.locator("[data-finding=nats_sensor] .badge")).to_have_text("off")
    unread = []

    def one_waits():
        if not (status := get(dev, "status").json())["uncaptured"]:
            unread[:] = [time.time()]
            publish(dev, message(f"unread{unread[0]}", "Quinces.", at=None))
        return status["uncaptured"] and status["backlog_seconds"] >= 5

    dev.wait_for("the live run to stop reading", one_waits)
    publish(dev, *(message(f"unread{n}", "Quinces.", at=None) for n in range(4)))
    least, status = time.time() - unread[0] - 5, get(dev, "status").json()
    assert (status["uncaptured"], status["backlog_seconds"] >= least) == (5, True)
    expect(activity.locator("[data-trouble=consumer_lag]")).to_contain_text("5 messages wait in NATS, the oldest for")
    expect(activity.locator(".figure", has_text="Longest wait").locator("strong")).not_to_have_text("0 s")
    health = get(dev, "health")
    assert (health.status_code, health.json()["parts"]["nats_sensor"]) == (200, "off")

    def fired():
        runs = [run for run in dev.runs() if run["id"] not in earlier and "dagster/schedule_name" in run["tags"]]
        firsts = {run["jobName"]: run for run in runs}
        return len(firsts) == len(SCHEDULED) and all(run["status"] in ENDED for run in firsts.values()) and firsts

    runs = dev.wait_for("the schedules", fired, 400)
    assert {job: run["status"] for job, run in runs.items()} == dict.fromkeys(SCHEDULED, "SUCCESS")
    expect(activity.locator("[data-trouble$=_schedule]")).to_have_count(0)
    expect(activity.locator("[data-finding=housekeeping]")).to_contain_text("It was last done", ignore_case=True)
    (told,) = [each for each in alerts(webhook, "graph_matches_ledger") if each.get("run_id") == runs["audit"]["id"]]
    assert (told["kind"], bool(re.search("[1-9] orphaned", told["text"]))) == ("check_failed", True)
    lag = dev.wait_for("consumer_lag", lambda: (last := executions(dev)["consumer_lag"])["status"] == "FAILED" and last)
    assert " in NATS" in lag["evaluation"]["description"]
