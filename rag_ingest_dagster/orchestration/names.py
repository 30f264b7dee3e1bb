"""The names by which sensors, runs and commands recognise each other. Importing this does not import Dagster."""

import re
from collections.abc import Sequence
from dataclasses import astuple, dataclass

from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.facts import Fact

PARTITIONS_NAME = "capture"
CONNECTIONS = "connections"
"""The asset that stands before `raw_events`."""

# A run's mode is its config. These tags only label it, for the UI and for finding it again.
QUEUE_TAG = "rag/queue"
PRODUCT_TAG = "rag/job"
OPERATION_TAG = "rag/operation"

RANGE_START_TAG = "dagster/asset_partition_range_start"
RANGE_END_TAG = "dagster/asset_partition_range_end"
PARTITION_TAG = "dagster/partition"

_IN_FORCE = Fact["Names"]("dagster_prefixes", [[], ""], lambda stored: Names(tuple(stored[0]), stored[1]), astuple)


@dataclass(frozen=True)
class Names:
    """What our definitions are called in Dagster, where they may stand among another project's."""

    key_prefix: tuple[str, ...] = ()
    name_prefix: str = ""

    @classmethod
    def given(cls, key_prefix: str | Sequence[str] | None, name_prefix: str | None) -> "Names":
        keys = tuple(key_prefix.split("/") if isinstance(key_prefix, str) else key_prefix) if key_prefix else ()
        for part in (*keys, *([name_prefix] if name_prefix else [])):
            if not isinstance(part, str) or not re.fullmatch(r"\w+", part, re.ASCII):
                raise SetupError(f"a prefix may hold only Latin letters, digits and underscores, unlike {part!r}")
        return cls(keys, name_prefix or "")

    @classmethod
    def in_force(cls, ledger: Ledger) -> "Names":
        """Those of the definitions that last ran, so that a command reports to the same assets as they do."""
        return ledger.facts.get(_IN_FORCE)

    def announce(self, ledger: Ledger) -> None:
        if self != self.in_force(ledger):
            ledger.facts.put(_IN_FORCE, self)

    def key(self, asset: str) -> list[str]:
        return [*self.key_prefix, asset]

    def of(self, name: str) -> str:
        """Of a job, sensor or schedule."""
        return self.name_prefix + name

    @property
    def partitions(self) -> str:
        return self.of(PARTITIONS_NAME)

    @property
    def prefixed(self) -> bool:
        return bool(self.key_prefix or self.name_prefix)

    @property
    def batch_resource(self) -> str:
        """Definitions and run configs written before there were prefixes know it as `batch`."""
        return "rag_batch" if self.prefixed else "batch"
