"""Recordings in an installation. An endpoint hears them, but for one that must not leave the machine."""

import pytest

from rag_ingest_dagster.capture.scan import scan_bucket
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.domain.work import FOLD, Queue
from rag_ingest_dagster.engine.batch import Share
from rag_ingest_dagster.health.explain import explain
from rag_ingest_dagster.indexing.steps.normalize import recordings
from rag_ingest_dagster.searching import guarded
from rag_ingest_dagster.upkeep.pruning import prune_texts
from tests.indexing.steps.test_readable_now import read_again
from tests.support.events import TEAM, channel, deleted, event, message, uploaded
from tests.support.recordings import SMALLEST, recording, silence, speech_endpoint, spoken
from tests.web.client import Api

pytestmark = pytest.mark.slow

KEYS = "Please bring the keys for the cold room."


def note():
    return recording(spoken(KEYS), kind="ogg")


def meeting():
    """Three windows, with a sentence in each."""
    return recording(*[silence(5), spoken(KEYS), silence(22)] * 3)


@pytest.fixture
def heard(make_home, monkeypatch):
    """A home, and the requests to its endpoint. A test may set `hear`, which gets the number of each."""
    monkeypatch.setattr(recordings, "VOICE_NOTE_SECONDS", 20)
    with speech_endpoint(lambda _: home.hear(len(home.requests))) as (url, requests):
        home = make_home(speech_url=url, speech_model="whisper-1", speech_local_model=SMALLEST)
        home.requests, home.hear = requests, lambda number: f"Medlar number {number}."
        yield home


def test_small_files_go_before_voice_notes_and_those_before_meetings(heard, monkeypatch):
    for name, data in {"a.wav": meeting(), "b.ogg": note(), "c.txt": "Pears"}.items():
        heard.put(f"orchard/{name}", data)
    scan_bucket(heard.services, 60)
    heard.runner.drain([Queue.FILES, Queue.LARGE_FILES])
    assert (set(heard.texts()), heard.requests) == ({"c.txt"}, [])
    heard.runner.drain([Queue.VOICE_NOTES])
    assert set(heard.texts()) == {"b.ogg", "c.txt"}
    monkeypatch.setattr(recordings, "TURN_SECONDS", 0)
    heard.runner.work(Share(queue=Queue.RECORDINGS))
    assert (len(heard.requests), heard.ledger.queues.due([FOLD])) == (2, [Queue.RECORDINGS])
    heard.runner.drain([Queue.RECORDINGS])
    assert heard.texts()["a.wav"] == [f"Medlar number {number}." for number in (2, 3, 4)]


def test_a_command_has_its_quicker_files_answer_first(heard):
    answering = []
    heard.hear = lambda number: answering.append(set(heard.texts())) or "Medlar."
    for name, data in {"a.wav": meeting(), "b.ogg": note(), "c.txt": "Pears"}.items():
        heard.put(f"orchard/{name}", data)
    scan_bucket(heard.services, 60)
    with heard.runner.working("test") as lease:
        heard.ledger.work.take(lease, [FOLD])
    assert (answering, len(heard.texts())) == ([{"c.txt"}, *[{"b.ogg", "c.txt"}] * 3], 3)


def test_it_shows_its_share_goes_on_where_it_stopped_and_is_then_cached(heard):
    shares = []

    def hear(number):
        shares.append(heard.documents()["a.wav"]["percent"])
        return 404 if number == 3 else f"Medlar number {number}."

    heard.hear = hear
    heard.put("orchard/a.wav", meeting())
    with pytest.raises(SetupError):
        heard.scan()
    heard.settle()
    found = [(chunk.section[:8], chunk.text) for chunk in heard.chunks()]
    assert found == [
        (f"00:0{time}", f"Medlar number {number}.") for time, number in (("0:04", 1), ("0:34", 2), ("1:04", 4))
    ]
    assert shares[-1] > shares[0]
    assert len(list(heard.services.lake.paths("extractions"))) == 1
    heard.put("orchard/copy.wav", meeting())
    heard.scan()
    heard.run(rerun=True)
    assert (len(heard.requests), len(heard.chunks())) == (4, 6)


def test_a_deleted_recording_is_heard_no_further_and_what_was_heard_can_be_pruned(heard):
    heard.hear = lambda number: (heard.capture(deleted("file", "f", at=9)), "Medlar.")[1]
    heard.put("orchard/a.wav", meeting())
    heard.ingest(uploaded("f", "orchard/a.wav", content_type="audio/wav"))
    lake = heard.services.lake
    assert (len(heard.requests), heard.texts(), prune_texts(heard.ledger, lake)) == (1, {}, 0)
    for path in list(lake.paths("readings")):
        lake.delete(path)
    assert (prune_texts(heard.ledger, lake), list(lake.paths("extractions"))) == (1, [])


def test_one_that_is_too_long_is_skipped_unheard_and_outside_the_queue_of_meetings(heard):
    home = heard.reopened(max_recording_seconds=60)
    home.put("orchard/a.wav", meeting())
    scan_bucket(home.services, 60)
    home.runner.drain([queue for queue in Queue if queue != Queue.RECORDINGS])
    view = home.documents()["a.wav"]
    assert (view["reason"], view["note"], heard.requests) == (
        "too-large",
        "over 60 seconds (RAG_MAX_RECORDING_SECONDS)",
        [],
    )
    home = home.reopened(max_recording_seconds=120)
    assert (read_again(home), len(home.texts()["a.wav"])) == (1, 3)
    home.close()


def test_read_skipped_takes_up_recordings(heard):
    home = heard.reopened(speech_model="off")
    home.put("orchard/a.ogg", note())
    home.scan()
    assert home.statuses() == {"a.ogg": ("Skipped", "unsupported-type")}
    home = home.reopened(speech_model="whisper-1")
    assert (read_again(home), home.texts()) == (1, {"a.ogg": ["Medlar number 1."]})
    home.close()


def voice_note(name, **fields):
    attachment = {"id": f"{name}.ogg", "storage_key": f"orchard/{name}.ogg", "mime": "audio/ogg"}
    return message(name, "", attachments=[attachment], **fields)


def test_a_private_voice_note_is_heard_on_this_machine_and_only_by_members(heard):
    heard.put("orchard/v.ogg", note())
    members = channel("created", "c", private=True), channel("member.added", "c", user_id="ada")
    heard.ingest(*members, voice_note("v", channel_id="c"))
    api = Api(heard)

    def found(user):
        matches = api.client(TEAM, user_id=user).post("/rag/search_docs", json={"query": "keys"}).json()["matches"]
        return [each["snippet"] for each in matches]

    assert ("bring the keys" in found("ada")[0], found("bob"), heard.requests) == (True, [], [])


def test_a_voice_note_stands_in_its_conversation_until_it_is_deleted(heard):
    heard.put("orchard/v.ogg", note())
    heard.ingest(
        channel("created", "c"),
        message("ask", "Which tree do we graft?", channel_id="c", user_id="ada", at=1),
        voice_note("v", channel_id="c", user_id="bob", reply_to="ask", at=2),
        message("thanks", "Splendid, thanks.", channel_id="c", user_id="ada", thread_id="v", at=3),
    )

    def talk(query):
        match = guarded.search(heard.services, query, SearchFilter(TEAM, ("public",)), context=2, mode="keyword")[0]
        return [each.source_id for each in (*match.before, match, *match.after)]

    def listed(**asked):
        page = Api(heard).client(TEAM).get("/messages", params=asked).json()
        return [each["source_id"] for each in page["messages"]] + (
            listed(**asked | {"cursor": page["next"]}) if page["next"] else []
        )

    assert talk("medlar") == listed(channel="c", limit=1) == ["ask", "v.ogg", "thanks"]
    assert talk("graft") == ["ask", "v.ogg"]
    assert [each["verdict"] for each in explain(heard.services, "v")["documents"]] == [
        "Searchable",
        "It has no text, and its voice note v.ogg answers for it",
    ]
    assert heard.search("from:bob") == ["v.ogg"]
    answer = Api(heard).client(TEAM).post("/rag/ask", json={"question": "Which tree do we graft?"}).json()
    assert "v.ogg" in [each["source_id"] for each in answer["citations"]]
    assert talk("splendid") == listed(thread="thanks") == ["v.ogg", "thanks"]
    assert listed(thread="v") == ["ask", "v.ogg"]
    heard.capture(event("message.deleted", message_id="v", at=4))
    assert (heard.search("medlar", mode="keyword"), talk("graft"), talk("splendid")) == ([], ["ask"], ["thanks"])


def test_an_original_is_given_in_parts(heard):
    data = note()
    heard.put("orchard/a.ogg", data)
    heard.scan()
    client, size = Api(heard).client(TEAM), len(data)

    def get(wanted, **more):
        answer = client.get("/originals/a.ogg", headers={"Range": wanted, **more})
        return answer.status_code, answer.headers.get("Content-Range"), answer.content

    whole = client.get("/originals/a.ogg").headers
    assert (whole["Content-Type"], whole["Accept-Ranges"], whole["Content-Length"]) == ("audio/ogg", "bytes", str(size))
    assert get("bytes=2-5", **{"If-Range": whole["ETag"]}) == (206, f"bytes 2-5/{size}", data[2:6])
    assert (
        get("bytes=9-")
        == get("bytes=9-999999")
        == get(f"bytes=-{size - 9}")
        == (206, f"bytes 9-{size - 1}/{size}", data[9:])
    )
    assert get("bytes=5-2") == get("bytes=1-2,4-5") == get("bytes=2-", **{"If-Range": '"old"'}) == (200, None, data)
    assert get(f"bytes={size}-")[:2] == get("bytes=-0")[:2] == (416, f"bytes */{size}")
