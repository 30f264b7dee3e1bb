"""Each document's text as cut for each generation, and the cache of vectors by text."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Row, bindparam, delete, exists, func, literal, select

from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.domain.generations import Generation
from rag_ingest_dagster.domain.ids import sha256
from rag_ingest_dagster.domain.text import Passage
from rag_ingest_dagster.stores.ledger.database import LedgerPart, batched
from rag_ingest_dagster.stores.ledger.schema import cuts, passages, vectors

# Of a vector of length one, 16 bits keep each number to within 0.05%.
_STORED = "<f2"
_CUTS = select(cuts).where(cuts.c.generation == bindparam("generation"))
_IN_ORDER = (
    select(passages.c.document, passages.c.place)
    .where(passages.c.generation == bindparam("generation"))
    .order_by(passages.c.document, passages.c.place)
)
_PASSAGES = _IN_ORDER.add_columns(*(passages.c[each.name] for each in fields(Passage))).where(
    passages.c.place.between(bindparam("first"), bindparam("last"))
)
_EMBEDDED = (func.coalesce(passages.c.header + "\n", "") + passages.c.text).label("text")
_TEXTS = _IN_ORDER.add_columns(passages.c.text_hash, passages.c.tokens, _EMBEDDED)
_NEW_TEXTS = _TEXTS.where(
    ~exists().where(vectors.c.text_hash == passages.c.text_hash, vectors.c.model == bindparam("model"))
)
_FORGET = {
    table: delete(table).where(table.c.generation.in_(bindparam("generations", expanding=True)))
    for table in (cuts, passages)
}


def unpacked(stored: bytes) -> NDArray[np.float32]:
    """A vector of the cache."""
    return np.frombuffer(stored, dtype=_STORED).astype(np.float32)


class Cut(NamedTuple):
    basis: str
    """Names what was cut. The passages are good for any state of the document that has the same basis."""
    chunks: int
    note: str | None = None
    chunker: str | None = None
    """The version of the code that cut it, where that is known."""


class Passages(LedgerPart):
    def cuts(self, generation: str, document_ids: Iterable[str]) -> dict[str, Cut]:
        rows = self._db.among(_CUTS, cuts.c.document, document_ids, generation=generation)
        return {document: Cut(*cut) for document, _, *cut in rows}

    def save(self, generation: str, cut: Mapping[str, tuple[Cut, Sequence[Passage]]]) -> None:
        with self._db.write():
            self.forget(list(cut), [generation])
            heads = [{"document": name, "generation": generation, **head._asdict()} for name, (head, _) in cut.items()]
            self._db.upsert(cuts, heads, update=[])
            rows = (
                {
                    "document": name,
                    "generation": generation,
                    "place": place,
                    "text_hash": sha256(each.embedded),
                    **vars(each),
                }
                for name, (_, pieces) in cut.items()
                for place, each in enumerate(pieces)
            )
            for batch in batched(rows):
                self._db.upsert(passages, batch, update=[])

    def copy(self, document_ids: Sequence[str], source: str, target: str) -> None:
        """Gives one generation another's cuts of these documents."""
        with self._db.write():
            self.forget(document_ids, [target])
            for table in (cuts, passages):
                columns = [literal(target) if column.name == "generation" else column for column in table.c]
                rows = select(*columns).where(table.c.document.in_(document_ids), table.c.generation == source)
                self._db.change(table.insert().from_select(list(table.c), rows))

    def forget(self, document_ids: Sequence[str] | None, generations: Sequence[str]) -> None:
        for table, forgetting in _FORGET.items():
            if document_ids is None:
                self._db.change(forgetting, {"generations": generations})
            self._db.change_among(forgetting, table.c.document, document_ids or (), generations=generations)

    def of_documents(
        self, generation: str, document_ids: Sequence[str], places: range | None = None
    ) -> dict[str, dict[int, Passage]]:
        places = places or range(2**31)
        chosen = {"generation": generation, "first": places.start, "last": places.stop - 1}
        found: dict[str, dict[int, Passage]] = defaultdict(dict)
        for document, place, *passage in self._db.among(_PASSAGES, passages.c.document, document_ids, **chosen):
            found[document][place] = Passage(*passage)
        return found

    def to_embed(
        self, generation: Generation, document_ids: Sequence[str], *, cached_too: bool = False
    ) -> Sequence[Row[Any]]:
        """Each row's `text` is `Passage.embedded`."""
        chosen = {"generation": generation.name, "model": generation.model.identity}
        return self._db.among(_TEXTS if cached_too else _NEW_TEXTS, passages.c.document, document_ids, **chosen)

    def differ(self, first: str, second: str) -> bool:
        one, other = (
            select(passages.c.document, passages.c.place, passages.c.text_hash).where(passages.c.generation == name)
            for name in (first, second)
        )
        return self.total(first) != self.total(second) or bool(self._db.rows(one.except_(other).limit(1)))

    def total(self, generation: str) -> int:
        return int(self._db.value(select(func.sum(cuts.c.chunks)).where(cuts.c.generation == generation)) or 0)


class VectorCache(LedgerPart):
    """Keyed by model and text alone, so that a text is embedded once wherever and however often it stands."""

    def get(self, model: str, text_hashes: Iterable[str]) -> dict[str, NDArray[np.float32]]:
        query = select(vectors.c.text_hash, vectors.c.vector).where(vectors.c.model == model)
        rows = self._db.among(query, vectors.c.text_hash, text_hashes)
        return {text_hash: unpacked(vector) for text_hash, vector in rows}

    def keys(self) -> list[tuple[int, str, str]]:
        """Each vector's time, model and text's hash, the oldest first."""
        return sorted(map(tuple, self._db.rows(select(vectors.c.stored_at, vectors.c.model, vectors.c.text_hash))))

    def put(self, model: str, embedded: Mapping[str, NDArray[np.float32]]) -> None:
        rows = [
            {"text_hash": text_hash, "model": model, "stored_at": now(), "vector": vector.astype(_STORED).tobytes()}
            # In one order for everybody, so that two who store the same texts do not wait for each other.
            for text_hash, vector in sorted(embedded.items())
        ]
        with self._db.write(()):
            self._db.upsert(vectors, rows)

    def prune(self, models_in_use: Sequence[str] | None, stored_before: int) -> int:
        """Removes those of texts that no generation has, and those of other models if any are named."""
        unused = vectors.c.text_hash.in_(select(vectors.c.text_hash).except_(select(passages.c.text_hash)))
        chosen = unused if models_in_use is None else vectors.c.model.not_in(models_in_use) | unused
        return self._db.change(delete(vectors).where(vectors.c.stored_at <= stored_before, chosen))
