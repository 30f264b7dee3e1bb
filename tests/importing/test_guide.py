"""Runs docs/guide.md as it is written, with the real model and the embedded servers."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from tests.support.exports import USERS, said, slack_files, ts, write_folder, write_zip
from tests.web.test_mcp import beside, connected

REPOSITORY = Path(__file__).parents[2]
MEMBER = "U024BE7LH"


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", (REPOSITORY / "docs" / "guide.md").read_text(), re.DOTALL)


@pytest.mark.slow
def test_the_guide_leads_from_an_export_to_an_agents_answer(tmp_path):
    days = {
        "general": [
            said(0, "<@UADA> has joined the channel", subtype="channel_join"),
            said(1, "does anyone know the code for the side gate?", thread_ts=ts(1)),
            said(2, "4471, then the hash key", "UBO", thread_ts=ts(1)),
        ],
        "board": [said(3, "We are selling the north field.")],
        "DAB": [said(4, "We are selling my tractor, but tell nobody.")],
    }
    write_zip(tmp_path / "slack-export.zip", slack_files(days, USERS, board=["UADA", MEMBER]))
    write_folder(tmp_path / "handbook", {"pruning.md": b"Prune the pear trees in March."})
    script = f'#!/bin/sh\nexec "{sys.executable}" -m rag_ingest_dagster "$@"\n'
    programs = write_folder(tmp_path / ".venv" / "bin", {"rag-ingest": script.encode()})
    (programs / "rag-ingest").chmod(0o755)
    environment = os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", "PYTHONPATH": str(REPOSITORY)}

    def run(commands):
        return subprocess.check_output(["sh", "-ec", commands], cwd=tmp_path, env=environment, text=True)

    try:
        imported, public, private, synced = map(run, blocks("sh"))
        assert imported.startswith(*blocks("text"))
        assert ("4471" in public, "selling" in public) == (True, False)
        assert ("north field" in private, "tractor" in private) == (True, False)
        assert "1 new" in synced

        server = json.loads(blocks("json")[0].replace("/path/to/rag-ingest", str(tmp_path)))["mcpServers"]["rag-ingest"]
        with connected(Client(StdioServerParameters(**server | {"env": environment | server["env"]}))) as agent:
            best = agent.answer("search", query="What is the code for the side gate?", top_k=1)["matches"][0]
            assert {each["text"] for each in (best, *beside(best))} == {each["text"] for each in days["general"][1:]}
            assert best["citation"] == f"{best['author']}, #general, 2026-01-01 10:00 UTC"
            readable = {f"CGEN:{ts(1)}", f"CGEN:{ts(2)}", f"GBOARD:{ts(3)}", "handbook/pruning.md"}
            assert agent.found("What are we selling?") == readable
    finally:
        run("rag-ingest stop")
