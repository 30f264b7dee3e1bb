"""Reads captured events back from the lake."""

from collections import defaultdict
from collections.abc import Iterable

from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.domain.events import Content, Event, RawEvent
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.sources.fields import Limits
from rag_ingest_dagster.sources.mappings.rules import NO_MAPPINGS, Mappings
from rag_ingest_dagster.sources.parsing import parse_event, read_content
from rag_ingest_dagster.stores.lake import Lake, Segment
from rag_ingest_dagster.stores.ledger.journal import Journal


class EventReader:
    """Reads captured events back by receipt, each segment once for a page of them."""

    def __init__(self, lake: Lake, journal: Journal) -> None:
        self._lake = lake
        self._journal = journal
        self._page: dict[int, RawEvent] = {}

    def load(self, receipts: Iterable[int]) -> None:
        self._page = self._fetch(receipts)

    def _fetch(self, receipts: Iterable[int]) -> dict[int, RawEvent]:
        wanted: dict[Segment, set[int]] = defaultdict(set)
        for receipt, segment in self._journal.segments_holding(receipts).items():
            wanted[segment].add(receipt)
        return {raw.receipt: raw for segment, some in wanted.items() for raw in self._lake.read_events(segment, some)}

    def _raw(self, receipt: int) -> RawEvent:
        if not (raw := self._page.get(receipt) or self._fetch([receipt]).get(receipt)):
            raise TransientError("an event was erased while it was being read")
        return raw

    def event(self, receipt: int) -> Event:
        return parse_event(self._raw(receipt), Limits())

    def content(self, receipt: int, key: DocumentKey, mappings: Mappings = NO_MAPPINGS) -> Content:
        return read_content(self._raw(receipt), key, mappings)
