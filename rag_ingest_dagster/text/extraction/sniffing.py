"""What a file is, by its bytes."""

import codecs
import re
import zipfile
from pathlib import Path

import filetype
import olefile

from rag_ingest_dagster.text.extraction import formats

_HEAD_BYTES = 8192
_MAIN_PARTS = {
    "word/_rels/document.xml.rels": formats.DOCX,
    "word/document.xml": formats.DOCX,
    "word/document2.xml": formats.DOCX,
    "ppt/presentation.xml": formats.PPTX,
    "xl/workbook.xml": formats.XLSX,
    "META-INF/container.xml": formats.EPUB,
}
# Drawings, programs and the like are zipped too, and what is in them is not meant for people.
_OTHER_PACKAGES = {
    "[Content_Types].xml",
    "mimetype",
    "META-INF/MANIFEST.MF",
    "AndroidManifest.xml",
    "Index/Document.iwa",
}
_HEIC = re.compile(rb".{4}ftyp(?:hei[cxms]|hev[cx]|m[is]f1.{4}(?:.{4}){0,8}?hei[cx])", re.DOTALL)
_OLE_STREAMS = {
    "Workbook": formats.XLS,
    "Book": formats.XLS,
    "WordDocument": formats.DOC,
    "PowerPoint Document": formats.PPT,
    "__properties_version1.0": formats.MSG,
    # Which kind of document it is cannot be seen; every reader reports the password.
    "EncryptedPackage": formats.DOCX,
}
_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19\x1c-\x1f]")
_UTF16 = re.compile(rb"(?:.[\x00-\x04\x20\x21])+|(?:[\x00-\x04\x20\x21].)+", re.DOTALL)
_OPENINGS = {
    formats.HTML: r"(?><\?xml[^>]*>\s*|<!--.*?-->\s*)*+<(?:!doctype\s+html|html|head|body|div|table|p|h1|meta)[\s>]",
    formats.XML: r"<\?xml\s",
    formats.NOTEBOOK: r'\{\s*"cells"\s*:\s*\[\s*\{.*?"cell_type"\s*:',
    formats.CALENDAR: r"BEGIN:VCALENDAR\s",
    formats.VTT: r"WEBVTT\s.*?\d\.\d{3} +--> +\d",
    formats.SRT: r"\d+\s+\d+:\d\d:\d\d[,.]\d+ +--> +\d",
    formats.JSON: r'(?:\[\s*)?\{\s*"[^"\n]*"\s*:',
    formats.EML: (
        r"(?=[\w-]+:)(?=(?:.*\n)?(?:from:|content-type:\s*multipart/))"
        r"(?=(?:.*\n)?(?:mime-version|message-id|received):)"
    ),
}


def by_signature(path: Path) -> str | None:
    """The type of a file whose first bytes leave no doubt."""
    head = _head(path)
    if head.startswith(b"PK\x03\x04"):
        return _zipped(path)
    if is_compound(path):
        return _compound(path)
    if _HEIC.match(head):
        return formats.HEIC
    opening = head.removeprefix(codecs.BOM_UTF8).lstrip()
    if opening.startswith(b"%PDF-"):
        return formats.PDF
    if opening.startswith(b"{\\rtf"):
        return formats.RTF
    # Some signatures are two or three letters, with which a text may begin as well: "BMW", "MZ", "ID3".
    return filetype.guess_mime(head) if _is_binary(head) else None


def by_text(path: Path) -> str | None:
    """The likeliest type of a text file; None for binary data."""
    head = _head(path)
    if _is_binary(head):
        return None
    opening = head.replace(b"\0", b"").decode("ascii", "ignore").lstrip()
    found = (name for name, pattern in _OPENINGS.items() if re.match(pattern, opening, re.IGNORECASE | re.DOTALL))
    return next(found, formats.TEXT)


def is_compound(path: Path) -> bool:
    """Whether it is in the container of older, and of all encrypted, Office files."""
    return _head(path).startswith(olefile.MAGIC)


def is_encrypted_office(path: Path) -> bool:
    return is_compound(path) and _compound(path) == formats.DOCX


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def _is_binary(head: bytes) -> bool:
    if head.startswith(_BOMS) or (head.strip(b"\0") and _UTF16.fullmatch(head)):
        return False
    return len(_CONTROL.findall(head)) > len(head) / 100


def _zipped(path: Path) -> str | None:
    try:
        with zipfile.ZipFile(path) as archive:
            names = set(archive.namelist())
            if "mimetype" in names:
                with archive.open("mimetype") as member:
                    stated = member.read(100).decode("ascii").strip()
                if stated in formats.FORMATS:
                    return stated
    except Exception:
        # A damaged archive fails in many ways. Its name then picks the reader, which reports the damage.
        return None
    other = formats.ZIP if names.isdisjoint(_OTHER_PACKAGES) else formats.UNKNOWN
    return next((name for part, name in _MAIN_PARTS.items() if part in names), other)


def _compound(path: Path) -> str | None:
    try:
        with olefile.OleFileIO(str(path)) as storage:
            return next((name for stream, name in _OLE_STREAMS.items() if storage.exists(stream)), None)
    except Exception:
        # As for a damaged archive.
        return None
