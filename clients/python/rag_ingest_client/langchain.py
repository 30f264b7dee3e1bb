"""A retriever for LangChain."""

from typing import Any

try:
    from langchain_core.callbacks import AsyncCallbackManagerForRetrieverRun, CallbackManagerForRetrieverRun
    from langchain_core.documents import Document
    from langchain_core.retrievers import BaseRetriever
    from langchain_core.runnables import run_in_executor
    from pydantic import Field
except ImportError as error:
    raise ImportError("this retriever needs the extra `langchain`: rag-ingest-client[langchain]") from error

from rag_ingest_client._retrieving import connected, retrieve
from rag_ingest_client.clients import Client


class RagIngestRetriever(BaseRetriever):
    """`RagIngestRetriever(url=…, token=…, k=4, context=2)`. It and `invoke` take any option of `Client.search`.

    `tags` and `metadata` are LangChain's own, so give those two filters in `filters`.
    """

    client: Client = Field(exclude=True, repr=False)
    k: int = 4
    search_kwargs: dict[str, Any] = Field(default_factory=dict)

    def __init__(self, url: str | None = None, token: str | None = None, **given: Any) -> None:
        if "top_k" in given:
            given["k"] = given.pop("top_k")
        own = {name: given.pop(name) for name in type(self).model_fields if name in given}
        own["client"] = connected(own.get("client"), url, token)
        own["search_kwargs"] = own.get("search_kwargs", {}) | given
        super().__init__(**own)

    def _get_relevant_documents(
        self, query: str, *, run_manager: CallbackManagerForRetrieverRun, **options: Any
    ) -> list[Document]:
        # `verbose` is for LangChain's callbacks, which pass it on to us.
        options.pop("verbose", None)
        asked: dict[str, Any] = {"top_k": self.k}
        for layer in (self.search_kwargs, options):
            # A call's filters add to the retriever's, so that naming one does not drop the others.
            filters = {**asked.get("filters", {}), **(layer.get("filters") or {})}
            asked |= {"top_k" if name == "k" else name: value for name, value in layer.items()} | {"filters": filters}
        passages = retrieve(self.client, query, asked)
        return [Document(id=each.id, page_content=each.text, metadata=each.metadata) for each in passages]

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: AsyncCallbackManagerForRetrieverRun, **options: Any
    ) -> list[Document]:
        # In a thread: a retriever outlives event loops, and an async client's connections do not.
        return await run_in_executor(
            None, self._get_relevant_documents, query, run_manager=run_manager.get_sync(), **options
        )
