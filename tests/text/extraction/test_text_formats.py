import base64
import json
import random
from email.message import EmailMessage

import pytest

from rag_ingest_dagster.domain.errors import TerminalError
from rag_ingest_dagster.domain.text import Block
from tests.support.files import docx_bytes, encrypted_pdf

UKRAINIAN = ["Привіт, світе!", "Її ґанок є найкращим у селі", "Груші зберігають у прохолодному погребі до березня."]
SPANISH = ["El niño comió paella.", "¿Cuánto cuesta? 4,25 €", "La cosecha de mañana será pequeña, según el señor."]
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


@pytest.mark.parametrize(
    ("encoding", "samples"),
    [("cp1251", UKRAINIAN), ("koi8-u", UKRAINIAN), ("cp1252", SPANISH), *((e, UKRAINIAN + SPANISH) for e in UNICODE)],
)
def test_encodings(texts, encoding, samples):
    for sample in samples:
        assert [text.strip() for text in texts("a.txt", f"{sample}\r\n".encode(encoding))] == [sample]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("text", ["Pear™ crates are in stock", "€", "Done ✓ → next…", "x ~{ab~} ½", "GIF89a is old ™"])
def test_valid_utf8_is_never_misread(texts, text, encoding):
    assert texts("a.txt", text.encode(encoding)) == [text]


def test_the_whole_file_decides_its_encoding(texts):
    assert texts("a.txt", ("Pears keep. " * 20_000 + "\n\nPear™").encode())[-1] == "Pear™"


def test_other_scripts_are_read_and_terminal_colours_go(texts):
    japanese = "梨は三月まで涼しい地下室で保存されます。" * 9
    assert texts("a.txt", japanese.encode("cp932")) == [japanese]
    assert texts("a.log", "\x1b[32mPicked\x1b[0m pears") == ["Picked pears"]


def test_a_large_text_gives_the_same_in_a_child(texts):
    assert [text.strip() for text in texts("a.md", "Pears\n\n" + "Груші. " * 30_000)] == [
        "Pears",
        ("Груші. " * 30_000).strip(),
    ]


@pytest.mark.parametrize(
    "content",
    [
        'Fruit,Kg,Note\nPear,"1,5","ripe, sweet"\nPlum,2,',
        "Fruit;Kg;Note\r\nPear;1,5;ripe, sweet\r\nPlum;2;\r\n",
        "sep=;\nFruit;Kg;Note\nPear;1,5;ripe, sweet\nPlum;2",
        "Fruit\tKg\tNote\rPear\t1,5\tripe, sweet\rPlum\t2\t".encode("utf-16"),
        '\n,,,\n,Fruit, Kg, Note,\n\n,Pear, "1,5", "ripe,\nsweet",\n,,,\n,Plum,2,,\n',
    ],
)
def test_csv_however_it_was_saved(extract, content):
    assert extract("a.csv", content).blocks == (
        Block("Fruit | Kg | Note\nPear | 1,5 | ripe, sweet\nPlum | 2 |", "table"),
    )


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("Stock, autumn\n\nFruit;Kg\nPear;1\nPlum;2", ["Stock, autumn", "Fruit | Kg\nPear | 1\nPlum | 2"]),
        ("Item,,Sums\nFruit,Farm,Kg\nPear,Hill,1", ["Item Sums", "Fruit | Farm | Kg\nPear | Hill | 1"]),
        (",Kg\nPear,1", ["| Kg\nPear | 1"]),
        ("Note\nripe, sweet\nhard\nsour", ["Note\nripe, sweet\nhard\nsour"]),
        ("Fruit,Kg\nPear,1\n\nTools\nName,Count\nSaw,2", ["Fruit | Kg\nPear | 1", "Tools", "Name | Count\nSaw | 2"]),
    ],
    ids=["title", "two headers", "empty corner", "one column", "two tables"],
)
def test_csv_headers(texts, content, expected):
    assert texts("a.csv", content) == expected


def test_html_keeps_content_and_drops_furniture(extract):
    page = """<title>Orchard</title><style>p {}</style><nav>Home</nav><ul class="navbar"><li><a href="/">Shop</a></ul>
    <form><main><h2>Sto<b>rage</b></h2><script>run()</script><p hidden>Draft</p><pre>a\n  b</pre>
    <details><summary>Why cool?</summary>It slows ripening.</details><figure><figcaption>A crate</figcaption></figure>
    <table><caption>Stock</caption><tr><th>Fruit<th>Kg<tr><td rowspan=2>P<i>ear</i><td>1<br>or so<tr><td>2</table>
    </main></form><footer>Imprint</footer>"""
    extraction = extract("a.html", page)
    assert extraction.title == "Orchard"
    assert extraction.blocks == (
        Block("Storage", "heading", 2),
        Block("a\n  b", "code"),
        *map(Block, ["Why cool?", "It slows ripening.", "A crate", "Stock"]),
        Block("Fruit | Kg\nPear | 1 or so\nPear | 2", "table"),
    )


def test_html_laid_out_with_tables_or_left_unclosed(texts):
    assert texts("a.html", "<table><tr><td><h1>News</h1><p>One.</p><tr><td>Two.</table>") == ["News", "One.", "Two."]
    assert " ".join(texts("a.html", "<div>word" * 400)).split() == ["word"] * 400
    assert texts("a.html", "<body><p>One.</p></body></html><p>Two.</p>") == ["One.", "Two."]


@pytest.mark.parametrize(
    ("declared", "actual", "text"),
    [
        ("iso-8859-2", "iso-8859-2", "Zażółć gęślą jaźń"),
        ("iso-8859-1", "cp1252", SPANISH[1]),
        ("windows-1251", "utf-8", UKRAINIAN[2]),
        ("iso-8859-1", "utf-8", SPANISH[2]),
        ("utf-8", "cp1251", UKRAINIAN[2]),
    ],
)
def test_html_with_a_true_or_stale_charset(texts, declared, actual, text):
    assert texts("a.html", f'<meta charset="{declared}"><p>{text}</p>'.encode(actual)) == [text]


def test_xml_records_prose_and_entities(texts, tmp_path):
    (tmp_path / "private").write_text("private words")
    address = (tmp_path / "private").as_uri()
    content = f"""<!DOCTYPE farm [<!ENTITY who "the co-op"><!ENTITY outside SYSTEM "{address}">]>
    <farm><tree id="7"><kind>Pear</kind><owner>&who;&outside;</owner></tree><p>Keep <b>co</b>ol.</p></farm>"""
    assert texts("a.xml", content) == ["id: 7\nkind: Pear\nowner: the co-op", "Keep cool."]


def test_json_and_json_lines(texts):
    content = r'{"farm": {"name": "\u0421\u0430\u0434"}, "trees": [{"kg": 4.50, "tags": ["a", "b"], "note": null}]}'
    assert texts("a.json", content) == ["farm.name: Сад", "trees.kg: 4.50\ntrees.tags: a, b"]
    assert texts("a.jsonl", '{"ripe": true}\n\n{"ripe": false}\n') == ["ripe: true", "ripe: false"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('// Stock\n{"kg": 1}', "a comment"),
        ('```json\n{"kg": 1}\n```', "a Markdown fence"),
        ('{"kg": 1,\n}', "a comma before a closing bracket"),
        ("{'kg': 1}", "not a straight double one"),
        ('{"kg": [1', "it ends too early"),
    ],
)
def test_what_is_nearly_json_is_refused_with_its_cause(texts, content, cause):
    with pytest.raises(TerminalError, match=f"corrupt JSON at line .*{cause}"):
        texts("a.json", content)


PICTURE = random.Random(1).randbytes(9000)
ADDRESS = f"data:image/png;base64,{base64.b64encode(PICTURE).decode()}"
WRAPPED = base64.encodebytes(PICTURE).decode()
WITH_A_PICTURE = {
    "a.md": (f"Cut here.\n\n![A bud]({ADDRESS})\n\n[plan]: <{ADDRESS}>", "Cut here. ![A bud]() [plan]: <>"),
    "a.html": (f'<p>Cut <img src="{ADDRESS}">here.</p><pre>{WRAPPED}</pre>', "Cut here."),
    "a.json": (json.dumps({"note": "Cut here.", "photo": ADDRESS, "raw": WRAPPED}), "note: Cut here. photo: raw:"),
    "a.csv": (f"Note,Photo,Kg\nCut here.,{ADDRESS},4", "Note | Photo | Kg Cut here. | | 4"),
    "a.xml": (f"<a><note>Cut here.</note><raw>{WRAPPED}</raw></a>", "note: Cut here. raw:"),
    "a.eml": (f"Subject: Buds\n\nCut here.\n{WRAPPED}Thanks", "Subject: Buds Cut here. Thanks"),
}


@pytest.mark.parametrize("name", WITH_A_PICTURE)
def test_an_embedded_picture_is_not_text(texts, name):
    content, expected = WITH_A_PICTURE[name]
    assert " ".join(texts(name, content)).split() == expected.split()


def test_mail_with_alternatives_a_forward_and_attachments(extract):
    forwarded = EmailMessage()
    forwarded.set_content(UKRAINIAN[2], charset="koi8-u", cte="base64")
    mail = EmailMessage()
    mail["Subject"], mail["From"] = "Врожай", "farm@example.org"
    mail.set_content("View this in a browser.")
    mail.add_alternative("<p>See <b>attached</b>.</p>", subtype="html")
    mail.add_attachment(forwarded)
    for name, content in {"plan.docx": docx_bytes(["Pick on Monday."]), "pay.pdf": encrypted_pdf()}.items():
        mail.add_attachment(content, maintype="application", subtype="octet-stream", filename=name)
    extraction = extract("a.eml", mail.as_bytes())
    assert extraction.title == "Врожай"
    assert [block.text for block in extraction.blocks] == [
        "From: farm@example.org\nSubject: Врожай",
        "See attached.",
        UKRAINIAN[2],
        "plan.docx",
        "Pick on Monday.",
        "Attachment not read: pay.pdf (encrypted)",
    ]
