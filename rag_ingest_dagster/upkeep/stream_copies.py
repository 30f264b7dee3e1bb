"""The embedded stream's copies of events. A user's own NATS is never touched."""

import json
from collections.abc import Collection, Iterable
from functools import partial

from rag_ingest_dagster.capture.stores import CaptureStores
from rag_ingest_dagster.capture.streams import Streams
from rag_ingest_dagster.capture.unread import our_consumers
from rag_ingest_dagster.domain.clock import FOREVER
from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.domain.events import RawEvent
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.sources.nats_consumers import Consumer
from rag_ingest_dagster.sources.nats_erasing import erase_matching, erase_messages, held_sequences
from rag_ingest_dagster.sources.nats_link import EMBEDDED_STREAM


class StreamCopies:
    """Captures all that waits in the stream, and then stands for the messages up to there, none of which is needed."""

    def __init__(self, stores: CaptureStores) -> None:
        self._stores, self._ask = stores, stores.nats.ask
        self._consumers = partial(our_consumers, stores.ledger, stores.nats)
        self._in_use = stores.nats.embedded and (stores.settings.home / "nats" / "jetstream").exists()
        self._last, self._oldest = 0, FOREVER
        if self._in_use:
            stream = self._ask(self._consumers)[0].stream
            # Less one, since the two times are rounded from nanoseconds in different ways.
            self._last, self._oldest = stream.last, (stream.oldest or 0) - 1
            self._capture_waiting()

    def _capture_waiting(self) -> None:
        def is_behind(consumer: Consumer) -> bool:
            floor = consumer.info.ack_floor
            return bool(consumer.lag) and (floor.stream_seq if floor else 0) < self._last

        with Streams(self._stores) as streams:
            while any(map(is_behind, self._ask(self._consumers))):
                if not streams.pull(0.5) and streams.notice:
                    raise TransientError(streams.notice)
            # Or the messages that go would be reported as lost.
            streams.note_positions()

    def sequences_of(self, raws: Iterable[RawEvent]) -> list[int]:
        """A stream that was created again reuses its sequences, but holds nothing as old as the earlier one's."""
        ours = (raw for raw in raws if raw.origin.startswith(f"nats:{EMBEDDED_STREAM}:"))
        return [raw.position for raw in ours if raw.arrived_at >= self._oldest and raw.position <= self._last]

    def erase(self, sequences: list[int]) -> None:
        if sequences:
            self._ask(lambda client: erase_messages(client, EMBEDDED_STREAM, sequences))

    def erase_all_but(self, kept: Collection[int]) -> None:
        """What was refused at its capture goes too, since the lake has no record of it."""
        held = self._ask(lambda client: held_sequences(client, EMBEDDED_STREAM)) if self._in_use else []
        self.erase([sequence for sequence in held if sequence <= self._last and sequence not in kept])

    def erase_outcomes(self) -> None:
        """Those about documents that the ledger has forgotten. An outcome has the name of its file."""
        if not self._in_use:
            return
        documents = self._stores.ledger.documents
        known = set(documents.ids())

        def is_forgotten(data: bytes) -> bool:
            try:
                told = json.loads(data)
                name = DocumentKey(told["team_id"], told["kind"], told["source_id"]).id
            except (ValueError, KeyError, TypeError):
                return False
            return name not in known and not documents.ids_among([name])

        self._ask(lambda client: erase_matching(client, "OUTCOMES", is_forgotten))
