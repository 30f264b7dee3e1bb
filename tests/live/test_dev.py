"""One `dev --sample` with the real model. The last test ends it."""

import json
import re
import signal

import httpx
import pytest

from rag_ingest_dagster.engine.ticks import last_ticks
from tests.support.dev import Dev
from tests.support.events import TEAM, message

AS_A_BACKGROUND_JOB = ("sh", "-c", 'trap "" INT; exec "$@"', "sh")


@pytest.fixture(scope="module")
def dev(tmp_path_factory):
    with Dev(tmp_path_factory.mktemp("dev")) as dev:
        # Each process then lists its imports in its log.
        dev.environment["PYTHONPROFILEIMPORTTIME"] = "1"
        yield dev.start("--sample", through=AS_A_BACKGROUND_JOB)


def test_the_sample_is_searched_and_the_printed_addresses_answer(dev):
    assert re.search(r"^1\. cold-storage#0 .*\n.*between 0 and 2 °C", dev.stdout, re.MULTILINE)
    ui, api = (re.search(rf"^{name} +(http://[\d.:]+)", dev.stdout, re.MULTILINE)[1] for name in ("Dagster UI", "API"))
    assert "dagster_version" in httpx.get(f"{ui}/server_info", trust_env=False).json()
    assert httpx.get(f"{api}/health", trust_env=False, timeout=60).status_code == 200


def test_an_event_and_a_file_are_indexed_by_the_sensors_and_announced(dev):
    dev.publish(message("wasps", "There is a wasp nest under the barn's roof.", at=None))
    dev.put(f"{TEAM}/notes/grafting.txt", "Graft the young trees in April, when the sap rises.")

    run_ids = {dev.wait_for_status(name)["run_id"] for name in ("wasps", "notes/grafting.txt")}

    launched = {run["jobName"]: run["tags"]["dagster/sensor_name"] for run in dev.runs() if run["id"] in run_ids}
    assert launched == {"live": "nats_sensor", "ingest": "bucket_sensor"}
    assert dev.json("search", "Where is the wasp nest?", "--team", TEAM)["matches"][0]["source_id"] == "wasps"

    async def outcome(jetstream):
        subscription = await jetstream.subscribe("rag.document.indexed")
        while (body := json.loads((await subscription.next_msg(timeout=60)).data))["source_id"] != "wasps":
            continue
        return body

    assert dev.with_jetstream(outcome).items() >= {"team_id": TEAM, "chunks_count": 1}.items()


def test_no_run_imports_torch(dev):
    log = (dev.settings.home / "logs" / "code.log").read_text()
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines() if line.startswith("import time:")}

    assert "rag_ingest_dagster.embedding.int8" in imported
    assert not imported & {"torch", "transformers", "sentence_transformers"}


def test_a_second_dev_in_the_home_is_refused(dev):
    second = dev.command("dev")

    assert second.returncode == 2
    assert "already running" in second.stderr
    assert dev.recorded_process("dev").pid == dev.process.pid


def test_idle_sensors_start_no_runs(dev):
    dev.wait_until_idle()
    runs = dev.runs()

    for _ in range(2):
        before = last_ticks(dev.services.ledger.facts)
        dev.wait_for(
            "both sensors to tick", lambda old=before: not old.items() & last_ticks(dev.services.ledger.facts).items()
        )

    assert dev.runs() == runs
    assert {(run["jobName"], run["status"]) for run in runs} == {("ingest", "SUCCESS"), ("live", "STARTED")}


def test_sigint_leaves_no_process_even_when_it_was_inherited_as_ignored(dev):
    assert len(dev.processes()) >= 7

    dev.process.send_signal(signal.SIGINT)

    assert dev.process.wait(90) == 0
    assert dev.processes() == []
    assert "Traceback" not in dev.stderr
