"""Both clients against the real API."""

import asyncio
import io
import os
import pickle
import socket
from contextlib import ExitStack
from dataclasses import fields
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from types import SimpleNamespace

import httpx
import pytest

import rag_ingest_client as rag
from rag_ingest_client import clients
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.web import shapes
from tests.support.events import MORNING, TEAM, doc, message, paragraphs


class Awaited:
    """Lets one test call either client."""

    def __init__(self, client, runner):
        self._client, self._runner = client, runner

    def __getattr__(self, name):
        return lambda *arguments, **options: self._runner.run(getattr(self._client, name)(*arguments, **options))


class Proxy(httpx.BaseTransport, httpx.AsyncBaseTransport):
    """Passes a request on, unless `fault(request, pass_on)` gives an answer of its own."""

    def __init__(self, fault):
        self._fault, self._real = fault, httpx.HTTPTransport(verify=False)

    def _pass_on(self, request):
        response = self._real.handle_request(request)
        return httpx.Response(response.status_code, headers=response.headers, content=response.read())

    def handle_request(self, request):
        request.read()
        return self._fault(request, self._pass_on) or self._pass_on(request)

    async def handle_async_request(self, request):
        await request.aread()
        return self.handle_request(request)


def in_turn(*answers):
    waiting = list(answers)
    return Proxy(lambda *_: waiting.pop(0) if waiting else None)


def busy(status=503, after=None):
    return httpx.Response(status, headers={} if after is None else {"Retry-After": after}, text="<h1>Busy</h1>")


@pytest.fixture
def waits(monkeypatch):
    seconds = []

    async def sleep(wait):
        seconds.append(wait)

    monkeypatch.setattr(clients, "time", SimpleNamespace(sleep=seconds.append))
    monkeypatch.setattr(clients, "asyncio", SimpleNamespace(sleep=sleep))
    return seconds


@pytest.fixture(params=["plain", "async"])
def connect(request, api, waits):
    def connect(team=TEAM, *, url=api.url, token=None, read_only=False, **options):
        token = token or api.tokens.issue(team, read_only=read_only)[1]
        # Loading the certificates would be most of each test's time.
        options |= {"verify": False, "trust_env": False}
        if request.param == "plain":
            return stack.enter_context(rag.Client(url, token, **options))
        client = Awaited(rag.AsyncClient(url, token, **options), runner)
        stack.callback(client.aclose)
        return client

    with asyncio.Runner() as runner, ExitStack() as stack:
        yield connect


@pytest.fixture
def team(request):
    return request.node.name.replace("[", "-").rstrip("]")


def test_a_match_has_every_field_of_the_api():
    for ours, theirs in ((rag.Match, shapes.Match), (rag.Step, shapes.Step), (rag.Outcome, shapes.Outcome)):
        assert {each.name for each in fields(ours)} == set(theirs.model_fields)


def test_search_takes_options_and_filters(connect):
    client = connect()
    page = client.search("gate code", top_k=1, context=1, channel_id={"c1"}, filters={"since": MORNING}, as_user=None)
    (match,) = page
    assert (match.author_name, match.channel_name, match.sent_at, page.more) == ("Birch", "ops", MORNING, True)
    assert match.after[0].snippet == "4471, then the hash key"
    assert client.search("zymurgy", mode="keyword", expand=True)[1].path[0].through == "https://wiki.test/guide"
    assert "channel-members" in client.search("field", as_user="ada").warnings[0]
    assert connect(None, team_id=TEAM).search("apples", metadata={"rev": 3})[0].title == "Guide"


def test_search_takes_the_askers_time(connect):
    then = connect().search("#ops today", asked_at=MORNING, group=True, explain=True)[0]
    assert (then.sent_at, list(then.features)) == (MORNING, ["in_stretch"])


def test_each_refusal_has_its_own_error_and_is_not_retried(api, connect, waits):
    cases = [
        (rag.InvalidRequestError, 422, "filters.topk", lambda: connect().search("gate", topk=1)),
        (rag.AuthenticationError, 401, "Authorization", lambda: connect(token="rag_wrong").search("gate")),
        (rag.ForbiddenError, 403, "team_id", lambda: connect().search("gate", "meadow")),
        (rag.ForbiddenError, 403, None, lambda: connect(read_only=True).ingest(doc("d", "text"))),
        (rag.NotFoundError, 404, "id", lambda: connect().delete("board")),
        (rag.InvalidRequestError, None, "id", lambda: connect().delete("")),
        (rag.InvalidRequestError, None, "id", lambda: connect().upload(b"nameless")),
        (rag.InvalidRequestError, None, "file", lambda: connect().upload(io.StringIO("text"), id="d")),
        (rag.InvalidRequestError, 422, "visibilty", lambda: connect().upload(b"text", id="d", visibilty="internal")),
        (rag.RagIngestError, 404, None, lambda: connect(url=f"{api.url}/wrong").delete("guide")),
        (rag.RagIngestError, 200, None, lambda: connect(transport=in_turn(busy(200))).search("gate")),
    ]
    for kind, status, field, call in cases:
        with pytest.raises(kind) as raised:
            call()
        error = pickle.loads(pickle.dumps(raised.value))
        assert (type(error), error.status, error.field) == (kind, status, field)
    assert waits == []


def test_ids_stay_text(api, connect, team):
    client = connect(team)
    names = ["..", ".", "a/../b", "b", "/a//b/", "50% off?x=1#y", "%2E%2E", ' план "б"\\\n']
    assert client.ingest(doc(name, "text", team=team, visibility="public") for name in names).refused == {}
    api.home.settle()
    for name in names:
        assert client.delete(name, kind="doc").source_id == name
        assert client.upload(b"text", filename=name).source_id == name
        client.delete(name, kind="media")


def test_a_file_is_sent_whole_on_each_try(api, connect, team, tmp_path):
    (path := tmp_path / "notes.txt").write_text("from a path")
    reading, writing = os.pipe()
    os.write(writing, b"from a pipe")
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        files = {b"from a path": path, b"from bytes": b"from bytes", b"from a file": io.BytesIO(b"from a file")}
        for content, file in (files | {b"from a pipe": pipe}).items():
            client = connect(None, team_id=team, transport=in_turn(busy()))
            named = {} if file is path else {"id": "other", "filename": "other.txt"}
            state = client.upload(file, tags=("a", "b"), **named)
            assert (state.team_id, state.source_id) == (team, named.get("id", "notes.txt"))
            versions = api.home.ledger.versions.of_documents([DocumentKey(team, "media", state.source_id).id])
            assert {(each.title, each.tags) for each in versions} == {(named.get("filename", "notes.txt"), ("a", "b"))}
            stored = (api.home.bucket / ".uploads").rglob("*.txt")
            assert content in [each.read_bytes() for each in stored]


def test_any_number_of_events_goes_in_batches_that_a_proxy_takes(connect):
    sizes = []

    def small_bodies_only(request, _):
        sizes.append(request.content.count(b"event_id"))
        return busy(413) if len(request.content) > 100_000 else None

    events = [{"event_type": "tree.planted", "event_id": number, "at": MORNING} for number in range(1200)]
    events[1100]["text"], events[1150] = "x" * 100_000, {"event_id": "1150"}
    outcomes = connect(None, transport=Proxy(small_bodies_only)).ingest(iter(events))
    assert [each.event_id for each in outcomes] == [None if number == 1100 else str(number) for number in range(1200)]
    assert {place: each.status for place, each in outcomes.refused.items()} == {1100: 413, 1150: 422}
    assert sizes[:3] == [1000, 200, 100]


def test_a_batch_whose_answer_was_lost_is_not_stored_twice(connect, team):
    answers = []

    def loses_the_first_answer(request, pass_on):
        if not answers:
            answers.append(pass_on(request).json())
            raise httpx.ReadTimeout("lost")

    client, untimed = connect(team, transport=Proxy(loses_the_first_answer)), message("m", "text", at=None, team=team)
    assert [client.ingest(untimed)[0].outcome for _ in range(2)] == ["duplicate", "accepted"]
    assert answers[0]["outcomes"][0]["outcome"] == "accepted"


def test_an_ingest_that_fails_midway_says_how_far_it_came(connect):
    events = [{"event_type": "tree.felled", "event_id": number} for number in range(1001)]
    with pytest.raises(rag.UnavailableError) as raised:
        connect(None, transport=in_turn(None, busy()), retries=0).ingest(events)
    assert len(raised.value.outcomes) == 1000
    with pytest.raises(rag.InvalidRequestError, match=r"place 1 .* bytes"):
        connect().ingest([{}, {"text": b"bytes"}])


def test_retries_wait_as_the_server_says(connect, waits):
    later = format_datetime(datetime.now(UTC) + timedelta(hours=2), usegmt=True)
    answers = [busy(429, "7"), busy(503, later), busy(503, "Sun Nov  6 08:49:37 1994"), busy(502, "soon")]
    assert connect(transport=in_turn(*answers), max_wait=7200).search("gate")
    assert (waits[0], 3600 < waits[1] <= 7200, waits[2], 2 <= waits[3] <= 4) == (7, True, 0, True)


def test_retries_are_bounded(connect, waits):
    with pytest.raises(rag.UnavailableError) as raised:
        connect(transport=in_turn(busy(429, "3600"))).search("gate")
    assert (raised.value.retry_after, waits) == (3600, [])
    # Bound and not listening, so it refuses, and nothing else can take the port.
    with socket.socket() as closed, pytest.raises(rag.UnavailableError, match=r"no answer from 127\.0\.0\.1"):
        closed.bind(("127.0.0.1", 0))
        connect(url=f"http://127.0.0.1:{closed.getsockname()[1]}", retries=6, max_wait=2).search("gate")
    assert (len(waits), max(waits)) == (6, 2)


@pytest.mark.parametrize(("url", "token"), [("localhost:8000", "t"), ("http://a", " "), ("http://a", "se\ncret")])
def test_a_wrong_address_or_token_is_refused_at_once(url, token):
    with pytest.raises(ValueError, match=r"URL|token") as raised:
        rag.Client(url, token)
    assert "cret" not in str(raised.value)


def test_it_reads_conversations_asks_and_gives_feedback(api, connect):
    client = connect(read_only=True)
    assert [(each.name, each.messages) for each in client.list_channels()] == [("ops", 2)]
    first = client.read_messages(channel="ops", limit=1, since=MORNING)
    rest = client.read_messages(channel="ops", cursor=first.next)
    assert ([each.source_id for each in (*first.messages, *rest.messages)], rest.next) == (["ask", "answer"], None)
    answer = client.ask("what is the code of the gate?", channel_id="ops", history=[])
    assert (answer.answered, answer.citations[0].before[0].sent_at) == (True, MORNING)
    assert client.feedback(answer.query, [each.source_id for each in answer.citations], True) is None
    assert [each.evidence[0].source_id for each in client.find_experts("code of the gate")] == ["answer"]
    with pytest.raises(rag.InvalidRequestError, match="as_usr"):
        client.list_channels(as_usr="ada")
    with pytest.raises(rag.NotFoundError):
        client.read_document("board")


def test_a_document_is_read_whole(api, connect, team, monkeypatch):
    api.home.ingest(doc("a/b", paragraphs(3), team=team))
    monkeypatch.setattr("rag_ingest_client._calls._PAGE_CHUNKS", 2)
    assert connect(team).read_document("a/b").text == paragraphs(3)
