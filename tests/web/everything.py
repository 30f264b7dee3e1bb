"""Asks every route, tool and call that can give words of a document, and keeps each whole answer."""

import json
from functools import partial

from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.health.explain import explain
from rag_ingest_dagster.health.listing import list_documents
from rag_ingest_dagster.health.partitions import partition_rows
from rag_ingest_dagster.searching import guarded
from tests.support.events import TEAM
from tests.web.client import at, search

QUERY = "pear"


def tool(client, name, address="/mcp", **arguments):
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
    response = client.post(address, json=call, headers={"Accept": "application/json, text/event-stream"})
    return response.json()["result"]


def through_the_api(client, ids):
    """By way of asking."""
    get, wide = partial(client.get, params={"team_id": TEAM}), {"top_k": 50, "team_id": TEAM}
    routes = ("documents", "chunks", "originals", "neighbours")
    responses = {
        **{mode: [search(client, QUERY, mode=mode, context=3, expand=True, **wide)] for mode in ("hybrid", "keyword")},
        **{f"/{route}": [get(f"/{route}")] for route in ("documents", "choices", "entities", "entities/Halvard Moe")},
        **{f"/{route}/ID": [get(at(route, name)) for name in ids] for route in routes},
    }
    statuses = {each.status_code for some in responses.values() for each in some}
    assert statuses <= {200, 404, 503}, statuses
    return {way: "".join(each.text for each in some) for way, some in responses.items()} | {
        "search tool": json.dumps(tool(client, "search", query=QUERY, max_characters=100_000, **wide)),
        "read tool": json.dumps([tool(client, "read_document", source_id=name, team_id=TEAM) for name in ids]),
    }


def public_calls(services):
    ledger = services.ledger
    return {
        "search call": repr(guarded.search(services, QUERY, SearchFilter(TEAM), mode="dense", top_k=50, context=3)),
        "frame": repr(list(partition_rows(ledger, ledger.journal.partitions(), ("public",), TEAM, False))),
    }


def operators_calls(services, ids):
    """What the commands print. They give every visibility."""
    return {
        "export": repr(guarded.export_chunks(services.ledger, services.vectors, TEAM)),
        "export --graph": repr(list(guarded.export_edges(services.ledger, services.graph, TEAM))),
        "documents": repr(list_documents(services.ledger, TEAM)),
        "explain": repr([explain(services, name, TEAM) for name in ids]),
    }


def giving(answers, word):
    return {way for way, answer in answers.items() if word.casefold() in answer.casefold()}
