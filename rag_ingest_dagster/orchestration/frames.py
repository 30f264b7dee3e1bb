"""The IO manager that gives a user's own asset a partition's chunks as a pandas DataFrame."""

from collections.abc import Callable
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import dagster as dg

from rag_ingest_dagster.domain.chunks import IngestChunk
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.visibility import PUBLIC
from rag_ingest_dagster.health.partitions import partition_rows
from rag_ingest_dagster.installation.services import Services

if TYPE_CHECKING:
    from pandas import DataFrame

_COLUMNS = [column.name for column in fields(IngestChunk)]


class ChunkFrames(dg.IOManager):
    """Reads the ledger when it is asked. A stored copy would keep text that has since been deleted or erased."""

    def __init__(self, provide: Callable[[], Services]) -> None:
        self._provide = provide

    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        """Each step has written its own store."""

    def load_input(self, context: dg.InputContext) -> "DataFrame":
        from pandas import DataFrame

        asset, asked = context.asset_key.path[-1], context.definition_metadata or {}
        if asset not in ("normalized_chunks", "chunk_embeddings"):
            raise SetupError(f"{asset} has no rows to give: name it in `deps`, or take normalized_chunks instead")
        visibilities = asked.get("visibilities", [PUBLIC])
        ledger, labels = (
            self._provide().ledger,
            (visibilities,) if isinstance(visibilities, str) else tuple(visibilities),
        )
        with_vectors = asset == "chunk_embeddings"
        rows = partition_rows(ledger, context.asset_partition_keys, labels, asked.get("team_id"), with_vectors)
        return DataFrame(rows, columns=[*_COLUMNS, "embedding"] if with_vectors else _COLUMNS)
