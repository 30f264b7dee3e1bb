"""`/mcp`: the server over streamable HTTP."""

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from rag_ingest_dagster.web.agents.agent import Agent
from rag_ingest_dagster.web.agents.server import server_for

_LOCAL_ORIGINS = [
    f"{scheme}://{host}{port}"
    for scheme in ("http", "https")
    for host in ("localhost", "127.0.0.1", "[::1]")
    for port in ("", ":*")
]


class Exchange(Response):
    """Answers one request with a server of its own. With no session, nothing can outlast the token that was checked."""

    def __init__(self, agent: Agent) -> None:
        super().__init__()
        self._agent = agent

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # The protocol requires the check of `Origin`, which only a browser sends. `Host` may be any proxy's name.
        origins = [*_LOCAL_ORIGINS, *(each.rstrip("/") for each in self._agent.access.services.settings.mcp_origins)]
        security = TransportSecuritySettings(validate_host=False, allowed_origins=origins)
        manager = StreamableHTTPSessionManager(
            server_for(self._agent), json_response=True, stateless=True, security_settings=security
        )
        async with manager.run():
            await manager.handle_request(scope, receive, send)
