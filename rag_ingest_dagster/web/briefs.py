"""A document in one line of a list."""

from collections.abc import Sequence
from typing import Any

from rag_ingest_dagster.domain.clock import to_iso
from rag_ingest_dagster.domain.documents import Document
from rag_ingest_dagster.domain.visibility import CONFIDENTIAL
from rag_ingest_dagster.stores.ledger import Ledger

_EXCERPT_CHARACTERS = 140


def in_brief(ledger: Ledger, documents: Sequence[Document]) -> list[dict[str, Any]]:
    """Of documents that the caller may read. A confidential one has only its ids, as in the index."""
    openings = _openings(ledger, [each for each in documents if not each.title and each.visibility != CONFIDENTIAL])
    channels = ledger.channels.names({(each.key.team_id, each.channel_id) for each in documents if each.channel_id})
    return [
        {
            "source_id": each.key.source_id,
            "kind": each.key.kind,
            "excerpt": openings.get(each.key.id),
            "channel_name": channels.get((each.key.team_id, each.channel_id)),
            "sent_at": to_iso(each.sent_at),
            **{name: getattr(each, name) for name in ("visibility", "user_id", "channel_id", "thread_id", "reply_to")},
            **{
                name: None if each.visibility == CONFIDENTIAL else getattr(each, name)
                for name in ("title", "author_name", "url")
            },
        }
        for each in documents
    ]


def _openings(ledger: Ledger, documents: Sequence[Document]) -> dict[str, str]:
    with ledger.snapshot():
        if not (documents and (live := ledger.generations.live())):
            return {}
        cuts = ledger.passages.cuts(live.name, (each.key.id for each in documents))
        # Passages of an earlier version may have had a narrower label than the document has now.
        current = [each.key.id for each in documents if (cut := cuts.get(each.key.id)) and cut.basis == each.basis]
        firsts = ledger.passages.of_documents(live.name, current, range(1))
    texts = {name: " ".join(passages[0].text.split()) for name, passages in firsts.items()}
    return {name: text[:_EXCERPT_CHARACTERS] + "…" * (len(text) > _EXCERPT_CHARACTERS) for name, text in texts.items()}
