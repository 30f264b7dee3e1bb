"""The Model Context Protocol, which describes itself and so is not in the OpenAPI document."""

from fastapi import APIRouter, Request, Response

from rag_ingest_dagster.web.agents.agent import Agent
from rag_ingest_dagster.web.routes.given import Naming, TeamQuery

router = APIRouter(include_in_schema=False)


# Many servers are at `/mcp/`, so hosts get configured with that.
@router.post("/mcp/")
@router.post("/mcp")
def serve_an_agent(access: Naming, request: Request, team_id: TeamQuery = None) -> Response:
    # The SDK is slow to import, and many installations never need it.
    from rag_ingest_dagster.web.agents.http import Exchange

    team = access.team(team_id) if team_id else access.own_team
    return Exchange(Agent(access, team, request.app.state.metrics))
