"""The tool `read_document`."""

from collections.abc import Sequence
from dataclasses import replace

from rag_ingest_dagster.domain.chunks import IngestChunk
from rag_ingest_dagster.domain.documents import Status
from rag_ingest_dagster.domain.generations import Generation
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.domain.visibility import CONFIDENTIAL
from rag_ingest_dagster.searching.conversation import Talks
from rag_ingest_dagster.searching.guard import GuardedConversations, GuardedVectors, with_channel_name
from rag_ingest_dagster.searching.matches import Match, to_match
from rag_ingest_dagster.stores.ledger.documents import in_channels
from rag_ingest_dagster.stores.ledger.timeline import Timeline, in_thread
from rag_ingest_dagster.stores.vectors.protocol import Hit, VectorReader
from rag_ingest_dagster.web.agents.agent import Agent
from rag_ingest_dagster.web.agents.citing import ever_shorter, fits, fitted, neighbours, source_of
from rag_ingest_dagster.web.agents.shapes import Passage, Position, ReadArguments, Reading
from rag_ingest_dagster.web.errors import Refusal
from rag_ingest_dagster.web.views import state_of

# Few passages are shorter, so one fetch fills a page, however long the document.
_SHORT_PASSAGE_CHARACTERS = 200
_NEIGHBOUR_CHARACTERS = 1000


def read_document(agent: Agent, asked: ReadArguments) -> Reading:
    access, services = agent.access, agent.access.services
    record = access.document(asked.source_id, agent.team_id, asked.kind)
    if record.outcome == Status.DELETED:
        raise Refusal(404, "id: there is no such document", "id")
    reach, live = agent.reach(), services.ledger.generations.live()
    vectors = GuardedVectors(services.vector_reader, reach)
    count = asked.max_characters // _SHORT_PASSAGE_CHARACTERS
    stored = live and services.vectors.exists(live)
    # One more, to know whether the text goes on.
    chunks = _own_chunks(vectors, live, record.key, asked.passage, count + 1) if live and stored else []
    if not chunks or not live:
        if asked.passage:
            raise Refusal(404, "passage: the document has no such passage", "passage")
        status = state_of(access, record.key).status
        raise Refusal(404, f"id: the index holds no text of this document; its status is {status}", "id")
    first = chunks[0]
    if first.visibility == CONFIDENTIAL:
        raise Refusal(404, "id: the index holds no text of a confidential document", "id")
    if asked.character and asked.character >= len(first.text):
        raise Refusal(404, "character: the passage is shorter than that", "character")
    source = source_of(with_channel_name(_as_match(first), reach), with_place=False)
    if first.message_id and asked.context and not (asked.passage or asked.character):
        conversations = GuardedConversations(services.ledger.conversations, services.vectors, live, reach)
        talk = Talks(SearchFilter(first.team_id, reach.visibilities), conversations)
        (before, _), (_, after) = talk.context([first, chunks[-1]], asked.context)
        for side, others in (("before", before), ("after", after)):
            matches = [_as_match(each) for each in others if each.key != record.key]
            source[side] = neighbours(matches, _NEIGHBOUR_CHARACTERS)
    if first.message_id:
        shown = {first.source_id, *(each.source_id for side in ("before", "after") for each in source.get(side, ()))}
        source["more"] = _way_to_the_rest(Timeline(services.ledger.database, reach), first, shown)
    passages = [Passage(passage=c.chunk_index, section=c.section, page=c.page, text=c.text) for c in chunks]
    passages[0].text = first.text[asked.character :]
    return _page(Reading(**source, passages=[]), passages, count, asked)


def _way_to_the_rest(timeline: Timeline, message: IngestChunk, shown: set[str]) -> dict[str, str] | None:
    """The arguments for `read_messages`, if its thread or else its channel has a message that is not shown."""
    scopes = {"thread": in_thread(message.team_id, message.thread_id or message.reply_to or str(message.message_id))}
    scopes |= {"around": in_channels([message.channel_id])} if message.channel_id else {}
    for argument, scope in scopes.items():
        if {each.key.source_id for each in timeline.walk([scope], None, len(shown) + 1)} - shown:
            return {argument: message.source_id}
    return None


def _own_chunks(vectors: VectorReader, live: Generation, key: DocumentKey, start: int, count: int) -> list[IngestChunk]:
    """Without the generated profiles that follow them."""
    rows = vectors.fetch(live, [key.chunk_id(index) for index in range(start, start + count)])
    chunks = (row.chunk.as_stored() for row in rows if not row.chunk.artifact)
    return sorted(chunks, key=lambda chunk: chunk.chunk_index)


def _as_match(chunk: IngestChunk) -> Match:
    return replace(to_match(Hit(chunk, 0.0), frozenset(), "context"), snippet=chunk.text)


def _page(source: Reading, passages: Sequence[Passage], most: int, asked: ReadArguments) -> Reading:
    """Whole passages, unless not even the first fits."""
    budget, first = asked.max_characters, passages[0]

    def whole(count: int) -> Reading:
        following = Position(passage=passages[count].passage, character=0) if count < len(passages) else None
        return head.model_copy(update={"passages": passages[:count], "next": following})

    def in_part(characters: int) -> Reading:
        following = Position(passage=first.passage, character=asked.character + characters)
        part = first.model_copy(update={"text": first.text[:characters], "section": None})
        return head.model_copy(update={"passages": [part], "next": following})

    for head in ever_shorter(source):
        # What is said about a text may take half of the room, or all that the text leaves.
        if fits(head, budget // 2) or (len(passages) <= most and fits(whole(len(passages)), budget)):
            break
    count = min(len(passages), most)
    if fits(whole(count), budget) or fits(whole(1), budget):
        return fitted(whole, count, budget)
    if fits(in_part(len(first.text)), budget):
        # Only its section was too long.
        first.section = None
        return whole(1)
    return fitted(in_part, len(first.text), budget)
