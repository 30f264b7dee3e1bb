"""The live run under `dev`: what it takes, and each way in which it ends. The tests share one home, in order."""

import signal

import httpx
import pytest
from pymilvus import MilvusClient

from rag_ingest_dagster.local.supervisor import LOCATION_NAME
from rag_ingest_dagster.orchestration.instance import open_instance
from tests.chaos.plugin import PLUGIN
from tests.support.dev import ENDED, Dev
from tests.support.events import TEAM, deleted, message

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def dev(tmp_path_factory):
    with Dev(tmp_path_factory.mktemp("dev"), plugin=PLUGIN, lease_seconds=8) as dev:
        yield dev.start()


def stored(dev):
    rows = MilvusClient(dev.url("milvus")).query("rag_chunks", 'team_id != ""', output_fields=["source_id"])
    return {row["source_id"] for row in rows}


def send(dev, name):
    dev.publish(message(name, f"A note named {name}.", at=None))


def post(dev, event):
    headers = {"Authorization": f"Bearer {dev.json('token', '--team', TEAM)['token']}"}
    httpx.post(f"{dev.url('api')}/ingest/one", json=event, headers=headers, trust_env=False).raise_for_status()


def successor_of(dev, run_id):
    return dev.wait_for("another live run", lambda: [each for each in dev.live_runs() if each != run_id])[-1]


def test_a_reader_that_starts_before_the_first_event_finds_the_alias(dev):
    assert stored(dev) == set()


def test_events_from_nats_and_the_api_need_no_run_of_their_own_and_show_as_materializations(dev):
    [live] = dev.live_runs()
    send(dev, "streamed")
    post(dev, message("posted", "By request.", at=None))

    assert {dev.wait_for_status(name)["run_id"] for name in ("streamed", "posted")} == {live}
    assert [run["id"] for run in dev.runs()] == [live]
    [partition] = dev.services.ledger.journal.partitions()
    shown = [{"assetMaterializations": [{"runId": live, "partition": partition}]}] * 5
    dev.wait_for("the materializations", lambda: dev.newest_materializations() == shown)


def test_a_delete_passes_a_batch_that_hangs_in_the_embedder(dev):
    (dev.folder / "hold").touch()
    send(dev, "held")
    dev.wait_for("the embedder", lambda: list(dev.folder.glob("held-*")))

    dev.publish(deleted("message", "streamed", at=None))

    dev.wait_for_status("streamed", "Deleted")
    assert stored(dev) == {"posted"}
    (dev.folder / "hold").unlink()
    dev.wait_for_status("held")


def test_an_erasure_and_a_swap_neither_wait_for_it_nor_end_it(dev):
    [live] = dev.live_runs()
    assert dev.json("erase", "--team", TEAM, "--source-id", "posted", "--yes")["documents"] == 1
    assert dev.wait_for_run(dev.launch_job("reindex")) == "SUCCESS"
    send(dev, "after-swap")
    assert (dev.wait_for_status("after-swap")["run_id"], stored(dev)) == (live, {"held", "after-swap"})


def test_it_hands_over_to_a_run_of_newer_code_or_settings(dev):
    [live] = dev.live_runs()
    with open_instance(dev.settings) as instance:
        instance.add_run_tags(live, {"rag/edition": "older"})
    successor = successor_of(dev, live)
    send(dev, "during")
    assert (dev.wait_for_run(live), dev.live_runs()) == ("SUCCESS", [successor])
    dev.wait_for_status("during")


@pytest.mark.parametrize("end", ["CANCELED", "FAILURE"], ids=["terminated", "killed"])
def test_it_is_replaced(dev, end):
    [live] = dev.wait_for("one live run", lambda: dev.live_runs()[1:] == [] and dev.live_runs())
    dev.terminate(live) if end == "CANCELED" else dev.wait_for("its process", dev.live_process).kill()
    send(dev, end)
    dev.wait_for_status(end)
    assert dev.wait_for_run(live) == end
    successor_of(dev, live)


def test_with_nats_sensor_off_the_stream_is_left_alone_and_all_else_goes_on_and_dev_starts_again(dev):
    selector = {
        "repositoryLocationName": LOCATION_NAME,
        "repositoryName": "__repository__",
        "sensorName": "nats_sensor",
    }
    sensor = dev.graphql(
        "query($it: SensorSelector!) {sensorOrError(sensorSelector: $it) {... on Sensor {id}}}", it=selector
    )
    dev.graphql("mutation($id: String) {stopSensor(id: $id) {__typename}}", id=sensor["id"])
    dev.process.send_signal(signal.SIGINT)
    assert dev.process.wait(90) == 0
    with open_instance(dev.settings) as instance:
        assert {run.status.value for run in instance.get_runs()} <= set(ENDED)

    dev.start()

    assert "nats_sensor is off" in dev.stderr
    assert "Dagster UI" in dev.stdout
    send(dev, "unread")
    post(dev, deleted("message", "held", at=None))
    post(dev, message("old", "History has a run of its own."))
    dev.wait_for_status("held", "Deleted")
    dev.wait_for_status("old")
    assert dev.json("status")["uncaptured"] == 1
    assert dev.json("audit")["findings"] == []
