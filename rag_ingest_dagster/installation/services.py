"""Opens each part that the settings name, when it is first needed."""

from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rag_ingest_dagster.capture.defaults import settle_defaults
from rag_ingest_dagster.capture.pairing import RESTORING, follow_lake
from rag_ingest_dagster.capture.stores import CaptureStores
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.generations import ModelInfo
from rag_ingest_dagster.installation.parts import Parts, load_plugin
from rag_ingest_dagster.local.privacy import make_private
from rag_ingest_dagster.local.servers import ensure_milvus, replace_open_servers
from rag_ingest_dagster.settings import Settings, revealed
from rag_ingest_dagster.stores.ledger import INSTALLATION, REBUILDING, Ledger
from rag_ingest_dagster.text.dictionary import keep_indexes_in

if TYPE_CHECKING:
    from rag_ingest_dagster.embedding.protocol import Embedder, Reranker
    from rag_ingest_dagster.stores.graph.protocol import GraphStore
    from rag_ingest_dagster.stores.vectors.protocol import VectorReader, VectorStore
    from rag_ingest_dagster.text.extraction.isolation import ExtractionPool
    from rag_ingest_dagster.text.extraction.registry import Extractor


class Services(CaptureStores):
    def __init__(self, settings: Settings, parts: Parts | None = None, *, rebuilding: bool = False) -> None:
        super().__init__(settings)
        self.parts = (parts or Parts()).over(load_plugin(settings.plugin))
        self.prepared_until: dict[str, float] = {}
        """By generation."""
        self.searchers: Callable[..., Any] | None = None
        """Under `serve`, makes a search in whichever of the API's processes has room."""
        self._rebuilding = rebuilding
        try:
            make_private(settings.home)
            if not self._lake_location.startswith("s3://"):
                Path(self._lake_location).mkdir(parents=True, exist_ok=True, mode=0o700)
        except OSError as error:
            raise SetupError(f"cannot create {error.filename}: {error.strerror}; check RAG_HOME") from error
        replace_open_servers(settings)
        keep_indexes_in(settings.cache_dir / "dictionaries")

    @cached_property
    def ledger(self) -> Ledger:
        ledger = Ledger(
            revealed(self.settings.ledger_url) or f"sqlite:///{self.settings.home / 'ledger' / 'ledger.db'}", self.lake
        )
        try:
            self._pair_with_lake(ledger)
            # A rebuild does both itself, once it has seen that the lake is whole.
            if not ledger.facts.get(REBUILDING):
                settle_defaults(self.lake, ledger, self.settings)
                if self.lake.upgrading:
                    from rag_ingest_dagster.capture.upgrading import finish_upgrade

                    finish_upgrade(self.with_ledger(ledger))
        except BaseException:
            ledger.close()
            raise
        return ledger

    def _pair_with_lake(self, ledger: Ledger) -> None:
        if ledger.facts.get(INSTALLATION) is None:
            with ledger.write():
                if ledger.facts.get(INSTALLATION) is None:
                    ledger.facts.set(INSTALLATION, self.lake.installation_id() or self.lake.install())
                    ledger.facts.set(REBUILDING, self.lake.holds_events())
        in_lake = self.lake.installation_id()
        if in_lake != ledger.facts.get(INSTALLATION):
            found = "belongs to another installation than the ledger" if in_lake else "is empty, and the ledger is not"
            raise SetupError(f"the lake at {self.lake.location} {found}; check RAG_LAKE_URL and RAG_LEDGER_URL")
        self.lake.raise_format()
        follow_lake(ledger, self.lake)
        if ledger.facts.get(REBUILDING) and not self._rebuilding:
            if ledger.facts.get(RESTORING):
                raise SetupError("a restore is under way; if it was cut short, run `rag-ingest restore` again")
            raise SetupError("the ledger is new, or older than the lake; run `rag-ingest rebuild`")

    def with_ledger(self, ledger: Ledger) -> "Services":
        """The same installation with a ledger that no other thread is to find here yet."""
        twin = Services(self.settings, self.parts)
        vars(twin).update(lake=self.lake, ledger=ledger)
        return twin

    @cached_property
    def vectors(self) -> "VectorStore":
        if self.parts.store is not None:
            from rag_ingest_dagster.stores.vectors.protocol import require_whole

            require_whole(self.parts.store)
            return self.parts.store
        from rag_ingest_dagster.stores.vectors.milvus import MilvusStore

        settings = self.settings
        return MilvusStore(
            settings.milvus_uri.get_secret_value if settings.milvus_uri else partial(ensure_milvus, settings),
            installation_id=self.ledger.installation_id,
            alias=settings.milvus_alias,
            # The embedded server's secret is in its address.
            token=revealed(settings.milvus_uri and settings.milvus_token),
            database=settings.milvus_database,
        )

    @property
    def vector_reader(self) -> "VectorReader":
        """For the guard to wrap."""
        from rag_ingest_dagster.stores.vectors.milvus import MilvusStore

        return self.vectors.relaxed() if isinstance(self.vectors, MilvusStore) else self.vectors

    @cached_property
    def graph(self) -> "GraphStore":
        settings = self.settings
        if not settings.neo4j_uri:
            from rag_ingest_dagster.stores.graph.ladybug import LadybugGraph

            return LadybugGraph(settings.home / "graph" / "graph.lbug", self.ledger.installation_id)
        from rag_ingest_dagster.stores.graph.neo4j import Neo4jGraph

        return Neo4jGraph(
            settings.neo4j_uri.get_secret_value(),
            user=settings.neo4j_user,
            password=revealed(settings.neo4j_password),
            database=settings.neo4j_database,
            installation_id=self.ledger.installation_id,
        )

    @cached_property
    def extractor(self) -> "Extractor":
        from rag_ingest_dagster.text.extraction.registry import default_extractor

        return self.parts.extractor or default_extractor()

    @cached_property
    def extraction(self) -> "ExtractionPool":
        from rag_ingest_dagster.text.extraction.isolation import ExtractionPool

        return ExtractionPool(self.extractor, self.settings)

    @cached_property
    def _own_embedder(self) -> "Embedder | None":
        from rag_ingest_dagster.embedding.custom import as_embedder

        return None if self.parts.embedder is None else as_embedder(self.parts.embedder)

    @property
    def wanted_model(self) -> str:
        """The model that a new generation gets, unless told otherwise."""
        return self._own_embedder.info.name if self._own_embedder else self.settings.embed_model

    def embedder_named(self, name: str) -> "Embedder":
        from rag_ingest_dagster.embedding.loading import load_embedder

        own = self._own_embedder
        return own if own and own.info.name == name else load_embedder(self.settings, name)

    def embedder(self, model: ModelInfo) -> "Embedder":
        """Never one whose vectors would not mix with that model's."""
        if model.identity.startswith("custom:") and self.wanted_model != model.name:
            raise SetupError(f"this index was built with your own embedder {model.name!r}; supply it by RAG_PLUGIN")
        embedder = self.embedder_named(model.name)
        if embedder.info.identity != model.identity and hasattr(embedder, "forget_dimension"):
            # An endpoint may have been put right since its dimension was noted.
            embedder.forget_dimension()
        if embedder.info.identity != model.identity:
            raise SetupError(f"the model {model.name} has changed since the index was built; run `rag-ingest reindex`")
        return embedder

    def live_embedder(self) -> "Embedder":
        """The live generation's, or else the one that the first will get."""
        live = self.ledger.generations.live()
        return self.embedder(live.model) if live else self.embedder_named(self.wanted_model)

    @cached_property
    def reranker(self) -> "Reranker":
        from rag_ingest_dagster.embedding.loading import load_reranker

        return load_reranker(self.settings)

    def close(self) -> None:
        """What is needed again afterwards is opened again."""
        for name in ("extraction", "graph", "vectors", "ledger"):
            if (opened := vars(self).pop(name, None)) is not None and opened is not self.parts.store:
                opened.close()
