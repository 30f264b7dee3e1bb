"""Which types of file are read, and which files that were turned away would be read today."""

import re
from fnmatch import fnmatchcase
from typing import Any

from rag_ingest_dagster.domain.media import SkipReason
from rag_ingest_dagster.domain.work import FOLD
from rag_ingest_dagster.installation.parts import Parts
from rag_ingest_dagster.settings import Settings
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.unread import (
    failed_with,
    file_ending_in,
    skip_details,
    skipped_with,
)
from rag_ingest_dagster.text.extraction import formats
from rag_ingest_dagster.text.extraction.registry import Extractor
from rag_ingest_dagster.text.extraction.versions import lacking_ocr_languages

# The ledger holds these sentences, also from the first release, and they are all that it knows of the file's type.
_REFUSAL = re.compile(r"no reader for (\S+)|(\S+) is not allowed \(RAG_\w+\)")
_LIMIT = re.compile(r"over ([\d,.e+]+) \w+ \((RAG_\w+)\)|.*; (RAG_\w+) is (\d+)")
_NEEDS_OCR = "it needs OCR"


def refusal(extractor: Extractor, parts: Parts, settings: Settings, content_type: str) -> str | None:
    """Why a file of that type is not read, if it is not."""
    allowed = parts.content_types
    if allowed is None:
        allowed = settings.content_types or ["*"]
    patterns = [each if "*" in each else extractor.content_type("", each) for each in allowed]
    names = (content_type, formats.BROADER.get(content_type, content_type))
    if not any(fnmatchcase(name, pattern.strip().lower()) for name in names for pattern in patterns):
        return f"{content_type} is not allowed (RAG_CONTENT_TYPES)"
    if settings.speech_model == "off" and extractor.transcribes(content_type):
        return f"{content_type} is not allowed (RAG_SPEECH_MODEL)"
    return None if extractor.supports(content_type) else f"no reader for {content_type}"


def is_lifted(extractor: Extractor, parts: Parts, settings: Settings, detail: str, name: str) -> bool:
    """Whether a refusal no longer holds for the file of that name."""
    if found := _LIMIT.fullmatch(detail):
        setting = (found[2] or found[3]).removeprefix("RAG_").lower()
        limit = (setting == "max_file_bytes" and parts.max_bytes) or getattr(settings, setting, 0)
        return limit > float((found[1] or found[4]).replace(",", ""))
    refused = _refused_type(extractor, detail)
    if refused == formats.UNKNOWN and name.lower().endswith(_admitted_endings(extractor, parts, settings)):
        return True
    return bool(refused and not refusal(extractor, parts, settings, refused))


def _readable_now(ledger: Ledger, extractor: Extractor, parts: Parts, settings: Settings) -> Any:
    """A condition on documents: skipped for a type now read or a limit now raised, or failed for OCR now installed.

    It opens no file, and asks Tesseract only if some file needed it.
    """
    reasons = SkipReason.UNSUPPORTED_TYPE, SkipReason.TOO_LARGE
    details = [detail for reason in reasons for detail in skip_details(ledger.database, reason)]
    chosen = skipped_with([detail for detail in details if is_lifted(extractor, parts, settings, detail, "")])
    if unknown := [detail for detail in details if _refused_type(extractor, detail) == formats.UNKNOWN]:
        chosen |= skipped_with(unknown) & file_ending_in(_admitted_endings(extractor, parts, settings))
    if ledger.documents.some_ids(failed_with(_NEEDS_OCR)) and lacking_ocr_languages(settings.ocr_languages) == []:
        chosen |= failed_with(_NEEDS_OCR)
    return chosen


def count_readable_now(ledger: Ledger, extractor: Extractor, parts: Parts, settings: Settings) -> int:
    return ledger.documents.count(_readable_now(ledger, extractor, parts, settings))


def readable_notice(files: int) -> str | None:
    noun = "skipped file" if files == 1 else "skipped files"
    return f"{files:,} {noun} can be read now; run `rag-ingest read-skipped`" if files else None


def mark_readable_now(ledger: Ledger, extractor: Extractor, parts: Parts, settings: Settings, lease: str | None) -> int:
    """Marks them to be read again, and gives their number."""
    chosen = _readable_now(ledger, extractor, parts, settings)
    with ledger.write():
        ledger.work.mark(FOLD, chosen, lease, forced=True, in_bulk=True)
        return ledger.documents.count(chosen)


def _refused_type(extractor: Extractor, detail: str) -> str | None:
    found = _REFUSAL.fullmatch(detail)
    return found and extractor.content_type("", found[1] or found[2])


def _admitted_endings(extractor: Extractor, parts: Parts, settings: Settings) -> tuple[str, ...]:
    """Of the files whose type could not be told then, those that their names now tell."""
    named = extractor.added_extensions()
    return tuple(f".{extension}" for extension, name in named.items() if not refusal(extractor, parts, settings, name))
