import os
import signal

import pytest

from rag_ingest_dagster.local.processes import LOOPBACK, free_port
from tests.chaos.plugin import PLUGIN
from tests.support.dev import CHECKOUT, PROGRAMS
from tests.support.events import message


@pytest.mark.slow
def test_dagster_dev_in_the_checkout_indexes_an_event(make_dev):
    dev = make_dev(plugin=PLUGIN)
    dev.environment.pop("DAGSTER_HOME", None)
    dev.launch(PROGRAMS / "dagster", "dev", "--host", LOOPBACK, "--port", free_port(), cwd=CHECKOUT)
    [live] = dev.wait_for("the live run", dev.live_runs)

    dev.publish(message("m1", "The ladder is in the barn.", at=None))

    assert dev.wait_for_status("m1")["run_id"] == live
    chunks, edges = dev.exports()
    assert [chunk["text"] for chunk in chunks] == ["The ladder is in the barn."]
    assert ["Message", "m1"] in [edge["from"] for edge in edges]

    dev.processes()
    os.killpg(dev.process.pid, signal.SIGINT)
    dev.process.wait(90)
    dev.process = None
    dev.wait_for(
        "the live run to end by itself", lambda: not any(each.run_id for each in dev.services.ledger.leases.all())
    )
