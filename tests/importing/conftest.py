import json
from contextlib import nullcontext

import pytest
from typer.testing import CliRunner

from rag_ingest_dagster.cli import feeding, importing
from rag_ingest_dagster.cli.app import app
from tests.support.events import TEAM


class Commands:
    """The real commands on the fixture `home`."""

    def __init__(self, home):
        self.home = home

    def run(self, *arguments, exit_code=0):
        result = CliRunner().invoke(app, [*map(str, arguments), "--team", TEAM], catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result

    def json(self, *arguments, exit_code=0):
        return json.loads(self.run(*arguments, "--json", exit_code=exit_code).stdout)

    def messages(self):
        return {chunk.source_id: chunk for chunk in self.home.chunks()}

    def members(self, channel_id):
        return set(self.home.ledger.channels.members_of(TEAM, [channel_id])[channel_id])


@pytest.fixture
def commands(home, monkeypatch):
    commands = Commands(home)
    for module in (feeding, importing):
        monkeypatch.setattr(module, "opened", lambda: nullcontext(commands.home.services))
    monkeypatch.setattr("rag_ingest_dagster.capture.streams.publish_outcomes", lambda *_: None)
    return commands
