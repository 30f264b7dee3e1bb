"""Finds what a query's misspelt words stand for, in text that the caller may read and in no other."""

from collections import Counter
from collections.abc import Callable, Sequence

from rag_ingest_dagster.searching.query import Query
from rag_ingest_dagster.searching.wording import all_terms
from rag_ingest_dagster.stores.vectors.protocol import Hit
from rag_ingest_dagster.text.dictionary import is_known
from rag_ingest_dagster.text.keywords import loosely, query_words, searched_parts
from rag_ingest_dagster.text.spelling import may_be_misspelt, meant_by

# Each costs a search.
_MOST_WORDS = 3
_HITS_READ = 20
_MOST_MEANINGS = 4


def correct(query: Query, hits: Sequence[Hit], search: Callable[[str, int], list[Hit]]) -> bool:
    """Tells the query what those of its words stand for that none of its hits has. Says whether any does."""
    missing = [
        word
        for word, terms in query_words(query.keywords).items()
        # Most questions have an ordinary word that their answers lack.
        if may_be_misspelt(word) and not (hits and is_known(word))
        if all(terms.isdisjoint(all_terms(part)) for hit in hits for part in searched_parts(hit.chunk.as_stored()))
    ]
    corrected = False
    for word in missing[:_MOST_WORDS]:
        texts = [part for hit in search(loosely(word), _HITS_READ) for part in searched_parts(hit.chunk.as_stored())]
        counts = Counter(meant_by(word, texts))
        if meant := sorted(counts, key=lambda each: (-counts[each], each))[:_MOST_MEANINGS]:
            query.read_as(word, " ".join(meant))
            corrected = True
    return corrected
