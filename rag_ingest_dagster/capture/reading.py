"""Reads captured events back from the lake."""

from collections.abc import Iterable, Iterator

from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.domain.events import Content, Event, RawEvent
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.sources.fields import Limits
from rag_ingest_dagster.sources.mappings.rules import NO_MAPPINGS, Mappings
from rag_ingest_dagster.sources.parsing import parse_event, read_content
from rag_ingest_dagster.stores.lake import Lake
from rag_ingest_dagster.stores.ledger.journal import Journal


def read_back(lake: Lake, journal: Journal, receipts: Iterable[int]) -> Iterator[RawEvent]:
    """Those of the events that have not been erased, a segment at a time."""
    for segment, some in journal.segments_holding(receipts).items():
        yield from lake.read_events(segment, some)


class EventReader:
    """Reads captured events back by receipt, each segment once for a page of them."""

    def __init__(self, lake: Lake, journal: Journal) -> None:
        self._lake = lake
        self._journal = journal
        self._page: dict[int, RawEvent] = {}
        self._contents: dict[tuple[int, str], tuple[Mappings, Content]] = {}

    def load(self, receipts: Iterable[int]) -> None:
        """What the fold has just read, the cut finds still at hand."""
        if not (wanted := set(receipts)) <= self._page.keys():
            self._page = {raw.receipt: raw for raw in read_back(self._lake, self._journal, wanted)}
            self._contents = {}

    def _raw(self, receipt: int) -> RawEvent:
        if not (raw := self._page.get(receipt) or next(read_back(self._lake, self._journal, [receipt]), None)):
            raise TransientError("an event was erased while it was being read")
        return raw

    def event(self, receipt: int) -> Event:
        return parse_event(self._raw(receipt), Limits())

    def content(self, receipt: int, key: DocumentKey, mappings: Mappings = NO_MAPPINGS) -> Content:
        if (known := self._contents.get((receipt, key.id))) and known[0] is mappings:
            return known[1]
        content = read_content(self._raw(receipt), key, mappings)
        if receipt in self._page:
            self._contents[receipt, key.id] = mappings, content
        return content
