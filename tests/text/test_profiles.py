import json
import re
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from rag_ingest_dagster.domain.text import Block, Extraction
from rag_ingest_dagster.text.markdown import parse_markdown
from rag_ingest_dagster.text.profiles.book_club import book_club_profile
from rag_ingest_dagster.text.profiles.names import name_profile
from rag_ingest_dagster.text.profiles.profile import ProfileError


def names(text):
    profile = name_profile(parse_markdown(text))
    assert profile.artifact == "generated:name_profile"
    return {name: int(count) for name, count in re.findall(r"- (.+) \((\d+)\)", profile.blocks[-1].text)}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "# The Long Night\n\nSuddenly Mara Quill woke. Rain fell, and the rain hid Mr. Reed. Then Mara Quill's "
            'Saltby cousin said, "Wait, I\'m coming." The dog barked at O’Neill. Rain again. Rain.',
            {"Mara Quill": 2, "Reed": 1, "Saltby": 1, "O'Neill": 1},
        ),
        ("Tomas ran. He fell. Tomas rose. He won. Tomas slept. He woke. Birds sang.", {"Tomas": 3}),
        (
            "Ayer llegó Juana de la Cruz. ¿Dónde está Íñigo? Vimos a Juana de la Cruz y a Íñigo de noche.",
            {"Juana de la Cruz": 2, "Íñigo": 2},
        ),
        (
            "Марічка чекала. Він писав Марічці, мріяв про Марічку і співав з Марічкою. Там жив Мар’ян, брат Марʼяна.",
            {"Марічка": 4, "Мар'ян": 2},
        ),
        (
            "Це Петро Гай. Ми ждали Петра Гая і дали Петрові Гаю хліб. Тут Київ, а з Києва далеко, бо ми в Києві.",
            {"Петро Гай": 3, "Київ": 3},
        ),
        (
            "Це Олександр і Олександра. Він говорив з Олександрою, вона з Олександром. Це Олена. Іди, Олено, з Оленою.",
            {"Олександр": 2, "Олександра": 2, "Олена": 3},
        ),
        ("We wrote to the Court of Justice of our woes.", {"Court of Justice": 1}),
        ("Χθες η Ελένη είδε τον Νίκο.", {"Ελένη": 1, "Νίκο": 1}),
        ("李明说：好。他们说：不。李明问：谁？他们说：我。大家看着李明。", {"李明": 3}),
        ("قال سمير نعم. ثم قال سمير لا.", {"سمير": 2}),
    ],
)
def test_names(text, expected):
    assert names(text) == expected


def test_only_the_most_frequent_names_are_listed_in_order():
    crowd = [f"N{first}{second}" for first in "aeiou" for second in "bcdfghjklm"]
    found = names("we met " + " and ".join([*crowd, "Zoe", "Zoe"]))
    assert (len(found), next(iter(found))) == (30, "Zoe")


@pytest.mark.parametrize(
    "text", ["", "The end. It was. NOTHING here.", "a <Note> on `Vec`", "```\nnew Orchard(Apple)\n```"]
)
def test_no_names_no_profile(text):
    assert name_profile(parse_markdown(text)) is None


BOOK = Extraction(tuple(Block(f"Scene {page} is secret. " * 40, page=page) for page in range(1, 201)), "The Lamp")
NOTES = {
    "title": "A guess",
    "protagonists": ["Mara"],
    "characters": [{"name": "Tomas", "role": "sailor"}, "Reed"],
    "setting": "An island",
    "plot": "A storm",
    "arcs": {"Mara": "forgives"},
    "themes": ["Grief"],
    "motifs": ["Light"],
    "discussion_questions": ["Why?", "Who?"],
}


def completion(content):
    return 200, json.dumps({"choices": [{"message": {"content": content}}]})


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, self.headers["Authorization"], body))
        status, answer = self.server.answer(body)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(answer.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def endpoint():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        server.answer = lambda _: completion(json.dumps(NOTES))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def profile_of(endpoint, make_settings):
    def make(book=BOOK, route="/v1", **overrides):
        url = f"http://127.0.0.1:{endpoint.server_port}{route}"
        values = {"profile_url": url, "profile_model": "small", "profile_api_key": "secret-key", **overrides}
        profile = book_club_profile(book, None, make_settings(**values))
        assert profile.artifact == "generated:book_club_profile"
        texts = [block.text for block in profile.blocks]
        return {"title": texts[0], **dict(zip(texts[1::2], texts[2::2], strict=True))}

    return make


def test_the_profile_has_every_part(profile_of):
    profile = profile_of()
    assert profile.pop("Passages that this profile rests on").startswith("- Page 1: “Scene 1 is secret.")
    assert profile == {
        "title": "Book club profile: The Lamp",
        "Protagonists": "Mara",
        "Characters": "- Tomas — sailor\n- Reed",
        "Setting": "An island",
        "Plot": "A storm",
        "Arcs": "Mara: forgives",
        "Themes": "Grief",
        "Motifs": "Light",
        "Discussion questions": "- Why?\n- Who?",
    }


@pytest.mark.parametrize("route", ["/v1", "/v1/", "/v1/chat/completions"])
def test_the_request(profile_of, endpoint, route):
    profile_of(route=route)
    [(path, authorization, body)] = endpoint.requests
    assert (path, authorization, body["model"]) == ("/v1/chat/completions", "Bearer secret-key", "small")


@pytest.mark.parametrize("budget", [600, 12_000])
def test_passages_span_the_book_within_the_budget_and_are_recorded(profile_of, endpoint, budget):
    record = profile_of(profile_sample_chars=budget)["Passages that this profile rests on"]
    prompt = endpoint.requests[0][2]["messages"][0]["content"]
    sent = re.findall(r"\[Passage \d+\]\n(.*?)\n\n", prompt, re.DOTALL)
    pages = [int(re.search(r"\d+", passage)[0]) for passage in sent]
    assert budget * 0.7 < sum(map(len, sent)) <= budget
    assert pages[0] == 1
    assert pages[-1] >= 199
    assert any(80 < page < 120 for page in pages)
    assert [int(page) for page in re.findall(r"Page (\d+)", record)] == pages


@pytest.mark.parametrize(
    "answer",
    [
        'Sure {reader}! ```json\n{"plot": "Mara\'s storm", "themes": ["Grief", "Hope"]}\n``` Enjoy.',
        "{'Plot Summary': 'Mara's storm', 'Themes': ['Grief', 'Hope',],}",
        '{plot: "Mara\'s storm" // short\n themes: [Grief, Hope], motifs: null}',
        '{"plot": "Mara\\u0027s\nstorm\\ud83d", "themes": ["Grief", "Grief", "Hope',
        '<think>{"plot": "no"}</think>{"profile": {"plot": "Mara\'s storm", "themes": ["Grief", "Hope"]}}',
        '{"plot": "Mara\'s storm"}\n{"themes": ["Grief" "Hope"]}',
        "Title: Lamp\nPlot: Mara's storm\n**Themes:**\n- Grief\nThemes: Hope\nThemes: Hope\nThe",
        [{"type": "text", "text": '{"plot": "Mara\'s storm", "themes": ["Grief", "Hope"]}'}],
    ],
)
def test_loose_json_is_read(profile_of, endpoint, answer):
    endpoint.answer = lambda _: completion(answer)
    assert list(profile_of().items())[1:-1] == [("Plot", "Mara's storm"), ("Themes", "- Grief\n- Hope")]


def test_a_server_that_refuses_json_mode_is_asked_plainly(profile_of, endpoint):
    endpoint.answer = lambda body: (400, "") if "response_format" in body else completion(json.dumps(NOTES))
    assert profile_of()["Plot"] == "A storm"


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((401, "bad secret-key"), "HTTP 401; check RAG_PROFILE_API_KEY"),
        ((400, "Scene 1 is secret"), "RAG_PROFILE_SAMPLE_CHARS"),
        ((503, "secret"), "HTTP 503"),
        ((200, "<html>secret"), "not a chat completion"),
        ((200, '{"choices": []}'), "not a chat completion"),
        ((200, "x" * (2**20 + 1)), "over 1 MiB"),
        (completion(None), "not a chat completion"),
        (completion("A secret story."), "no profile"),
        (completion('{"title": "secret", "plot": "", "themes": []}'), "no profile"),
        (completion("{" * 5000), "no profile"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_answer_gives_its_cause_and_no_secret(profile_of, endpoint, answer, cause):
    endpoint.answer = lambda _: answer
    with pytest.raises(ProfileError, match=cause) as raised:
        profile_of()
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(("listening", "cause"), [(True, "RAG_PROFILE_TIMEOUT_SECONDS"), (False, "ConnectError")])
def test_a_silent_or_absent_server(profile_of, listening, cause):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listening:
            port.listen()
        with pytest.raises(ProfileError, match=cause) as raised:
            profile_of(profile_url=f"http://u:secret@127.0.0.1:{port.getsockname()[1]}", profile_timeout_seconds=0.2)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"profile_url": None}, "set RAG_PROFILE_URL"),
        ({"profile_url": "/v1"}, "malformed"),
        ({"profile_api_key": "ключ"}, "malformed"),
        ({"book": Extraction(())}, "no text"),
    ],
)
def test_nothing_is_sent_without_settings_or_text(profile_of, endpoint, overrides, cause):
    with pytest.raises(ProfileError, match=cause):
        profile_of(**overrides)
    assert endpoint.requests == []
