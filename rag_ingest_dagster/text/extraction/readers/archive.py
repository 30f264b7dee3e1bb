"""A zip archive as one document: each member under its path, and last a list of those that could not be read."""

import dataclasses
import functools
import stat
import struct
import unicodedata
import zipfile
import zlib
from pathlib import Path
from typing import IO

from rag_ingest_dagster.domain.errors import SkipError, TerminalError
from rag_ingest_dagster.domain.media import SkipReason, passed_over
from rag_ingest_dagster.domain.text import Block, Extraction
from rag_ingest_dagster.text.extraction.job import Job, encrypted
from rag_ingest_dagster.text.extraction.readers.decoding import decode
from rag_ingest_dagster.text.extraction.readers.members import may_be_readable, part_heading, read_member, why_not_read

_ENCRYPTED, _UTF8_NAME = 0x1, 0x800
_UNICODE_PATH = 0x7075


def read(path: Path, job: Job) -> Extraction:
    blocks: list[Block] = []
    unread: list[tuple[str, SkipError | TerminalError]] = []
    with zipfile.ZipFile(path) as archive:
        members = _members(archive)
        # The stated sizes can be trusted, because zipfile reads no further than they say.
        job.count_unpacked(sum(member.file_size for name, member in members if may_be_readable(name)), len(members))
        for done, (name, member) in enumerate(members):
            progress = functools.partial(_report, job, done, len(members))
            content = functools.partial(_opened, archive, name, member)
            try:
                blocks += read_member(name, None, content, dataclasses.replace(job, progress=progress))
            except (SkipError, TerminalError) as error:
                unread.append((name, error.with_traceback(None)))
            progress(1)
    if not blocks:
        raise _refusal([error for _, error in unread])
    if unread:
        blocks.append(part_heading("Not read", len(job.within) + 1))
        blocks.append(Block("\n".join(f"{name} ({why_not_read(error)})" for name, error in unread)))
    return Extraction(tuple(blocks))


def _report(job: Job, done: int, total: int, share: float) -> None:
    job.progress((done + share) / total)


def _opened(archive: zipfile.ZipFile, name: str, member: zipfile.ZipInfo) -> IO[bytes]:
    if not may_be_readable(name):
        raise SkipError(SkipReason.UNSUPPORTED_TYPE)
    if member.flag_bits & _ENCRYPTED:
        raise encrypted()
    try:
        return archive.open(member)
    except NotImplementedError:
        raise TerminalError("it is packed by a method that we cannot unpack; pack it again with Deflate") from None


def _refusal(errors: list[SkipError | TerminalError]) -> SkipError | TerminalError:
    """Why an archive gave no text: above all, what its owner can mend."""
    reasons = {str(error) for error in errors}
    for error in errors:
        if isinstance(error, TerminalError) or str(error) == SkipReason.TOO_LARGE:
            return error
    if SkipReason.UNSUPPORTED_TYPE not in reasons:
        return SkipError(SkipReason.EMPTY_TEXT)
    refusal = SkipError(SkipReason.UNSUPPORTED_TYPE)
    refusal.add_note("no file in the archive has a reader")
    return refusal


def _members(archive: zipfile.ZipFile) -> list[tuple[str, zipfile.ZipInfo]]:
    """By path, so that packing the same files again gives the same text. Hidden files and links are left out."""
    files = [each for each in archive.infolist() if not stat.S_ISLNK(each.external_attr >> 16)]
    paths = (name.replace("\\", "/") for name in _names(files))
    members = ((_tidied(path), member) for path, member in zip(paths, files, strict=True) if not path.endswith("/"))
    return sorted((member for member in members if not passed_over(member[0])), key=lambda member: member[0])


def _tidied(path: str) -> str:
    steps = (" ".join(step.split()) for step in unicodedata.normalize("NFC", path).split("/"))
    return "/".join(step for step in steps if step not in ("", ".", ".."))


def _names(files: list[zipfile.ZipInfo]) -> list[str]:
    """Windows writes names in its DOS code page, and macOS in UTF-8, and neither says so."""
    stated = [_stated_name(each) for each in files]
    unstated = [_raw_name(each) for each, name in zip(files, stated, strict=True) if name is None]
    # Together, since one name is little to tell an encoding by.
    decoded = iter(decode(b"\n".join(b" ".join(raw.splitlines()) for raw in unstated)).split("\n"))
    return [next(decoded) if name is None else name for name in stated]


def _raw_name(member: zipfile.ZipInfo) -> bytes:
    return member.orig_filename.encode("cp437")


def _stated_name(member: zipfile.ZipInfo) -> str | None:
    if member.flag_bits & _UTF8_NAME:
        return member.filename
    # WinRAR, 7-Zip and Info-ZIP add the name in UTF-8, with a checksum of the name that it stands for.
    extra = member.extra
    while len(extra) >= 4:
        kind, size = struct.unpack_from("<HH", extra)
        field, extra = extra[4 : 4 + size], extra[4 + size :]
        if kind == _UNICODE_PATH and field[:5] == struct.pack("<BI", 1, zlib.crc32(_raw_name(member))) and field[5:]:
            return field[5:].decode(errors="replace")
    return member.filename if member.filename.isascii() else None
