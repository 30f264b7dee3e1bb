"""An installation whose index has an older recipe, and a store as a user would write one."""

from unittest.mock import patch

from pymilvus import CollectionSchema

from rag_ingest_dagster.domain.generations import Recipe
from rag_ingest_dagster.indexing.storage import live_generation, prepare_storage
from rag_ingest_dagster.stores.vectors import schema
from rag_ingest_dagster.stores.vectors.protocol import Hit, RowName, StoredChunk

SINCE_RECIPE_2 = {"author_name", "author_kind", "thread_id", "reply_to", "sent_at", "metadata", "file_name"}


def with_recipe(home, version):
    """The first recipe's collection lacks the later columns."""
    today, lacking = schema.collection_schema, {*SINCE_RECIPE_2, "metadata_keys"} if version == 1 else set()

    def older(dimension):
        whole = today(dimension)
        return CollectionSchema([each for each in whole.fields if each.name not in lacking], functions=whole.functions)

    with (
        patch("rag_ingest_dagster.indexing.storage.wanted_recipe", return_value=Recipe(version)),
        patch.object(schema, "collection_schema", older),
    ):
        prepare_storage(home.services.ledger, home.services.vectors, live_generation(home.services))
    return home


class OwnStore:
    def __init__(self):
        self.tables = {}

    def prepare(self, generation):
        missing = not self.exists(generation)
        self.tables.setdefault(generation.name, {})
        return missing

    def exists(self, generation):
        return generation.name in self.tables

    def upsert(self, generation, chunks, vectors):
        for chunk, vector in zip(chunks, vectors, strict=True):
            self.tables[generation.name][chunk.chunk_id] = StoredChunk(chunk, vector)

    def _rows(self, generation):
        return list(self.tables[generation.name].values())

    def trim(self, generation, keep):
        chunks = [row.chunk for row in self._rows(generation)]
        self.delete(generation, [each.chunk_id for each in chunks if each.chunk_index >= keep.get(each.key, 2**62)])

    def delete(self, generation, chunk_ids):
        for name in chunk_ids:
            del self.tables[generation.name][name]

    def scan(self, generation, team_id=None, *, with_vectors=False):
        yield [row for row in self._rows(generation) if team_id in (None, row.chunk.team_id)]

    def names(self, generation):
        yield [RowName(row.chunk.chunk_id, row.chunk.key, row.chunk.chunk_index) for row in self._rows(generation)]

    def fetch(self, generation, chunk_ids):
        return [row for row in self._rows(generation) if row.chunk.chunk_id in chunk_ids]

    def present(self, generation, chunk_ids):
        return {row.chunk.chunk_id for row in self.fetch(generation, chunk_ids)}

    def chunks_of(self, generation, key):
        return [row.chunk for row in self._rows(generation) if row.chunk.key == key]

    def _best(self, generation, where, limit, without, score):
        hits = [
            Hit(row.chunk, score(row))
            for row in self._rows(generation)
            if where.admits(row.chunk) and row.chunk.key.id not in without
        ]
        return sorted((hit for hit in hits if hit.score > 0), key=lambda hit: -hit.score)[:limit]

    def search_dense(self, generation, vector, where, limit, without=()):
        return self._best(generation, where, limit, without, lambda row: float(row.vector @ vector))

    def search_keyword(self, generation, query, where, limit, without=()):
        words = set(query.lower().split())
        return self._best(generation, where, limit, without, lambda row: len(words & {*row.chunk.text.lower().split()}))

    def collections(self):
        return list(self.tables)

    def drop(self, name):
        del self.tables[name]

    def finish(self, *_):
        pass

    point_alias = ping = close = finish
