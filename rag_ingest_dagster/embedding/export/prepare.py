"""Fills a model's folder: with an int8 graph that agrees with the model, or else with the model itself."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rag_ingest_dagster.embedding.export import source
from rag_ingest_dagster.embedding.export.probes import CALIBRATION, PROBES, QUESTIONS
from rag_ingest_dagster.embedding.int8 import Int8Embedder
from rag_ingest_dagster.embedding.manifest import GRAPH, PACKED_GRAPH, REFERENCE, Manifest, RerankerManifest
from rag_ingest_dagster.embedding.reranking import Int8Reranker

LEAST_MEAN_COSINE = 0.98
LEAST_COSINE = 0.96
# Logits, since most probes are irrelevant, and any two scores near 0 would agree.
MOST_MEAN_LOGIT_ERROR = 0.3
MOST_LOGIT_ERROR = 1.0


class _NoGraphError(Exception):
    """Its message is the reason."""


def prepare(name: str, form: str, folder: Path) -> None:
    if form == "tokenizer":
        source.copy_tokenizer(name, folder)
        return
    if form == "speech":
        source.convert_whisper(name, folder)
        return
    manifest: Manifest | RerankerManifest
    if form == "reranker":
        model = source.load_cross_encoder(name)
        manifest = source.describe_cross_encoder(model, folder)
        manifest = replace(manifest, **_outcome(_export_reranker, model, manifest, folder))
    else:
        model = source.load_model(name)
        manifest = source.describe(model, folder)
        if form == "int8":
            manifest = replace(manifest, **_outcome(_export_embedder, model, manifest, folder))
    if manifest.agreement is None:
        _remove(folder, GRAPH, PACKED_GRAPH)
        model.save(str(folder / REFERENCE), create_model_card=False)
    manifest.write(folder)


def _outcome(export: Callable[..., float], *arguments: Any) -> dict[str, Any]:
    try:
        return {"agreement": export(*arguments)}
    except (OSError, MemoryError):
        # The machine's fault must not be remembered as the model's.
        raise
    except _NoGraphError as reason:
        return {"no_graph_reason": str(reason)}
    except Exception as error:
        return {"no_graph_reason": f"the export failed with {type(error).__name__}"}


def _remove(folder: Path, *graphs: str) -> None:
    for graph in graphs:
        (folder / graph).unlink(missing_ok=True)
        (folder / graph).with_suffix(".weights").unlink(missing_ok=True)


def _export_embedder(model: Any, manifest: Manifest, folder: Path) -> float:
    if manifest.padding_id is None:
        raise _NoGraphError("its vectors depend on more than a row of token ids")
    model.float()
    expected = model.encode_query(list(PROBES), prompt=manifest.query_prompt, normalize_embeddings=True, batch_size=1)

    def agreement() -> float:
        cosines = (Int8Embedder("export", folder, manifest, threads=1).embed_queries(PROBES) * expected).sum(axis=1)
        if cosines.mean() < LEAST_MEAN_COSINE or cosines.min() < LEAST_COSINE:
            found = f"mean cosine {cosines.mean():.3f}, least {cosines.min():.3f}"
            raise _NoGraphError(f"int8 does not agree with the original ({found})")
        return float(cosines.mean())

    write_graphs(model, folder)
    try:
        return agreement()
    except _NoGraphError:
        # The packed graph's fixed scales may be what does not suit this model.
        _remove(folder, PACKED_GRAPH)
        return agreement()


def write_graphs(model: Any, folder: Path) -> None:
    from rag_ingest_dagster.embedding.export import bert, packed, traced
    from rag_ingest_dagster.embedding.export.graph import save_graph

    encoder, modules = model[0].auto_model, [type(module).__name__ for module in model]
    pooled = modules in (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"])
    if not (pooled and model[1].pooling_mode in ("cls", "mean") and bert.is_plain(encoder.config)):
        traced.write_graph(model, folder)
        return
    samples = bert.sample(encoder, lambda: model.encode(list(CALIBRATION), batch_size=1))
    alone = bert.Encoder(encoder, samples).embedder(model[1].pooling_mode)
    save_graph(alone, folder / GRAPH)
    save_graph(packed.PackedEncoder(encoder, samples).embedder(model[1].pooling_mode), folder / PACKED_GRAPH, alone)


def _export_reranker(model: Any, manifest: RerankerManifest, folder: Path) -> float:
    import torch

    from rag_ingest_dagster.embedding.export import bert
    from rag_ingest_dagster.embedding.export.graph import save_graph

    def logits(pairs: list[tuple[str, str]]) -> Any:
        return model.predict(pairs, batch_size=1, activation_fn=torch.nn.Identity())

    network = model.float().model
    if not bert.is_plain(network.config):
        raise _NoGraphError("it is no BERT, RoBERTa or XLM-RoBERTa")
    encoder, head = network.base_model, network.classifier
    samples = bert.sample(encoder, lambda: logits([(text[:40], text) for text in CALIBRATION]))
    if network.config.model_type == "bert":
        graph = bert.Encoder(encoder, samples).reranker(encoder.pooler.dense, head, manifest.middle[-1])
    else:
        graph = bert.Encoder(encoder, samples).reranker(head.dense, head.out_proj, None)
    save_graph(graph, folder / GRAPH)
    ours = Int8Reranker(folder, manifest, threads=1)
    found = np.concatenate([ours.logits(question, PROBES) for question in QUESTIONS])
    errors = np.abs(found - logits([(question, text) for question in QUESTIONS for text in PROBES]))
    if not (errors.mean() <= MOST_MEAN_LOGIT_ERROR and errors.max() <= MOST_LOGIT_ERROR):
        off = f"logits off by {errors.mean():.2f} on average, {errors.max():.2f} at most"
        raise _NoGraphError(f"int8 does not agree with the original ({off})")
    return float(errors.mean())
