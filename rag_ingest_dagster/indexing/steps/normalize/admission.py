"""Which types of file are read, and which files that were turned away would be read today."""

import re
from fnmatch import fnmatchcase
from typing import Any

from rag_ingest_dagster.domain.media import SkipReason
from rag_ingest_dagster.domain.work import FOLD
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.unread import failed_with, file_ending_in, skip_details, skipped_with
from rag_ingest_dagster.text.extraction import formats
from rag_ingest_dagster.text.extraction.versions import lacking_ocr_languages

# The ledger holds these sentences, also from the first release, and they are all that it knows of the file's type.
_REFUSAL = re.compile(r"no reader for (\S+)|(\S+) is not allowed \(RAG_\w+\)")
_LIMIT = re.compile(r"over ([\d,.e+]+) \w+ \((RAG_\w+)\)|.*; (RAG_\w+) is (\d+)")
_NEEDS_OCR = "it needs OCR"


class Admission:
    def __init__(self, services: Services) -> None:
        self._extractor, self._parts, self._settings = services.extractor, services.parts, services.settings

    def refusal(self, content_type: str) -> str | None:
        """Why a file of that type is not read, if it is not."""
        allowed = self._parts.content_types
        if allowed is None:
            allowed = self._settings.content_types or ["*"]
        patterns = [each if "*" in each else self._extractor.content_type("", each) for each in allowed]
        names = (content_type, formats.BROADER.get(content_type, content_type))
        if not any(fnmatchcase(name, pattern.strip().lower()) for name in names for pattern in patterns):
            return f"{content_type} is not allowed (RAG_CONTENT_TYPES)"
        if self._settings.speech_model == "off" and self._extractor.transcribes(content_type):
            return f"{content_type} is not allowed (RAG_SPEECH_MODEL)"
        return None if self._extractor.supports(content_type) else f"no reader for {content_type}"

    def is_lifted(self, detail: str, name: str) -> bool:
        """Whether a refusal no longer holds for the file of that name."""
        if found := _LIMIT.fullmatch(detail):
            setting = (found[2] or found[3]).removeprefix("RAG_").lower()
            limit = (setting == "max_file_bytes" and self._parts.max_bytes) or getattr(self._settings, setting, 0)
            return limit > float((found[1] or found[4]).replace(",", ""))
        refused = self._refused_type(detail)
        if refused == formats.UNKNOWN and name.lower().endswith(self._admitted_endings()):
            return True
        return bool(refused and not self.refusal(refused))

    def _readable_now(self, ledger: Ledger) -> Any:
        """A condition on documents: skipped for a type now read or a limit now raised, or failed for OCR now installed.

        It opens no file, and asks Tesseract only if some file needed it.
        """
        reasons = SkipReason.UNSUPPORTED_TYPE, SkipReason.TOO_LARGE
        details = [detail for reason in reasons for detail in skip_details(ledger.database, reason)]
        chosen = skipped_with([detail for detail in details if self.is_lifted(detail, "")])
        if unknown := [detail for detail in details if self._refused_type(detail) == formats.UNKNOWN]:
            chosen |= skipped_with(unknown) & file_ending_in(self._admitted_endings())
        needs_ocr = failed_with(_NEEDS_OCR)
        if ledger.documents.some_ids(needs_ocr) and lacking_ocr_languages(self._settings.ocr_languages) == []:
            chosen |= needs_ocr
        return chosen

    def count_readable_now(self, ledger: Ledger) -> int:
        return ledger.documents.count(self._readable_now(ledger))

    def mark_readable_now(self, ledger: Ledger, lease: str | None) -> int:
        """Marks them to be read again, and gives their number."""
        chosen = self._readable_now(ledger)
        with ledger.write():
            ledger.work.mark(FOLD, chosen, lease, forced=True, in_bulk=True)
            return ledger.documents.count(chosen)

    def _refused_type(self, detail: str) -> str | None:
        found = _REFUSAL.fullmatch(detail)
        return found and self._extractor.content_type("", found[1] or found[2])

    def _admitted_endings(self) -> tuple[str, ...]:
        """Of the files whose type could not be told then, those that their names now tell."""
        named = self._extractor.added_extensions()
        return tuple(f".{extension}" for extension, name in named.items() if not self.refusal(name))


def readable_notice(files: int) -> str | None:
    noun = "skipped file" if files == 1 else "skipped files"
    return f"{files:,} {noun} can be read now; run `rag-ingest read-skipped`" if files else None
