"""Fills a model's folder: with an int8 graph that agrees with the model, or else with the model itself."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from rag_ingest_dagster.embedding.export import source
from rag_ingest_dagster.embedding.export.probes import PROBES
from rag_ingest_dagster.embedding.int8 import Int8Embedder
from rag_ingest_dagster.embedding.manifest import GRAPH, REFERENCE, WEIGHTS, Manifest

LEAST_MEAN_COSINE = 0.98
LEAST_COSINE = 0.96


def prepare(name: str, form: str, folder: Path) -> None:
    if form == "tokenizer":
        source.copy_tokenizer(name, folder)
        return
    model = source.load_model(name)
    manifest = source.describe(model, folder)
    if form == "int8":
        manifest = _with_graph(model, manifest, folder)
    if manifest.agreement is None:
        for file in (GRAPH, WEIGHTS):
            (folder / file).unlink(missing_ok=True)
        model.save(str(folder / REFERENCE), create_model_card=False)
    manifest.write(folder)


def _with_graph(model: Any, manifest: Manifest, folder: Path) -> Manifest:
    from rag_ingest_dagster.embedding.export import bert, traced

    if manifest.padding_id is None:
        return replace(manifest, no_graph_reason="its vectors depend on more than a row of token ids")
    model.float()
    expected = model.encode_query(list(PROBES), prompt=manifest.query_prompt, normalize_embeddings=True, batch_size=1)
    try:
        (bert if bert.supports(model) else traced).write_graph(model, folder)
        cosines = (Int8Embedder("export", folder, manifest, threads=1).embed_queries(PROBES) * expected).sum(axis=1)
    except (OSError, MemoryError):
        # The machine's fault must not be remembered as the model's.
        raise
    except Exception as error:
        return replace(manifest, no_graph_reason=f"the export failed with {type(error).__name__}")
    if cosines.mean() < LEAST_MEAN_COSINE or cosines.min() < LEAST_COSINE:
        found = f"mean cosine {cosines.mean():.3f}, least {cosines.min():.3f}"
        return replace(manifest, no_graph_reason=f"int8 does not agree with the original ({found})")
    return replace(manifest, agreement=float(cosines.mean()))
