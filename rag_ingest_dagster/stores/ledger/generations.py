"""Which generations exist, and which one is live."""

from dataclasses import asdict
from typing import Any

from sqlalchemy import Row, delete, select, update

from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.domain.generations import Generation, GenerationState, ModelInfo, Recipe
from rag_ingest_dagster.stores.ledger.database import LedgerPart
from rag_ingest_dagster.stores.ledger.schema import generations

# Built once, since a batch asks a dozen times.
_OLDEST_FIRST = select(generations).order_by(generations.c.number)


def _generation(row: Row[Any]) -> Generation:
    state, recipe = GenerationState(row.state), Recipe.from_json(row.recipe)
    return Generation(row.name, ModelInfo(**row.model), row.chunk_tokens, state, row.note, recipe)


class Generations(LedgerPart):
    def all(self) -> list[Generation]:
        """Oldest first."""
        return [_generation(row) for row in self._db.rows(_OLDEST_FIRST)]

    def named(self, name: str) -> Generation | None:
        return next((generation for generation in self.all() if generation.name == name), None)

    def live(self) -> Generation | None:
        return next((generation for generation in self.all() if generation.state == GenerationState.LIVE), None)

    def candidate(self) -> Generation | None:
        """The one that is being built, or that waits for its swap."""
        settled = (GenerationState.LIVE, GenerationState.RETIRED)
        return next((generation for generation in self.all() if generation.state not in settled), None)

    def retired(self) -> list[Generation]:
        """The most recently live one first."""
        query = select(generations).where(generations.c.state == GenerationState.RETIRED)
        return [_generation(row) for row in self._db.rows(query.order_by(generations.c.retired_at.desc()))]

    def maintained(self) -> list[Generation]:
        """Those that live runs keep current: users may already be reading one that is ready."""
        current = (GenerationState.LIVE, GenerationState.READY)
        return [generation for generation in self.all() if generation.state in current]

    def add(self, generation: Generation, number: int) -> None:
        self._db.change(generations.insert(), [{**asdict(generation), "number": number}])

    def set_state(self, name: str, state: GenerationState, note: str | None = None) -> None:
        retired_at = now() if state == GenerationState.RETIRED else None
        change = update(generations).where(generations.c.name == name)
        self._db.change(change.values(state=state, note=note, retired_at=retired_at))

    def remove(self, name: str) -> None:
        self._db.change(delete(generations).where(generations.c.name == name))
