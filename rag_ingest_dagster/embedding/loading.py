"""Chooses the back end for a model."""

import logging
from functools import cache, partial
from pathlib import Path

from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.embedding.cache import prepared_folder
from rag_ingest_dagster.embedding.int8 import Int8Embedder
from rag_ingest_dagster.embedding.lazy import Lazy
from rag_ingest_dagster.embedding.manifest import Manifest, RerankerManifest
from rag_ingest_dagster.embedding.protocol import Embedder, Reranker
from rag_ingest_dagster.embedding.pytorch import DeviceEmbedder, ReferenceEmbedder
from rag_ingest_dagster.embedding.reranking import CrossEncoder, Int8Reranker, LocalReranker, ReferenceReranker
from rag_ingest_dagster.hardware import has_cuda, usable_cores
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.settings import Settings

ENDPOINT_PREFIX = "openai:"

_LOADED: dict[tuple[object, ...], Lazy[Embedder]] = {}


def load_embedder(settings: Settings, model: str | None = None) -> Embedder:
    """The process's one embedder for a model. Only the model's first use on a machine is slow or needs the network."""
    name = model or settings.embed_model
    if settings.embed_backend == "openai" and name == settings.embed_model:
        name = ENDPOINT_PREFIX + name.removeprefix(ENDPOINT_PREFIX)
    key = (
        name,
        settings.cache_dir,
        settings.embed_backend,
        settings.embed_threads,
        settings.embed_url,
        settings.embed_api_key,
        settings.embed_key_header,
        settings.embed_batch_size,
        settings.embed_tokenizer,
        settings.embed_concurrency,
    )
    return _LOADED.setdefault(key, Lazy(partial(_build, settings, name)))()


def _build(settings: Settings, name: str) -> Embedder:
    if name.startswith(ENDPOINT_PREFIX):
        from rag_ingest_dagster.embedding.endpoint import EndpointEmbedder

        return EndpointEmbedder(name, name.removeprefix(ENDPOINT_PREFIX), settings)
    threads = settings.embed_threads or usable_cores()
    if settings.embed_backend == "cuda" and not has_cuda():
        raise SetupError("RAG_EMBED_BACKEND is cuda, but torch finds no CUDA device; set it to auto")
    if settings.embed_backend == "sentence-transformers":
        folder = prepared_folder(settings.cache_dir, name, "original")
        return ReferenceEmbedder(name, folder, Manifest.read(folder), threads, "cuda" if has_cuda() else "cpu")
    if settings.embed_backend != "onnx" and has_cuda():
        return _on_gpu(name, prepared_folder(settings.cache_dir, name, "original"), threads)
    folder = prepared_folder(settings.cache_dir, name, "int8")
    manifest = Manifest.read(folder)
    if manifest.no_graph_reason:
        log("model.runs_on_sentence_transformers", logging.WARNING, model=name, reason=manifest.no_graph_reason)
        return ReferenceEmbedder(name, folder, manifest, threads, "cpu")
    return Int8Embedder(name, folder, manifest, threads)


def _on_gpu(name: str, folder: Path, threads: int) -> Embedder:
    manifest = Manifest.read(folder)
    if manifest.padding_id is None:
        return ReferenceEmbedder(name, folder, manifest, threads, "cuda")
    return DeviceEmbedder(name, folder, manifest, "cuda")


def load_reranker(settings: Settings) -> Reranker:
    """Every caller in a process shares one local model."""
    if settings.rerank_url:
        from rag_ingest_dagster.embedding.rerank_endpoint import EndpointReranker

        return EndpointReranker(settings)
    return _local_reranker(settings.rerank_model, settings.cache_dir, settings.embed_threads or usable_cores())


@cache
def _local_reranker(name: str, cache_dir: Path, threads: int) -> Reranker:
    def load() -> CrossEncoder:
        folder = prepared_folder(cache_dir, name, "reranker")
        manifest = RerankerManifest.read(folder)
        if manifest.no_graph_reason:
            log("model.runs_on_sentence_transformers", logging.WARNING, model=name, reason=manifest.no_graph_reason)
            return ReferenceReranker(folder, threads)
        return Int8Reranker(folder, manifest, threads)

    return LocalReranker(load)
