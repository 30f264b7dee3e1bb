"""Cuts each marked document's text into the passages of a generation."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from rag_ingest_dagster.capture.reading import EventReader
from rag_ingest_dagster.domain.documents import Document, Stage
from rag_ingest_dagster.domain.errors import TerminalError
from rag_ingest_dagster.domain.generations import Generation, GenerationState
from rag_ingest_dagster.domain.text import Block, Extraction, Passage, Tokenizer, storable
from rag_ingest_dagster.domain.work import FOLD
from rag_ingest_dagster.engine.batch import Batch
from rag_ingest_dagster.engine.rejection import reject
from rag_ingest_dagster.indexing.steps.normalize.files import load_extraction
from rag_ingest_dagster.indexing.steps.normalize.fold import blamed_on_input
from rag_ingest_dagster.indexing.steps.normalize.profiles import build_profiles
from rag_ingest_dagster.indexing.storage import chunker_version
from rag_ingest_dagster.installation.parts import Parts
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.stores.ledger.passages import Cut
from rag_ingest_dagster.stores.ledger.work import Task
from rag_ingest_dagster.text.chunking import chunk_blocks
from rag_ingest_dagster.text.embedded import without_base64
from rag_ingest_dagster.text.headers import Headers
from rag_ingest_dagster.text.markdown import parse_markdown


def _text_at(state: Document) -> tuple[int, int]:
    return state.text_at or (state.receipt, 0)


def cut_text(blocks: Sequence[Block], parts: Parts, tokenizer: Tokenizer, limit: int) -> list[Passage]:
    if not callable(parts.chunk):
        return chunk_blocks(blocks, tokenizer, limit)
    # A user's piece that is too long for the model is cut further, never truncated.
    pieces = parts.chunk("\n\n".join(block.text.strip() for block in blocks))
    return [each for piece in pieces for each in chunk_blocks([Block(storable(piece))], tokenizer, limit)]


class Cutter:
    def __init__(self, batch: Batch, generation: Generation, counts: Counter[str], events: EventReader) -> None:
        self._batch = batch
        self._services = batch.services
        self._generation = generation
        self._counts = counts
        self._events = events
        self._chunker = chunker_version(batch.services.parts)

    def cut_page(self, tasks: Sequence[Task]) -> None:
        ledger, name, ids = self._services.ledger, self._generation.name, [task.document for task in tasks]
        with ledger.snapshot():
            states = {document: record.state for document, record in ledger.documents.get(ids).items()}
            cuts = ledger.passages.cuts(name, ids)
        wanted = {
            task: state
            for task in tasks
            if (state := states.get(task.document)) and state.content
            if task.forced or task.document not in cuts or cuts[task.document].basis != state.basis
        }
        for task in self._reuse(wanted):
            del wanted[task]
        self._events.load(_text_at(state)[0] for state in wanted.values() if not state.media)
        made: dict[str, tuple[Cut, Sequence[Passage]]] = {}
        said = self._read_messages([state for state in wanted.values() if state.key.kind == "message"])
        for state in wanted.values():
            try:
                if text := said.get(state.key.id) or self._text(state):
                    made[state.key.id] = self._cut(state, text)
            except TerminalError as error:
                reject(self._batch, state, error, self._generation)
        emptied = {document for document in cuts if not ((state := states.get(document)) and state.content)}
        if made or emptied:
            with self._batch.write():
                current = {task.document for task in ledger.work.unchanged(self._batch.lease.id, name, tasks)}
                ledger.passages.save(name, {document: cut for document, cut in made.items() if document in current})
                ledger.passages.forget(list(emptied & current), [name])
        self._counts["chunks"] += sum(cut.chunks for cut, _ in made.values())

    def _read_messages(self, states: Sequence[Document]) -> dict[str, Extraction | None]:
        """The tokenizer learns their new words in one call, which is far cheaper than a call for each.

        A text that fails here fails again alone, and is blamed there.
        """
        texts: dict[str, Extraction | None] = {}
        with suppress(Exception):
            texts = {state.key.id: self._text(state) for state in states} if len(states) > 1 else {}
            if blocks := [block.text for text in texts.values() if text for block in text.blocks]:
                self._services.embedder(self._generation.model).tokenizer.count(blocks)
        return texts

    def _reuse(self, wanted: Mapping[Task, Document]) -> list[Task]:
        """Copies those of the live generation's cuts that today's chunker would only make again."""
        ledger, mine = self._services.ledger, self._generation
        if not wanted or not self._chunker or mine.state == GenerationState.LIVE or self._batch.bypass_caches:
            return []
        live = ledger.generations.live()
        if not live or not live.searchable or (live.model, live.text_tokens) != (mine.model, mine.text_tokens):
            return []
        with ledger.write():
            cuts = ledger.passages.cuts(live.name, [task.document for task in wanted])
            # A cut with a note lacks a profile, which is worth another try.
            same = [
                task
                for task, state in wanted.items()
                if not task.forced and (cut := cuts.get(task.document))
                if (cut.basis, cut.chunker, cut.note) == (state.basis, self._chunker, None)
            ]
            current = [task.document for task in ledger.work.unchanged(self._batch.lease.id, mine.name, same)]
            ledger.passages.copy(current, live.name, mine.name)
        reused = sum(cuts[document].chunks for document in current)
        self._counts.update(chunks=reused, chunks_reused=reused)
        return same

    @cached_property
    def _headers(self) -> Headers:
        model = self._generation.model
        return Headers(self._services.embedder(model).tokenizer, model.max_tokens)

    def _text(self, state: Document) -> Extraction | None:
        assert state.content
        if state.title_only:
            return parse_markdown(state.title or "")
        if not state.media:
            receipt, edition = _text_at(state)
            sent = self._events.content(receipt, state.key, self._services.mappings.edition(edition)).text
            return parse_markdown(without_base64(sent))
        if not (text := load_extraction(self._services.lake, state.content)):
            # Lost from the lake; the next fold reads the bucket again.
            self._services.ledger.work.mark_each(FOLD, [state.key.id], forced=True)
        return text

    def _cut(self, state: Document, text: Extraction) -> tuple[Cut, list[Passage]]:
        basis = state.basis
        assert basis
        started, note = time.monotonic(), None
        tokenizer = self._services.embedder(self._generation.model).tokenizer
        try:
            passages = cut_text(text.blocks, self._services.parts, tokenizer, self._generation.text_tokens)
        except Exception as error:
            raise blamed_on_input(error, state.key.id) from error
        own = len(passages)
        if state.profiles:
            self._batch.show(Stage.PROFILING, document_ids=[state.key.id])
            profiles, note = build_profiles(
                self._services.lake, self._services.settings, state, text, bypass_cache=self._batch.bypass_caches
            )
            for profile in profiles:
                pieces = chunk_blocks(profile.blocks, tokenizer, self._generation.text_tokens)
                passages += [replace(piece, artifact=profile.artifact) for piece in pieces]
        if state.media or state.profiles:
            counts = {"pages": text.pages, "chunks": own, "artifacts": len(passages) - own}
            log("text_chunked", document=state.key.id, counts=counts, seconds=round(time.monotonic() - started, 3))
        return Cut(basis, len(passages), note, self._chunker), self._headers.put_on(passages, state.header)
