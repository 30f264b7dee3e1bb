import pytest

from rag_ingest_dagster.domain.errors import TerminalError
from rag_ingest_dagster.domain.links import web_address
from rag_ingest_dagster.domain.names import name_key
from rag_ingest_dagster.text.entities import MAX_NAMES, names_in, subjects_of, untitled
from rag_ingest_dagster.text.extraction.readers.html import read_text
from rag_ingest_dagster.text.links import MAX_LINKS, links_in
from rag_ingest_dagster.text.markdown import parse_markdown


def names(text, finder=None):
    return names_in(parse_markdown(text).blocks, finder)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Olena is out. Ship it on Monday, thanks Ada", {"Olena", "Ada"}),
        ("Olena's fix runs on PostgreSQL and the iPhone at NASA", {"Olena", "PostgreSQL", "iPhone", "NASA"}),
        ("see OPS-142, ops-143, #4512 and v2.3.1 with @taras", {"OPS-142", "ops-143", "#4512", "v2.3.1", "taras"}),
        (
            "I think John F. Kennedy met Lothair II of Lotharingia",
            {"John F Kennedy", "Lothair II", "Lothair II of Lotharingia"},
        ),
        ("Hola, Lucía de la Cruz llegó a Málaga. Trae el informe", {"Lucía de la Cruz", "Málaga"}),
        ("Олена надіслала звіт у «Сонячний сад», заявка РЕМ-204", {"Олена", "Сонячний сад", "РЕМ-204"}),
        ("Project Falcon ships\nBo Lind\nAda Quince", {"Falcon", "Bo Lind", "Ada Quince"}),
        ("Ping Priya Raman today. Email Bo Lind too. Llama Lucía", {"Priya Raman", "Bo Lind", "Lucía"}),
        ("Напишіть Оксані Мельник. Спитайте Тараса. Передайте Ользі", {"Оксані Мельник", "Тараса", "Ользі"}),
        ("Звільняємо Богдана. Подзвони Петрові", {"Богдана", "Петрові"}),
        ("Sterling Archer met Ping Li. Данте Аліг'єрі", {"Sterling Archer", "Ping Li", "Данте Аліг'єрі"}),
        ("THIS IS VERY BAD", set()),
        ("Ask Ada Quince.", {"Ada Quince"}),
        ("Prune the trees. Cold nights follow. Online orders wait. Fridays are busy. Uhh, FYI", set()),
        ("Sirve la sopa. Observa el color. Atiende de noche", set()),
        ("Яблука достигли. Довго чекали. Договір підписано", set()),
        ("Hello Ada, is it done? Hotel Miramonte called. Willow Barn too", {"Ada", "Hotel Miramonte", "Willow Barn"}),
        ("Blood Diamond is a film about Otto IV. Kestrel is the printer", {"Blood Diamond", "Otto IV", "Kestrel"}),
        ("@Tom Weller and @Tom Baker will come, says @Ann Cook.", {"Tom Weller", "Tom Baker", "Ann Cook"}),
        ("@Tom Please look. @Ada Quince Check this, cc @bo Send it", {"Tom", "Ada Quince", "bo"}),
        (
            "@Lucía de la Cruz y @Олена Гнатюк, OPS-12 @Ada OPS-13",
            {"Lucía de la Cruz", "Олена Гнатюк", "Ada", "OPS-12", "OPS-13"},
        ),
        ("we moved from redis to kafka in lisbon", {"redis", "kafka", "lisbon"}),
        ("спитай в олени, чому впав kafka", {"олени", "kafka"}),
        ("it doesnt work, migth be `kubectl` or /etc/nginx or the reunion", set()),
        ("hay que airearlo antes de la cancion", set()),
        ("wir haben gestern keine lieferung bekommen", set()),
        ("Checking utf-8 in `Code` at https://example.org/Path/A-12 #Pears\n\n```\nSome Class\n```", set()),
    ],
)
def test_names(text, expected):
    assert set(names(text)) == expected


FORMS = [
    "Олена|Олени|Олені|Олену|Оленою|Олено|ОЛЕНА",
    "Тарас|Тараса|Тарасові|Тарасом|Тарасе",
    "Ольга Сорока|Ользі Сороці|Ольгою Сорокою",
    "Андрій Коваль|Андрія Коваля|Андрієм Ковалем",
    "Київ|Києва|Києві",
    "Львів|Львова|Львові",
    "Вінниця|Вінниці",
    "Зелена тара|Зеленої тари",
    "Мар'яна|Мар’яни|Марʼяною",
    "Lucía Ibáñez|lucia ibanez|Luci\u0301a Ibáñez",
    "The Hague|Hague|Hague's",
    "OPS-142|ops‑142",
    "OPS-143",
    "Олег|Олега",
]


def test_the_forms_of_a_name_have_one_key_and_other_names_another():
    keys = [{name_key(form) for form in forms.split("|")} for forms in FORMS]
    assert [len(each) for each in keys] == [1] * len(FORMS)
    assert len(set().union(*keys)) == len(FORMS)


@pytest.mark.parametrize(
    ("title", "text", "expected"),
    [
        ("Lloyd (film)", "", ("Lloyd",)),
        ("cold_storage.pdf", "", ("cold storage",)),
        ("Kestrel Deployment Guide", "We run Kestrel.", ("Kestrel Deployment Guide", "Kestrel")),
        ("What we said to Ada Quince about the thing on that day", "", ("Ada Quince",)),
        ("Monday", "", ()),
        (None, "# Marlin\n\nA server.", ("Marlin",)),
        (None, "Ada Mary Quince keeps bees.", ("Ada Mary Quince", "Ada Quince")),
        (None, "45 Fathers is a film.", ("45 Fathers",)),
        (None, "We met Ada.", ()),
    ],
)
def test_subjects(title, text, expected):
    found = names(text)
    assert (subjects_of(title, found) if title else untitled(parse_markdown(text), found)) == expected


def test_of_100_000_names_and_links_the_most_telling_are_kept():
    text = ", ".join(f"OPS-{number}" for number in range(100_000)) + " and Ada, with Ada"
    kept = names(text)
    assert (len(kept), kept[:2]) == (MAX_NAMES, ("Ada", "OPS-0"))
    many = parse_markdown(" ".join(f"https://example.org/{number}" for number in range(100_000)))
    assert len(links_in(many, None, None)) == MAX_LINKS


def test_a_users_finder_replaces_ours_and_what_it_gives_is_checked():
    assert names("Ada saw it", lambda text: ["big  press", "Big Press", "", "!", "x" * 500]) == ("big press",)
    for wrong in ("Ada", None, [1]):
        with pytest.raises(TerminalError, match="list of strings"):
            names("Ada", lambda text, wrong=wrong: wrong)


@pytest.mark.parametrize(
    ("text", "url", "expected"),
    [
        ("[a](../b.md#top) [c](<d e.md>) [f](/g%20h.md 'Title')", None, ["x/b.md", "x/y/d e.md", "g h.md"]),
        ("[a](faq) [[Menu|the menu]]", None, ["x/y/faq", "faq", "x/y/Menu", "Menu"]),
        ("[a](b.html)", "https://example.org/w/z", ["https://example.org/w/b.html", "x/y/b.html"]),
        ("(see http://me:secret@WWW.Example.org/a/?utm_source=x&b=1#c).", None, ["https://example.org/a?b=1"]),
        (
            "<https://example.org/a|label> www.example.org/A_(b), ok",
            None,
            ["https://example.org/a", "https://example.org/A_(b)"],
        ),
        ("<a class=x HREF='k.md?a&amp;b'>k</a>\n\n[ref]: r.md\n[^1]: Note", None, ["x/y/k.md", "x/y/r.md"]),
        (
            "![i](i.png) `[a](b)` [m](mailto:a@b.c) [t](#top) [me](z.md) [bad](http://[)\n\n```\nhttp://c.d\n```",
            None,
            [],
        ),
    ],
)
def test_links(text, url, expected):
    assert list(links_in(parse_markdown(text), "x/y/z.md", url)) == expected


def test_a_web_page_keeps_its_links_but_not_those_of_its_menu():
    page = read_text('<nav><a href="menu.html">Menu</a></nav><p>See <a href="https://example.org/b/">this</a>.</p>')
    assert links_in(page, "a.html", None) == (web_address("http://example.org/b"),)
