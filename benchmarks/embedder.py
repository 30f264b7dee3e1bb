"""The embedder alone, beside sentence-transformers' default and the CPU's int8 limit.

python -m benchmarks.embedder FOLDER [--retrieval DIR]
"""

import argparse
import copy
import json
import random
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from benchmarks.bench import FULL, QUICK, Bench, Sizes
from benchmarks.tables import Figures, table, verdicts
from rag_ingest_dagster.embedding.export.graph import Array
from rag_ingest_dagster.embedding.export.source import hub_options
from rag_ingest_dagster.embedding.int8 import open_session
from rag_ingest_dagster.embedding.loading import load_embedder
from rag_ingest_dagster.embedding.protocol import Embedder, Vectors
from rag_ingest_dagster.embedding.pytorch import cpu_has_bfloat16
from rag_ingest_dagster.hardware import usable_cores
from rag_ingest_dagster.searching.evaluation import load_beir, score
from rag_ingest_dagster.settings import load_settings
from rag_ingest_dagster.text.chunking import chunk_blocks
from rag_ingest_dagster.text.markdown import parse_markdown

CHUNK_TOKENS = 256
MESSAGES = 1024
MESSAGE_WORDS = 8
QUICK_QUERIES = 10
CALLERS = 32


def run(folder: Path, retrieval: Path | None = None, sizes: Sizes = FULL) -> dict[str, Any]:
    """Speeds are tokens a second of wall-clock time, special tokens included: the median of alternating rounds."""
    settings = load_settings()
    from sentence_transformers import SentenceTransformer

    ours = load_embedder(settings)
    reference = SentenceTransformer(settings.embed_model, **hub_options(settings.embed_model))
    threads = settings.embed_threads or usable_cores()
    chunks = sample_chunks(folder, ours, sizes.chunks_embedded)
    words = " ".join(chunks).split()
    messages = [" ".join(words[at : at + MESSAGE_WORDS]) for at in range(0, len(words), MESSAGE_WORDS)][:MESSAGES]
    figures: dict[str, Any] = {"model": ours.info.name, "back_end": type(ours).__name__, "threads": threads}
    figures["chunks"] = _race(chunks, ours, reference, threads, sizes.rounds)
    figures["messages"] = _race(messages, ours, reference, threads, sizes.rounds)
    figures["queries_per_second"] = _queries_per_second(messages, ours, sizes.rounds)
    if retrieval:
        if not cpu_has_bfloat16():
            reference.float()
        sets = sorted(corpus.parent for corpus in retrieval.rglob("corpus.jsonl"))
        figures["ndcg_at_10"] = {beir.name: _quality(beir, ours, reference, sizes == QUICK) for beir in sets}
    return figures


def sample_chunks(folder: Path, embedder: Embedder, count: int) -> list[str]:
    chunks = [
        passage.text
        for file in sorted(folder.rglob("*.md"))
        for passage in chunk_blocks(parse_markdown(file.read_text("utf-8")).blocks, embedder.tokenizer, CHUNK_TOKENS)
    ]
    if not chunks:
        raise SystemExit(f"{folder} holds no Markdown text")
    return random.Random(0).sample(chunks, min(count, len(chunks)))


def _race(texts: list[str], ours: Embedder, reference: Any, threads: int, rounds: int) -> dict[str, float]:
    tokens = sum(map(len, reference.tokenizer(texts)["input_ids"]))
    # On a CPU that emulates the checkpoint's number format, float32 is the harder rival.
    float32 = copy.deepcopy(reference).float()
    embedders = {
        "ours": ours.embed_documents,
        "reference": reference.encode_document,
        "float32": float32.encode_document,
    }
    speeds: dict[str, list[float]] = {name: [] for name in (*embedders, "int8_limit")}
    vectors = {name: embed(texts[:8]) for name, embed in embedders.items()}
    for round_number in range(rounds):
        for name in sorted(embedders, reverse=bool(round_number % 2)):
            started = time.perf_counter()
            vectors[name] = embedders[name](texts)
            speeds[name].append(tokens / (time.perf_counter() - started))
        speeds["int8_limit"].append(_int8_limit(reference, threads))
    speed = {name: statistics.median(values) for name, values in speeds.items()}
    cosines = (vectors["ours"] * _unit(vectors["reference"])).sum(axis=1)
    return {
        "texts": len(texts),
        "mean_tokens": tokens / len(texts),
        **{f"{name}_tokens_per_second": value for name, value in speed.items()},
        "times_reference": speed["ours"] / speed["reference"],
        "share_of_limit": speed["ours"] / speed["int8_limit"],
        "mean_cosine": float(cosines.mean()),
        "least_cosine": float(cosines.min()),
    }


def _queries_per_second(queries: list[str], ours: Embedder, rounds: int) -> dict[str, float]:
    def rate(callers: int) -> float:
        with ThreadPoolExecutor(callers) as pool:
            started = time.perf_counter()
            list(pool.map(lambda query: ours.embed_queries([query]), queries))
            return len(queries) / (time.perf_counter() - started)

    one, many = zip(*((rate(1), rate(CALLERS)) for _ in range(rounds)), strict=True)
    return {"one": statistics.median(one), "many": statistics.median(many)}


def product_graph(weights: Array) -> bytes:
    """`left`, unsigned bytes, times these signed ones, as `product`."""
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["left", "weights"], ["product"])],
        "product",
        [helper.make_tensor_value_info("left", TensorProto.UINT8, ["rows", len(weights)])],
        [helper.make_tensor_value_info("product", TensorProto.INT32, None)],
        [numpy_helper.from_array(weights, "weights")],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9).SerializeToString()


def _int8_limit(reference: Any, threads: int, rows: int = 192, repeats: int = 100) -> float:
    """Tokens a second if the model were its linear layers alone, every one run in full at the CPU's int8 rate."""
    weights = [
        weight
        for name, weight in reference.named_parameters()
        if weight.ndim == 2 and not any(part in name for part in ("embed", "pooler", "relative"))
    ]
    width, depth = max(weights, key=lambda weight: weight.numel()).shape
    generator = np.random.default_rng(0)
    session = open_session(product_graph(generator.integers(-127, 128, (depth, width), dtype=np.int8)))
    left = generator.integers(0, 256, (rows, depth), dtype=np.uint8)

    def multiply(_: int) -> None:
        for _ in range(repeats):
            session.run(None, {"left": left})

    multiply(0)
    with ThreadPoolExecutor(threads) as workers:
        started = time.perf_counter()
        list(workers.map(multiply, range(threads * 8)))
        products_per_second = threads * 8 * repeats * rows * depth * width / (time.perf_counter() - started)
    return products_per_second / sum(weight.numel() for weight in weights)


def _unit(vectors: Any) -> Vectors:
    rows = np.asarray(vectors, dtype=np.float32)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def _quality(beir: Path, ours: Embedder, reference: Any, quick: bool) -> dict[str, float]:
    corpus, queries = _texts(beir / "corpus.jsonl"), _texts(beir / "queries.jsonl")
    qrels = load_beir(beir).qrels
    if quick:
        queries = {query: queries[query] for query in list(qrels)[:QUICK_QUERIES]}
        corpus = {document: corpus[document] for query in queries for document in qrels[query]}

    def ndcg(embed_documents: Callable[[Sequence[str]], Any], embed_queries: Callable[[Sequence[str]], Any]) -> float:
        scores = _unit(embed_queries(list(queries.values()))) @ _unit(embed_documents(list(corpus.values()))).T
        ids = list(corpus)
        ranked = {
            query: [ids[column] for column in np.argsort(-row)[:10]] for query, row in zip(queries, scores, strict=True)
        }
        return score(ranked, qrels).ndcg_at_10

    return {
        "ours": ndcg(lambda texts: ours.embed_documents([_fitted(text, ours) for text in texts]), ours.embed_queries),
        "reference": ndcg(reference.encode_document, reference.encode_query),
    }


def _fitted(text: str, embedder: Embedder) -> str:
    """sentence-transformers cuts a long passage short, and ours would refuse it."""
    while len(offsets := embedder.tokenizer.offsets(text)) > embedder.info.max_tokens:
        text = text[: offsets[embedder.info.max_tokens][0]]
    return text


def _texts(file: Path) -> dict[str, str]:
    with file.open(encoding="utf-8") as lines:
        return {row["_id"]: f"{row.get('title', '')} {row['text']}".strip() for row in map(json.loads, lines)}


def measure(bench: Bench) -> Figures:
    return run(bench.sample, bench.retrieval, bench.sizes)


def report(figures: Figures) -> str:
    times, share = figures["chunks"]["times_reference"], figures["chunks"]["share_of_limit"]
    sets = figures.get("ndcg_at_10", {})
    judged = verdicts(
        ("Speed against sentence-transformers' default", f"{times:.2f}×", "2.5×", times >= 2.5),
        ("Share of the int8 matrix-product limit", f"{share:.0%}", "70%", share >= 0.7),
        *(
            (
                f"Dense nDCG@10, {name}",
                f"{ndcg['ours']:.4f}",
                f"at most 0.015 under the reference's {ndcg['reference']:.4f}",
                ndcg["reference"] - ndcg["ours"] <= 0.015,
            )
            for name, ndcg in sets.items()
        ),
    )
    rows = [
        (label, *(format(figures[texts][key], form) for texts in ("chunks", "messages")))
        for label, key, form in (
            ("Texts", "texts", "d"),
            ("Mean tokens", "mean_tokens", ".0f"),
            ("Ours, tokens/s", "ours_tokens_per_second", ",.0f"),
            ("sentence-transformers, tokens/s", "reference_tokens_per_second", ",.0f"),
            ("The same in float32, tokens/s", "float32_tokens_per_second", ",.0f"),
            ("int8 matrix-product limit, tokens/s", "int8_limit_tokens_per_second", ",.0f"),
            ("Times sentence-transformers", "times_reference", ".2f"),
            ("Share of the limit", "share_of_limit", ".0%"),
            ("Mean cosine", "mean_cosine", ".4f"),
            ("Least cosine", "least_cosine", ".4f"),
        )
    ]
    speeds = table([f"{figures['back_end']} on {figures['threads']} threads", "Chunks", "Short messages"], rows)
    one, many = (figures["queries_per_second"][callers] for callers in ("one", "many"))
    shared = f"One caller gets {one:,.0f} queries embedded a second, and {CALLERS} get {many:,.0f} ({many / one:.1f}×)."
    return f"{judged}\n\n{speeds}\n\n{shared}" + ("" if sets else "\n\nnDCG@10 is not measured: it needs --retrieval.")


def main() -> None:
    parser = argparse.ArgumentParser(description="Measures the embedder beside sentence-transformers.")
    parser.add_argument("folder", type=Path, help="a folder of Markdown pages")
    parser.add_argument("--retrieval", type=Path, help="a BEIR-layout folder, or a folder of them")
    arguments = parser.parse_args()
    print(report(run(arguments.folder, arguments.retrieval)))


if __name__ == "__main__":
    main()
