"""The reranker alone, beside sentence-transformers' CrossEncoder."""

import random
import statistics
import time
from itertools import islice
from typing import Any

import numpy as np

from benchmarks.bench import Bench
from benchmarks.embedder import sample_chunks
from benchmarks.tables import Figures, table, verdicts
from rag_ingest_dagster.embedding.export.source import hub_options
from rag_ingest_dagster.embedding.loading import load_embedder, load_reranker
from rag_ingest_dagster.embedding.protocol import Reranker
from rag_ingest_dagster.settings import load_settings

QUERY_WORDS = 8
MESSAGE_WORDS = (5, 40)


def measure(bench: Bench) -> Figures:
    """A round is one query, made of a candidate's first words. Times are the median of alternating rounds."""
    import torch
    from sentence_transformers import CrossEncoder

    settings, rounds = load_settings(), bench.sizes.rounds
    if settings.embed_threads:
        torch.set_num_threads(settings.embed_threads)
    ours = load_reranker(settings)
    model = settings.rerank_model
    reference = CrossEncoder(model, device="cpu", activation_fn=torch.nn.Sigmoid(), **hub_options(model))
    chunks = sample_chunks(
        bench.sample, load_embedder(settings), min(settings.rerank_candidates, bench.sizes.chunks_embedded)
    )
    lengths = random.Random(0)
    messages = [" ".join(islice(chunk.split(), lengths.randint(*MESSAGE_WORDS))) for chunk in chunks]
    return {"chunks": _race(chunks, ours, reference, rounds), "messages": _race(messages, ours, reference, rounds)}


def _race(texts: list[str], ours: Reranker, reference: Any, rounds: int) -> dict[str, float]:
    rerankers = {
        "ours": ours.relevance,
        "reference": lambda query, texts: reference.predict([(query, text) for text in texts]),
    }
    for relevance in rerankers.values():
        relevance("warm", texts[:2])
    seconds: dict[str, list[float]] = {name: [] for name in rerankers}
    scores: dict[str, list[float]] = {name: [] for name in rerankers}
    for round_number in range(rounds):
        query = " ".join(texts[round_number % len(texts)].split()[:QUERY_WORDS])
        for name in sorted(rerankers, reverse=bool(round_number % 2)):
            started = time.perf_counter()
            scores[name].extend(rerankers[name](query, texts))
            seconds[name].append(time.perf_counter() - started)
    milliseconds = {name: 1000 * statistics.median(values) for name, values in seconds.items()}
    differences = np.abs(np.subtract(scores["ours"], scores["reference"]))
    return {
        "candidates": len(texts),
        **milliseconds,
        "times_reference": milliseconds["reference"] / milliseconds["ours"],
        "mean_difference": float(differences.mean()),
        "largest_difference": float(differences.max()),
    }


def report(figures: Figures) -> str:
    times = {texts: figures[texts]["times_reference"] for texts in ("chunks", "messages")}
    judged = verdicts(
        *((f"Speed against CrossEncoder, {texts}", f"{each:.2f}×", "2×", each >= 2) for texts, each in times.items())
    )
    rows = [
        (label, *(format(figures[texts][key], form) for texts in times))
        for label, key, form in (
            ("Candidates", "candidates", "d"),
            ("Ours, ms", "ours", ",.0f"),
            ("CrossEncoder, ms", "reference", ",.0f"),
            ("Mean difference in relevance", "mean_difference", ".3f"),
            ("Largest difference in relevance", "largest_difference", ".3f"),
        )
    ]
    return f"{judged}\n\n{table(['One query', 'Chunks', 'Short messages'], rows)}"
