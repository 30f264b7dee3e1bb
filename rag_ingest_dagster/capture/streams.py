"""Traffic with NATS: captures what waits in the streams, and publishes waiting outcomes."""

import logging
import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing, suppress
from functools import partial
from itertools import chain
from typing import TypeVar

from nats.aio.msg import Msg

from rag_ingest_dagster.capture.overtaking import Sender, overtaking, sender_of
from rag_ingest_dagster.capture.positions import consumers, note_position, starts
from rag_ingest_dagster.capture.segments import SEGMENT_EVENTS, capture
from rag_ingest_dagster.capture.stores import CaptureStores
from rag_ingest_dagster.capture.unread import our_consumers
from rag_ingest_dagster.domain.clock import SECOND, now, to_micros
from rag_ingest_dagster.domain.errors import IngestError, TransientError
from rag_ingest_dagster.local.servers import running_url
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.settings import Settings
from rag_ingest_dagster.sources.nats_consumers import unread_subjects
from rag_ingest_dagster.sources.nats_link import NatsLink
from rag_ingest_dagster.sources.nats_reader import raw_event
from rag_ingest_dagster.sources.nats_session import Session
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.outbox import message_of

_POLL_SECONDS = 0.5
_NOTE_SECONDS = 5
_STALLED_SECONDS = 180
# A shorter one is not worth a second write.
_NOTABLE_WAIT = 5 * SECOND
_OUTCOMES_PER_FLUSH = 1000

T = TypeVar("T")


class Streams(AbstractContextManager["Streams"]):
    """The configured streams, on one connection that is opened at first use and again after it is lost.

    It is for one thread. Any number of processes may read at once: the server gives each message to one of them.
    """

    def __init__(self, services: CaptureStores, ahead: int = 0) -> None:
        """Among the next `ahead` messages of a stream, other teams' overtake a flood."""
        self.behind = 0
        """How many messages waited behind those of the last pull."""
        self.overtook: set[str] = set()
        """The teams whose messages the last pull took ahead of a flood."""
        self._ahead = ahead
        self._senders: dict[str, Sender] = {}
        self._services = services
        self._session: Session | None = None
        self._origins: dict[str, str] = {}
        self._unnoted: dict[str, set[int]] = defaultdict(set)
        self._noted_at = self._publish_at = 0.0
        self._unpublished: str | None = None

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def notice(self) -> str | None:
        """Why a stream gives nothing though it may not be empty, or takes no outcomes. The rest goes on meanwhile."""
        obstacles = [reader.obstacle for reader in self._session.readers] if self._session else []
        return "; ".join(filter(None, [*obstacles, self._unpublished])) or None

    def wait(self, seconds: float) -> bool:
        """Sleeps until a message has arrived from any stream, for the next pull to capture, or the time is over."""
        deadline = time.monotonic() + seconds
        while True:
            if self._session and time.monotonic() - self._noted_at >= _NOTE_SECONDS:
                self.note_positions()
            left = min(max(deadline - time.monotonic(), 0), _NOTE_SECONDS)
            if self._connected(partial(Session.wait, seconds=left)):
                return True
            if time.monotonic() >= deadline:
                return False

    def pull(self, seconds: float = 0, *, most: int | None = None) -> Counter[str]:
        """Waits for a message, captures it with what else waits, `most` from each consumer, and then acknowledges.

        Gives the counts by disposition. What could not be captured is tried again by the next pull.
        """
        self.behind = 0
        if not self.wait(seconds):
            self.overtook = set()
            return Counter()
        most = most or SEGMENT_EVENTS
        session, taken = self._connected(lambda session: (session, session.take(most, self._ahead)))
        taken = self._overtaking(session, most) or taken
        raws, waits_began = {}, [now()]
        for reader, messages in zip(session.readers, taken, strict=True):
            name, stream = reader.consumer.name, reader.consumer.stream.name
            raws[name] = [raw_event(message, stream, self._origins[name]) for message in messages]
            # A message that is older than its consumer has waited for us only since that was created.
            waits_began += [max(raw.arrived_at, to_micros(reader.consumer.info.created)) for raw in raws[name][:1]]
        captured = capture(self._services, chain(*raws.values()))
        if waits_began[0] - min(waits_began) > _NOTABLE_WAIT:
            self._services.ledger.work.backdate(captured.subjects, min(waits_began))
        for name, stored in raws.items():
            self._unnoted[name].update(raw.position for raw in stored)
        try:
            self.behind = session.acknowledge(taken)
        except TransientError:
            # They are stored, and will come again as duplicates.
            self._disconnect()
        return +captured.counts

    def _overtaking(self, session: Session, most: int) -> list[list[Msg]] | None:
        """Each reader's messages that go first. Every other pull is the flood's, so that it does not starve."""
        floods = [list(reader.held) if len(reader.held) > most else [] for reader in session.readers]
        its_turn, self.overtook = bool(self.overtook), set()
        if not self._ahead or not any(floods):
            self._senders = {}
            return None
        if its_turn:
            return None
        mappings, known = self._services.mappings.in_force(), self._senders
        self._senders = senders = {
            each.reply: known.get(each.reply) or sender_of(each.data, each.subject, mappings) for each in chain(*floods)
        }
        first = [
            [held[place] for place in overtaking([senders[each.reply] for each in held], most)] if held else []
            for held in floods
        ]
        self.overtook = {str(senders[each.reply].team_id) for each in chain(*first)}
        return first if self.overtook else None

    def catch_up(self) -> None:
        """Waits, too, for what another reader has taken: it acknowledges that, or the server hands it out again."""
        ends = {each.consumer.name: each.consumer.stream.last for each in self._connected(Session.refresh).readers}
        least, moved_at = math.inf, time.monotonic()
        while True:
            self.note_positions()
            at = consumers(self._services.ledger)
            if not (left := sum(max(end + 1 - at[name]["next"], 0) for name, end in ends.items() if at[name]["lag"])):
                return
            if left < least:
                least, moved_at = left, time.monotonic()
            elif time.monotonic() - moved_at > _STALLED_SECONDS:
                raise TransientError(self.notice or f"{left:,} messages wait in NATS, and are not being captured")
            self.pull(_POLL_SECONDS)

    def publish_outcomes(self) -> int:
        """The oldest that wait, up to a thousand. Gives how many. A stream that refuses them holds up no capture."""
        if time.monotonic() < self._publish_at:
            return 0
        try:
            self._unpublished = None
            return _publish_outcomes(self._services.ledger, self._connected)
        except TransientError as error:
            self._unpublished, self._publish_at = f"outcomes wait: {error}", time.monotonic() + _NOTE_SECONDS
            return 0

    def note_positions(self) -> None:
        """Records each consumer's lag and what expired. Waiting and pulling do this every few seconds."""
        self._note(self._connected(Session.refresh))

    def close(self) -> None:
        if self._session:
            try:
                with suppress(IngestError):
                    self._note(self._session.refresh())
            finally:
                self._disconnect()

    def _note(self, session: Session) -> None:
        for reader in session.readers:
            name = reader.consumer.name
            position = note_position(self._services.ledger.facts, reader.consumer, self._unnoted.pop(name, ()))
            self._origins[name] = position["origin"]
        self._noted_at = time.monotonic()

    def _connected(self, use: Callable[[Session], T]) -> T:
        """Tries once more on a new connection, which mends a server's restart and a deleted consumer."""
        services, may_retry = self._services, True
        while True:
            try:
                if not self._session:
                    may_retry = False
                    start = starts(services.settings.nats_start, consumers(services.ledger))
                    self._session = Session(services.nats, (services.ledger.installation_id, start))
                    self._note(self._session)
                return use(self._session)
            except BaseException as error:
                self._disconnect()
                if not (may_retry and isinstance(error, TransientError)):
                    raise

    def _disconnect(self) -> None:
        session, self._session = self._session, None
        if session:
            session.close()


def tail_streams(
    services: CaptureStores, seconds: float, linger: float = 0, worth_ending: Callable[[], bool] = lambda: True
) -> Counter[str]:
    """Captures for at most `seconds`. With nothing to capture it stays for `linger`, or until it is `worth_ending`."""
    counts: Counter[str] = Counter()
    started, busy = time.monotonic(), True
    with Streams(services) as streams:
        while time.monotonic() - started < seconds:
            counts += (pulled := streams.pull(0 if busy else _POLL_SECONDS))
            sent = streams.publish_outcomes()
            busy = pulled.total() > 1 or streams.behind > 0 or sent == _OUTCOMES_PER_FLUSH
            if not busy and (time.monotonic() - started >= linger or worth_ending()):
                break
        if streams.notice:
            raise TransientError(streams.notice)
    return counts


def uncaptured(ledger: Ledger, nats: NatsLink) -> int:
    """How many messages wait in the streams at this moment."""
    return sum(each.lag for each in nats.ask(partial(our_consumers, ledger, nats)))


def capture_waiting(services: CaptureStores) -> None:
    """Returns once all that the streams hold at this moment is captured, by this process or another.

    A user's own NATS keeps its messages anyway, so it may be away. The embedded one is lost with the home.
    """
    link = services.nats
    in_use = consumers(services.ledger) or (link.embedded and (services.settings.home / "nats").exists())
    if not in_use:
        return
    try:
        with Streams(services) as streams:
            streams.catch_up()
    except TransientError as error:
        if link.embedded:
            raise
        log("streams_not_read", logging.WARNING, reason=str(error))


def take_subjects(nats: NatsLink, settings: Settings, subjects: Sequence[str]) -> list[str]:
    """Has the embedded stream take newly mapped subjects, if it runs. Gives a warning for those that nothing reads."""
    try:
        # Connecting is what brings the embedded stream up to date.
        runs = not nats.embedded or running_url(settings, "nats")
        unread = nats.ask(lambda client: unread_subjects(nats, client, subjects)) if runs else []
    except IngestError as error:
        return [f"NATS could not be asked whether the mapped subjects are read: {error}"]
    advice = "add them to a stream of RAG_NATS_STREAMS, and to RAG_NATS_SUBJECTS if that is set"
    return [f"events published as {', '.join(unread)} are not read; {advice}"] if unread else []


def publish_outcomes(ledger: Ledger, nats: NatsLink, settings: Settings) -> None:
    """For a process with no sensor. It starts no server, and what it cannot send stays in the outbox."""
    if ledger.outbox.oldest(1) and (settings.nats_url or running_url(settings, "nats")):
        try:
            with closing(Session(nats)) as session:
                while _publish_outcomes(ledger, lambda use: use(session)):
                    pass
        except IngestError as error:
            log("outcomes_kept", logging.WARNING, reason=str(error))


def _publish_outcomes(ledger: Ledger, connected: Callable[[Callable[[Session], None]], None]) -> int:
    if rows := ledger.outbox.oldest(_OUTCOMES_PER_FLUSH):
        # The id lets a stream drop the repeats that follow a crash between publishing and recording it.
        outcomes = [
            (row.subject, message_of(row), f"{ledger.installation_id}-{row.created_at}-{row.id}") for row in rows
        ]
        connected(lambda session: session.publish(outcomes))
        ledger.outbox.sent([row.id for row in rows])
    return len(rows)
