"""`POST /ingest/batch`."""

import codecs
import json
import random
import uuid

import pytest

from rag_ingest_dagster.settings import MIB
from tests.support import mappings
from tests.support.events import TEAM, channel, deleted, doc, edit, event, message, uploaded
from tests.web.client import Api


@pytest.fixture(scope="module")
def api(shared_api):
    return shared_api


def send(client, events, **headers):
    body = events if isinstance(events, bytes) else json.dumps(events).encode()
    response = client.post("/ingest/batch", content=body, headers=headers)
    assert response.status_code == 202, response.text
    return response.json()["outcomes"]


def outcomes(client, events, **headers):
    return [each["outcome"] for each in send(client, events, **headers)]


def segments(api):
    return set(api.home.services.lake.paths("segments"))


def test_each_event_has_its_outcome_and_the_good_ones_are_captured_together(api):
    api.home.capture(doc("plans", "hidden", visibility="internal"))
    before, first = segments(api), message("m1", "ripe", event_id="e1")
    events = [first, first, event("tree.planted"), doc("d", "x", team="meadow"), doc("plans", "x"), 7]
    events += [event("doc.upsert", text="no id", event_id="e7"), edit("m1", "very ripe", at=1)]
    answers = send(api.public, events)
    assert [(each["outcome"], each["status"], each["event_id"]) for each in answers] == [
        ("accepted", 202, "e1"),
        ("duplicate", 202, "e1"),
        ("ignored", 202, None),
        ("refused", 403, None),
        ("refused", 403, None),
        ("refused", 422, None),
        ("refused", 422, "e7"),
        ("accepted", 202, None),
    ]
    assert (answers[3]["field"], "doc_id" in answers[6]["detail"]) == ("team_id", True)
    assert len(segments(api) - before) == 1
    api.home.settle()
    assert (api.home.texts()["m1"], api.home.texts()["plans"], api.home.texts("meadow")) == (
        ["very ripe"],
        ["hidden"],
        {},
    )
    assert api.admin.get("/dead-letters").json() == []
    assert api.admin.get("/documents/m1", params={"team_id": TEAM}).json()["status"] == "Indexed"


SPELLINGS = {
    "array": lambda lines: b"[" + b",".join(lines) + b"]",
    "spaced array": lambda lines: codecs.BOM_UTF8 + b"\r\n[\r\n  " + b" ,\r\n  ".join(lines) + b"\r\n]\r\n",
    "lines": b"\n".join,
    "windows": lambda lines: codecs.BOM_UTF8 + b"\r\n \r\n".join(lines) + b"\r\n\r\n",
    "joined files": lambda lines: b"".join(codecs.BOM_UTF8 + line + b"\n" for line in lines),
    "old mac": b"\r".join,
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_keeps_each_events_bytes(api, spelling):
    good = [doc(f"{spelling}{n}", 'яблуко "],\n{\u2028\x85 ñ') for n in range(2)]
    first, last = (json.dumps(each, ensure_ascii=False).encode() for each in good)
    latin = json.dumps(doc("latin", "año"), ensure_ascii=False).encode("latin-1")
    before = segments(api)
    answers = send(api.public, SPELLINGS[spelling]([b"[1]", first, latin, b'{"n": ' + b"9" * 5000 + b"}", last]))
    assert [each["outcome"] for each in answers] == ["refused", "accepted", "refused", "refused", "accepted"]
    assert "UTF-8" in answers[2]["detail"]
    (path,) = segments(api) - before
    stored = api.home.services.lake.read_events(api.home.ledger.journal.segment(path), range(api.captured + 1))
    assert [raw.body for raw in stored] == [first, last]


def test_a_broken_line_hurts_only_itself_and_one_indented_event_is_one_event(api):
    line = json.dumps(doc("whole", "text")).encode()
    assert outcomes(api.public, line[:20] + b"\n" + line) == ["refused", "accepted"]
    assert outcomes(api.public, json.dumps(doc("whole", "text"), indent=2).encode()) == ["duplicate"]
    assert outcomes(api.public, []) == []


LINE = json.dumps(doc("unwanted", "text")).encode()


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b" \r\n", 422, "empty"),
        (b"[" + LINE, 422, "broken JSON"),
        (b"[" + LINE + b"," + LINE[:30], 422, "broken JSON"),
        (b"[" + LINE + LINE + b"]", 422, "broken JSON"),
        (b"[" + LINE + b"][]", 422, "broken JSON"),
        (b"[" * 200_000, 422, "too deep"),
        (LINE.decode().encode("utf-16"), 422, "UTF-16"),
        (SPELLINGS["array"]([LINE] * 1001), 413, "1000 events"),
        (SPELLINGS["lines"]([LINE] * 1001), 413, "1000 events"),
        (LINE + b" " * 16 * MIB, 413, "several batches"),
    ],
    ids=range(10),
)
def test_a_body_that_cannot_be_taken_stores_nothing(api, body, status, cause):
    before, response = api.captured, api.public.post("/ingest/batch", content=body)
    assert (response.status_code, cause in response.json()["detail"], api.captured) == (status, True, before)


def test_an_event_over_its_own_limit_is_refused_alone(api):
    answers = send(api.public, [doc("huge", "x" * 8 * MIB), doc("small", "x")])
    assert [each["status"] for each in answers] == [413, 202]


def test_a_read_only_token_sends_nothing(api):
    assert api.client(read_only=True).post("/ingest/batch", json=[doc("d", "x")]).status_code == 403


def test_an_event_is_judged_by_those_before_it_in_its_batch(api):
    events = [edit("early", "x"), message("early", "x"), edit("early", "y", at=1), message("in", "x", channel_id="c")]
    events += [channel("updated", "c", private=True), message("late", "x", channel_id="c"), deleted("message", "in")]
    events += [channel("updated", "c", private=False, at=1), channel("member.added", "c", user_id="bo")]
    assert [each["status"] for each in send(api.public, events)] == [403, 202, 202, 202, 202, 403, 403, 403, 403]


@pytest.mark.services
def test_judging_a_batch_leaves_nothing_behind_in_postgresql(make_home, postgres_server):
    api = Api(make_home(ledger_url=postgres_server.new_database()))
    test_an_event_is_judged_by_those_before_it_in_its_batch(api)
    journal = api.home.ledger.journal
    assert {each.path for key in journal.partitions() for each in journal.segments(key)} == segments(api)


def test_a_mapped_event_is_held_to_the_tokens_reach(api):
    mappings.apply(api.home, "work")
    tasks = [event("task.created", task_id=name, title="Prune", visibility=name) for name in ("public", "internal")]
    assert [each["status"] for each in send(api.public, tasks)] == [202, 403]
    assert api.public.post("/ingest/one", json=tasks[1]).status_code == 403


def test_a_row_of_edits_is_one_capture_and_a_longer_chain_is_still_taken_in_order(api):
    before = segments(api)
    edits = [message("typing", "0"), *(edit("typing", str(number), at=number) for number in range(1, 200))]
    assert (outcomes(api.public, edits), len(segments(api) - before)) == (["accepted"] * 200, 1)
    chain = [each for number in range(20) for each in (deleted("doc", "z", at=None), doc("z", str(number), at=None))]
    assert outcomes(api.public, chain) == ["accepted"] * 40
    api.home.settle()
    assert (api.home.texts()["typing"], api.home.texts()["z"]) == (["199"], ["19"])


def some_events(seed, team):
    choose = random.Random(seed).choice
    for at in range(40):
        name, place, key = choose("abc"), choose("xy"), f"{team}/{choose('fg')}.txt"
        labels = choose([{}, {}, {"channel_id": place}, {"visibility": choose(["public", "internal", "team"])}])
        when = {"at": choose([at, at, -at]), "team": team}
        yield choose(
            [
                message(name, "text", **labels, **when),
                message(name, "text", attachments=[{"file_id": choose("pq"), "storage_key": key}], **labels, **when),
                edit(name, "other", **labels, **when),
                doc(name, "text", **labels, **when),
                deleted("message", name, **when),
                uploaded(choose("pq"), key, **labels, **when),
                channel(choose(["created", "updated", "deleted"]), place, private=choose([True, False]), **when),
            ]
        )


@pytest.mark.parametrize(("seed", "reach"), [(1, ["public"]), (2, ["public", "internal"]), (3, ["internal", "team"])])
def test_a_batch_is_judged_as_its_events_would_be_one_by_one(api, seed, reach):
    alone, together = uuid.uuid4().hex, uuid.uuid4().hex
    client = api.client(alone, *reach)
    singly = [client.post("/ingest/one", json=each) for each in some_events(seed, alone)]
    expected = [(each.status_code, each.json().get("detail")) for each in singly]
    answers = send(api.client(together, *reach), list(some_events(seed, together)))
    assert [(each["status"], each["detail"]) for each in answers] == expected
    assert {status for status, _ in expected} == {202, 403}


def test_a_retry_adds_nothing_even_for_events_with_no_id_and_no_time(api):
    timed = [message(f"t{number}", "text", team="retries") for number in range(1000)]
    assert (outcomes(api.admin, timed), outcomes(api.admin, timed)) == (["accepted"] * 1000, ["duplicate"] * 1000)
    untimed = [doc("u", text, at=None) for text in ("one", "two", "one")]
    assert outcomes(api.public, untimed, **{"Idempotency-Key": "k1"}) == ["accepted"] * 3
    assert outcomes(api.public, untimed, **{"Idempotency-Key": "k1"}) == ["duplicate"] * 3
    assert outcomes(api.public, untimed, **{"Idempotency-Key": "k2"}) == ["accepted"] * 3
    assert outcomes(api.public, untimed) == outcomes(api.public, untimed) == ["accepted"] * 3
