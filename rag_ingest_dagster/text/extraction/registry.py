"""The MIME registry: which type a file has, and which function reads that type."""

import asyncio
import functools
import importlib
import inspect
import mimetypes
import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from rag_ingest_dagster.domain.errors import SetupError, SkipError, TerminalError
from rag_ingest_dagster.domain.media import SkipReason
from rag_ingest_dagster.domain.text import Block, Extraction
from rag_ingest_dagster.text.extraction import formats, sniffing
from rag_ingest_dagster.text.extraction.job import Job, encrypted
from rag_ingest_dagster.text.extraction.versions import digest, function_version, part_version, parts_of
from rag_ingest_dagster.text.markdown import parse_markdown

if TYPE_CHECKING:
    from rag_ingest_dagster.settings import Settings

Extracted = str | Sequence[Block] | Extraction
ExtractFunction = Callable[[bytes], Extracted | Awaitable[Extracted]]

_MIME_TYPE = re.compile(r"[\w.+-]+/[\w.+-]+")
_MEMBER_LIMITS = (
    "max_pages",
    "max_unpacked_bytes",
    "max_archive_files",
    "max_extract_memory_bytes",
    "max_extract_stall_seconds",
)


@dataclass(frozen=True)
class StockReader:
    """Names a module of `readers` without importing it."""

    module: str

    def __call__(self, path: Path, job: Job) -> Extraction:
        if self.module == formats.RECORDING:
            # It lies in an archive or a mail. Transcribing would hold up small files, and could not go on after a kill.
            raise SkipError(SkipReason.UNSUPPORTED_TYPE)
        if sniffing.is_encrypted_office(path):
            raise encrypted()
        # Imported here because chardet would slow the start of every command.
        from rag_ingest_dagster.text.extraction.readers.decoding import decode

        module = importlib.import_module(f"{__package__}.readers.{self.module}")
        return module.read(path, job) if hasattr(module, "read") else module.read_text(decode(path.read_bytes()))


@dataclass(frozen=True)
class UserReader:
    function: ExtractFunction
    version: str

    def __call__(self, path: Path, job: Job) -> Extraction:
        result = self.function(path.read_bytes())
        if inspect.isawaitable(result):
            result = asyncio.run(_awaited(result))
        if isinstance(result, Extraction):
            return result
        if isinstance(result, str):
            return parse_markdown(result)
        if isinstance(result, list | tuple) and all(isinstance(block, Block) for block in result):
            return Extraction(tuple(result))
        raise TerminalError(
            f"the registered extractor returned {type(result).__name__}; return a str, a list of Block or an Extraction"
        )


async def _awaited(result: Awaitable[Extracted]) -> Extracted:
    return await result


Reader = StockReader | UserReader


class Extractor:
    """Starts with the stock formats; `register` adds to them or replaces one."""

    def __init__(self) -> None:
        self._readers: dict[str, Reader] = {name: StockReader(known.reader) for name, known in formats.FORMATS.items()}
        self._extensions = dict(formats.EXTENSIONS)

    def register(
        self,
        content_type: str,
        function: ExtractFunction,
        *,
        version: str | None = None,
        extensions: Iterable[str] = (),
    ) -> None:
        """`function` takes a file's bytes. Without `version`, a change to its code counts as a new version."""
        name = _canonical(content_type)
        if not _MIME_TYPE.fullmatch(name):
            raise SetupError(f"cannot register {content_type!r}: give a content type such as application/x-subrip")
        if not callable(function):
            raise SetupError(f"cannot register {name}: the extractor must be a function that takes bytes")
        self._readers[name] = UserReader(function, function_version(function) if version is None else version)
        for extension in [extensions] if isinstance(extensions, str) else extensions:
            self._extensions[extension.strip().lower().removeprefix(".")] = name

    def supports(self, content_type: str) -> bool:
        return _canonical(content_type) in self._readers

    def transcribes(self, content_type: str) -> bool:
        return self._readers.get(_canonical(content_type)) == StockReader(formats.RECORDING)

    def added_extensions(self) -> dict[str, str]:
        """With their types, those that users registered, and those that an earlier release could not tell."""
        return {
            extension: name
            for extension, name in self._extensions.items()
            if name == formats.MSG or self.transcribes(name) or not self._is_stock(name)
        }

    def reader(self, content_type: str) -> Reader:
        if not self.supports(content_type):
            raise SkipError(SkipReason.UNSUPPORTED_TYPE)
        return self._readers[_canonical(content_type)]

    def content_type(self, name: str, declared: str | None, path: Path | None = None) -> str:
        """The canonical type. With `path`, the bytes overrule a label that they contradict."""
        labelled = self._labelled(name, _canonical(declared or ""))
        stock = formats.FORMATS.get(labelled)
        if path is None or (stock is None and labelled in self._readers and labelled != formats.UNKNOWN):
            return labelled
        signed = sniffing.by_signature(path)
        if signed:
            # An encrypted Office file does not show its kind, and a bare archive may be a damaged document.
            vague = signed in (formats.ZIP, formats.UNKNOWN) or sniffing.is_encrypted_office(path)
            return labelled if vague and stock and not stock.textual else signed
        textual = sniffing.by_text(path)
        if labelled == formats.UNKNOWN:
            return textual or labelled
        if labelled == formats.TEXT and formats.BROADER.get(textual or "") == labelled and self._is_stock(labelled):
            return str(textual)
        if textual and labelled in (formats.XLS, formats.DOC, formats.PPT, formats.MSG) and self._is_stock(labelled):
            # Web applications export HTML, CSV and MIME under these names, since Office opens them.
            return formats.CSV if textual == formats.TEXT and labelled == formats.XLS else textual
        if stock and stock.textual and not textual and self._is_stock(labelled):
            return formats.UNKNOWN
        return labelled

    def version(self, content_type: str, settings: "Settings") -> str:
        name = _canonical(content_type)
        reader = self._readers.get(name)
        if reader is None:
            return "none"
        if isinstance(reader, UserReader):
            return digest(name, reader.version, part_version("markdown"), part_version("embedded"))
        if self.transcribes(name):
            # No change to our code or a library is worth hours of transcribing.
            return digest(settings.speech_model)
        parts, limits = parts_of(reader.module, with_pictures=settings.ocr_pictures), []
        if "members" in parts:
            # The members of a mail or an archive may be of any stock format, and the limits decide which are left out.
            readers = {known.reader for known in formats.FORMATS.values()} - {formats.RECORDING}
            parts = parts_of(*readers, with_pictures=settings.ocr_pictures)
            limits = [str(getattr(settings, limit)) for limit in _MEMBER_LIMITS]
        return digest(name, *map(part_version, parts), *(settings.ocr_languages if "ocr" in parts else ()), *limits)

    def _is_stock(self, content_type: str) -> bool:
        return isinstance(self._readers[content_type], StockReader)

    def _labelled(self, name: str, declared: str) -> str:
        suffixes = [suffix[1:] for suffix in PurePosixPath(name.strip().lower()).suffixes] or [""]
        named = self._extensions.get(".".join(suffixes[-2:])) or self._extensions.get(suffixes[-1])
        guessed = _canonical(_common_types().get(f".{suffixes[-1]}", ""))
        if declared in self._readers and declared not in formats.FORMATS and declared not in formats.GENERIC:
            return declared
        if named is None and guessed in self._readers and guessed not in (formats.TEXT, formats.UNKNOWN):
            named = guessed
        # Clients send text/plain for any text and zip's type for anything zipped; Windows sends Excel's for CSV.
        if declared in self._readers and declared not in (formats.TEXT, formats.XLS, formats.ZIP, formats.UNKNOWN):
            narrower = named and (named not in formats.FORMATS or formats.BROADER.get(named) == declared)
            return named if named and narrower else declared
        if named:
            return named
        if declared in formats.GENERIC or declared == formats.COMPOUND or not _MIME_TYPE.fullmatch(declared):
            declared = guessed or formats.UNKNOWN
        return declared if declared in self._readers else _family(declared)


def _canonical(content_type: str) -> str:
    name = content_type.partition(";")[0].strip().strip('"').lower()
    return formats.ALIASES.get(name, name)


def _family(name: str) -> str:
    """The stock type that can read a more specific one, such as application/ld+json or text/x-python."""
    if name.startswith("application/") and name.endswith(("+json", "+xml")):
        return formats.JSON if name.endswith("+json") else formats.XML
    return formats.TEXT if name.startswith("text/") or name.endswith(("yaml", "/toml")) else name


@functools.cache
def _common_types() -> dict[str, str]:
    """Python's own table, without this machine's additions, so that all workers agree."""
    return mimetypes.MimeTypes().types_map[True]


@functools.cache
def default_extractor() -> Extractor:
    """The registry that this process uses unless it is given another."""
    return Extractor()
