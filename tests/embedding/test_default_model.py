import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st

from rag_ingest_dagster.domain.errors import TerminalError
from rag_ingest_dagster.embedding.export.source import hub_options
from rag_ingest_dagster.embedding.loading import load_embedder
from rag_ingest_dagster.embedding.manifest import GRAPH
from rag_ingest_dagster.embedding.model_tokenizer import ModelTokenizer

TEXTS = [
    "Bees should be fed sugar syrup in early autumn, before the first frost.",
    "La factura del tractor vence el quince de mayo.",
    "Пароль від сховища змінюють щомісяця, і його не можна надсилати в чат.",
    "lol",
    "",
    "Prune the pear trees in winter.\n\nОбрізайте груші взимку. Poda los perales en invierno. " * 9,
]


def run_python(code):
    environment = {**os.environ, "HF_HUB_OFFLINE": "1", "RAG_EMBED_BACKEND": "onnx", "RAG_EMBED_THREADS": "2"}
    preamble = (
        "import os, sys, psutil\n"
        "from rag_ingest_dagster.embedding.loading import load_embedder\n"
        "from rag_ingest_dagster.settings import load_settings\n"
        "embedder = load_embedder(load_settings(_env_file=None))\n"
    )
    command = [sys.executable, "-c", preamble + code]
    child = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert child.returncode == 0, child.stderr
    return child.stdout.split()


def largest_pair_of_weights(file):
    """Read from the graph, because a CPU with VNNI would not show that they saturate elsewhere."""
    constants = onnx.load(file).graph.initializer
    matrices = [each for each in constants if each.data_type == onnx.TensorProto.INT8 and len(each.dims) == 2]
    weights = (onnx.numpy_helper.to_array(each).astype(int) for each in matrices)
    return max(np.abs(each[0::2] + each[1::2]).max() for each in weights)


@pytest.mark.parametrize(
    ("model", "dimension", "max_tokens", "least"),
    [
        (None, 384, 510, 0.99),
        pytest.param("sentence-transformers/all-MiniLM-L6-v2", 384, 254, 0.98, marks=pytest.mark.slow),
        pytest.param("sentence-transformers/all-mpnet-base-v2", 768, 382, 0.97, marks=pytest.mark.slow),
    ],
    ids=["cls", "mean", "traced-with-outliers"],
)
def test_int8_agrees_with_sentence_transformers(make_settings, model, dimension, max_tokens, least):
    import torch
    from sentence_transformers import SentenceTransformer

    torch.set_num_threads(1)
    embedder = load_embedder(make_settings(embed_backend="onnx"), model)
    texts = [text[:400] for text in TEXTS]
    reference = SentenceTransformer(embedder.info.name, device="cpu", **hub_options(embedder.info.name))
    expected = reference.float().encode(texts, normalize_embeddings=True)
    vectors = embedder.embed_documents(texts)
    assert type(embedder).__name__ == "Int8Embedder"
    assert (embedder.info.dimension, embedder.info.max_tokens, vectors.dtype) == (dimension, max_tokens, np.float32)
    assert np.allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
    assert (vectors * expected).sum(axis=1).min() > least
    assert 255 * largest_pair_of_weights(embedder._folder / GRAPH) < 2**15


def test_a_question_finds_its_answer_in_another_language(default_embedder):
    questions = [
        "Коли давати бджолам цукровий сироп?",
        "¿Cuándo vence la factura del tractor?",
        "Як часто змінюють пароль?",
    ]
    answers = [TEXTS[0], "The tractor invoice is due on the fifteenth of May.", "The password changes every month."]
    scores = default_embedder.embed_queries(questions) @ default_embedder.embed_documents(answers).T
    assert scores.argmax(axis=1).tolist() == [0, 1, 2]


def test_a_vector_depends_on_neither_its_neighbours_nor_its_thread(default_embedder):
    texts = [*TEXTS, *(f"note {number}" for number in range(270))]
    with ThreadPoolExecutor(4) as callers:
        alone = np.vstack(list(callers.map(lambda text: default_embedder.embed_documents([text]), texts)))
    assert np.allclose(default_embedder.embed_documents(texts), alone, atol=1e-6)
    assert default_embedder.embed_documents([]).shape == (0, 384)


def test_a_long_document_is_refused_and_a_long_query_is_cut(default_embedder):
    fitting = "one " * default_embedder.info.max_tokens
    whole = default_embedder.embed_documents([fitting])
    with pytest.raises(TerminalError, match=r"511 tokens.*RAG_CHUNK_TOKENS"):
        default_embedder.embed_documents(["short", fitting + "two"])
    assert np.allclose(default_embedder.embed_queries([fitting + "two three"]), whole, atol=1e-6)


def test_one_embedder_serves_every_home(default_embedder, make_settings):
    assert load_embedder(make_settings(embed_backend="onnx"), default_embedder.info.name) is default_embedder


def test_a_warm_cache_loads_only_what_is_used(default_embedder):
    output = run_python(
        "print(embedder.info.dimension, embedder.tokenizer.count(['one two']), 'onnxruntime' in sys.modules)\n"
        "embedder.embed_documents(['one', 'два'])\n"
        "print(embedder.tokenizer.load.ready, {'torch', 'transformers', 'huggingface_hub'} & set(sys.modules))"
    )
    assert output == ["384", "[2]", "False", "False", "set()"]


def test_forked_children_can_embed(default_embedder):
    output = run_python(
        "def in_child():\n"
        "    if not (child := os.fork()):\n"
        "        os._exit(len(embedder.embed_documents(['one', 'two', 'three'])))\n"
        "    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])\n"
        "print(in_child())\n"
        "embedder.embed_documents(['the parent', 'has workers now'])\n"
        "print(in_child())"
    )
    assert output == ["3", "3"]


def test_the_short_cuts_give_the_tokens_of_the_whole_tokenizer(default_embedder):
    whole = tokenizers.Tokenizer.from_file(str(default_embedder._folder / "tokenizer.json"))
    fragments = [*"ab é\n\r\t\u0301\u00a0\u200b▁漢👍ﬁ\x1c\x85\U0010ffff<>", "яблука", "harvest", "años", "2026"]

    def check(tokenizer, texts):
        assert tokenizer.inputs(texts, "", 512, cut=False) == [whole.encode(text).ids for text in texts]

    @settings(derandomize=True, max_examples=100, deadline=None)
    @given(st.lists(st.lists(st.sampled_from(fragments), max_size=12).map("".join), max_size=4))
    def by_table_and_by_word(texts):
        fresh = ModelTokenizer(default_embedder._folder)
        check(fresh, texts)
        check(fresh, texts[::-1])
        assert not fresh.load.ready

    by_table_and_by_word()
    check(default_embedder.tokenizer, [*TEXTS, "struck <s>out</s> a<mask>", "nul\0byte"])
    offsets = default_embedder.tokenizer.offsets(TEXTS[2])
    assert (len(offsets), offsets[-1][1]) == (default_embedder.tokenizer.count([TEXTS[2]])[0], len(TEXTS[2]))
