"""Takes backups of a home while it is disturbed, and then restores each into an empty one."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.upkeep.housekeeping import compact
from tests.chaos.plugin import PLUGIN
from tests.support.dev import Dev

# A backup may meet a server that has just been killed, or a lock whose holder is frozen.
_TRIES = 4


class Backups:
    """All go to one place, so each but the first copies only what is new. Segments are merged beside them."""

    def __init__(self, dev, traffic):
        self._dev, self._traffic = dev, traffic
        self._threads = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._taken, self._merges = [], []

    def begin(self, acknowledged):
        """Goes on in the background. `acknowledged` gives how many events NATS has confirmed."""
        self._taken.append(self._threads[0].submit(self._take, len(self._taken), acknowledged))

    def _take(self, number, acknowledged):
        place, sent = self._dev.folder / "backup", acknowledged()
        self._merges.append(self._threads[1].submit(self._merge))
        for _ in range(_TRIES):
            if not (done := self._dev.command("backup", str(place))).returncode:
                return shutil.copytree(place, self._dev.folder / f"backup-{number}", copy_function=os.link), sent
        raise AssertionError(f"backup {number} keeps failing: {done.stderr}")

    def _merge(self):
        with suppress(TransientError):
            compact(self._dev.services.ledger, self._dev.services.lake, self._dev.services.settings)

    def wait(self):
        for each in self._taken:
            each.result()
        for each in self._merges:
            each.result()

    def __len__(self):
        return len(self._taken)

    def differences(self):
        for copy, sent in (each.result() for each in self._taken):
            with Dev(copy.with_name(f"restored-{copy.name}"), plugin=PLUGIN) as new:
                done = new.command("restore", str(copy), "--json")
                if done.returncode or json.loads(done.stdout)["left"]:
                    yield f"{copy.name} does not restore: {done.stdout} {done.stderr}"
                    continue
                lake, segments = new.services.lake, new.services.ledger.journal.all_segments()
                held = {raw.body for each in segments for raw in lake.read_segment(each.path, each.checksum)[1]}
                if lacking := sum(event.body not in held for event in self._traffic.events[:sent]):
                    yield f"{copy.name} lacks {lacking} of the {sent} events that were acknowledged before it"
                for key in self._traffic.files:
                    if not new.services.buckets.default.head(key):
                        yield f"{copy.name} lacks the file {key}"
