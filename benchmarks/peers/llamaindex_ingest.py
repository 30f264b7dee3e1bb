"""LlamaIndex's IngestionPipeline with a docstore, so that it can update."""

import json
import sys
from pathlib import Path

from huggingface_hub.constants import HF_HUB_CACHE
from llama_index.core import SimpleDirectoryReader
from llama_index.core.ingestion import DocstoreStrategy, IngestionPipeline
from llama_index.core.node_parser import SentenceSplitter
from llama_index.core.storage.docstore import SimpleDocumentStore
from llama_index.embeddings.huggingface import HuggingFaceEmbedding
from llama_index.vector_stores.milvus import MilvusVectorStore


def main(folder: str, state: str, model: str, chunk_tokens: str, dtype: str) -> None:
    # Its own cache folder would hold a second copy of the model.
    embedding = HuggingFaceEmbedding(model_name=model, cache_folder=HF_HUB_CACHE, model_kwargs={"dtype": dtype})
    documents = SimpleDirectoryReader(folder, recursive=True, filename_as_id=True).load_data()
    for document in documents:
        # By default a file's path is embedded with each of its chunks, which the others do not pay for.
        document.excluded_embed_metadata_keys = document.excluded_llm_metadata_keys = list(document.metadata)
    # The model's tokenizer, which is loaded already, so that a chunk's size means the same for all.
    splitter = SentenceSplitter(
        chunk_size=int(chunk_tokens), chunk_overlap=0, tokenizer=embedding._model.tokenizer.tokenize
    )
    store = MilvusVectorStore(uri=f"{state}/milvus.db", dim=len(embedding.get_text_embedding("dimension")))
    pipeline = IngestionPipeline(
        transformations=[splitter, embedding],
        docstore=SimpleDocumentStore(),
        docstore_strategy=DocstoreStrategy.UPSERTS,
        vector_store=store,
    )
    nodes = pipeline.run(documents=documents)
    pipeline.persist(f"{state}/pipeline")
    rows = store.client.get_collection_stats(store.collection_name)["row_count"]
    Path(state, "result.json").write_text(json.dumps({"rows": rows, "texts": [node.text for node in nodes]}))


if __name__ == "__main__":
    main(*sys.argv[1:])
