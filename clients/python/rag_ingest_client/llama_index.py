"""A retriever for LlamaIndex."""

import asyncio
from typing import Any

try:
    from llama_index.core.callbacks import CallbackManager
    from llama_index.core.retrievers import BaseRetriever
    from llama_index.core.schema import NodeRelationship, NodeWithScore, QueryBundle, RelatedNodeInfo, TextNode
except ImportError as error:
    raise ImportError("this retriever needs the extra `llama-index`: rag-ingest-client[llama-index]") from error

from rag_ingest_client._retrieving import Passage, connected, retrieve
from rag_ingest_client.clients import Client

# LlamaIndex writes a node's metadata into the prompt. Ids and scores would only be noise there.
_FOR_THE_MODEL = ("title", "section", "page", "url", "author_name", "channel_name", "sent_at", "metadata")


class RagIngestRetriever(BaseRetriever):
    """`RagIngestRetriever(url, token, similarity_top_k=4, context=2)`. Any option of `Client.search` may be given."""

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        client: Client | None = None,
        similarity_top_k: int = 4,
        callback_manager: CallbackManager | None = None,
        verbose: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(callback_manager=callback_manager, verbose=verbose)
        self.client = connected(client, url, token)
        self.similarity_top_k = options.pop("top_k", similarity_top_k)
        self.options = options

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        options = self.options | {"top_k": self.similarity_top_k}
        return [_node(each) for each in retrieve(self.client, query_bundle.query_str, options)]

    async def _aretrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        # In a thread: a retriever outlives event loops, and an async client's connections do not.
        return await asyncio.to_thread(self._retrieve, query_bundle)


def _node(passage: Passage) -> NodeWithScore:
    match, hidden = passage.match, [name for name in passage.metadata if name not in _FOR_THE_MODEL]
    node = TextNode(
        id_=passage.id,
        text=passage.text,
        metadata=passage.metadata,
        excluded_llm_metadata_keys=hidden,
        excluded_embed_metadata_keys=hidden,
        relationships={NodeRelationship.SOURCE: RelatedNodeInfo(node_id=match.source_id)},
    )
    return NodeWithScore(node=node, score=match.score)
