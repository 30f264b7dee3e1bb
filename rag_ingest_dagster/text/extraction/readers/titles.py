"""Which title to believe."""

from collections.abc import Sequence

from rag_ingest_dagster.domain.text import Block

_OPENING_BLOCKS = 20


def confirmed_title(stated: str | None, blocks: Sequence[Block]) -> str | None:
    """A file's properties often hold its template's title, so one counts only if the opening text has it too."""
    title = " ".join((stated or "").split())
    opening = " ".join(" ".join(block.text[:1000].split()) for block in blocks[:_OPENING_BLOCKS])
    return title if title and title.casefold() in opening.casefold() else None
