"""LangChain's indexing API with a record manager, so that it can update."""

import json
import sys
from pathlib import Path

from langchain_classic.indexes import SQLRecordManager
from langchain_core.documents import Document
from langchain_core.indexing import index
from langchain_huggingface import HuggingFaceEmbeddings
from langchain_milvus import Milvus
from langchain_text_splitters import RecursiveCharacterTextSplitter


def main(folder: str, state: str, model: str, chunk_tokens: str, dtype: str) -> None:
    embedding = HuggingFaceEmbeddings(
        model_name=model, model_kwargs={"model_kwargs": {"dtype": dtype}}, encode_kwargs={"normalize_embeddings": True}
    )
    files = sorted(Path(folder).rglob("*.md"))
    documents = [Document(file.read_text("utf-8"), metadata={"source": str(file)}) for file in files]
    # The model's tokenizer, which is loaded already, so that a chunk's size means the same for all.
    splitter = RecursiveCharacterTextSplitter.from_huggingface_tokenizer(
        embedding._client.tokenizer, chunk_size=int(chunk_tokens), chunk_overlap=0
    )
    chunks = splitter.split_documents(documents)
    store = Milvus(
        embedding,
        connection_args={"uri": f"{state}/milvus.db"},
        index_params={"index_type": "FLAT", "metric_type": "COSINE"},
    )
    records = SQLRecordManager("milvus/benchmark", db_url=f"sqlite:///{state}/records.db")
    records.create_schema()
    # Batches larger than the default of 100 let sentence-transformers sort more by length, and so pad less.
    index(chunks, records, store, cleanup="full", source_id_key="source", key_encoder="sha256", batch_size=1000)
    rows = store.client.get_collection_stats(store.collection_name)["row_count"]
    texts = [text for _, text in {(chunk.metadata["source"], chunk.page_content) for chunk in chunks}]
    Path(state, "result.json").write_text(json.dumps({"rows": rows, "texts": texts}))


if __name__ == "__main__":
    main(*sys.argv[1:])
