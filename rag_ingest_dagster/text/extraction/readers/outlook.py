"""Outlook's .msg, read as any other mail is: the main headers, the body, and the attachments."""

import contextlib
import email.utils
import struct
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import compressed_rtf
import olefile
from oxmsg.domain.encodings import encoding_from_codepage
from oxmsg.properties import Properties
from oxmsg.storage import Storage

from rag_ingest_dagster.domain.text import Block, Extraction
from rag_ingest_dagster.text.extraction.job import Job, encrypted
from rag_ingest_dagster.text.extraction.readers import mail
from rag_ingest_dagster.text.extraction.readers.calendars import when
from rag_ingest_dagster.text.extraction.readers.members import inside, under
from rag_ingest_dagster.text.extraction.readers.rtf import read_rtf

# Property ids, from [MS-OXPROPS].
_CLASS, _SUBJECT, _SENT_AT, _BODY, _RTF, _HTML = 0x001A, 0x0037, 0x0039, 0x1000, 0x1009, 0x1013
_MESSAGE_CODEPAGE, _INTERNET_CODEPAGE = 0x3FFD, 0x3FDE
_SENDER_NAMES, _SENDER_ADDRESSES = (0x0042, 0x0C1A), (0x5D02, 0x0065, 0x5D01, 0x0C1F)
_NAME, _ADDRESSES, _RECIPIENT_KIND = 0x3001, (0x39FE, 0x3003), 0x0C15
_DATA, _FILE_NAMES, _MIME_TYPE, _ATTACHMENT_FLAGS = 0x3701, (0x3707, 0x3704, _NAME), 0x370E, 0x3714
_UNICODE, _EIGHT_BIT, _BINARY = 0x001F, 0x001E, 0x0102
_SHOWN_IN_BODY = 0x4
_TO, _CC = 1, 2
_ATTACHED_MESSAGE = "__substg1.0_3701000D"
# The bytes before the properties of a message, of an attached message, and of a recipient or attachment.
_TOP_HEADER, _ATTACHED_HEADER, _PART_HEADER = 32, 24, 8
_START, _END = 0x0060, 0x0061
# An appointment's own properties get their ids in each file, by these numbers.
_NAMES, _NAME_ENTRIES, _FIRST_NAMED = "__nameid_version1.0", 0x0003, 0x8000
_NAMED_PLACE, _NAMED_START, _NAMED_END = 0x8208, 0x820D, 0x820E
_WINDOWS_CODEPAGES = range(874, 1259)


class _Item:
    """A message, recipient or attachment. oxmsg's own strings are Latin-9 unless a code page is stated."""

    def __init__(self, storage: Storage, header: int, owner: "_Item | None" = None) -> None:
        self.storage = storage
        self.properties = Properties(storage, header)
        internet = self.properties.int_prop_value(_INTERNET_CODEPAGE)
        own = self.properties.int_prop_value(_MESSAGE_CODEPAGE) or (internet in _WINDOWS_CODEPAGES and internet)
        self.charset: str | None = _charset(own) if own else owner.charset if owner else None
        self.named: dict[int, int] = owner.named if owner else _named(storage)
        self.html_charset = _charset(internet) if internet else None

    def data(self, name: int, kind: int = _BINARY) -> bytes:
        with contextlib.suppress(KeyError):
            return self.storage.property_stream_bytes(name, kind)
        return b""

    def text(self, name: int) -> str:
        wide, narrow = self.data(name, _UNICODE), self.data(name, _EIGHT_BIT).rstrip(b"\0")
        return (wide.decode("utf-16-le", "replace") or mail.decoded(narrow, self.charset)).rstrip("\0")

    def first(self, *names: int) -> str:
        return next(filter(None, map(self.text, names)), "")

    def person(self, names: tuple[int, ...], addresses: tuple[int, ...]) -> str:
        # Within Exchange an address is a path in its directory, which means nothing to a reader.
        address = next((text for text in map(self.text, addresses) if "@" in text), "")
        name = self.first(*names).strip("' ")
        return f"{name} <{address}>" if address and name not in ("", address) else address or name


def _named(storage: Storage) -> dict[int, int]:
    with contextlib.suppress(KeyError, StopIteration, struct.error):
        entries = next(each for each in storage.storages if each.name == _NAMES).property_stream_bytes(
            _NAME_ENTRIES, _BINARY
        )
        # The lowest bit marks those that are named by a string.
        return {name: _FIRST_NAMED + at for name, kind, at in struct.iter_unpack("<IHH", entries) if not kind & 1}
    return {}


def _charset(codepage: int) -> str:
    return f"cp{codepage}" if codepage in _WINDOWS_CODEPAGES else encoding_from_codepage(codepage)


def read(path: Path, job: Job) -> Extraction:
    with olefile.OleFileIO(str(path)) as file:
        message = _Item(Storage.from_ole(file), _TOP_HEADER)
    return Extraction(tuple(_message(message, job)), message.text(_SUBJECT))


def _message(message: _Item, job: Job) -> Iterator[Block]:
    attachments = [_Item(each, _PART_HEADER, message) for each in message.storage.iter_attachment_storages()]
    kind = message.text(_CLASS).lower()
    # By S/MIME, or by Microsoft's rights management.
    if kind == "ipm.note.smime" or any(each.first(*_FILE_NAMES).endswith(".rpmsg") for each in attachments):
        raise encrypted()
    yield _headers(message)
    if kind.endswith(".smime.multipartsigned") and attachments:
        # A signed mail keeps its body and attachments as they were sent, in one attachment.
        yield from mail.mime_blocks(attachments[0].data(_DATA), job)
        return
    yield from _body(message)
    for attachment in attachments:
        yield from _attachment(attachment, job)


def _headers(message: _Item) -> Block:
    recipients = [_Item(each, _PART_HEADER, message) for each in message.storage.iter_recipient_storages()]

    def listed(kind: int) -> str:
        chosen = (each for each in recipients if (each.properties.int_prop_value(_RECIPIENT_KIND) or 0) & 0xF == kind)
        return ", ".join(each.person((_NAME,), _ADDRESSES) for each in chosen)

    def time(named: int, plain: int) -> datetime | None:
        read = message.properties.date_prop_value
        return read(message.named.get(named, plain)) or read(plain)

    is_meeting = message.text(_CLASS).lower().startswith(("ipm.appointment", "ipm.schedule.meeting"))
    sent = message.properties.date_prop_value(_SENT_AT)
    headers = {
        "From": message.person(_SENDER_NAMES, _SENDER_ADDRESSES),
        "To": listed(_TO),
        "Cc": listed(_CC),
        "Date": sent and email.utils.format_datetime(sent),
        "Subject": message.text(_SUBJECT),
        "When": is_meeting and when(time(_NAMED_START, _START), time(_NAMED_END, _END)),
        "Where": is_meeting and message.text(message.named.get(_NAMED_PLACE, 0)),
    }
    return Block("\n".join(f"{name}: {value}" for name, value in headers.items() if value))


def _body(message: _Item) -> list[Block]:
    """HTML keeps tables and headings. RTF comes last, since it is most often a wrapping of one of the others."""
    html = mail.decoded(message.data(_HTML), message.html_charset) or message.text(_HTML)
    for text, is_html in ((html, True), (message.text(_BODY), False)):
        blocks = mail.body_blocks(text, is_html) if text.strip() else []
        if any(block.text.strip() for block in blocks):
            return blocks
    packed = message.data(_RTF)
    return list(read_rtf(compressed_rtf.decompress(packed).rstrip(b"\0")).blocks) if packed else []


def _attachment(attachment: _Item, job: Job) -> list[Block]:
    name = attachment.first(*_FILE_NAMES)
    if attached := next((each for each in attachment.storage.storages if each.name == _ATTACHED_MESSAGE), None):
        return mail.attached(name, job, lambda name, job: _attached_message(name, attached, attachment, job))
    # A picture that the body shows is a logo more often than not.
    if (attachment.properties.int_prop_value(_ATTACHMENT_FLAGS) or 0) & _SHOWN_IN_BODY:
        return []
    return mail.attached_file(name, attachment.text(_MIME_TYPE), attachment.data(_DATA), job)


def _attached_message(name: str, storage: Storage, attachment: _Item, job: Job) -> list[Block]:
    with inside(job, name) as own:
        return under(own, _message(_Item(storage, _ATTACHED_HEADER, attachment), own))
