"""The record of health, as `status`, `/health`, `/metrics`, the webhook and the Activity page give it."""

import json
import os
import re
import resource
import signal
import threading
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

from rag_ingest_dagster.capture.streams import tail_streams
from rag_ingest_dagster.domain.clock import HOUR, now
from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.domain.events import RawEvent
from rag_ingest_dagster.domain.health import Finding, State
from rag_ingest_dagster.engine.batch import live_targets
from rag_ingest_dagster.engine.ticks import forget_ticks, note_switched_off, record_tick
from rag_ingest_dagster.health.automation import TRIGGERS
from rag_ingest_dagster.health.health import health
from rag_ingest_dagster.health.signs import UNREAD
from rag_ingest_dagster.health.watch import Watch
from rag_ingest_dagster.local.processes import recorded
from rag_ingest_dagster.local.servers import restart_nats, stop_servers
from rag_ingest_dagster.sources.nats_publisher import publish
from rag_ingest_dagster.stores.ledger.facts import Fact
from rag_ingest_dagster.upkeep.audit import audit
from rag_ingest_dagster.upkeep.housekeeping import keep_house
from tests.orchestration.test_automation import asked_anew, switch
from tests.support.events import TEAM, doc, message, uploaded
from tests.support.home import STEPS
from tests.support.webhook import listening
from tests.web.browser import PHONE, fits
from tests.web.client import Api

CHECKOUT = Path(__file__).parents[2]


@contextmanager
def no_room():
    """Every write to a file really fails, by a limit that unlike a small file system needs no root."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def findings(api):
    return {each["name"]: each for each in api.admin.get("/status").json()["health"]}


def metrics(api):
    families = text_string_to_metric_families(api.admin.get("/metrics").text)
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


def tick(home):
    for sensor in ("nats", "bucket"):
        record_tick(home.ledger.facts, sensor, None)


def test_every_reader_tells_of_the_same_damage_and_the_webhook_once(make_home):
    refusing = [True]
    with listening(lambda _: (500 if refusing else 200, {})) as (url, told):
        home = make_home(alert_webhook=url)
        api, name = Api(home), "milvus_matches_ledger"
        home.ingest(doc("secret-plan", "apples"), doc("d2", "pears"))
        home.services.vectors.delete(home.ledger.generations.live(), [home.chunks()[0].chunk_id])
        Watch(home.services, "one").round()
        since = findings(api)[name]["since"]
        refusing.clear()
        for keeper in ("one", "other"):
            Watch(home.services, keeper).round()

    assert [(each["kind"], each["check"]) for each in told] == [("check_failed", name)] * 2
    found, answer = findings(api)[name], api.anonymous.get("/health")
    assert (found["state"], found["value"], found["since"]) == ("failed", 1, since)
    assert told[1]["text"] == f"rag-ingest: {name} failed: {found['summary']}; {found['remedy']}"
    assert f"{found['summary']}; {found['remedy']}" in api.admin.get("/status").json()["notices"]
    assert (answer.status_code, answer.json()["checks"][name]) == (200, "failed")
    assert not re.search(rf"\d|{TEAM}|/", answer.text)
    values = metrics(api)
    assert values["rag_check_state", name, "failed"] == values["rag_index_faults", "missing", "milvus"] == 1


def test_of_three_processes_that_see_a_trouble_at_once_one_calls_the_webhook(make_home):
    calling, answer = threading.Event(), threading.Event()
    trouble = [Finding("nats", State.FAILED, "it is away")]

    def slowly(_):
        if not calling.is_set():
            calling.set()
            answer.wait()
        return 200, {}

    with listening(slowly) as (url, told):
        services = make_home(alert_webhook=url).services
        first, *others = (Watch(services, keeper) for keeper in ("api", "live", "health_sensor"))
        (telling := threading.Thread(target=first.tell, args=[trouble])).start()
        calling.wait()
        for watch in others:
            watch.tell(trouble)
        answer.set()
        telling.join()
        others[0].tell(trouble)
        assert len(told) == 1
        others[1].tell([Finding("nats", State.OK, "it answers")])
        first.tell(trouble)
        assert len(told) == 2


def test_the_chart_has_what_waits_in_nats_and_a_wait_goes_on_through_capture_and_fold(api, monkeypatch):
    def charted():
        return max(point["backlog"] for point in api.admin.get("/activity").json()["points"])

    def waiting_since():
        return home.ledger.work.backlog(live_targets(home.ledger)).since

    home = api.home
    monkeypatch.setattr("rag_ingest_dagster.capture.streams._NOTABLE_WAIT", 0)
    tail_streams(home.services, 5)
    publish(home.services.nats, [RawEvent(json.dumps(message(f"m{n}", "x")).encode(), "test", 1, 0) for n in range(6)])
    assert charted() == api.admin.get("/status").json()["pending"] == 6
    Watch(home.services, "api").round()
    published = home.ledger.facts.get(UNREAD).oldest

    tail_streams(home.services, 5)
    assert abs(waiting_since() - published) <= 1
    home.run(*STEPS[:2])
    assert (home.pending, abs(waiting_since() - published) <= 1) == (6, True)
    home.settle()
    assert charted() == 6


def test_a_failed_document_warns_until_it_is_dismissed(api):
    api.home.ingest(uploaded("lost", f"{TEAM}/absent.txt"), doc("d", "apples"))
    found = findings(api)["failed_documents"]
    assert (found["state"], found["summary"]) == ("warning", "1 document has failed")
    assert metrics(api)["rag_check_state", "failed_documents", "warning"] == 1
    api.admin.post("/dead-letters/dismiss?id=lost")
    assert api.anonymous.get("/health").json()["checks"]["failed_documents"] == "ok"


def test_a_full_disk_is_down_with_its_cause_though_nothing_can_be_recorded(make_home):
    with listening() as (url, told):
        home = make_home(alert_webhook=url)
        api, watch = Api(home), Watch(home.services, "api")
        home.ingest(doc("d", "apples"))
        watch.round()
        with no_room():
            refused = api.public.post("/ingest/one", json=doc("d2", "pears"))
            answer, report, values = api.anonymous.get("/health"), api.admin.get("/status").json(), metrics(api)
            watch.round()
            watch.round()
        assert (refused.status_code, answer.status_code, answer.json()["causes"]) == (503, 503, {"disk": "it is full"})
        assert "is full" in report["notices"][0]
        assert (values["rag_part_up", "disk"], values["rag_disk_free_bytes",]) == (0, 0)
        assert api.anonymous.get("/health").status_code == 200

        tight = home.reopened(alert_disk_bytes=2**60)
        Watch(tight.services, "api").round()
        answer = Api(tight).anonymous.get("/health")
        tight.close()
    assert (answer.status_code, answer.json()["checks"]["disk"]) == (200, "warning")
    assert [(each["check"], each["state"]) for each in told] == [("disk", "failed"), ("disk", "warning")]


def test_a_sensor_that_is_silent_on_a_full_disk_asks_for_room(home):
    def remedy():
        return health(home.services, only=["nats_sensor"])[0].remedy

    home.ledger.facts.put(Fact("sensor:nats"), [now() - HOUR, None])
    assert "daemon" in remedy()
    with no_room():
        cramped = remedy()
    assert "make room" in cramped


def test_messages_that_nobody_reads_are_counted_and_unknown_once_nobody_can_ask(api):
    home, facts = api.home, api.home.ledger.facts
    tail_streams(home.services, 5)
    tick(home)
    note_switched_off(facts, ["nats_sensor"])
    before = now()
    publish(home.services.nats, [RawEvent(json.dumps(message(f"m{n}", "x")).encode(), "test", 1, 0) for n in range(5)])
    published = now()
    # As `dev` does when it stops.
    forget_ticks(facts)
    Watch(home.services, "api").round()

    at, lags, oldest = facts.get(UNREAD)
    assert (sum(lags.values()), before <= oldest <= published) == (5, True)
    facts.put(UNREAD, [at, lags, at - 90_000_000])
    (lag,) = health(home.services, only=["consumer_lag"])
    assert (lag.state, lag.summary) == ("failed", "5 messages wait in NATS, the oldest for 90 s")
    assert api.anonymous.get("/health").json()["parts"]["nats_sensor"] == "off"
    # No round has recorded this one.
    publish(home.services.nats, [RawEvent(json.dumps(message("m5", "x")).encode(), "test", 1, 0)])
    values = metrics(api)
    assert (values["rag_consumer_lag", *lags], findings(api)["consumer_lag"]["value"]) == (6, 6)

    stop_servers(home.settings)
    values = metrics(api)
    assert (values["rag_consumer_wait_seconds",], values["rag_sensor_off", "nats"]) == (90, 1)
    facts.put(UNREAD, [at - HOUR, lags, oldest])
    assert (findings(api)["consumer_lag"]["state"], findings(api)["consumer_lag"]["value"]) == ("unknown", None)
    assert not [name for name, *_ in metrics(api) if name.startswith("rag_consumer_")]


def test_an_embedded_nats_that_hangs_is_down_everywhere_and_is_started_again_once_there_is_room(api, monkeypatch):
    home, watch = api.home, Watch(api.home.services, "api")
    tail_streams(home.services, 5)
    publish(home.services.nats, [RawEvent(json.dumps(message("m", "x")).encode(), "test", 1, 0)])
    watch.round()
    hung = recorded(home.settings, "nats")
    assert findings(api)["nats"]["state"] == "ok"

    options = home.services.nats._options()
    with monkeypatch.context() as patch:
        patch.setattr(home.services.nats, "_options", lambda: options | {"connect_timeout": 0.1})
        os.kill(hung.pid, signal.SIGSTOP)
        answer = api.anonymous.get("/health").json()
        assert (answer["down"], answer["checks"]["consumer_lag"]) == (["nats"], "unknown")
        assert (findings(api)["nats"]["state"], metrics(api)["rag_part_up", "nats"]) == ("failed", 0)
        with no_room():
            watch.round()
        assert recorded(home.settings, "nats") == hung
        watch.round()

    started = recorded(home.settings, "nats")
    restart_nats(home.settings, hung)
    assert (started.url, recorded(home.settings, "nats")) == (hung.url, started)
    assert (api.anonymous.get("/health").status_code, findings(api)["consumer_lag"]["value"]) == (200, 1)

    lake = home.settings.home / "lake"
    away = lake.rename(lake.with_name("away"))
    assert api.anonymous.get("/health").json()["down"] == ["lake"]
    away.rename(lake)
    record_tick(home.ledger.facts, "nats", "NATS cannot be used")
    assert "doctor" in findings(api)["nats_sensor"]["remedy"]


def test_an_old_answer_is_unknown_and_so_is_everything_without_the_ledger(api, monkeypatch):
    home = api.home
    home.ledger.health.record(replace(each, at=now() - HOUR) for each in Watch(home.services, "api").round())
    (old,) = health(home.services, only=["milvus"])
    assert (old.state, old.summary) == ("unknown", "it was last asked 60 min ago")

    def away(*_):
        raise TransientError("the ledger cannot be used")

    monkeypatch.setattr(home.ledger.database, "rows", away)
    answer = api.anonymous.get("/health").json()
    assert (answer["down"], answer["checks"]["dead_letters"], answer["checks"]["disk"]) == (["ledger"], "unknown", "ok")


def test_the_dashboard_asks_only_for_our_metrics_and_the_manual_has_every_finding(api):
    api.home.ingest(doc("d", "apples"))
    audit(api.home.services.ledger, api.home.services.lake, api.home.services.vectors, api.home.services.graph)
    Watch(api.home.services, "api").round()
    families = text_string_to_metric_families(api.admin.get("/metrics").text)
    given = {each.name + {"histogram": "_bucket", "counter": "_total"}.get(each.type, "") for each in families}
    assert set(re.findall(r"rag_\w+", (CHECKOUT / "deploy" / "dashboard.json").read_text())) <= given
    table = (CHECKOUT / "docs" / "operations.md").read_text()
    assert not [name for name in findings(api) if f"`{name}`" not in table]


@pytest.mark.services
def test_the_activity_page_is_green_only_for_what_is_known_to_be_well(site, page, monkeypatch):
    home = site.home
    home.ingest(doc("d", "apples"))
    site.open(page, "activity")
    expect(page.get_by_text("Nothing recent is known of:")).to_contain_text("Milvus matches the ledger")
    expect(page.locator("[data-finding=milvus_matches_ledger] .badge")).to_have_text("unknown")
    expect(page.locator("[data-finding=housekeeping_schedule]")).to_contain_text("Housekeeping schedule")
    expect(page.locator(".findings li > :first-child", has_text="_")).to_have_count(0)
    expect(page.locator("[data-proof=graph]")).to_contain_text("No sample has been taken yet")

    tick(home)
    for name in TRIGGERS:
        switch(home, name, name != "housekeeping_schedule")
    asked_anew(home)
    Watch(home.services, "api").round()
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr("rag_ingest_dagster.upkeep.housekeeping.apply_rules", None)
        keep_house(home.services)
    expect(page.locator("[data-trouble=housekeeping]")).to_contain_text("has failed")
    expect(page.locator("[data-trouble=housekeeping_schedule]")).to_contain_text("retention is not applied")
    expect(page.get_by_text("All is well.")).to_be_hidden()
    switch(home, "housekeeping_schedule")
    asked_anew(home)
    keep_house(home.services)
    expect(page.get_by_text("All is well.")).to_be_visible()
    expect(page.locator("[data-proof=graph]")).to_contain_text("1 of 1 document verified")
    ledger = page.locator("[data-finding=ledger] .badge")
    green = ledger.evaluate("badge => getComputedStyle(badge).color")
    with site.away():
        expect(ledger).not_to_have_css("color", green)
        expect(page.get_by_text("All is well.")).to_be_hidden()
        assert (
            len(set(page.locator(".findings .badge").evaluate_all("all => all.map(b => getComputedStyle(b).color)")))
            == 1
        )
    expect(ledger).to_have_css("color", green)

    home.services.vectors.delete(home.ledger.generations.live(), [home.chunks()[0].chunk_id])
    audit(home.ledger, home.services.lake, home.services.vectors, home.services.graph)
    expect(page.locator("[data-trouble=milvus_matches_ledger] strong")).to_have_text("Milvus is damaged")
    expect(page.locator("[data-proof=milvus]")).to_contain_text(re.compile("1 fault.*1 of 1 document compared"))

    with no_room():
        expect(page.locator("[data-trouble=disk]")).to_contain_text("is full")
    page.set_viewport_size(PHONE)
    assert fits(page)

    page.route("**/status", lambda route: route.fulfill(status=503, json={"detail": "the ledger cannot be used"}))
    page.route("**/health", lambda route: route.fulfill(status=500, json={"detail": "broken"}))
    expect(page.locator(".findings .badge.good")).to_have_count(0)
    expect(page.locator(".figures.outdated")).to_be_visible()
