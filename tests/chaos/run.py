"""Sends the same events to two homes, kills the parts of one, searches both meanwhile, and compares their ends."""

import argparse
import json
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import nats.errors
import psutil

from rag_ingest_dagster.capture.streams import uncaptured
from rag_ingest_dagster.domain.clock import SECOND
from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.engine.batch import live_targets
from rag_ingest_dagster.engine.ticks import last_ticks
from rag_ingest_dagster.local.servers import running_url
from tests.chaos.backups import Backups
from tests.chaos.plugin import PLUGIN
from tests.chaos.searching import searching_meanwhile
from tests.chaos.traffic import TEAMS, UNTIMED, Traffic
from tests.support.dev import Dev, is_alive
from tests.support.servers import PostgresServer

VICTIMS = ("run", "live", "daemon", "milvus", "nats", "api")
DISTURBANCES = (*VICTIMS, "freeze", "outage")
_LEASE_SECONDS = 5
_SETTLE_SECONDS = 600
# While a victim is awaited, events trickle in, since Milvus is started again only by a run that needs it.
_TRICKLE_SECONDS = 2
_KEPT_FOR_TRICKLE = 5
_STEADY_PER_SECOND = 5
_KILLS_PER_BACKUP = 10


@dataclass
class Report:
    kills: Counter = field(default_factory=Counter)
    runs: Counter = field(default_factory=Counter)
    searches: Counter = field(default_factory=Counter)
    compared: Counter = field(default_factory=Counter)
    differences: list = field(default_factory=list)


class Producer:
    """Sends in order, and sends again what NATS did not confirm, under an id by which NATS drops a repeat."""

    def __init__(self, dev, events):
        self._dev = dev
        self._events = events
        self.sent = 0

    @property
    def left(self):
        return len(self._events) - self.sent

    def send(self, count):
        end = self.sent + min(count, self.left)

        async def publish(jetstream):
            for event in self._events[self.sent : end]:
                await jetstream.publish(event.subject, event.body, headers={"Nats-Msg-Id": str(self.sent)})
                self.sent += 1

        def done():
            with suppress(nats.errors.Error, OSError):
                self._dev.with_jetstream(publish)
            return self.sent == end

        self._dev.wait_for("NATS to take the events", done)

    def flow(self, seconds, keep):
        """Steady traffic for that long, while more than `keep` events are left."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            if self.left > keep:
                self.send(1)
            time.sleep(1 / _STEADY_PER_SECOND)


def _at_work(dev, victim):
    """A process that is still starting has nothing to lose, so it is left to get going."""
    if victim in ("run", "live"):
        live = dev.live_processes()
        if victim == "live":
            return random.sample(live, len(live))
        others = [lease for lease in dev.services.ledger.leases.all() if lease.run_id not in (None, *dev.live_runs())]
        return [run for run in dev.run_processes() if run not in live] if others else []
    if not (process := dev.recorded_process(victim)):
        return []
    if victim == "api":
        # The API itself, or one of its processes for search.
        family = [process, *(each for each in process.children() if "searcher" in " ".join(each.cmdline()))]
        return [random.choice(family)] if process.net_connections("tcp") else []
    if victim == "daemon":
        return (
            [process]
            if last_ticks(dev.services.ledger.facts)["nats"].time > (process.create_time() + 2) * SECOND
            else []
        )
    return [process] if running_url(dev.settings, victim) else []


def _kill(dev, victim, producer, delay):
    trickled = time.monotonic()

    def killed():
        nonlocal trickled
        if time.monotonic() - trickled > _TRICKLE_SECONDS:
            producer.send(1)
            trickled = time.monotonic()
        with suppress(psutil.NoSuchProcess):
            for process in _at_work(dev, victim)[:1]:
                time.sleep(delay)
                if is_alive(process):
                    dev.processes()
                    process.kill()
                    return True
        return False

    dev.wait_for(f"a live {victim} to kill", killed)


def _freeze(dev, flow):
    """The live run stands still past its lease, and then goes on as if nothing had happened."""
    process = random.choice(dev.wait_for("a live run to freeze", dev.live_processes))
    _wait_briefly(lambda: any(lease.writing for lease in dev.services.ledger.leases.all()), 1)
    with suppress(psutil.NoSuchProcess):
        process.suspend()
        try:
            flow(3 * _LEASE_SECONDS)
        finally:
            process.resume()


def _outage(dev, flow):
    (dev.folder / "break").touch()
    flow(2 * _LEASE_SECONDS)
    (dev.folder / "break").unlink()


def _disturb(dev, producer, backups, kills, seed, report, say):
    chance = random.Random(seed)
    victims = [DISTURBANCES[number % len(DISTURBANCES)] for number in range(kills)]
    chance.shuffle(victims)
    for number, victim in enumerate(victims):
        to_come = kills - number
        share = max(1, producer.left // (to_come + 1) - _KEPT_FOR_TRICKLE)
        flow = partial(producer.flow, keep=producer.left - share)
        burst = partial(producer.send, round(share * chance.uniform(0.3, 0.8)))
        pause, delay = chance.uniform(0, 4), chance.uniform(0, 0.6)
        if victim != "run":
            flow(pause)
        burst()
        if number % _KILLS_PER_BACKUP == 2:
            backups.begin(lambda: producer.sent)
        if victim in ("milvus", "live") and chance.random() < 0.5:
            # Half of these deaths are aimed at a moment when a run may be writing.
            _wait_briefly(lambda: any(lease.writing for lease in dev.services.ledger.leases.all()), 3)
            delay = 0
        if victim in VICTIMS:
            _kill(dev, victim, producer, delay)
        else:
            (_freeze if victim == "freeze" else _outage)(dev, flow)
        report.kills[victim] += 1
        say(f"{number + 1:>4}  {'killed ' * (victim in VICTIMS)}{victim}, after {producer.sent} events")


def _wait_briefly(look, seconds=10):
    deadline = time.monotonic() + seconds
    while not look() and time.monotonic() < deadline:
        time.sleep(0.02)


def _settled(dev):
    services = dev.services
    with suppress(TransientError):
        if running_url(dev.settings, "nats") and not uncaptured(services.ledger, services.nats):
            return not services.ledger.work.backlog(live_targets(services.ledger)).documents
    return False


def _outcome(dev):
    """Everything that has to agree, as rows of JSON."""
    letters = [{name: each[name] for name in ("kind", "event_id", "reason")} for each in dev.json("dead-letters")]
    found = {"dead letters": letters, "chunks": [], "edges": []}
    for team in TEAMS:
        chunks, edges = dev.exports(team)
        # The stream's own timestamps differ between the homes.
        times = dict.fromkeys(["created_at", "sent_at"])
        found["chunks"] += [chunk | times if chunk["source_id"].startswith(UNTIMED) else chunk for chunk in chunks]
        found["edges"] += [edge | {"team_id": team} for edge in edges]
    return {
        name: Counter(json.dumps(row, sort_keys=True, ensure_ascii=False) for row in rows)
        for name, rows in found.items()
    }


def _live_through(folder, traffic, kills, seed, report, say, **settings):
    with Dev(folder, plugin=PLUGIN, lease_seconds=_LEASE_SECONDS, partition_events=1000, **settings) as dev:
        for key, text in traffic.files.items():
            dev.put(key, text)
        producer = Producer(dev.start(), traffic.events)
        backups = Backups(dev, traffic)
        with searching_meanwhile(dev, traffic, producer, report):
            _disturb(dev, producer, backups, kills, seed, report, say)
            producer.send(producer.left)
            backups.wait()
            started = time.monotonic()
            dev.wait_for("the backlog to clear", lambda: _settled(dev), _SETTLE_SECONDS)
        say(f"{folder.name}: settled {time.monotonic() - started:.0f} s after the last event")
        # A killed run must not stay Started for ever.
        dev.wait_until_idle()
        if kills:
            report.runs.update(run["status"] for run in dev.runs())
        if (audit := dev.command("audit", "--json")).returncode:
            report.differences.append(f"the audit of the {folder.name} home: {audit.stdout} {audit.stderr}")
        outcome = _outcome(dev)
    report.compared["restored backups"] += len(backups)
    report.differences += backups.differences()
    return outcome


def run_chaos(folder, events, kills, seed, say=print, **settings):
    """The settings are those of the disturbed home."""
    traffic, report = Traffic(events, seed), Report()
    say(f"{events} events of seed {seed}: {_listed(traffic.kinds)}")
    expected = _live_through(folder / "undisturbed", traffic, 0, seed, report, say)
    found = _live_through(folder / "disturbed", traffic, kills, seed, report, say, **settings)
    if not report.searches["answered"]:
        report.differences.append("no search for removed text was answered")
    for name, rows in expected.items():
        report.compared[name] = rows.total()
        if not rows:
            report.differences.append(f"there are no {name} to compare")
        report.differences += [f"missing from the {name}: {row}" for row in rows - found[name]]
        report.differences += [f"surplus in the {name}: {row}" for row in found[name] - rows]
    return report


def _listed(counts):
    return ", ".join(f"{count:,} {name}" for name, count in counts.most_common())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=5000)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--live-workers", type=int, default=1)
    parser.add_argument("--api-workers", type=int)
    parser.add_argument("--postgres", action="store_true", help="keep the disturbed home's ledger in PostgreSQL")
    arguments = parser.parse_args()
    if arguments.events < 20 * max(arguments.kills, 1):
        parser.error("--events must be at least 20 for each kill, so that there is work to interrupt")
    folder, started = Path(tempfile.mkdtemp(prefix="rag-chaos-")), time.monotonic()
    print(f"Both homes are in {folder}, which is kept if anything goes wrong.")
    settings = {name: value for name, value in vars(arguments).items() if name.endswith("_workers") and value}
    with ExitStack() as servers:
        if arguments.postgres:
            settings["ledger_url"] = servers.enter_context(PostgresServer()).new_database()
        say = partial(print, flush=True)
        report = run_chaos(folder, arguments.events, arguments.kills, arguments.seed, say, **settings)
    print(f"Kills: {_listed(report.kills)}. Runs: {_listed(report.runs)}. {time.monotonic() - started:.0f} s in all.")
    print(f"Searches for removed text: {_listed(report.searches)}.")
    if report.differences:
        print(f"{len(report.differences)} differences:", *report.differences[:20], sep="\n")
        return 1
    print(f"Equal to the undisturbed run, and the audit is clean: {_listed(report.compared)}.")
    shutil.rmtree(folder)
    return 0


if __name__ == "__main__":
    sys.exit(main())
