"""`rag-ingest mcp`: the server as a child of its host."""

import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TextIO

import anyio
from mcp.server.stdio import stdio_server

from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.visibility import PUBLIC, clean_visibility
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.stores.ledger.tokens import Token
from rag_ingest_dagster.web.access import Access
from rag_ingest_dagster.web.agents.agent import Agent
from rag_ingest_dagster.web.agents.server import server_for


def local_token(team_id: str, visibilities: Sequence[str], user_id: str | None) -> Token:
    """Never stored. It puts the command's options under the rules that hold for any token."""
    labels = tuple(dict.fromkeys(map(clean_visibility, visibilities or [PUBLIC])))
    if not all(labels):
        raise SetupError("each --visibility must be a label, such as public or internal")
    if user_id is not None and not user_id.strip():
        raise SetupError("--as-user must be a user's id")
    return Token("local", team_id, labels, now(), read_only=True, user_id=user_id)


@contextmanager
def standard_output_taken() -> Iterator[TextIO]:
    """From here on, whatever else is printed goes to standard error.

    The SDK does this only while it serves, but a plugin may print as it loads, and a buffer be flushed at exit.
    """
    with os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding="utf-8", newline="\n") as wire:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        yield wire


def serve_stdio(services: Services, token: Token, wire: TextIO) -> None:
    """Until the host closes standard input."""
    server = server_for(Agent(Access(services, token, token.user_id, token.visibilities), token.team_id))

    async def serve() -> None:
        async with stdio_server(stdout=anyio.wrap_file(wire)) as (requests, answers):
            await server.run(requests, answers, server.create_initialization_options())

    # Python's own handler would wait for the thread that reads standard input. Nothing here is half written.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    anyio.run(serve)
