"""Word's and PowerPoint's binary formats, Outlook's mail, and HEIC."""

import struct

import compressed_rtf
import pytest

from rag_ingest_dagster.domain.errors import SkipError, TerminalError
from rag_ingest_dagster.domain.text import Block
from tests.support.files import docx_bytes, encrypted_office
from tests.support.outlook import Ansi, message_storage, msg_bytes
from tests.support.samples import sample

TABLE = "Fruit | Tonnes\nГруші | 12\nLimón | 7"
CLASS, SUBJECT, SENT, BODY, RTF, HTML, CODEPAGE = 0x001A, 0x0037, 0x0039, 0x1000, 0x1009, 0x1013, 0x3FFD
NAME, ADDRESS, KIND, FILE_NAME, DATA, FLAGS = 0x3001, 0x39FE, 0x0C15, 0x3707, 0x3701, 0x3714


@pytest.mark.parametrize("name", ["a.doc", "no name", "a.docx", "a.ppt"])
def test_a_doc_is_read_whole_with_its_tracked_changes_accepted(extract, name):
    text = extract(name, sample("orchard.doc"))
    assert text.title is None
    assert text.blocks == (
        Block("Orchard header"),
        Block("Звіт про врожай", "heading", 1),
        Block("Ґрунт у саду їхній, і він родючий."),
        Block("¿Cuándo llegó la cosecha de piñas?"),
        Block("It holds 10³ litres of H₂O."),
        Block("We sold 840 crates."),
        Block("The pears are ripe."),
        Block(TABLE, "table"),
        *map(Block, ["The end.", "In a box.", "Counted in March.", "Check the count."]),
    )


@pytest.mark.parametrize("name", ["a.PPT", "no name"])
def test_each_slide_of_a_ppt_is_a_page(extract, name):
    text = extract(name, sample("slides.ppt"))
    assert text.pages == 4
    assert [(block.page, block.text) for block in text.blocks] == [
        (1, "Звіт про врожай"),
        (1, "Ґрунт у саду їхній."),
        (1, "Speak slowly."),
        (3, "Cosecha de piñas"),
        (3, "It holds 10³ litres of H₂O."),
        (3, TABLE),
        (4, "No title here."),
    ]


def test_a_ppt_keeps_the_limit_on_pages(extract, make_pool):
    with pytest.raises(SkipError, match="too-large"):
        extract("a.ppt", sample("slides.ppt"), make_pool(max_pages=3))


MHTML = (
    'Subject: Export\nMIME-Version: 1.0\nContent-Type: multipart/related; boundary="b"\n\n--b\n'
    "Content-Type: text/html; charset=UTF-8\nContent-Transfer-Encoding: quoted-printable\n\n<p>Pi=C3=B1as</p>\n--b--"
)
DISGUISED = {
    "rtf.doc": r"{\rtf1\ansi Pi\'f1as}",
    "html.doc": '<html xmlns:w="urn:schemas-microsoft-com:office:word"><body><p>Piñas</p></body></html>',
    "mhtml.doc": MHTML,
    "docx.doc": docx_bytes(["Piñas"]),
    "text.doc": "Piñas",
    "mime.msg": "From: a@example.org\nMIME-Version: 1.0\nContent-Type: text/plain; charset=utf-8\n\nPiñas",
}


@pytest.mark.parametrize("name", DISGUISED)
def test_another_format_under_these_names_is_read_as_what_it_is(texts, name):
    assert texts(name, DISGUISED[name])[-1] == "Piñas"


def locked_doc():
    data = bytearray(sample("orchard.doc"))
    # fEncrypted, in the block that opens the stream WordDocument.
    data[data.index(struct.pack("<H", 0xA5EC)) + 11] |= 0x01
    return bytes(data)


BAD = {
    "locked.doc": (locked_doc(), "^encrypted$"),
    "locked docx.doc": (encrypted_office(docx_bytes(["x"])), "^encrypted$"),
    "smime.msg": (msg_bytes({CLASS: "IPM.Note.SMIME"}), "^encrypted$"),
    "cut.doc": (sample("orchard.doc")[:2000], "^corrupt"),
    "cut.ppt": (sample("slides.ppt")[:2000], "^corrupt"),
    "cut.msg": (msg_bytes({BODY: "Pears"})[:600], "^corrupt"),
    "cut.heic": (sample("note.heic")[:600], "^corrupt"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_locked_or_damaged_one_fails_with_its_cause(extract, name):
    with pytest.raises(TerminalError, match=BAD[name][1]):
        extract(name, BAD[name][0])


@pytest.mark.parametrize("name", ["IMG_1.HEIC", "no name"])
def test_a_heic_photo_is_read_by_ocr(texts, name):
    assert texts(name, sample("note.heic")) == ["The cellar key is under the third barrel."]


@pytest.mark.parametrize("name", ["a.msg", "no name"])
def test_an_outlook_mail_has_its_headers_body_and_attachments(extract, name):
    sender = {0x0C1A: "Садівник", 0x0C1F: "/O=ORCHARD/CN=GARDENER", 0x5D01: "garden@example.org"}
    mail = msg_bytes(
        {SUBJECT: "Врожай", SENT: 134169156000000000, BODY: "Груші достигли.\r\n\r\n¿Y las piñas?\0", **sender},
        [{NAME: "Almacén", ADDRESS: "store@example.org", KIND: 1}, {NAME: "Office", KIND: 2}, {NAME: "Bcc", KIND: 3}],
        [
            {FILE_NAME: "logo.png", DATA: b"\x89PNG", FLAGS: 4},
            {FILE_NAME: "звіт.txt", DATA: b"Twelve tonnes."},
            {NAME: "Earlier", DATA: message_storage({SUBJECT: "Plums", BODY: "Not yet."})},
            {FILE_NAME: "broken.pdf", DATA: b"%PDF-1.7 nothing more"},
        ],
    )
    text = extract(name, mail)
    *read, note = (block.text for block in text.blocks)
    assert text.title == "Врожай"
    assert read == [
        "From: Садівник <garden@example.org>\nTo: Almacén <store@example.org>\nCc: Office\n"
        "Date: Mon, 02 Mar 2026 09:00:00 +0000\nSubject: Врожай",
        *("Груші достигли.", "¿Y las piñas?"),
        *("звіт.txt", "Twelve tonnes."),
        *("Earlier", "Subject: Plums", "Not yet."),
    ]
    assert note.startswith("Attachment not read: broken.pdf (corrupt")


SENTENCE = "Груші в нашому саду вже достигли."
SIGNED = (
    f"Content-Type: multipart/signed; boundary=b\n\n--b\nContent-Type: text/plain; charset=utf-8\n\n{SENTENCE}\n--b--"
)
BODIES = {
    "code page": msg_bytes({CODEPAGE: 1251, BODY: Ansi(SENTENCE.encode("cp1251"))}),
    "no code page": msg_bytes({BODY: Ansi(SENTENCE.encode("cp1251"))}),
    "html": msg_bytes({0x3FDE: 21866, HTML: f"<p>{SENTENCE}</p>".encode("koi8-u"), BODY: "View it in a browser"}),
    "rtf": msg_bytes({RTF: compressed_rtf.compress(rb"{\rtf1\ansi\ansicpg1251 %b}" % SENTENCE.encode("cp1251"))}),
    "signed": msg_bytes({CLASS: "IPM.Note.SMIME.MultipartSigned"}, attachments=[{DATA: SIGNED.encode()}]),
}


@pytest.mark.parametrize("form", BODIES)
def test_an_outlook_body_is_read_in_each_of_its_forms(texts, form):
    assert texts("a.msg", BODIES[form]) == [SENTENCE]
