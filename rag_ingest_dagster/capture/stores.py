"""The stores that capture works with. No index and no model is among them, so capture can wait for neither."""

from abc import ABC, abstractmethod
from functools import cached_property, partial
from typing import TYPE_CHECKING

from rag_ingest_dagster.capture.mappings import Editions
from rag_ingest_dagster.local.servers import ensure_nats
from rag_ingest_dagster.settings import Settings
from rag_ingest_dagster.stores.buckets import Buckets
from rag_ingest_dagster.stores.lake import Lake
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.locations import location_of, open_objects

if TYPE_CHECKING:
    from rag_ingest_dagster.sources.nats_link import NatsLink


class CaptureStores(ABC):
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._lake_location = location_of(settings.lake_url or str(settings.home / "lake"))

    @cached_property
    @abstractmethod
    def ledger(self) -> Ledger:
        """`Services` opens it, since an old one must be upgraded first, and that takes capture."""

    @cached_property
    def lake(self) -> Lake:
        return Lake(open_objects(self._lake_location, self.settings))

    @cached_property
    def mappings(self) -> Editions:
        return Editions(self.lake, lambda: self.ledger)

    @cached_property
    def buckets(self) -> Buckets:
        return Buckets(self.settings, self._lake_location)

    @cached_property
    def nats(self) -> "NatsLink":
        from rag_ingest_dagster.sources.nats_link import NatsLink

        return NatsLink(self.settings, partial(ensure_nats, self.settings), lambda: self.mappings.newest().subjects)
