"""docs/milvus.md, held to its word with plain pymilvus."""

import hashlib
import re
from pathlib import Path

import pytest

from tests.support.milvus import make_chunk

PAGE = (Path(__file__).parents[3] / "docs" / "milvus.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("milvus_index", ["embedded", "2.6"], indirect=True)
def test_the_documented_reader_sees_one_teams_allowed_chunks(milvus_index):
    team = 'a" or team_id != "\\\n'
    milvus_index.write(
        make_chunk("open", "Зберігання canciones", team_id=team, title="Cellar"),
        make_chunk("private", "Зберігання canciones", team_id=team, visibility="private"),
        make_chunk("foreign", "Зберігання canciones"),
    )
    milvus_index.store.point_alias(milvus_index.generation)
    example = {}
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], example)

    def find(query, *visibilities):
        rows = example["find"](milvus_index.uri(), query, team, *visibilities, alias=milvus_index.alias)
        return sorted(row["source_id"] for row in rows)

    for query in ("ЗБЕРІГАННЯ", "canciones?", milvus_index.embedder.embed_queries(["canciones"])[0].tolist()):
        assert find(query) == ["open"]
        assert find(query, ("public", "private")) == ["open", "private"]
    assert find("cellar") == ["open"]


def test_columns_and_properties_are_as_documented(milvus_index):
    milvus_index.write(make_chunk("d:1", "pear", tags=["harvest"]))
    client, name = milvus_index.plain, milvus_index.generation.name
    description = client.describe_collection(name)
    documented = {word for cell in re.findall(r"^\| (`.*?) \|", PAGE, re.MULTILINE) for word in cell.split(", ")}
    actual = [*(column["name"] for column in description["fields"]), *description["properties"]]
    assert documented == {f"`{word}`" for word in actual if not word.startswith("double.")}
    assert description["properties"]["rag.model"] == "fake"
    assert [column["name"] for column in description["fields"] if column.get("is_partition_key")] == ["team_id"]

    for condition in (
        'array_contains(tags, "harvest")',
        f'tag_keys like "%{hashlib.sha256(b"harvest").hexdigest()[:32]}%"',
    ):
        (row,) = client.query(name, condition, ["document_id", "created_at", "title"])
        assert dict(row) == {
            "chunk_id": hashlib.sha256(b"doc:orchard:d%3A1:0").hexdigest(),
            "document_id": hashlib.sha256(b"doc:orchard:d%3A1").hexdigest(),
            "created_at": 1_772_442_900_000_000,
            "title": None,
        }
