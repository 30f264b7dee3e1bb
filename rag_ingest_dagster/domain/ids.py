"""Identities: of a document, of its chunks, and of anything that is addressed by its content."""

import hashlib
import json
from dataclasses import dataclass
from typing import Literal, get_args

from rag_ingest_dagster.domain.records import cached

Kind = Literal["message", "doc", "media"]
KINDS: tuple[Kind, ...] = get_args(Kind)

DEFAULT_TEAM = "default"

_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"), default=str)
_PREFIXES: dict[Kind, str] = {"message": "msg", "doc": "doc", "media": "media"}


def sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def fingerprint(*parts: object) -> str:
    """Hashes JSON values, so that no two different lists of parts collide."""
    return sha256(_CANONICAL.encode(parts))


def _escaped(part: str) -> str:
    return part.replace("%", "%25").replace(":", "%3A")


@dataclass(frozen=True, order=True)
class DocumentKey:
    team_id: str
    kind: Kind
    source_id: str

    @property
    def _name(self) -> str:
        return f"{_PREFIXES[self.kind]}:{_escaped(self.team_id)}:{_escaped(self.source_id)}"

    @cached
    def id(self) -> str:
        """64 hex digits, safe in any filter, query or path."""
        return sha256(self._name)

    @property
    def discreet_id(self) -> str:
        """For Dagster, which knows no teams and no erasures. A file's source id is often its name."""
        return self.id if self.kind == "media" else self.source_id

    def chunk_id(self, index: int) -> str:
        return sha256(f"{self._name}:{index}")
