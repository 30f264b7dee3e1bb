"""The kinds of connection. Each is the module of its name in this package."""

from importlib import import_module

from rag_ingest_dagster.sources.connections.protocol import Chat, Link

KINDS = ("slack", "matrix")


def open_chat(kind: str, link: Link) -> Chat:
    chat: Chat = import_module(f"{__package__}.{kind}").open_chat(link)
    return chat
