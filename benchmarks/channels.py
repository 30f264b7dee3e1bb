"""Search as a member of many channels, a change of members, and a large channel that goes private.

It runs the pipeline's steps in this process, on the embedded stores. Documents get free vectors, and queries real ones.
"""

import json
import statistics
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing
from itertools import islice

from benchmarks import free
from benchmarks.bench import QUICK, Bench
from benchmarks.corpus import Event
from benchmarks.homes import fresh_home
from benchmarks.tables import Figures, table, verdicts
from rag_ingest_dagster.capture.segments import capture
from rag_ingest_dagster.domain.events import sent_once
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.domain.work import Queue
from rag_ingest_dagster.embedding.protocol import Vectors
from rag_ingest_dagster.engine.batch import live_targets
from rag_ingest_dagster.engine.worker import Worker
from rag_ingest_dagster.indexing.steps.sequence import STEPS
from rag_ingest_dagster.indexing.storage import live_generation
from rag_ingest_dagster.installation.parts import Parts
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.searching.guarded import search

_TEAM, _USER, _LARGE = "bench", "ada", "large"
_TARGET_RATIO = 1.5


class _CountingEmbedder(free.FreeEmbedder):
    embedded = 0

    def embed_documents(self, texts: Sequence[str]) -> Vectors:
        self.embedded += len(texts)
        return super().embed_documents(texts)


def _event(event_type: str, **payload: object) -> Event:
    return {"event_type": event_type, "team_id": _TEAM, "payload": payload}


def _send(services: Services, events: Iterable[Event]) -> float:
    started = time.monotonic()
    capture(services, (sent_once(json.dumps(event).encode(), "bench") for event in events))
    return time.monotonic() - started


def _work(services: Services, queues: Sequence[Queue] = tuple(Queue)) -> float:
    started = time.monotonic()
    Worker(services, STEPS).drain(queues)
    return time.monotonic() - started


def _search(services: Services, queries: Sequence[str]) -> Figures:
    """The two take turns at going first, and the first few warm them up."""
    times: dict[str | None, list[float]] = {None: [], _USER: []}
    private = 0
    for number, query in enumerate([*queries[:3], *queries]):
        for user in list(times)[:: 1 if number % 2 else -1]:
            started = time.perf_counter()
            found = search(services, query, SearchFilter(_TEAM), as_user=user)
            times[user].append((time.perf_counter() - started) * 1000)
            private += sum(match.visibility != "public" for match in found)
    if not private:
        raise RuntimeError("the member's searches found nothing of a private channel")
    return {"plain_ms": statistics.median(times[None][3:]), "member_ms": statistics.median(times[_USER][3:])}


def _labels(services: Services) -> Counter[str]:
    pages = services.vectors.scan(live_generation(services), _TEAM)
    return Counter(row.chunk.visibility for page in pages for row in page if row.chunk.channel_id == _LARGE)


def measure(bench: Bench) -> Figures:
    small, large, joined = (400, 500, 100) if bench.sizes == QUICK else (6000, 50_000, 1000)
    texts = (str(message["payload"]["text"]) for message in bench.messages)
    # As long as Slack's ids. The user is in every second one.
    private = [f"C{number:010d}" for number in range(2 * joined)]
    places = [*private, *["general"] * len(private)]

    def messages(channels: Iterable[str], prefix: str) -> Iterable[Event]:
        for number, (name, text) in enumerate(zip(channels, texts, strict=False)):
            yield _event("message.created", message_id=f"{prefix}{number}", channel_id=name, text=text)

    embedder = _CountingEmbedder()
    with fresh_home() as home, closing(Services(home.settings, Parts(embedder=embedder))) as services:
        ledger = services.ledger
        _send(services, (_event("channel.created", channel_id=name) for name in ("general", _LARGE)))
        _send(services, (_event("channel.created", channel_id=name, private=True) for name in private))
        _send(services, (_event("channel.member.added", channel_id=name, user_id=_USER) for name in private[::2]))
        _send(services, messages((places[number * 7 % len(places)] for number in range(small)), "m"))
        _work(services)
        queries = [" ".join(text.split()[:6]) for text in islice(texts, bench.sizes.queries)]
        figures = {"messages": small, "joined": joined, "large": large, **_search(services, queries)}

        _send(services, messages([_LARGE] * large, "large"))
        figures["ingest_seconds"] = _work(services)
        embedder.embedded = 0
        figures["hidden_seconds"] = _send(services, [_event("channel.updated", channel_id=_LARGE, private=True)])
        figures["found_meanwhile"] = len(search(services, queries[0], SearchFilter(_TEAM, channel_id=_LARGE)))
        figures["relabelled_seconds"] = _work(services, [Queue.REMOVALS])
        figures["public_rows_left"] = _labels(services)["public"]
        figures["folded_seconds"] = _work(services)
        figures["embedded"] = embedder.embedded

        figures["member_seconds"] = _send(services, [_event("channel.member.added", channel_id=_LARGE, user_id=_USER)])
        figures["marked_by_member"] = ledger.work.backlog(live_targets(ledger)).documents
        within = SearchFilter(_TEAM, channel_id=_LARGE)
        figures["found_by_member"] = len(search(services, queries[0], within, as_user=_USER))
    return figures


def report(figures: Figures) -> str:
    ratio = figures["member_ms"] / figures["plain_ms"]
    leaked, marked = figures["found_meanwhile"] + figures["public_rows_left"], figures["marked_by_member"]
    going = f"A channel of {figures['large']:,} messages goes private"
    judged = verdicts(
        (f"{going}: texts embedded", str(figures["embedded"]), "0", not figures["embedded"]),
        ("Its matches in our search at once, and its public rows afterwards", str(leaked), "0", not leaked),
        ("Documents to rewrite after a new member", str(marked), "0", not marked and figures["found_by_member"] > 0),
        (
            f"Search as a user of {figures['joined']:,} private channels, against a plain one",
            f"{ratio:.2f}×",
            f"{_TARGET_RATIO}×",
            ratio <= _TARGET_RATIO,
        ),
    )
    rows = [
        (f"Median search in {figures['messages']:,} messages, plain", f"{figures['plain_ms']:.1f} ms"),
        ("The same as the user", f"{figures['member_ms']:.1f} ms"),
        ("Indexing the large channel, with free vectors", f"{figures['ingest_seconds']:.1f} s"),
        ("From its event until it is hidden from our search", f"{figures['hidden_seconds']:.2f} s"),
        ("From then until Milvus and the graph are relabelled", f"{figures['relabelled_seconds']:.1f} s"),
        ("The fold that follows, in the queue `history`", f"{figures['folded_seconds']:.1f} s"),
        ("From a member's event until it holds", f"{figures['member_seconds'] * 1000:.0f} ms"),
    ]
    return f"{judged}\n\n{table(['', 'Time'], rows)}"
