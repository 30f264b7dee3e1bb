"""Exports as they reach us: packed again, saved again, cut short, or made to reach outside."""

import json
import stat
import unicodedata
import zipfile

import pytest

from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.sources.exports.records import Message
from rag_ingest_dagster.sources.exports.slack import open_slack
from rag_ingest_dagster.sources.exports.telegram import open_telegram
from tests.support.exports import as_bytes, chat, posted, said, slack_files, ts, write_folder, write_zip

SLACK = slack_files({"врожай-й": [said(1, "Груші 🍐")], "board": [said(2, "secret")]})
TEXTS = {f"CUK:{ts(1)}": "Груші 🍐", f"GBOARD:{ts(2)}": "secret"}
CHAT = chat(7, "private_group", posted(1, "secret груші 🍐"))


def read(opener, path, limit=10**6):
    with opener(path, limit, lambda *_: None) as export:
        entries = list(export.entries())
    assert all(isinstance(entry, Message) for entry in entries)
    return entries


def texts(opener, path):
    return {message.id: message.text for message in read(opener, path)}


def refusal(opener, path, limit=10**6):
    """It comes on opening, and so before anything is captured."""
    with pytest.raises(SetupError) as raised, opener(path, limit, lambda *_: None):
        pass
    assert "secret" not in str(raised.value)
    return str(raised.value)


@pytest.mark.parametrize("write", [write_folder, write_zip])
@pytest.mark.parametrize(
    "rename",
    [
        lambda name: f"Downloads/My export/{name}",
        lambda name: unicodedata.normalize("NFD", name),
        lambda name: name.upper(),
        lambda name: f"export\\{name}".replace("/", "\\"),
    ],
)
def test_an_export_is_found_however_it_was_packed_again(tmp_path, write, rename):
    files = {rename(name): content for name, content in SLACK.items()}
    litter = {f"__MACOSX/{name}": b"\0\5" for name in files} | {".DS_Store": b"\0", "board/._2026-01-01.json": b"\0"}
    assert texts(open_slack, write(tmp_path / "x", files | litter)) == TEXTS


def test_folder_names_that_unpacking_garbled_are_still_known(tmp_path):
    garbled = {name.encode().decode("cp437"): content for name, content in SLACK.items()}
    assert texts(open_slack, write_folder(tmp_path / "x", garbled)) == TEXTS


def test_an_organisations_workspaces_are_all_read(tmp_path):
    files = {f"teams/farm/{name}": content for name, content in SLACK.items() if name != "users.json"}
    files |= {"org_users.json": SLACK["users.json"], "dms.json": [{"id": "D9"}], "D9/2026-01-02.json": [said(3, "Hi")]}
    found = read(open_slack, write_zip(tmp_path / "x.zip", files))
    assert {each.id: each.author_name for each in found} == dict.fromkeys([*TEXTS, f"D9:{ts(3)}"], "Ada")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("how", [{"sort_keys": True}, {"ensure_ascii": False, "indent": "\r\n"}])
def test_json_that_was_saved_again_reads_the_same(tmp_path, encoding, how):
    (tmp_path / "chat.json").write_text(json.dumps(CHAT, **how), encoding)
    assert texts(open_telegram, tmp_path / "chat.json") == {"7:1": "secret груші 🍐"}


def test_telegrams_own_escapes_and_half_emoji_are_read_wherever_they_fall(tmp_path):
    written, meant = (
        rb"\x1B\\x41 \ud83c\udf50\udf50\ud83c padding to end it",
        "\x1b\\x41 🍐\ufffd\ufffd padding to end it",
    )
    messages = [posted(number, "TEXT" + "." * (number % 7)) for number in range(1, 400)]
    data = as_bytes(chat(7, "private_group", *messages)).replace(b"TEXT", written * 30)
    found = texts(open_telegram, write_folder(tmp_path / "x", {"result.json": data}))
    assert (len(found), {text.rstrip(".") for text in found.values()}) == (399, {meant * 30})


def test_a_file_cut_at_any_byte_is_refused_whole(tmp_path):
    data = as_bytes(CHAT)
    for size in range(len(data)):
        (tmp_path / "result.json").write_bytes(data[:size])
        assert f"{tmp_path}/result.json is cut short; export it again" in refusal(open_telegram, tmp_path), size
    day = {"board/2026-01-02.json": as_bytes([said(3, "secret")])[:-9]}
    assert "board/2026-01-02.json" in refusal(open_slack, write_zip(tmp_path / "day.zip", SLACK | day))
    whole = write_zip(tmp_path / "x.zip", SLACK).read_bytes()
    (tmp_path / "x.zip").write_bytes(whole[:-40])
    assert "cut short or damaged; download the export again" in refusal(open_slack, tmp_path / "x.zip")
    (tmp_path / "x.zip").write_bytes(whole[:60] + bytes(8) + whole[68:])
    assert "users.json" in refusal(open_slack, tmp_path / "x.zip")


@pytest.mark.parametrize(
    ("opener", "files", "given", "advice"),
    [
        (open_telegram, {"messages.html": b"<!DOCTYPE html>"}, "", "HTML export.*Machine-readable JSON"),
        (open_telegram, {"messages.html": b"<!DOCTYPE html>"}, "messages.html", "HTML export.*Machine-readable JSON"),
        (open_telegram, SLACK, "", "import slack"),
        (open_telegram, SLACK, "users.json", "no Telegram export"),
        (open_telegram, {"result.json": {"about": "", "contacts": {}}}, "", "has no chats"),
        (open_telegram, {"result.json": {"messages": []}}, "", "has no id"),
        (open_telegram, {"result.json": as_bytes(CHAT) * 2}, "", "not valid JSON"),
        (open_telegram, {"result.json": b'{"messages": [' + b"[" * 10**5}, "", "nested"),
        (open_telegram, {"result.json": '{"name": "груші"}'.encode("cp1251")}, "", "not UTF-8"),
        (open_telegram, {}, "missing", "No such file"),
        (open_slack, {"result.json": CHAT}, "", "import telegram"),
        (open_slack, {"channels/general.txt": b"secret"}, "", "as JSON and not as TXT"),
        (open_slack, {"inner.zip": b"PK"}, "", "If inner.zip is the export, import that"),
        (open_slack, SLACK, "channels.json", "give the whole export"),
        (open_slack, SLACK | {"groups.json": {"secret": 1}}, "", "must be a JSON array"),
        (open_slack, {}, "missing", "No such file"),
    ],
)
def test_the_wrong_thing_gets_a_message_that_says_what_to_give(tmp_path, opener, files, given, advice):
    with (
        pytest.raises(SetupError, match=advice),
        opener(write_folder(tmp_path / "x", files) / given, 1, lambda *_: None),
    ):
        pass


def test_a_zip_over_the_limit_is_refused_before_it_is_read(tmp_path):
    export = write_zip(tmp_path / "x.zip", SLACK | {"general/2026-01-01.json": b" " * 10**6})
    assert "RAG_MAX_UNPACKED_BYTES" in refusal(open_slack, export)


def test_no_path_or_link_leads_outside(tmp_path):
    outside = write_folder(tmp_path / "files", {"key.txt": b"secret", "day.json": [said(9, "outside")]})
    paths = ["../files/key.txt", str(outside / "key.txt"), "files/../../files/key.txt", "files/link.txt", "files/\0"]
    paths += ["photos/key.txt", "beside.txt", "files/own.txt"]
    files = {"result.json": chat(7, "private_group", *(posted(n, "x", file=path) for n, path in enumerate(paths)))}
    files |= {"files/own.txt": b"own", "beside.txt": b"secret", "files/result.json": b"someone's attachment"}
    folder = write_folder(tmp_path / "x", files)
    (folder / "files/link.txt").symlink_to(outside / "key.txt")
    (folder / "photos").symlink_to(outside)
    packed = write_zip(
        tmp_path / "x.zip", files | {"../files/key.txt": b"secret", "../result.json": b"", "/result.json": b""}
    )
    with zipfile.ZipFile(packed, "a") as archive:
        link = zipfile.ZipInfo("files/link.txt")
        link.external_attr = (stat.S_IFLNK | 0o777) << 16
        archive.writestr(link, str(outside / "key.txt"))
    for given in (folder, folder / "result.json", packed):
        assert [file.path for message in read(open_telegram, given) for file in message.files] == ["files/own.txt"]
    slack = write_folder(tmp_path / "slack", SLACK)
    (slack / "board/2026-01-02.json").symlink_to(outside / "day.json")
    assert texts(open_slack, slack) == TEXTS
