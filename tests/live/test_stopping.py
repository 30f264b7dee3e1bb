"""However `dev` ends, and even in the middle of a run, nothing is left running."""

import os
import signal

import pytest

from tests.chaos.plugin import PLUGIN
from tests.support.events import message

pytestmark = pytest.mark.slow


def start_with_a_held_run(dev):
    (dev.folder / "hold").touch()
    dev.start().publish(message("m1", "The ladder is in the barn.", at=None))
    dev.wait_for("a run to embed", lambda: list(dev.folder.glob("held-*")))
    assert set(dev.run_processes()) < set(dev.processes())
    return dev


def test_stop_ends_what_a_killed_dev_left(make_dev):
    dev = start_with_a_held_run(make_dev(plugin=PLUGIN))
    dev.process.kill()
    dev.process.wait()

    assert set(dev.json("stop")["stopped"]) == {"code", "daemon", "dagster", "api", "milvus", "nats"}
    assert dev.processes() == []


def test_stop_ends_dev(make_dev):
    dev = start_with_a_held_run(make_dev(plugin=PLUGIN))

    assert "dev" in dev.json("stop")["stopped"]
    assert dev.process.wait(10) == 0
    assert dev.processes() == []
    assert dev.document("m1")["status"] == "Pending"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "killed"])
def test_the_next_dev_finishes_an_interrupted_run_without_waiting_for_its_lease(make_dev, number):
    dev = start_with_a_held_run(make_dev(plugin=PLUGIN, lease_seconds=3600))
    [interrupted], [run] = dev.runs(), dev.run_processes()

    # A terminal signals the whole group.
    os.killpg(dev.process.pid, number)
    dev.process.wait(90)
    assert bool(dev.processes()) == (number == signal.SIGKILL)
    dev.start()
    assert run not in dev.processes()
    (dev.folder / "hold").unlink()

    dev.wait_for_status("m1")
    assert dev.wait_for_run(interrupted["id"]) == "CANCELED"
