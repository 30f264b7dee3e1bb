"""A process that starts while a plugin's embedder is away."""

import json
from contextlib import closing

import pytest
from typer.testing import CliRunner

from rag_ingest_dagster.cli.app import app
from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.health.status import status
from tests.support.events import deleted, doc
from tests.support.fakes import FakeEmbedder

asked = []


def away(*_):
    asked.append(1)
    raise TransientError("the embedder is away")


class Simple:
    """It does not say how long its vectors are."""

    name = "own"

    def __init__(self, embed):
        self.embed = embed


class Whole:
    info = tokenizer = property(away)
    embed_documents = embed_queries = away


def simple():
    return {"embedder": Simple(away)}


def whole():
    return {"embedder": Whole()}


@pytest.mark.parametrize("plugin", [simple, whole])
def test_it_deletes_and_narrows_and_asks_the_embedder_nothing(make_home, tmp_path, plugin):
    home = make_home({"embedder": Simple(FakeEmbedder().embed_documents)})
    home.ingest(doc("gone", "pear"), doc("hidden", "pear"))
    home.services.close()
    events = [deleted("doc", "gone", at=1), doc("hidden", "pear", at=1, visibility="internal")]
    (file := tmp_path / "events.jsonl").write_text("\n".join(map(json.dumps, events)))
    settings = {f"RAG_{name.upper()}": str(home.options[name]) for name in ("home", "milvus_uri", "milvus_alias")}
    asked.clear()

    result = CliRunner().invoke(
        app, ["ingest", "--events", str(file)], env=settings | {"RAG_PLUGIN": f"{__name__}:{plugin.__name__}"}
    )

    assert (result.exit_code, asked) == (0, []), result.output
    assert [(chunk.source_id, chunk.visibility) for chunk in home.chunks()] == [("hidden", "internal")]
    assert {source for source, _, _ in home.edges()} == {("Doc", "hidden")}
    with closing(home.reopened(plugin()).services) as services:
        assert status(services)["pending"] == 0
