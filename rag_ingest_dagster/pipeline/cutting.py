"""Cuts each marked document's text into the passages of a generation."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from rag_ingest_dagster.domain.documents import Document, Stage
from rag_ingest_dagster.domain.errors import TerminalError
from rag_ingest_dagster.domain.generations import Generation
from rag_ingest_dagster.domain.text import Block, Extraction, Passage, Tokenizer, storable
from rag_ingest_dagster.domain.work import FOLD
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.pipeline.batch import Batch
from rag_ingest_dagster.pipeline.files import load_extraction
from rag_ingest_dagster.pipeline.folding import blamed_on_input
from rag_ingest_dagster.pipeline.profiles import build_profiles
from rag_ingest_dagster.pipeline.raw import EventReader
from rag_ingest_dagster.pipeline.rejection import reject
from rag_ingest_dagster.stores.ledger.passages import Cut
from rag_ingest_dagster.stores.ledger.work import Task
from rag_ingest_dagster.text.chunking import chunk_blocks
from rag_ingest_dagster.text.markdown import parse_markdown


class Cutter:
    def __init__(self, batch: Batch, generation: Generation, counts: Counter[str]) -> None:
        self._batch = batch
        self._services = batch.services
        self._generation = generation
        self._counts = counts
        self._events = EventReader(batch.services)

    def cut_page(self, tasks: Sequence[Task]) -> None:
        ledger, name, ids = self._services.ledger, self._generation.name, [task.document for task in tasks]
        with ledger.snapshot():
            states = {document: record.state for document, record in ledger.documents.get(ids).items()}
            cuts = ledger.passages.cuts(name, ids)
        wanted = [
            state
            for task in tasks
            if (state := states.get(task.document)) and state.basis
            if task.forced or task.document not in cuts or cuts[task.document].basis != state.basis
        ]
        self._events.load(state.receipt for state in wanted if not state.media)
        made: dict[str, tuple[Cut, Sequence[Passage]]] = {}
        for state in wanted:
            try:
                if text := self._text(state):
                    made[state.key.id] = self._cut(state, text)
            except TerminalError as error:
                reject(self._batch, state, error, self._generation)
        emptied = {document for document in cuts if not ((state := states.get(document)) and state.basis)}
        if made or emptied:
            with ledger.write():
                current = {task.document for task in ledger.work.unchanged(self._batch.lease.id, name, tasks)}
                ledger.passages.save(name, {document: cut for document, cut in made.items() if document in current})
                ledger.passages.forget(list(emptied & current), [name])
        self._counts["chunks"] += sum(cut.chunks for cut, _ in made.values())

    def _text(self, state: Document) -> Extraction | None:
        assert state.content
        if not state.media:
            content = self._events.event(state.receipt).content
            return parse_markdown(content.text if content else "")
        if not (text := load_extraction(self._services.lake, state.content)):
            # Lost from the lake; the next fold reads the bucket again.
            self._services.ledger.work.mark_each(FOLD, [state.key.id], forced=True)
        return text

    def _cut(self, state: Document, text: Extraction) -> tuple[Cut, list[Passage]]:
        assert state.basis
        started, note = time.monotonic(), None
        tokenizer = self._services.embedder(self._generation.model).tokenizer
        passages = self._passages(state, text.blocks, tokenizer)
        own = len(passages)
        if state.profiles:
            self._services.ledger.work.show(self._batch.lease.id, Stage.PROFILING, document_ids=[state.key.id])
            profiles, note = build_profiles(self._services, state, text, bypass_cache=self._batch.bypass_caches)
            for profile in profiles:
                pieces = chunk_blocks(profile.blocks, tokenizer, self._generation.text_tokens)
                passages += [replace(piece, artifact=profile.artifact) for piece in pieces]
        if state.media or state.profiles:
            counts = {"pages": text.pages, "chunks": own, "artifacts": len(passages) - own}
            log("text_chunked", document=state.key.id, counts=counts, seconds=round(time.monotonic() - started, 3))
        return Cut(state.basis, len(passages), note), passages

    def _passages(self, state: Document, blocks: Sequence[Block], tokenizer: Tokenizer) -> list[Passage]:
        chunk, limit = self._services.parts.chunk, self._generation.text_tokens
        try:
            if not callable(chunk):
                return chunk_blocks(blocks, tokenizer, limit)
            # A user's piece that is too long for the model is cut further, never truncated.
            pieces = chunk("\n\n".join(block.text.strip() for block in blocks))
            return [each for piece in pieces for each in chunk_blocks([Block(storable(piece))], tokenizer, limit)]
        except Exception as error:
            raise blamed_on_input(error, state.key.id) from error
