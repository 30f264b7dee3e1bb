"""The name profile: a document's most frequent proper names, found without a model."""

from rag_ingest_dagster.domain.text import Block, Extraction
from rag_ingest_dagster.text.names import proper_names
from rag_ingest_dagster.text.profiles.profile import Profile

VERSION = 1
ARTIFACT = "generated:name_profile"

_MAX_NAMES = 30


def name_profile(extraction: Extraction) -> Profile | None:
    # Headings are left out because many capitalize every word.
    texts = [block.text for block in extraction.blocks if block.kind in ("paragraph", "table")]
    names = proper_names(texts)
    if not names:
        return None
    ranked = sorted(names.items(), key=lambda entry: (-entry[1], entry[0]))[:_MAX_NAMES]
    listing = "\n".join(f"- {name} ({count})" for name, count in ranked)
    return Profile(ARTIFACT, (Block("Names of people and places, by mentions", "heading", 1), Block(listing)))
