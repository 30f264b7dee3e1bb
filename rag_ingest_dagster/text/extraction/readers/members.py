"""Files inside a file: an archive's members and a mail's attachments. One that cannot be read hurts only itself."""

import dataclasses
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from rag_ingest_dagster.domain.errors import SkipError, TerminalError
from rag_ingest_dagster.domain.media import SkipReason
from rag_ingest_dagster.domain.text import Block
from rag_ingest_dagster.text.extraction import formats
from rag_ingest_dagster.text.extraction.job import Job, out_of_memory, too_large
from rag_ingest_dagster.text.extraction.registry import Extractor

MAX_DEPTH = 5
"""How many archives or mails may lie around a file."""

_STOCK = Extractor()


def may_be_readable(name: str) -> bool:
    """False if its name shows that unpacking it is of no use."""
    labelled = _STOCK.content_type(name, None)
    return labelled == formats.UNKNOWN or (_STOCK.supports(labelled) and not _STOCK.transcribes(labelled))


@contextmanager
def inside(job: Job, name: str) -> Iterator[Job]:
    """Gives the member's own job. Whatever goes wrong with the member leaves as a SkipError or a TerminalError."""
    within = (*job.within, name)
    if len(within) > MAX_DEPTH:
        raise too_large(f"it lies inside more than {MAX_DEPTH} archives or mails")
    if reason := job.given_up.get(within):
        raise TerminalError(reason)
    job.announce(within)
    try:
        yield dataclasses.replace(job, within=within)
    except (SkipError, TerminalError):
        raise
    except MemoryError:
        raise out_of_memory(job.max_memory_bytes) from None
    except Exception:
        raise TerminalError("corrupt file") from None
    finally:
        job.announce(job.within)


def read_member(name: str, declared: str | None, content: Callable[[], IO[bytes]], job: Job) -> list[Block]:
    """Its blocks under its name. The name is only ever text: the bytes go to a file with a name of ours."""
    with inside(job, name) as own, tempfile.NamedTemporaryFile() as file, content() as source:
        shutil.copyfileobj(source, file)
        file.flush()
        if not file.tell():
            raise SkipError(SkipReason.EMPTY_TEXT)
        path = Path(file.name)
        return under(own, _STOCK.reader(_STOCK.content_type(name, declared, path))(path, own).blocks)


def under(member: Job, blocks: Iterable[Block]) -> list[Block]:
    """The member's name goes above all its headings, and so begins the section of each of its passages."""
    if not (kept := [block for block in blocks if block.text.strip()]):
        raise SkipError(SkipReason.EMPTY_TEXT)
    return [part_heading(member.within[-1], len(member.within), kept[0].page), *kept]


def part_heading(text: str, depth: int, page: int | None = None) -> Block:
    return Block(text, "heading", min(depth - MAX_DEPTH - 1, -1), page)


def why_not_read(error: SkipError | TerminalError) -> str:
    return ": ".join([str(error), *getattr(error, "__notes__", [])])
