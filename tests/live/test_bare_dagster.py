import pytest

from rag_ingest_dagster.local.processes import LOOPBACK, free_port
from rag_ingest_dagster.pipeline.health import last_ticks
from tests.chaos.plugin import PLUGIN
from tests.support.dev import CHECKOUT, PROGRAMS
from tests.support.events import message


@pytest.mark.services
def test_dagster_dev_in_the_checkout_indexes_an_event(make_dev):
    dev = make_dev(plugin=PLUGIN)
    dev.environment.pop("DAGSTER_HOME", None)
    dev.launch(PROGRAMS / "dagster", "dev", "--host", LOOPBACK, "--port", free_port(), cwd=CHECKOUT)
    dev.wait_for("the sensor's first tick", lambda: "nats" in last_ticks(dev.services))

    dev.publish(message("m1", "The ladder is in the barn.", at=None))

    dev.wait_for_status("m1")
    chunks, edges = dev.exports()
    assert [chunk["text"] for chunk in chunks] == ["The ladder is in the barn."]
    assert ["Message", "m1"] in [edge["from"] for edge in edges]
