"""The readers that a child process runs on a recording, and the text that comes of what was heard."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from rag_ingest_dagster.domain.errors import SkipError
from rag_ingest_dagster.domain.text import Block, Extraction
from rag_ingest_dagster.speech.listeners import Endpoint, LocalWhisper, Said
from rag_ingest_dagster.text.extraction.job import Job, too_large
from rag_ingest_dagster.text.extraction.readers.transcript import SENTENCE_ENDS, times_heading

# A sentence begins a new passage this long after the last began, so that none is cited much before it is said.
_PASSAGE_SECONDS = 12
_BETWEEN_SENTENCES = re.compile(r"(?<=[.?!…])\s+(?![a-zа-яіїєґáéíóúñ])")
# Whisper's notes on what is not speech: [Music], (applause), ♪.
_NOT_WORDS = re.compile(r"\[[^\]]*\]|^\s*(?:\([^)]*\)|\*[^*]*\*)\s*$|[♪♫🎵🎶]")


@dataclass(frozen=True)
class Heard:
    """A transcript as far as it has come."""

    until: float = 0
    said: tuple[Said, ...] = ()


def too_long(limit: float) -> SkipError:
    return too_large(f"over {limit:,.15g} seconds (RAG_MAX_RECORDING_SECONDS)")


@dataclass(frozen=True)
class Transcriber:
    listener: LocalWhisper | Endpoint
    seconds: float
    """The length that the recording states, which may be untrue."""
    max_seconds: float
    heard: Heard

    def __call__(self, path: Path, job: Job) -> Extraction:
        from rag_ingest_dagster.speech.sound import windows

        said = self.heard.said
        for window in windows(path, self.heard.until):
            if window.end > self.max_seconds + 1:
                raise too_long(self.max_seconds)
            for start, end, text in self.listener.hear(window) if window.seconds else ():
                said += (Said(window.time_of(start), window.time_of(end, is_end=True), text),)
            job.progress(window.end / max(self.seconds, window.end))
            if not window.is_last:
                job.keep(Heard(window.end, said))
        return Extraction(tuple(_blocks(said)))


def measure(path: Path, job: Job) -> float:
    from rag_ingest_dagster.speech.sound import length

    return length(path)


def _sentences(said: Said) -> Iterator[Said]:
    """Each gets its share of the time, since a model may give one time for half a minute."""
    parts = _BETWEEN_SENTENCES.split(" ".join(_NOT_WORDS.sub(" ", said.text).split()))
    start, pace = said.start, (said.end - said.start) / max(sum(map(len, parts)), 1)
    for part in parts:
        if any(map(str.isalnum, part)):
            yield Said(start, start + pace * len(part), part)
        start += pace * len(part)


def _blocks(said: tuple[Said, ...]) -> Iterator[Block]:
    stretches: list[list[Said]] = []
    for each in (sentence for one in said for sentence in _sentences(one)):
        last = stretches[-1] if stretches else None
        if last and each.start - last[0].start <= _PASSAGE_SECONDS * (
            1 if last[-1].text.endswith(SENTENCE_ENDS) else 2
        ):
            last.append(each)
        else:
            stretches.append([each])
    for stretch in stretches:
        yield replace(times_heading(int(stretch[0].start), round(stretch[-1].end)), kind="label")
        yield Block(" ".join(each.text for each in stretch))
