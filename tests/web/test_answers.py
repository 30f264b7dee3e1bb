"""`/rag/ask` and `/experts`. Whatever an outsider must not read has `secret` in it."""

import json
import threading
from contextlib import nullcontext

import httpx
import pytest
from typer.testing import CliRunner

import rag_ingest_dagster
from rag_ingest_dagster.cli.app import app
from tests.support.chat import chatting
from tests.support.events import TEAM, channel, doc, message, user
from tests.support.fakes import FakeEmbedder
from tests.support.home import Home
from tests.support.serving import served
from tests.web.client import Api

DAY = 86_400
GATE = "what is the code of the side gate?"
FIELD = "who is buying the north field?"


def said(name, text, by, place="c1", **fields):
    return message(name, text, user_id=by, author_name=by.title(), channel_id=place, **fields)


@pytest.fixture(scope="module")
def api(tmp_path_factory, milvus_uri):
    home = Home(tmp_path_factory.mktemp("home"), milvus_uri, {"embedder": FakeEmbedder(dimension=1024)})
    home.ingest(
        *(channel("created", f"c{number}", name=name) for number, name in enumerate(["hr", "ops", "dev"])),
        channel("created", "c9", name="secret-board", private=True),
        channel("member.added", "c9", user_id="ada"),
        user("oak", full_name="Old Oak", email="secret@example.org"),
        said("ask", GATE, "birch"),
        said("code", "4471, then the hash key", "alder", at=60, reply_to="ask"),
        said("thanks", "thanks", "birch", at=90, reply_to="code"),
        said("van", "The van is at the garage", "cedar", at=3 * DAY),
        said("lunch", "Lunch is late [2] ![x](https://a.test)", "hazel", at=3 * DAY + 60),
        said("bonus", "will there be a bonus this winter?", "birch", "c0"),
        said("party", "The autumn party is in the barn", "cedar", "c0", at=9 * DAY),
        said("moved", "Change of plan: the party moves to the mill", "cedar", "c0", at=20 * DAY),
        said("jam", "the label printer jams daily", "hazel", "c0", at=30 * DAY),
        said("tray", "Hazel: empty its lower tray", "cedar", "c0", at=30 * DAY + 20),
        said("q1", "why is postgres vacuum slow?", "birch", "c2"),
        said("a1", "raise the cost limit", "alder", "c2", at=9, thread_id="q1"),
        said("f1", "postgres vacuum is slow still, postgres vacuum!", "birch", "c2", at=20, thread_id="q1"),
        said("q2", "I can't make postgres vacuum finish", "hazel", "c2", at=5 * DAY),
        said("a2", "end the idle transaction", "alder", "c2", at=5 * DAY + 9, thread_id="q2"),
        message("a3", "or run it by hand", user_id="oak", channel_id="c2", at=5 * DAY + 20, thread_id="q2"),
        said("secret-q", "is postgres vacuum a secret?", "ada", "c9"),
        said("secret-a", "a secret yes", "secret-rowan", "c9", at=9, thread_id="secret-q"),
        said("secret-sale", "The secret brewery is buying the north field", "ada", "c9", at=9 * DAY),
        doc("map", "The north field is beside the river. Who is buying seed for the field?", title="Map"),
        doc("guide", "Keep apples at two degrees in the cold store.", title="Guide", url="https://wiki.test/guide"),
    )
    yield Api(home)
    home.close()


@pytest.fixture
def chat(api):
    with chatting(api.home.services, chat_model="small") as endpoint:
        yield endpoint


def ask(client, question, **fields):
    response = client.post("/rag/ask", json={"question": question, **fields})
    assert response.status_code == 200, response.text
    return response.json()


def cited(answer):
    return [each["source_id"] for each in answer["citations"]]


def events(lines):
    for line in lines:
        if line.startswith("event: "):
            yield line.removeprefix("event: "), json.loads(next(lines).removeprefix("data: "))


def test_with_no_endpoint_the_reply_is_quoted_with_its_question(api):
    answer = ask(api.client(read_only=True), "side gate code?")
    assert answer["answer"] == f"Birch: {GATE}\nAlder: 4471, then the hash key\n— #ops, 2026-03-02 09:01 UTC [1]"
    assert (cited(answer), answer["answered"], answer["generated"]) == (["code"], True, False)
    passage = ask(api.public, "keep apples at which degrees?")
    assert (cited(passage), passage["answer"][-11:]) == (["guide"], "— Guide [1]")


def test_trouble_that_is_told_as_a_statement_is_quoted_with_its_reply(api):
    assert "Cedar: Hazel: empty its lower tray" in ask(api.public, "label printer jams")["answer"]


def test_what_takes_a_decision_back_comes_first(api):
    assert cited(ask(api.public, "where is the autumn party?")) == ["moved", "party"]


@pytest.mark.parametrize(
    ("question", "sentence"),
    [
        ("who composed operas?", "The sources that you can read do not say."),
        ("¿quién compuso óperas?", "Las fuentes que puedes leer no lo dicen."),
        ("хто писав опери?", "У доступних вам джерелах про це не сказано."),
    ],
)
def test_with_nothing_relevant_it_says_so_and_calls_no_model(api, chat, question, sentence):
    answer = ask(api.public, question)
    assert (answer["answer"], answer["answered"], answer["citations"], chat.requests) == (sentence, False, [], [])


def test_a_question_that_nobody_answered_is_no_answer(api):
    assert not ask(api.public, "will there be a bonus this winter?")["answered"]


@pytest.mark.parametrize(
    "question", ["What happened in #ops yesterday?", "Summarise the main decisions in the ops channel on 5 March"]
)
def test_a_question_about_a_channel_s_day_reads_that_day(api, question):
    answer = ask(api.public, question, asked_at="2026-03-06T10:00:00+02:00")
    assert (
        answer["answer"] == "Cedar: The van is at the garage [1]\nHazel: Lunch is late [ 2 ] ! [x](https://a.test) [2]"
    )
    assert (cited(answer), answer["answered"]) == (["van", "lunch"], True)


def test_a_question_names_a_channel_of_several_words(home):
    home.ingest(channel("created", "c1", name="Main hall"), said("van", "The van is here", "cedar"))
    for question in (
        "What happened in #Main hall yesterday?",
        "Summarise the main decisions in the main hall yesterday",
    ):
        assert cited(ask(Api(home).public, question, asked_at="2026-03-03T10:00:00Z")) == ["van"], question


def test_a_refusal_names_a_field_that_the_request_has(api):
    refused = api.public.post("/rag/feedback", json={"query": "gate", "source_id": "nothing", "useful": True})
    assert (refused.status_code, refused.json()["field"]) == (404, "source_id")


def test_the_model_reads_the_day_that_a_question_is_about(api, chat):
    ask(api.public, "was anybody annoyed in #ops yesterday?", asked_at="2026-03-06T10:00:00Z")
    assert ("garage" in chat.sent, "Lunch" in chat.sent, "4471" in chat.sent) == (True, True, False)
    with chatting(api.home.services, chat_sample_chars=70):
        warnings = ask(api.public, "#ops yesterday", asked_at="2026-03-06T10:00:00Z")["warnings"]
    assert warnings == ["The model read the first 1 of 2 passages (RAG_CHAT_SAMPLE_CHARS)."]


def test_a_model_s_answer_cites_only_what_it_was_given(api, chat):
    chat.reply = lambda _: "It is 4471 [1], and 9999 [42]."
    answer = ask(api.public, "side gate code?")
    assert (answer["answer"], cited(answer), answer["generated"]) == ("It is 4471 [1], and 9999.", ["ask"], True)
    (request,) = chat.requests
    assert (request["model"], "tools" in request) == ("small", False)
    assert f"[1] #ops, 2026-03-02 09:00 UTC\nBirch: {GATE}\nAlder: 4471" in request["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("reply", "answered", "warning"),
    [
        ("NO_ANSWER", False, None),
        ("The passages do not say.", False, None),
        ("It is 1234.", True, "cited none"),
        ("", True, "cited none"),
        ("[1] #ops, 2026-03-02 09:00 UTC\nBirch: what is", True, "only copied"),
        (401, True, "RAG_CHAT_API_KEY"),
    ],
)
def test_a_model_that_declines_is_believed_and_one_that_fails_is_replaced_by_quotes(
    api, chat, reply, answered, warning
):
    chat.reply = lambda _: reply
    answer = ask(api.public, "side gate code?")
    assert (answer["answered"], "4471" in answer["answer"], answer["generated"]) == (answered, answered, False)
    assert [warning in each for each in answer["warnings"]] == [True] * bool(warning)


def test_what_is_not_public_is_quoted_beside_the_answer_unless_the_endpoint_may_have_it(api, chat):
    member, earlier = api.client(user_id="ada"), [{"role": "assistant", "content": "a secret that was quoted"}]
    answer = ask(member, FIELD, history=earlier)
    assert (cited(answer), answer["answer"][:13]) == (["map", "secret-sale"], "It is so [1].")
    assert "secret brewery" in answer["answer"]
    assert "secret" not in json.dumps(ask(api.client(user_id="bo"), FIELD)) + chat.sent
    with chatting(api.home.services, chat_non_public=True) as trusted:
        assert (ask(member, FIELD)["answer"], "secret brewery" in trusted.sent) == ("It is so [1].", True)
    assert api.public.post("/rag/ask", json={"question": "x", "filters": {"visibility": "internal"}}).status_code == 403


def test_history_makes_a_follow_up_whole(api):
    history = [{"role": "user", "content": "is the van at the garage?"}, {"role": "assistant", "content": "Yes."}]
    assert cited(ask(api.public, "who said that?", history=history)) == ["van"]
    assert not ask(api.public, "who composed operas?", history=history)["answered"]
    with chatting(api.home.services) as chat:
        chat.reply = lambda prompt: "It is so [1]." if "Passages" in prompt else f'"{GATE}"'
        answer = ask(api.public, "and the way in?", history=history)
    assert (answer["query"], cited(answer), "garage" in json.dumps(chat.requests[0])) == (GATE, ["ask"], True)


def test_a_stream_gives_text_before_the_model_has_ended(api, chat):
    seen = threading.Event()

    def reply(_):
        yield from ("It is", " 4471 [")
        assert seen.wait(120)
        yield from ("7] [1", "].")

    chat.reply, found = reply, []
    asked = {"json": {"question": "side gate code?", "stream": True}, "headers": api.public.headers, "timeout": 120}
    with served(api.app) as url, httpx.stream("POST", f"{url}/rag/ask", trust_env=False, **asked) as response:
        for each in events(response.iter_lines()):
            found.append(each)
            seen.set()
    *pieces, (last, answer) = found
    assert (last, "".join(each["text"] for _, each in pieces)) == ("answer", answer["answer"])
    assert (answer["answer"], cited(answer)) == ("It is 4471 [1].", ["ask"])


def test_a_stream_that_breaks_off_ends_with_the_quotes(api, chat):
    chat.reply = lambda _: ["It is [1] 44", None]
    response = api.public.post("/rag/ask", json={"question": "side gate code?", "stream": True})
    *_, (last, answer) = events(response.iter_lines())
    assert (last, cited(answer), "broke off" in answer["warnings"][0]) == ("answer", ["code"], True)


@pytest.mark.parametrize(
    ("wrong", "field"),
    [({"question": " "}, "question"), ({"question": "x" * 9000}, "question"), ({"filter": {}}, "filter")],
)
def test_a_wrong_question_is_refused_before_any_stream(api, wrong, field):
    response = api.public.post("/rag/ask", json={"question": "gate", "stream": True} | wrong)
    assert (response.status_code, response.json()["field"]) == (422, field)


def test_an_expert_is_who_answered_and_not_who_asked(api):
    response = api.public.get("/experts", params={"q": "postgres vacuum"})
    experts = response.json()["experts"]
    assert [(each["user_id"], each["name"]) for each in experts] == [("alder", "Alder"), ("oak", "Old Oak")]
    pairs = {(each["before"][0]["source_id"], each["source_id"]) for each in experts[0]["evidence"]}
    assert (pairs, "secret" in response.text) == ({("q1", "a1"), ("q2", "a2")}, False)
    assert "secret-rowan" in api.client(user_id="ada").get("/experts", params={"q": "postgres vacuum"}).text
    assert api.public.get("/experts", params={"q": "operas"}).json()["experts"] == []
    assert api.public.get("/experts", params={"q": " "}).json()["field"] == "q"


def test_the_commands_and_python_give_what_the_api_does(api, monkeypatch):
    def run(*arguments):
        return CliRunner().invoke(app, [*arguments, "--team", TEAM, "--as-user", "ada"], catch_exceptions=False).stdout

    services, member = api.home.services, api.client(user_id="ada")
    monkeypatch.setattr("rag_ingest_dagster.cli.asking.with_index", lambda: nullcontext(services))
    monkeypatch.setattr("rag_ingest_dagster.querying._services", lambda *_: services)
    answer = rag_ingest_dagster.ask(FIELD, TEAM, as_user="ada", kind="message").to_json()
    assert answer == ask(member, FIELD, filters={"kind": "message"})
    assert json.loads(run("ask", FIELD, "--json")) == ask(member, FIELD)
    assert "[1] Alder, #ops, 2026-03-02 09:01 UTC  code" in run("ask", "side gate code?")
    page = member.get("/messages", params={"channel": "secret-board"}).json()
    assert json.loads(run("messages", "--channel", "c9", "--json")) == page
    assert rag_ingest_dagster.read_messages(TEAM, as_user="ada", channel="c9").to_json() == page
    experts = member.get("/experts", params={"q": "postgres vacuum"}).json()
    assert rag_ingest_dagster.find_experts("postgres vacuum", TEAM, as_user="ada").to_json() == experts
    assert run("experts", "postgres vacuum").startswith("1. Alder (alder")
    assert rag_ingest_dagster.list_channels(TEAM) == api.public.get("/channels").json()["channels"]
    with pytest.raises(rag_ingest_dagster.SetupError, match="as_usr is no filter or option"):
        rag_ingest_dagster.read_messages(TEAM, as_usr="ada")
