import asyncio

import numpy as np
import pytest

from rag_ingest_dagster.domain.errors import SetupError, TerminalError
from rag_ingest_dagster.embedding.custom import as_embedder
from rag_ingest_dagster.embedding.protocol import Embedder
from tests.support.fakes import FakeEmbedder


def lengths(texts):
    return [[len(text), 4] for text in texts]


async def lengths_later(texts):
    await asyncio.sleep(0)
    return np.array(lengths(texts))


def having(**members):
    members = {name: staticmethod(member) if callable(member) else member for name, member in members.items()}
    return type("Mine", (), members)()


@pytest.mark.parametrize(
    "thing",
    [
        lengths,
        lengths_later,
        lambda texts: iter(lengths(texts)),
        having(embed=lengths),
        having(embed_documents=lengths_later),
    ],
)
def test_simple_embedders_give_unit_vectors_in_order(thing):
    embedder = as_embedder(thing)
    assert isinstance(embedder, Embedder)
    assert embedder.info.dimension == 2
    assert np.allclose(embedder.embed_documents(["abc", ""] * 200), [[0.6, 0.8], [0, 1]] * 200)
    assert np.allclose(embedder.embed_queries(["abc"]), [[0.6, 0.8]])
    assert embedder.embed_documents([]).shape == (0, 2)


def test_a_whole_embedder_is_left_alone():
    embedder = FakeEmbedder()
    assert as_embedder(embedder) is embedder


def test_an_async_embedder_stays_on_one_loop_even_when_called_from_another():
    loops = set()

    async def embed(texts):
        loops.add(asyncio.get_running_loop())
        return lengths(texts)

    async def use():
        return embedder.embed_documents(["abc"])

    embedder = as_embedder(embed)
    assert np.array_equal(asyncio.run(use()), embedder.embed_documents(["abc"]))
    assert len(loops) == 1


def test_stated_facts_are_used_without_a_call():
    queries = []
    thing = having(
        name="mine", dimension=2, max_tokens=3, embed=lambda _: 1 / 0, embed_query=lambda q: queries.append(q) or [0, 5]
    )
    embedder = as_embedder(thing)
    assert (embedder.info.name, embedder.info.identity, embedder.info.max_tokens) == ("mine", "custom:mine:2", 3)
    assert embedder.embed_queries(["one two three four"]).tolist() == [[0, 1]]
    assert queries == ["one two three"]
    with pytest.raises(TerminalError, match="4 tokens"):
        embedder.embed_documents(["one two three four"])


@pytest.mark.parametrize(
    ("output", "error", "message"),
    [
        ([[1, 2]], SetupError, "for 2 texts"),
        ([1, 2], SetupError, "for 2 texts"),
        (None, SetupError, "for 2 texts"),
        ([[1, 2], [1]], SetupError, "one length"),
        ([["private", "text"]] * 2, SetupError, "rows of numbers"),
        ([[1, 2, 3]] * 2, SetupError, "3 dimensions in place of 2"),
        ([[1, 2], [float("nan"), 1]], TerminalError, "not finite"),
        ([[1, 2], [0, 0]], TerminalError, "zero"),
    ],
)
def test_bad_output_is_refused(output, error, message):
    with pytest.raises(error, match=message):
        as_embedder(having(dimension=2, embed=lambda _: output)).embed_documents(["a", "b"])


@pytest.mark.parametrize("thing", ["a model's name", FakeEmbedder, having(embed=lengths, dimension=0)])
def test_what_is_no_embedder_is_refused(thing):
    with pytest.raises(SetupError):
        as_embedder(thing)


def test_text_without_spaces_still_has_tokens_to_cut_at():
    tokenizer = as_embedder(lengths).tokenizer
    assert tokenizer.count(["a" * 60, "仓库开放", "сховище, так"]) == [10, 4, 5]
    assert tokenizer.offsets(" hi, you") == [(1, 3), (3, 4), (5, 8)]
