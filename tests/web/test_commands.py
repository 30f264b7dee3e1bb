import json
import socket

import pytest
from typer.testing import CliRunner

from rag_ingest_dagster.cli.app import app


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments, **environment):
        result = CliRunner().invoke(app, [*arguments, "--json"], env=environment)
        return result.exit_code, json.loads(result.stdout)

    return invoke


def test_tokens_are_issued_listed_and_revoked(run):
    _, team = run("token", "--team", "orchard", "--visibility", " Internal", "--visibility", "public")
    _, admin = run("token", "--admin")
    _, plain = run("token", "--team", "meadow")
    assert run("token", "--revoke", team["id"]) == (0, {"revoked": team["id"]})
    assert run("token", "--revoke", admin["token"]) == (0, {"revoked": admin["id"]})
    _, listed = run("token", "--list")
    assert [(each["team_id"], each["visibilities"], bool(each["revoked_at"])) for each in listed] == [
        ("orchard", ["internal", "public"], True),
        (None, [], True),
        ("meadow", ["public"], False),
    ]
    assert plain["token"] not in json.dumps(listed)


@pytest.mark.parametrize(
    "options",
    [
        [],
        ["--admin", "--team", "t"],
        ["--admin", "--visibility", "v"],
        ["--team", "t", "--visibility", " "],
        ["--revoke", "x"],
    ],
)
def test_an_unclear_token_is_not_issued(run, options):
    assert run("token", *options)[0] == 2
    assert run("token", "--list") == (0, [])


def test_serve_names_the_setting_when_its_port_is_taken(run):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        code, answer = run("serve", RAG_API_PORT=str(taken.getsockname()[1]))
    assert code == 2
    assert "RAG_API_PORT" in answer["error"]
