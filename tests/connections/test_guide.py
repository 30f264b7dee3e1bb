"""Runs docs/guide.md as it is written, on a real Synapse, with the real model and the embedded servers."""

import json
import re
import subprocess
import time

import pytest
from mcp import Client, StdioServerParameters

from tests.support.dev import CHECKOUT, PROGRAMS, Dev
from tests.support.exports import USERS, said, slack_files, ts, write_folder, write_zip
from tests.support.matrix import MatrixWorld
from tests.web.test_mcp import beside, connected

pytestmark = [pytest.mark.services, pytest.mark.slow]


@pytest.fixture
def world(synapse):
    world = MatrixWorld(synapse)
    yield world
    world.close()


def test_the_guide_leads_from_a_live_chat_to_an_agents_answer(tmp_path, synapse, world):
    ada, bo = world.add_user("Ada"), world.add_user("Bo")
    general, board = world.add_channel("general", False, [ada, bo]), world.add_channel("board", True, [ada])
    asked = world.post(general, ada, question := "does anyone know the code for the side gate?")
    answered = world.post(general, bo, "4471, then the hash key", thread=asked)
    selling = world.post(board, ada, "We are selling the north field.")
    world.post(world.add_channel("direct", True, [bo]), bo, "We are selling my tractor, but tell nobody.")
    write_zip(tmp_path / "slack-export.zip", slack_files({"general": [said(1, "We are selling cider.")]}, USERS))
    write_folder(tmp_path / "handbook", {"pruning.md": b"Prune the pear trees in March."})
    guide = (CHECKOUT / "docs" / "guide.md").read_text()
    for example, ours in {
        "https://matrix.example.org": synapse.url,
        '"index"': f'"{world.account}"',
        "ITS-PASSWORD": "secret",
        "@ada:example.org": ada,
        "/path/to/rag-ingest/.venv/bin": str(PROGRAMS),
        "/path/to/rag-ingest": str(tmp_path),
    }.items():
        guide = guide.replace(example, ours)

    def blocks(language):
        return re.findall(rf"```{language}\n(.*?)```", guide, re.DOTALL)

    with Dev(tmp_path, home=tmp_path / ".rag") as dev:
        environment = dev.environment | {"PATH": f"{PROGRAMS}:{dev.environment['PATH']}", "no_proxy": "127.0.0.1"}

        def run(commands):
            return subprocess.check_output(["sh", "-ec", commands], cwd=tmp_path, env=environment, text=True)

        _, made, pulled, public, private, added = map(run, blocks("sh"))
        assert (world.account in made, "Wrote 4 chunks" in pulled, "1 new" in added) == (True, True, True)
        assert ("4471" in public, "selling" in public) == (True, False)
        assert ("north field" in private, "tractor" in private) == (True, False)

        server = json.loads(blocks("json")[0])["mcpServers"]["rag-ingest"]
        with connected(Client(StdioServerParameters(**server | {"env": environment | server["env"]}))) as agent:
            best = agent.answer("search", query="What is the code for the side gate?", top_k=1)["matches"][0]
            assert {each["text"] for each in (best, *beside(best))} == {question, "4471, then the hash key"}
            assert re.fullmatch(rf"{best['author']}, #general, {time.gmtime().tm_year}-.* UTC", best["citation"])
            assert best["url"].startswith(f"https://matrix.to/#/{general}/")
            readable = {asked, answered, selling, f"CGEN:{ts(1)}", "handbook/pruning.md"}
            assert agent.found("What are we selling?", group=False) == readable

            assert blocks("console") == ["rag-ingest dev\n"]
            dev.start()
            ledger = dev.services.ledger
            (connection,) = ledger.connections.all()
            dev.wait_for("the stream", lambda: ledger.connections.standing(connection.id).heard_at, 400)
            assert " live " in run("rag-ingest connections")
            fresh = world.post(board, ada, "We are selling the quinces too.")
            dev.wait_for("the message", lambda: fresh in agent.found("selling quinces", group=False))
            world.leave(board, ada)
            dev.wait_for("the leaving", lambda: not {fresh, selling} & agent.found("selling quinces", group=False))
