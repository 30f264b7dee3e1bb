"""Dead, slow, failing and terminated runs under `dev` with no live run, and the alarms that they raise."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from rag_ingest_dagster.stores.ledger import schema
from tests.chaos.plugin import PLUGIN
from tests.support.dev import Dev
from tests.support.events import event, message

pytestmark = pytest.mark.slow

LEASE_SECONDS = 5


@pytest.fixture(scope="module")
def webhook():
    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            server.alerts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.alerts = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def dev(tmp_path_factory, webhook):
    url = f"http://127.0.0.1:{webhook.server_port}/hook"
    with Dev(
        tmp_path_factory.mktemp("dev"), plugin=PLUGIN, lease_seconds=LEASE_SECONDS, alert_webhook=url, live="off"
    ) as dev:
        yield dev.start()


def hold_a_run(dev, name):
    """Gives its process and its id, once it is stuck in the embedder."""
    dev.wait_until_idle()
    (dev.folder / "hold").touch()
    dev.publish(message(name, f"A note named {name}.", at=None))
    [process] = dev.wait_for(
        "a run to embed", lambda: [run for run in dev.run_processes() if (dev.folder / f"held-{run.pid}").exists()]
    )
    return process, dev.wait_for_status(name, "Processing")["run_id"]


def wait_for_alert(dev, webhook, **fields):
    def arrived():
        return next((alert for alert in webhook.alerts if alert.items() >= fields.items()), None)

    return dev.wait_for(f"an alert with {fields}", arrived)


def test_a_slow_run_keeps_its_document(dev):
    _, run_id = hold_a_run(dev, "slow")

    # Longer than a lease, and than the time that a run is given to take one.
    time.sleep(5 * LEASE_SECONDS)

    assert dev.document("slow")["status"] == "Processing"
    (dev.folder / "hold").unlink()
    assert dev.wait_for_run(run_id) == "SUCCESS"
    assert dev.runs()[0]["id"] == dev.wait_for_status("slow")["run_id"] == run_id


def test_a_killed_run_is_failed_and_its_document_is_taken_up_again(dev):
    process, run_id = hold_a_run(dev, "orphan")

    process.kill()
    (dev.folder / "hold").unlink()

    assert dev.wait_for_status("orphan")["chunks"] == 1
    assert dev.wait_for_run(run_id) == "FAILURE"
    assert dev.wait_for_run(dev.runs()[0]["id"]) == "SUCCESS"


def test_a_failed_run_and_a_failed_check_reach_the_webhook(dev, webhook):
    dev.wait_until_idle()
    earlier = {run["id"] for run in dev.runs()}
    (dev.folder / "break").touch()
    dev.publish(message("unlucky", "The gate's code is quince.", at=None), event("message.created", text="No id."))
    failed = dev.wait_for(
        "a run to fail", lambda: [run for run in dev.runs() if run["status"] == "FAILURE" and run["id"] not in earlier]
    )
    (dev.folder / "break").unlink()

    assert "ingest failed" in wait_for_alert(dev, webhook, kind="run_failed", run_id=failed[0]["id"])["text"]
    assert "1 dead letter" in wait_for_alert(dev, webhook, kind="check_failed", check="dead_letters")["text"]
    assert "quince" not in json.dumps(webhook.alerts)
    dev.wait_for_status("unlucky")


def test_terminate_stops_a_run_and_is_not_taken_for_a_reason_to_retry(dev):
    _, run_id = hold_a_run(dev, "stopped")

    dev.terminate(run_id)

    assert dev.wait_for_run(run_id) == "CANCELED"
    (dev.folder / "hold").unlink()
    dev.wait_for_status("stopped")


def test_terminate_stops_a_reindex_that_is_filling_and_nothing_is_swapped(dev):
    ledger = dev.services.ledger
    dev.publish(message("kept", "A note to embed again.", at=None))
    dev.wait_for_status("kept")
    dev.wait_until_idle()
    live = ledger.generations.live()
    ledger.database.change(schema.vectors.delete())
    for marker in dev.folder.glob("held-*"):
        marker.unlink()
    (dev.folder / "hold").touch()
    run_id = dev.launch_job("reindex")
    dev.wait_for("the filling", lambda: list(dev.folder.glob("held-*")))

    dev.terminate(run_id)

    assert dev.wait_for_run(run_id) == "CANCELED"
    (dev.folder / "hold").unlink()
    dev.wait_until_idle()
    assert (ledger.generations.live(), ledger.generations.candidate().state) == (live, "building")
