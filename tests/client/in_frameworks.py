"""Run by test_installed.py, in an environment that has LangChain and LlamaIndex."""

import asyncio
import os
from operator import itemgetter

import pytest
from langchain_core.language_models import ParrotFakeChatModel
from langchain_core.load import dumps
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnablePassthrough
from langchain_core.tools import create_retriever_tool
from langchain_tests.integration_tests import retrievers
from llama_index.core.llms import MockLLM
from llama_index.core.query_engine import RetrieverQueryEngine

from rag_ingest_client import Client, InvalidRequestError, langchain, llama_index

API = {"url": os.environ["API_URL"], "token": os.environ["API_TOKEN"]}
QUESTION = "what is the code of the gate?"
CONVERSATION = f"Birch: {QUESTION}\nAlder: 4471, then the hash key"


class TestStandard(retrievers.RetrieversIntegrationTests):
    retriever_constructor = langchain.RagIngestRetriever
    retriever_constructor_params = API
    retriever_query_example = QUESTION


def test_a_chain_puts_the_conversation_before_its_model():
    retriever = langchain.RagIngestRetriever(**API, k=1, context=1)
    found = retriever | itemgetter(0) | (lambda best: f"[{best.metadata['channel_name']}] {best.page_content}")
    prompt = ChatPromptTemplate.from_template("{found}\n\nAnswer this: {question}")
    chain = {"found": found, "question": RunnablePassthrough()} | prompt | ParrotFakeChatModel() | StrOutputParser()
    # Each `asyncio.run` has a loop of its own.
    answers = [chain.invoke(QUESTION), *(asyncio.run(chain.ainvoke(QUESTION)) for _ in range(2))]
    assert answers == [f"[ops] {CONVERSATION}\n\nAnswer this: {QUESTION}"] * 3
    assert create_retriever_tool(retriever, "search", "Searches.").invoke(QUESTION) == CONVERSATION


def test_a_call_adds_its_options_to_the_retrievers():
    retriever = langchain.RagIngestRetriever(client=Client(**API), mode="keyword", filters={"kind": "message"})
    assert retriever.invoke("north field", verbose=False) == []
    assert [each.id for each in asyncio.run(retriever.ainvoke("north field", as_user="ada"))] == ["message:board#0"]
    assert retriever.invoke("apples", filters={"source_id": "guide"}) == []
    with pytest.raises(InvalidRequestError, match="as_usr"):
        langchain.RagIngestRetriever(**API, as_usr="ada").invoke("gate")


def test_a_document_has_its_citation_and_a_trace_has_no_token():
    retriever = langchain.RagIngestRetriever(**API)
    found = retriever.invoke("apples")[0].metadata
    assert (found["source"], found["title"], found["metadata"]) == ("https://wiki.test/guide", "Guide", {"rev": 3})
    assert API["token"] not in f"{retriever!r} {dumps(retriever)} {retriever.model_dump()}"


def test_a_query_engine_puts_the_conversation_before_its_model():
    retriever = llama_index.RagIngestRetriever(**API, similarity_top_k=1, context=1)
    # This model answers with its prompt.
    engine = RetrieverQueryEngine.from_args(retriever, llm=MockLLM())
    for answer in (engine.query(QUESTION), *(asyncio.run(engine.aquery(QUESTION)) for _ in range(2))):
        assert CONVERSATION in str(answer)
        assert ("channel_name: ops" in str(answer), "source_ref" in str(answer)) == (True, False)
        assert [(each.node.ref_doc_id, each.score > 0) for each in answer.source_nodes] == [("ask", True)]


def test_llama_index_takes_the_options_of_a_search():
    retriever = llama_index.RagIngestRetriever(client=Client(**API), mode="keyword", as_user="ada")
    assert [each.text for each in retriever.retrieve("north field")] == ["we are selling the north field"]
