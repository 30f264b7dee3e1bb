"""A word finds its text however either is written, by keywords alone and with meaning beside them."""

import subprocess
import sys

import pytest

from rag_ingest_dagster.text.keywords import keywords_of, keywords_of_query, spaced
from tests.searching.conftest import Team
from tests.support.events import channel, doc, message
from tests.support.milvus import make_chunk

# By id: a text, and for each query that must find it first, what is highlighted.
TEXTS = {
    "plus": ("The scale's firmware, which nobody dares to touch, is in C++.", {"C++": "C++", '"in C++"': "C++"}),
    "sharp": ("Payroll runs on a tool in C# from long ago.", {"c#": "C#", "what is in C#": "C#"}),
    "plain": ("The driver for the old label printer of the packing hall is all in C.", {"C": "C", '"in C"': "C"}),
    "dot": ("Billing went over to .NET at the end of a long winter.", {".NET": ".NET", '".net"': ".NET"}),
    "mesh": ("Mend the net.", {}),
    "phone": ("Ring the depot on +44 161 496 0732.", {"1614960732": "44 161 496 0732"}),
    "twin": ("0732 496 161", {}),
    "joined": ("The mill answers on 01134960555.", {"0113 496 0555": "01134960555", "0113-496-0555": "01134960555"}),
    "price": ("The press cost 37,250.50 in all.", {"37250": "37,250", "37 250": "37,250"}),
    "party": ("We passed the inspection 🎉", {"🎉": "🎉"}),
    "thumb": ("The gate is mended 👍🏽", {"👍": "👍"}),
    "han": ("昨天有人把伞忘在会议室了", {"伞": "伞"}),
    "bridge": ("Біля мосту закінчилися груші.", {"міст": "мосту", "груша": "груші"}),
    "date": ("Немає точної дати.", {"дата": "дати"}),
    "city": ("Вантаж їде з Києва.", {"київ": "Києва"}),
    "loan": ("Чекаємо деплою.", {"деплой": "деплою"}),
    "mice": ("Mice got into the loft.", {"mouse": "Mice"}),
    "pages": ("Faltan dos páginas y las luces.", {"pagina": "páginas", "luz": "luces"}),
    "umlaut": ("Frau Schröder kommt morgen.", {"Schroeder": "Schröder", "schroder": "Schröder"}),
    "spelt": ("Post aus Muenchen.", {"München": "Muenchen"}),
    "compound": ("Der Wartungsvertrag gilt weiter.", {"Vertrag": "Wartungsvertrag"}),
    "short": ("Der Dienstplan hängt aus.", {"Plan": "Dienstplan"}),
    "slip": (
        "The compressor is serviced in spring.",
        dict.fromkeys(["comrpessor", "comprssor", "kompressor", "commpressor"], "compressor"),
    ),
    "slip-uk": ("Договори підписано.", {"догвоір": "Договори"}),
    "hyphen": ("Use the co-op's e-mail.", {"email": "e-mail"}),
    "apart": ("Blue Heron sails at dawn.", {"blueheron": "Blue Heron"}),
    "together": ("Ask GreenLeaf for a quote.", {"green leaf": "GreenLeaf"}),
    "empty": ("Thanks all.", {}),
}


@pytest.fixture(scope="module")
def written(shared_home):
    return Team(shared_home).ingest(*(doc(name, text) for name, (text, _) in TEXTS.items()))


@pytest.mark.parametrize("mode", ["keyword", "hybrid"])
@pytest.mark.parametrize("name", [name for name, (_, queries) in TEXTS.items() if queries])
def test_a_word_finds_its_text_first_and_is_highlighted(written, name, mode):
    for query, shown in TEXTS[name][1].items():
        best = written.ask(query, mode=mode)[0]
        marked = " ".join(best.snippet[start:end] for start, end in best.highlights)
        assert (best.source_id, marked.removeprefix("in ")) == (name, shown), query


def test_a_quoted_phrase_keeps_its_signs(written):
    assert [written.ids(f'"in {name}"') for name in ("C", "C++", "C#")] == [["plain"], ["plus"], ["sharp"]]


def test_words_that_only_begin_alike_and_real_words_one_slip_apart_do_not_match(written):
    assert [written.ids(word, mode="keyword") for word in ("company", "string", "xqzzyv")] == [[], [], []]


def test_words_of_one_root_help_a_hybrid_search_alone(team):
    team.ingest(doc("kin", "the deployment of the new tills is over"), doc("other", "lunch"))
    assert team.ids("deploy", mode="keyword") == []
    behind = {
        each.source_id: each.features["keywords_behind_best_passage"].value for each in team.ask("deploy", explain=True)
    }
    assert behind == {"kin": 0, "other": -1}


def test_a_word_that_is_there_is_not_corrected(team):
    team.ingest(doc("name", "ask Marten about it"), doc("near", "ask Martin about it"), doc("odd", "Marteen left"))
    assert team.ids("marteen", mode="keyword") == ["odd"]


def test_what_the_caller_cannot_read_changes_no_correction(new_team):
    def answers(team):
        pages = (team.ask(query, as_user="bo", mode="keyword") for query in ("zentrix", "quorvexx", "vertrag"))
        return [([(each.source_id, each.highlights) for each in page], page.warnings) for page in pages]

    readable = [channel("created", "open"), message("seen", "the zentrax order", channel_id="open")]
    hidden = [
        channel("created", "board", private=True),
        *(message(f"h{n}", "zentrix zentrox quorvex Kaufvertrag", channel_id="board", at=n) for n in range(30)),
    ]
    expected = [([("seen", ((4, 11),))], []), ([], []), ([], [])]
    assert answers(new_team().ingest(*readable)) == answers(new_team().ingest(*readable, *hidden)) == expected


def test_the_words_as_written_come_first_in_a_row_and_are_in_every_query():
    text = "Müller's C++ builds, м’ясо, 12,480"
    assert keywords_of(make_chunk("d", text)).startswith(spaced(text))
    assert {"müller", "c", "builds", "12", "480"} <= set(keywords_of_query(text).split())


def test_a_dictionary_is_read_only_when_its_script_occurs():
    program = """
import sys
from rag_ingest_dagster.text import dictionary, words
print("simplemma" in sys.modules, end=" ")
for text in ("苹果 42", "груші", "pears"):
    list(words.words(text))
    print(dictionary._dictionary.cache_info().currsize, end=" ")
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["False", "0", "1", "3"]
