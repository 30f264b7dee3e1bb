"""Mail and saved web archives: the main headers, the body, and the attachments that a stock reader knows."""

import dataclasses
import email
import email.policy
import io
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from rag_ingest_dagster.domain.errors import SkipError, TerminalError
from rag_ingest_dagster.domain.text import Block, Extraction
from rag_ingest_dagster.text.extraction.formats import CALENDAR
from rag_ingest_dagster.text.extraction.job import Job, encrypted
from rag_ingest_dagster.text.extraction.readers import html
from rag_ingest_dagster.text.extraction.readers.decoding import decode
from rag_ingest_dagster.text.extraction.readers.members import read_member, why_not_read

Part = Any
"""An EmailMessage, whose methods' types depend on its content."""

_HEADERS = ("From", "To", "Cc", "Date", "Subject")


def read(path: Path, job: Job) -> Extraction:
    data = path.read_bytes().removeprefix(b"\xef\xbb\xbf").lstrip()
    message = _parsed(data)
    return Extraction(tuple(_message(message, job)), message["Subject"] and str(message["Subject"]))


def mime_blocks(data: bytes, job: Job) -> Iterator[Block]:
    """Of a body and attachments whose headers are kept elsewhere."""
    return _part(_parsed(data), job)


def _parsed(data: bytes) -> Part:
    """Calendars send an invitation both as a part of the mail and as a file. The file is then emptied."""
    message: Part = email.message_from_bytes(data, policy=email.policy.default)
    inline = [each.get_payload(decode=True).split() for each in message.walk() if _is_invitation(each)]
    for each in message.walk() if inline else ():
        if not (each.is_multipart() or _is_invitation(each)) and each.get_payload(decode=True).split() in inline:
            each.set_content("")
    return message


def _is_invitation(part: Part) -> bool:
    return part.get_content_type() == CALENDAR and not part.is_attachment()


def _message(message: Part, job: Job) -> Iterator[Block]:
    smime = message.get_param("smime-type")
    if message.get_content_type() == "multipart/encrypted" or smime in ("enveloped-data", "authEnveloped-data"):
        raise encrypted()
    yield Block("\n".join(f"{name}: {message[name]}" for name in _HEADERS if message[name]))
    yield from _part(message, job)


def _part(part: Part, job: Job) -> Iterator[Block]:
    kind = part.get_content_type()
    if kind == "message/rfc822":
        yield from _message(part.get_content(), job)
    elif kind == "multipart/alternative":
        # The last is the richest; the first is often just "view this in a browser".
        versions = list(part.iter_parts())
        invitations = [each for each in versions if each.get_content_type() == CALENDAR]
        readings = (list(_part(each, job)) for each in reversed(versions) if each not in invitations)
        yield from next((blocks for blocks in readings if any(block.text.strip() for block in blocks)), [])
        for invitation in invitations:
            yield from _part(invitation, job)
    elif _is_invitation(part):
        data = decoded(part.get_payload(decode=True), part.get_content_charset()).encode()
        blocks = attached_file("Invitation", kind, data, job)
        # It is a part of the mail, and goes under no name of its own.
        yield from blocks[1:] or blocks
    elif part.is_multipart():
        for inner in part.get_payload():
            yield from _part(inner, job)
    elif kind in ("text/plain", "text/html") and not part.is_attachment():
        text = decoded(part.get_payload(decode=True), part.get_content_charset())
        yield from body_blocks(text, kind == "text/html")
    # A picture that the body embeds is a logo more often than not, and a signature holds no text.
    elif (part.is_attachment() or (part.get_filename() and not part["Content-ID"])) and "signature" not in kind:
        yield from attached_file(part.get_filename(), kind, part.get_payload(decode=True), job)


def decoded(data: bytes, charset: str | None) -> str:
    try:
        return data.decode("cp1252" if charset == "iso-8859-1" else charset or "us-ascii")
    except (LookupError, UnicodeError):
        return decode(data)


def body_blocks(text: str, is_html: bool) -> list[Block]:
    if is_html:
        return list(html.read_text(text).blocks)
    return [Block(paragraph.strip()) for paragraph in re.split(r"\n\s*\n", text.replace("\r\n", "\n"))]


def attached_file(name: str | None, declared: str, data: bytes, job: Job) -> list[Block]:
    return attached(name, job, lambda name, job: read_member(name, declared, lambda: io.BytesIO(data), job))


def attached(name: str | None, job: Job, read: Callable[[str, Job], list[Block]]) -> list[Block]:
    name = " ".join((name or "").split()) or "Attachment"
    # The attachment's own share would make the mail's run backwards; this only shows that it is alive.
    alive = dataclasses.replace(job, progress=lambda share: job.progress(0))
    try:
        return [dataclasses.replace(block, page=None) for block in read(name, alive)]
    except (SkipError, TerminalError) as error:
        # The mail itself stays searchable, and says what is missing from it.
        return [Block(f"Attachment not read: {name} ({why_not_read(error)})")]
