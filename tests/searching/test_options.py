"""Exact things, time, filters, pages and the reranker, through a whole installation."""

import math
import re
from unittest.mock import patch

import pytest

from rag_ingest_dagster.domain.errors import SetupError, TransientError
from rag_ingest_dagster.searching import guarded
from rag_ingest_dagster.searching.requests import read_filters
from tests.support.events import TEAM, doc, message, paragraphs, uploaded
from tests.support.recipes import OwnStore

DAY = 86_400
LONG = " ".join(f"filler{number}" for number in range(80))
TWINS = {
    "INV-2024-001": ["INV-2024-010", "INV-2024-0011", "INV-2001-024", "INV-2024-001-B", "001 2024 INV"],
    "v2.3.1": ["2.1.3", "v2.3.10", "1.2.3.1", "23.1"],
    "ada@example.org": ["example@ada.org", "ada@example.org.uk", "ada.b@example.org"],
    "/etc/shop/app.conf": ["/etc/app/shop.conf", "/etc/shop/app.conf.bak"],
    "ТТН-0475": ["ТТН-0457", "0475-ТТН"],
}


def test_a_code_finds_its_own_document_before_its_twins(team):
    own = [doc(code, f"{LONG} ({code}).") for code in TWINS]
    team.ingest(*own, *(doc(twin, f"see {twin}") for twins in TWINS.values() for twin in twins))
    for code in TWINS:
        for query, options in ((code, {}), (f"see {code.lower()}?", {"rerank": True}), (code, {"mode": "keyword"})):
            assert team.ids(query, **options)[0] == code, (query, options)


def test_a_code_a_title_and_a_phrase_are_found_behind_more_twins_than_a_search_fetches(team):
    twins = [doc(f"twin{number}", f"storage cold plan 001 2024 INV {number}") for number in range(130)]
    team.ingest(*twins, doc("code", f"{LONG} INV-2024-001"), doc("phrase", f"{LONG} Cold,\nStorage"))
    team.ingest(doc("titled", LONG, title="Plan: Storage"))
    assert [team.ids(query)[0] for query in ("INV-2024-001", "plan storage")] == ["code", "titled"]
    assert team.ids('the "cold storage" plan') == ["phrase"]


def test_short_words_match_their_other_forms_and_question_words_match_nothing(team):
    team.ingest(doc("dog", "my dog"), doc("run", "runs"), doc("asks", "what is it"))
    assert sorted(team.ids("what dogs were running", mode="keyword")) == ["dog", "run"]
    assert team.ids("what is it", mode="keyword") == ["asks"]


def test_a_file_is_found_by_its_name_under_any_title(team):
    team.home.put(f"{team.id}/2026/harvest_plan.md", f"# Autumn\n\n{LONG}")
    team.ingest(uploaded("f1", f"{team.id}/2026/harvest_plan.md"), doc("d", "harvest plan md, autumn harvest plan"))
    assert [team.ids(query)[0] for query in ("harvest_plan.md", "Harvest plan", "autumn")] == ["f1"] * 3


def test_quoted_words_are_a_phrase_where_the_caller_can_read_one(team):
    texts = {"in": "our COLD-storage plan", "out": "storage cold", "part": "scold storages", "uk": "свіжа мʼята"}
    texts |= {"han": "我们的红苹果很甜", "sign": 'a_b 50% \\ "x"'}
    team.ingest(*map(doc, texts, texts.values()), doc("hidden", "plan cold", visibility="team"))
    for query, only in [
        ('"cold storage"', "in"),
        ('“our cold” and "plan"', "in"),
        ("«свіжа м’ята»", "uk"),
        ('"红苹果"', "han"),
        ('"a_b 50% \\"', "sign"),
    ]:
        assert (team.ids(query), team.ask(query).warnings) == ([only], [])
    loose = team.ask('"plan cold"', mode="keyword")
    assert ({match.source_id for match in loose}, "plain words" in loose.warnings[0]) == ({"in", "out"}, True)
    assert team.ask('cold "" "?!" "storage').warnings == []


def test_the_later_of_two_like_statements_is_first_and_recency_goes_further(team):
    team.ingest(
        message("old", "the open day is in April", channel_id="a"),
        message("new", "now the open day is in May", at=DAY, channel_id="b"),
        message("asking", "the open day is when?", at=2 * DAY, channel_id="c"),
        message("aside", "open the gate", at=60 * DAY, channel_id="d"),
    )
    for options in ({}, {"rerank": True}):
        assert [name for name in team.ids("open day", **options) if name in ("new", "old")] == ["new", "old"]
        assert team.ids("open day", **options)[-1] == "aside"
    ages = {
        each.source_id: each.features["age_in_days"] for each in team.ask("open day", recency_days=60, explain=True)
    }
    assert (ages["aside"], ages["old"]) == ((0, 0), (60, pytest.approx(2 * math.log(0.25 + 0.75 / 2))))
    assert team.ids("open", recency_days=1)[0] == "aside"


FILTERED = [
    message("root", "pear", user_id="ada", channel_id="a", tags=["x", "y"], metadata={"row": 4, "by": ["a", "b"]}),
    message("reply", "pear", user_id="bo", channel_id="b", thread_id="root", tags=["x"], metadata={"row": "4"}),
    message("notice", "pear", metadata={"row": True, "100%_": '"'}) | {"actor": {"id": "s", "kind": "system"}},
    doc("page", "pear", project_id="p"),
]
FILTERS = [
    ({"user_id": "ada"}, {"root"}),
    ({"channel_id": ["a", "b"]}, {"root", "reply"}),
    ({"channel_id": []}, set()),
    ({"source_id": ["page", "root"], "kind": "doc"}, {"page"}),
    ({"all_tags": ["x", "y"]}, {"root"}),
    ({"thread_id": "root"}, {"root", "reply"}),
    ({"metadata": {"row": 4.0}}, {"root"}),
    ({"metadata": {"row": ["4", True]}}, {"reply", "notice"}),
    ({"metadata": {"row": [4, "4"], "by": "b"}}, {"root"}),
    ({"metadata": {"100%_": '"'}}, {"notice"}),
    ({"metadata": {"row": 1}}, set()),
    ({"exclude_system": True}, {"root", "reply", "page"}),
]


def test_the_store_and_the_rule_agree_on_each_filter(team):
    chunks = team.ingest(*FILTERED).home.chunks(team.id)
    for filters, expected in FILTERS:
        admitted = {chunk.source_id for chunk in chunks if read_filters(team.id, filters).admits(chunk)}
        assert set(team.ids("pear", **filters)) == admitted == expected, filters


def test_a_store_of_ones_own_is_given_every_filter(make_home):
    home = make_home({"store": OwnStore()})
    home.ingest(*FILTERED)
    for filters, expected in FILTERS:
        assert {
            each.source_id for each in guarded.search(home.services, "pear", read_filters(TEAM, filters))
        } == expected


def test_a_store_that_lacks_a_method_is_refused_by_its_name(make_home):
    store = OwnStore()
    store.trim = store.present = None
    with pytest.raises(SetupError, match="your own store lacks present, trim"):
        make_home({"store": store}).ingest(*FILTERED)


def test_pages_join_up_whatever_their_size(team):
    notes = [message(f"m{n}", "pear " * (n % 7 + 1) + f"w{n} " * (n % 11), at=n * 5000) for n in range(150)]
    team.ingest(*notes, doc("book", paragraphs(5, "pear ")))
    for options in ({}, {"mode": "dense"}, {"mode": "keyword", "recency_days": 2}, {"rerank": True}):
        whole = team.ask("pear", top_k=200, **options)
        assert (len({match.source_ref for match in whole}), whole.more) == (153, False)
        assert [match.score for match in whole] == sorted((match.score for match in whole), reverse=True)
        for offset, top_k in ((0, 1), (0, 30), (25, 10), (95, 57), (150, 3), (500, 5)):
            page = team.ask("pear", top_k=top_k, offset=offset, **options)
            assert (page, page.more) == (whole[offset : offset + top_k], offset + top_k < 153)


def test_a_reply_is_judged_with_its_question_and_weak_matches_are_left_out(team):
    team.ingest(
        message("q", "gate code?", author_name="Ada"),
        message("a", "4471", at=DAY, author_name="Bo", reply_to="q"),
        doc("d", "paint the gate", title="Chores"),
    )
    assert {match.relevance for match in team.ask("gate code")} == {None}
    found = {match.source_id: match.relevance for match in team.ask("gate code", rerank=True)}
    assert "Ada: gate code?\nBo: 4471" in team.reranker.read
    assert found["a"] == pytest.approx(found["q"]) and found["d"] < found["q"]
    strict = team.ask("gate code", min_relevance=(found["d"] + found["q"]) / 2, top_k=2)
    assert ({match.source_id for match in strict}, strict.more) == ({"q", "a"}, False)
    assert team.ask("flute", min_relevance=0.1) == []


def test_the_local_model_is_doubted_where_a_text_cannot_well_be_the_answer(team):
    team.ingest(doc("near", "gates B-12"), doc("far", "гарно"), doc("twin", "gates B-21"), message("q", "gate B-12?"))
    with patch.object(team.reranker, "relevance", lambda _, texts: [0.5] * len(texts)):
        found = {match.source_id: match.relevance for match in team.ask("is gate B-12 open", rerank=True)}
    assert found["near"] > 0.1 > found["twin"] and found["near"] > 2 * found["far"]


@pytest.mark.parametrize(
    ("query", "text", "passes"),
    [
        ("is INV-2024-003 paid?", "INV-2024-001 is paid", False),
        ("is INV-2024-001 paid?", "INV-2024-0011 is paid", False),
        ("is INV-2024-003 paid in v2.3.1?", "INV-2024-001 is paid in v2.3.1", False),
        ("is A320 paid?", "A380 is paid", False),
        ("is INV-2024-003 paid?", "INV-2024-001 and inv-2024-003 are paid", True),
        ("is it paid at 9:30?", "it is paid at 11:00", True),
    ],
)
def test_a_codes_twin_is_left_out_however_sure_the_model_is(team, query, text, passes):
    team.ingest(doc("d", text))
    with patch.object(team.reranker, "relevance", lambda _, texts: [0.9999] * len(texts)):
        assert bool(team.ids(query, min_relevance=0.05)) == passes


def test_only_what_belongs_to_a_question_shares_its_relevance(team):
    def relevance(_, texts):
        return [0.99 if "key?" in text else 0.0001 for text in texts]

    team.ingest(
        message("other", "are the reports in?", channel_id="a", user_id="cy"),
        message("asks", "who has the closet key?", at=1, channel_id="a", user_id="ada"),
        message("aside", "due on Friday", at=2, channel_id="a", user_id="di", reply_to="other"),
        message("answer", "it's fine, top drawer", at=3, channel_id="a", user_id="bo"),
        message("q", "who has the barn key?", channel_id="b", user_id="ada"),
        message("late", "new shelves came", at=9 * DAY, channel_id="b", user_id="bo"),
    )
    with patch.object(team.reranker, "relevance", relevance):
        assert set(team.ids("who has the key", min_relevance=0.1)) == {"asks", "answer", "q"}


def test_age_lets_nothing_that_does_not_match_pass_what_does(team):
    team.ingest(
        message("old", "standup is at nine", channel_id="a"),
        message("new", "standup moves to eleven from now on, INV-2024-001", at=6 * DAY, channel_id="b"),
        message("twin", "INV-2024-002", at=14 * DAY, channel_id="c"),
        *(doc(f"d{n}", f"pears in row {n}", at=14 * DAY) for n in range(5)),
    )
    for options in ({}, {"mode": "dense"}, {"rerank": True}):
        assert set(team.ids("standup", recency_days=1, **options)[:2]) == {"new", "old"}, options
    assert team.ids("INV-2024-001", recency_days=1)[0] == "new"


def test_an_endpoint_gets_no_text_that_is_not_public(team):
    team.ingest(message("q", "secret gate?", visibility="team"), message("a", "gate", at=1, reply_to="q"))
    team.reranker.takes_non_public = False
    found = team.ask("gate", rerank=True, visibility=["public", "team"])
    assert ({match.source_id: match.relevance for match in found}, team.reranker.read) == (
        {"q": None, "a": pytest.approx(1, abs=0.05)},
        ["gate"],
    )
    assert "RAG_RERANK_NON_PUBLIC" in found.warnings[0]
    assert team.ids("gate", min_relevance=0.1, visibility=["public", "team"]) == ["a"]


def test_without_the_reranker_an_order_is_given_and_a_threshold_is_not(team):
    team.ingest(doc("d", "pear"))
    with patch.object(team.reranker, "relevance", side_effect=TransientError("it is away")):
        found = team.ask("pear", rerank=True)
        assert ([match.relevance for match in found], "it is away" in found.warnings[0]) == ([None], True)
        with pytest.raises(TransientError):
            team.ask("pear", min_relevance=0.5)


@pytest.mark.parametrize("error", [TransientError("it is away"), SetupError("it cannot be loaded")])
@pytest.mark.parametrize("part", ["load", "call"])
def test_without_the_embedder_keywords_still_answer(team, error, part):
    team.ingest(doc("d", "pear", tags=["x"]), doc("e", "plum", tags=["x"]))
    owner, name = (team.home.services, "embedder_named") if part == "load" else (team.home.embedder, "embed_queries")
    with patch.object(owner, name, side_effect=error):
        keyword, hybrid = (team.ask("pear", mode=mode) for mode in ("keyword", "hybrid"))
        assert ([match.source_id for match in keyword + hybrid], keyword.warnings) == (["d", "d"], [])
        assert re.match(f"Only keywords .*{error}", hybrid.warnings[0])
        assert team.ids("pear", mode="keyword", expand=True) == ["d"]
        with pytest.raises(type(error)):
            team.ask("pear", mode="dense")


@pytest.mark.parametrize(
    "given",
    [
        {"offset": -1},
        {"offset": 1001},
        {"context": True},
        {"min_relevance": float("nan")},
        {"recency_days": 0},
        {"kind": "file"},
        {"metadata": {"a": {"b": 1}}},
        {"metadata": {"a": list(range(300))}},
        {"since": "soon"},
        {"chanel_id": "c"},
    ],
    ids=lambda given: next(iter(given)),
)
def test_a_bad_option_or_filter_is_named(team, given):
    with pytest.raises(SetupError, match=f"^{next(iter(given))} "):
        team.ask("pear", **given)
