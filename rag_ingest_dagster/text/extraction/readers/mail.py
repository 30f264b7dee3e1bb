"""Mail and saved web archives: the main headers, the body, and the attachments that a stock reader knows."""

import dataclasses
import email
import email.policy
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rag_ingest_dagster.domain.errors import SkipError, TerminalError
from rag_ingest_dagster.domain.text import Block, Extraction
from rag_ingest_dagster.text.extraction.job import Job, encrypted
from rag_ingest_dagster.text.extraction.readers.decoding import decode
from rag_ingest_dagster.text.extraction.registry import Extractor

Part = Any
"""An EmailMessage, whose methods' types depend on its content."""

_HEADERS = ("From", "To", "Cc", "Date", "Subject")


def read(path: Path, job: Job) -> Extraction:
    data = path.read_bytes().removeprefix(b"\xef\xbb\xbf").lstrip()
    message = email.message_from_bytes(data, policy=email.policy.default)
    return Extraction(tuple(_message(message, job)), message["Subject"] and str(message["Subject"]))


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
        versions = reversed(list(part.iter_parts()))
        readings = (list(_part(version, job)) for version in versions)
        yield from next((blocks for blocks in readings if any(block.text.strip() for block in blocks)), [])
    elif part.is_multipart():
        for inner in part.get_payload():
            yield from _part(inner, job)
    elif kind in ("text/plain", "text/html") and not part.is_attachment():
        yield from _body(part)
    # A picture that the body embeds is a logo more often than not, and a signature holds no text.
    elif (part.is_attachment() or (part.get_filename() and not part["Content-ID"])) and "signature" not in kind:
        yield from _attachment(part, job)


def _body(part: Part) -> Iterator[Block]:
    data = part.get_payload(decode=True)
    is_html = part.get_content_type() == "text/html"
    charset = part.get_content_charset("us-ascii")
    try:
        text = data.decode("cp1252" if charset == "iso-8859-1" else charset)
    except (LookupError, UnicodeError):
        text = decode(data, markup=is_html)
    if is_html:
        # Plain mail should not wait for unstructured to load.
        from rag_ingest_dagster.text.extraction.readers.html import read_html

        yield from read_html(text).blocks
    else:
        yield from (Block(paragraph.strip()) for paragraph in re.split(r"\n\s*\n", text.replace("\r\n", "\n")))


def _attachment(part: Part, job: Job) -> Iterator[Block]:
    name = " ".join((part.get_filename() or "Attachment").split())
    extractor = Extractor()
    # The attachment's own share would make the mail's run backwards; this only shows that it is alive.
    alive = dataclasses.replace(job, progress=lambda share: job.progress(0))
    with tempfile.NamedTemporaryFile() as file:
        path = Path(file.name)
        path.write_bytes(part.get_payload(decode=True))
        try:
            blocks = extractor.reader(extractor.content_type(name, part.get_content_type(), path))(path, alive).blocks
        except Exception as error:
            # The mail itself stays searchable, and says what is missing from it.
            reason = error if isinstance(error, SkipError | TerminalError) else "corrupt file"
            yield Block(f"Attachment not read: {name} ({reason})")
            return
    yield Block(name, "heading", 1)
    for block in blocks:
        yield dataclasses.replace(block, page=None)
